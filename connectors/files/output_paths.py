"""Refuses, before any work is done, outputs that could not be written or would destroy data."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from stream_clf.errors import UsageError, suggestion

_FORMATS = {
    ".csv": "csv",
    ".csv.gz": "csv",
    ".jsonl": "jsonl",
    ".jsonl.gz": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}


def is_stream(path: Path) -> bool:
    """Whether this is standard output, a pipe or a device, which no file may replace."""
    if str(path) == "-" or path.parent in (Path("/dev/fd"), Path("/dev")):
        return True
    return path.exists() and not path.is_file()


def format_of(path: Path) -> str:
    for extension, name in _FORMATS.items():
        if path.name.lower().endswith(extension):
            return name
    if is_stream(path):
        return "csv"
    raise UsageError(
        f"the extension of {path} must be one of {', '.join(_FORMATS)}"
        + suggestion(path.suffix, _FORMATS)
    )


def check_outputs(outputs: Mapping[str, Path], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """`outputs` are by the name of their option, such as `--save`."""
    taken = {_identity(Path(path), stream=0): "an input" for path in inputs}
    for option, path in outputs.items():
        if path.is_dir():
            raise UsageError(f"{option} {path} is a folder; name a file")
        if not path.parent.is_dir():
            raise UsageError(f"{option} {path}: there is no folder {path.parent}; create it first")
        if not is_stream(path) and not _is_writable(path.resolve()):
            raise UsageError(f"{option} {path}: no permission to write there")
        identity = _identity(path, stream=1)
        if identity in taken and str(path) != os.devnull:
            raise UsageError(f"{option} {path} is also {taken[identity]}; choose another name")
        taken[identity] = f"the file of {option}"


def _is_writable(path: Path) -> bool:
    return all(os.access(part, os.W_OK) for part in (path, path.parent) if part.exists())


def _identity(path: Path, stream: int) -> object:
    """The same for every name of a file: links, and redirections to or from `-`."""
    try:
        status = os.fstat(stream) if str(path) == "-" else path.stat()
    except OSError:
        return path.resolve()
    # One terminal serves as both standard input and output.
    is_terminal = str(path) == "-" and not Path(f"/dev/fd/{stream}").is_file()
    return stream if is_terminal else (status.st_dev, status.st_ino)
