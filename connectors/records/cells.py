"""One value as it stands in CSV or JSON."""

import re

import orjson

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def csv_cell(value: object) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if value is None or isinstance(value, int | float):
        return b"" if value is None or value != value else str(value).encode()
    text = text_of(value)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    if _NEEDS_QUOTES.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode(errors="backslashreplace")


def json_value(value: object) -> bytes:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    return orjson.dumps(value, default=str, option=options)


def text_of(value: object) -> str:
    """What a flat format holds for a value: nested ones become JSON."""
    return json_value(value).decode() if isinstance(value, dict | list | tuple) else str(value)
