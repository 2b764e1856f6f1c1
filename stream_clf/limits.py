"""Limits on input, each far above real use. docs/limits.md lists them."""

MAX_RECORD_BYTES = 16 * 2**20
MAX_NESTING = 64
MAX_NAME_BYTES = 1024
MAX_FEATURES_PER_EVENT = 2**20
MAX_CLASSES = 1000
