from topics import broker, client, kafka, topics  # noqa: F401
