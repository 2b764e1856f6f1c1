"""Merges the files that `--save` wrote."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stream_clf import merge
from stream_clf.engine import Engine
from stream_clf.errors import UsageError
from stream_clf.evaluation.river_model import PER_LABEL, PICKLED, restore_model
from stream_clf.saved import Tree

from .files.checkpoint import read_models


def merged_files(
    paths: Sequence[Path], base: Path | None, drops_waiting: bool
) -> tuple[Tree, list[str]]:
    """What to save, and sentences on what was done."""
    trees = [read_models(path) for path in paths]
    for index, path in enumerate(paths):
        if any(map(path.samefile, paths[:index])):
            raise UsageError(f"{path} is given twice, and would count twice")
    names = list(trees[0]["models"])
    parts = [_models(path, tree, names) for path, tree in zip(paths, trees, strict=True)]
    start = _models(base, read_models(base), names) if base else dict.fromkeys(names)
    models = {name: _merged(name, [part[name] for part in parts], start[name]) for name in names}
    sentences = [
        f"merged {name} from {len(paths)} files; it has learned {model.counts['learned']:,} events"
        for name, model in models.items()
    ]
    rest, fates = _carried(paths, trees, drops_waiting)
    snapshots = {name: models[name].snapshot() for name in _order(rest, names)}
    fields = next((tree["fields"] for tree in (rest, *trees) if tree.get("fields")), None)
    return rest | {"models": snapshots, "fields": fields}, sentences + fates


def _models(path: Path, tree: Tree, names: list[str]) -> dict[str, Any]:
    """A lone model may have any name: Python saves it under its kind, and replay under its spec."""
    held = tree["models"]
    if len(held) == len(names) == 1:
        held = dict(zip(names, held.values(), strict=True))
    if held.keys() != set(names):
        raise UsageError(
            f"{path} holds {', '.join(held)}, and the first file {', '.join(names)}; "
            "files of several models merge name by name"
        )
    return {name: _restored(path, snapshot) for name, snapshot in held.items()}


def _restored(path: Path, snapshot: Tree) -> Any:
    if any(PICKLED in part for part in snapshot.get(PER_LABEL, [snapshot])):
        raise UsageError(f"{path} holds a river model; only stream-clf's learners can be merged")
    return restore_model(snapshot)


def _merged(name: str, models: list[Any], base: Any) -> Any:
    try:
        return merge(models, base)
    except UsageError as error:
        raise UsageError(f"{name}: {error}".replace("as the base", "as --base")) from None


def _carried(
    paths: Sequence[Path], trees: Sequence[Tree], drops_waiting: bool
) -> tuple[dict[str, Tree], list[str]]:
    """The waiting events to keep, with all that they need, and what became of them."""
    holders = [
        (path, tree, held) for path, tree in zip(paths, trees, strict=True) if (held := _held(tree))
    ]
    if drops_waiting or not holders:
        return {}, [f"left out the {held} of {path}" for path, _, held in holders]
    if len(holders) > 1:
        # Each file's events stand in an order and on a clock of their own.
        listed = "; ".join(f"{path} has {held}" for path, _, held in holders)
        raise UsageError(
            f"only one file's waiting events can be kept, but {listed}. Let them end first, by "
            "replaying their labels with --load and --save, or give --drop-waiting"
        )
    [(path, tree, held)] = holders
    kept = Engine.restore(tree).carry_over() | {"fields": tree.get("fields")}
    return kept, [f"kept the {held} of {path}"]


def _held(tree: Tree) -> str:
    counts = tree.get("labels", {})
    labels = counts.get("queued", 0) + counts.get("unmatched", 0)
    kinds = {"waiting events": counts.get("waiting", 0), "labels without an event": labels}
    return " and ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)


def _order(rest: Tree, names: list[str]) -> list[str]:
    """Waiting events hold a prediction for each model, in their own file's order."""
    return list(rest["models"]) if rest and len(names) > 1 else names
