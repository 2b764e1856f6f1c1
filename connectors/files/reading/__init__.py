"""Reads event files. docs/input.md describes the formats."""

from .formats import FORMATS
from .publishing import Published, json_records
from .source import FileSource

__all__ = ["FORMATS", "FileSource", "Published", "json_records"]
