"""The saved-state file: plain data and arrays, versioned and checksummed. See docs/format.md."""

import json
import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import xxhash

from .atomic import replacing
from .errors import InputError

Tree: TypeAlias = Any
"""None, bools, numbers, strings, bytes, numeric arrays, and lists, tuples and dicts of them."""

VERSION = 1

_MAGIC = b"stream-clf state"
_PREAMBLE = struct.Struct("<16sQQ")  # magic, version, size of the header
_CHECKSUM_SIZE = 16
_DTYPES = frozenset(np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQfd")


def write(path: str | os.PathLike[str], tree: Tree) -> None:
    """Replace `path` atomically and durably."""
    with replacing(Path(path)) as file:
        file.writelines(_chunks(tree))


def read(path: str | os.PathLike[str]) -> Tree:
    """Read what `write` wrote. Its arrays are read-only."""
    with Path(path).open("rb") as file:
        start = file.read(len(_MAGIC))
        return loads(start + file.read() if start == _MAGIC else start, str(path))


def dumps(tree: Tree) -> bytes:
    return b"".join(_chunks(tree))


def loads(data: bytes, name: str = "the saved state") -> Tree:
    if not data.startswith(_MAGIC):
        raise InputError(f"{name} is not a file saved by stream-clf")
    body = memoryview(data)[:-_CHECKSUM_SIZE]
    if len(body) < _PREAMBLE.size or xxhash.xxh3_128_digest(body) != data[-_CHECKSUM_SIZE:]:
        raise InputError(f"{name} is cut short or damaged; restore it from a copy")
    _, version, header_size = _PREAMBLE.unpack_from(body)
    if version > VERSION:
        raise InputError(f"{name} has format version {version}; upgrade stream-clf to read it")
    arrays_start = _PREAMBLE.size + header_size
    try:
        return _decoded(json.loads(bytes(body[_PREAMBLE.size : arrays_start])), body[arrays_start:])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} was not written by stream-clf: {error}") from error


def _chunks(tree: Tree) -> Iterator[bytes | memoryview]:
    blobs: list[bytes | memoryview] = []
    header = json.dumps(_encoded(tree, blobs, [0]), separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    checksum = xxhash.xxh3_128()
    for chunk in (_PREAMBLE.pack(_MAGIC, VERSION, len(header)), header, *blobs):
        checksum.update(chunk)
        yield chunk
    yield checksum.digest()


def _encoded(node: Tree, blobs: list[bytes | memoryview], offset: list[int]) -> Any:
    """JSON in which every object has one key, which names the kind of node."""
    if isinstance(node, np.generic):
        node = node.item()
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if isinstance(node, list):
        return [_encoded(item, blobs, offset) for item in node]
    if isinstance(node, tuple):
        return {"tuple": _encoded(list(node), blobs, offset)}
    if isinstance(node, dict):
        return {"dict": _encoded([list(pair) for pair in node.items()], blobs, offset)}
    if isinstance(node, bytes):
        return {"bytes": _encoded(np.frombuffer(node, np.uint8), blobs, offset)}
    if not isinstance(node, np.ndarray) or node.dtype.str not in _DTYPES:
        raise InputError(f"cannot save {node!r}: use strings, numbers or tuples of them")
    start, padding = offset[0], -node.nbytes % 8
    blobs += np.ascontiguousarray(node).reshape(-1).view(np.uint8).data, bytes(padding)
    offset[0] += node.nbytes + padding
    return {"array": [node.dtype.str, node.shape, start]}


def _decoded(node: Any, blobs: memoryview) -> Tree:
    match node:
        case list():
            return [_decoded(item, blobs) for item in node]
        case {"tuple": items}:
            return tuple(_decoded(items, blobs))
        case {"dict": pairs}:
            return dict(_decoded(pairs, blobs))
        case {"bytes": values}:
            return bytes(memoryview(_decoded(values, blobs)))
        case {"array": [dtype, shape, start]} if dtype in _DTYPES and min(shape, default=0) >= 0:
            return np.frombuffer(blobs, dtype, math.prod(shape), start).reshape(shape)
        case dict():
            raise ValueError("unknown kind of node")
    return node
