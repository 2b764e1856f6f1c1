"""All that touches the outside: files, Kafka, clusters, reports and the terminal."""
