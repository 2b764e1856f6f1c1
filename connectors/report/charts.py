"""The data that charts.js draws. Its size does not grow with the stream."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_clf.engine import Engine
from stream_clf.features.keys import shown

from . import wording
from .standings import Standings

MAX_MODELS = 32
MAX_CLASSES = 30
MAX_FEATURES = 15

_FEWEST_IN_A_BIN = 10


def chart_data(engine: Engine, standings: Standings, labelled: int) -> dict[str, Any]:
    """For the leading models, in order of rank."""
    history, curves, models = engine.history(), engine.curves(), engine.models
    points = _point_count(history["events"])

    def series(by_metric: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _rounded(by_metric.get(name, [])[:points]) for name in standings.metrics}

    def model(scores: Mapping[str, Any]) -> dict[str, Any]:
        name, own = scores["name"], history["models"][scores["name"]]
        curve = curves.get(name, {})
        return {
            "name": name,
            "series": series(own),
            "rises": np.flatnonzero(own["rises"][:points]).tolist(),
            "falls": np.flatnonzero(own["falls"][:points]).tolist(),
            "confusion": _confusion(scores.get("confusion")),
            "classes": _classes(scores["per_class"]),
            "features": _features(models[name]),
            "operating": _rounded([scores["recall"], scores["precision"]]),
            "precision_recall": _rounded(curve.get("precision_recall")),
            "calibration": _calibration(curve.get("calibration"), labelled),
        }

    return {
        "metrics": [
            wording.METRICS[name]._asdict() | {"name": name, "meaning": standings.meaning(name)}
            for name in standings.metrics
        ],
        "positive": None if standings.positive is None else wording.label(standings.positive),
        "history": {name: history[name] for name in ("timed", "windows_per_point")}
        | {"end": history["end"][:points]},
        "models": list(map(model, standings.models[:MAX_MODELS])),
        "baselines": [
            {"name": wording.BASELINES[name], "series": series(own)}
            for name, own in history["baselines"].items()
        ],
    }


def _point_count(events: list[int]) -> int:
    """Leaves out a last window of a few events, whose chance result would set the scale."""
    is_stub = len(events) > 2 and events[-1] < min(events[-2] / 10, 100)
    return len(events) - is_stub


def _rounded(node: Any) -> Any:
    if isinstance(node, dict):
        return {name: _rounded(value) for name, value in node.items()}
    if isinstance(node, list):
        return list(map(_rounded, node))
    return float(f"{node:.5g}") if isinstance(node, float) else node


def _calibration(bins: Mapping[str, list[float]] | None, labelled: int) -> dict[str, Any] | None:
    """Without the bins of a few events, whose chance outcomes would pass for a finding."""
    if bins is None:
        return None
    weights = np.array(bins["weight"])
    kept = weights / weights.sum() * labelled >= _FEWEST_IN_A_BIN
    columns = {name: _rounded(np.compress(kept, column).tolist()) for name, column in bins.items()}
    return columns | {"weight": weights[kept].tolist()} if kept.any() else None


def _confusion(confusion: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Beyond `MAX_CLASSES`, the rarest classes are pooled."""
    if not confusion or not confusion["classes"]:
        return None
    names, matrix = list(map(wording.label, confusion["classes"])), np.array(confusion["matrix"])
    totals = matrix.sum(axis=1) + confusion["unpredicted"]
    if len(names) > MAX_CLASSES:
        kept = np.sort(np.argsort(-totals, kind="stable")[: MAX_CLASSES - 1])
        places = np.full(len(names), len(kept))
        places[kept] = range(len(kept))
        groups = np.eye(MAX_CLASSES, dtype=matrix.dtype)[places]
        matrix, totals = groups.T @ matrix @ groups, totals @ groups
        names = [*(names[place] for place in kept), f"({len(names) - len(kept):,} others)"]
    return {"classes": names, "matrix": matrix.tolist(), "totals": totals.tolist()}


def _classes(per_class: list[dict[str, Any]]) -> list[dict[str, Any]]:
    commonest = sorted(per_class, key=lambda row: -row["support"])[:MAX_CLASSES]
    return [
        _rounded(row) | {"class": wording.label(row["class"]), "support": row["support"]}
        for row in per_class
        if row in commonest
    ]


def _features(model: Any) -> list[tuple[str, float]]:
    """Other libraries' models have no common way to tell."""
    if not hasattr(model, "strongest_features"):
        return []
    return [(shown(n), _rounded(s)) for n, s in model.strongest_features(MAX_FEATURES).items()]
