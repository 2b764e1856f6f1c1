"""Reads one model back from a saved file."""

import os
from typing import Any

from . import saved
from .errors import InputError, UsageError
from .evaluation.river_model import restore_model, unwrapped


def read_saved(path: str | os.PathLike[str]) -> saved.Tree:
    """What `--save` or a model's `save` wrote."""
    tree = saved.read(path)
    models = tree.get("models") if isinstance(tree, dict) else None
    if not isinstance(models, dict) or not models:
        raise InputError(f"{path} holds no model; name a file that `save` or --save wrote")
    return tree


def load(
    path: str | os.PathLike[str], name: str | None = None, *, allow_pickle: bool = False
) -> Any:
    """Read a model that `save` or `--save` wrote. If the file holds several, `name` picks one.

    Loading runs no code, except that a third-party river model is a pickle and needs
    `allow_pickle`.
    """
    models = read_saved(path)["models"]
    if name is None and len(models) == 1:
        (name,) = models
    if name not in models:
        raise UsageError(f"{path} holds {', '.join(map(repr, models))}; name one of them")
    return unwrapped(restore_model(models[name], allow_pickle))
