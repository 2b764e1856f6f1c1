"""Packs what travels between a command and its workers, so that Dask need not look inside.

On one machine a parcel is a file in a private folder, which costs a fraction of a trip through
the scheduler.
"""

import os
import pickle
from pathlib import Path
from typing import Any

from stream_clf.errors import StreamClfError, UsageError

from ..files.output_file import writing

Parcel = bytes | Path


def packed(contents: Any, folder: Path | None) -> Parcel:
    import cloudpickle

    try:
        if folder is None:
            return bytes(cloudpickle.dumps(contents))
        path = folder / os.urandom(12).hex()
        with writing(folder), path.open("wb") as file:
            cloudpickle.dump(contents, file)
        return path
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(f"a model cannot be sent to the workers: {error}") from None


def unpacked(parcel: Parcel) -> Any:
    if isinstance(parcel, bytes):
        return pickle.loads(parcel)
    with parcel.open("rb") as file:
        return pickle.load(file)


def call(own: Parcel, common: Parcel, folder: Path | None) -> Parcel:
    """Runs on a worker. `answer` reads what it gives.

    The function comes first in `common`, since the scheduler would import one that it could see.
    """
    try:
        function, *arguments = unpacked(common)
        return packed(function(*unpacked(own), *arguments), folder)
    except StreamClfError as error:
        # Were it raised, Dask would log the task's arguments, and they may hold passwords.
        return packed(error, None)
    except OSError as error:
        return packed(StreamClfError(f"on a worker: {error}"), None)


def answer(parcel: Parcel) -> Any:
    if isinstance(contents := unpacked(parcel), StreamClfError):
        raise contents
    return contents
