"""Refuses, before any work is done, outputs that could not be written or would destroy data."""

import os
from collections.abc import Iterable
from pathlib import Path

from stream_clf.errors import UsageError, suggestion

from ..options import RunOptions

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


def check_outputs(options: RunOptions, inputs: Iterable[str] = ()) -> None:
    """Only `--save` may name the file of `--load`, which it replaces once all else is done."""
    taken = {_identity(Path(path), stream=0): "an input" for path in inputs}
    for option, path in options.outputs().items():
        _check_place(option, path, options.checkpoint)
        identity = _identity(path, stream=1)
        if options.load and option != "--save" and identity == _identity(options.load, stream=0):
            taken[identity] = "the file of --load"
        if identity in taken and str(path) != os.devnull:
            raise UsageError(f"{option} {path} is also {taken[identity]}; choose another name")
        taken[identity] = f"the file of {option}"
    for path in options.record_files().values():
        format_of(path)
    if options.report and options.report.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--report writes a web page; end {options.report} in .html")


def _check_place(option: str, path: Path, checkpoint: Path | None) -> None:
    folder = path.resolve().parent
    is_in_checkpoint = checkpoint is not None and folder == checkpoint.resolve()
    if path.is_dir():
        problem = "is a folder; name a file"
    elif is_stream(path):
        is_whole_file = option in ("--save", "--report") or format_of(path) == "parquet"
        if is_whole_file or (checkpoint and str(path) != os.devnull):
            problem = "must be a regular file" + ("" if is_whole_file else ", for --checkpoint")
        else:
            return
    elif is_in_checkpoint and path.name == "state":
        problem = "is part of the checkpoint; choose another name"
    elif not folder.is_dir() and not is_in_checkpoint:
        problem = f"is in a folder that does not exist; create {path.parent} first"
    elif not all(os.access(part, os.W_OK) for part in (path, folder) if part.exists()):
        problem = "cannot be written: permission denied"
    else:
        return
    raise UsageError(f"{option} {path} {problem}")


def _identity(path: Path, stream: int) -> object:
    """The same for every name of a file: links, and redirections to or from `-`."""
    try:
        status = os.fstat(stream) if str(path) == "-" else path.stat()
    except OSError:
        return path.resolve()
    # One terminal serves as both standard input and output.
    is_terminal = str(path) == "-" and not Path(f"/dev/fd/{stream}").is_file()
    return stream if is_terminal else (status.st_dev, status.st_ino)
