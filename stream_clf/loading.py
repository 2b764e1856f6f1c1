"""Reads one model back from a saved file."""

import os
from typing import Any

from . import learners, saved
from .errors import InputError, UsageError


def load(path: str | os.PathLike[str], name: str | None = None) -> Any:
    """Read a model that `save` or `--save` wrote. If the file holds several, `name` picks one."""
    tree = saved.read(path)
    models = tree.get("models") if isinstance(tree, dict) else None
    if not isinstance(models, dict) or not models:
        raise InputError(f"{path} holds no model")
    if name is None and len(models) == 1:
        (name,) = models
    if name not in models:
        raise UsageError(f"{path} holds {', '.join(map(repr, models))}; name one of them")
    return learners.restore(models[name])
