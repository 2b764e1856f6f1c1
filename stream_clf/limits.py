"""Limits on input, each far above real use. docs/limits.md lists them."""

MAX_RECORD_BYTES = 16 * 2**20
MAX_NESTING = 64
MAX_NAME_BYTES = 1024
MAX_FEATURES_PER_EVENT = 2**20
MAX_CLASSES = 1000
MAX_LABEL_BYTES = 4096  # also of an id
MAX_COLUMNS = 100_000
MAX_SORTED_BYTES = 2**30  # of decoded events

TOO_LONG = f"longer than {MAX_RECORD_BYTES // 2**20} MiB"
TOO_DEEP = f"nested more than {MAX_NESTING} deep"
LONG_NAME = f"a field's name is longer than {MAX_NAME_BYTES} bytes"
TOO_WIDE = f"more than {MAX_FEATURES_PER_EVENT:,} features"
