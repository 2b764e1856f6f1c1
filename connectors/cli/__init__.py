"""The `stream-clf` command."""
