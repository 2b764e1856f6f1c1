"""A run's figures as text for the terminal."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .tables import Column, table, wrapped

Summary = Mapping[str, Any]

_BARS = "▁▂▃▄▅▆▇█"
_SHORTEST_TREND, _LONGEST_TREND = 8, 40
_LEAST_TREND_RANGE = 0.05
_MOST_LISTED = 6
# By key: the heading, and how soon the column gives way on a narrow terminal.
_TWO_CLASSES = {
    "accuracy": ("accuracy", 0),
    "balanced_accuracy": ("balanced", 6),
    "kappa": ("kappa", 5),
    "precision": ("precision", 2),
    "recall": ("recall", 2),
    "f1": ("F1", 4),
    "log_loss": ("log loss", 3),
    "roc_auc": ("ROC AUC", 1),
    "average_precision": ("avg prec", 0),
}
_MANY_CLASSES = {
    "accuracy": ("accuracy", 0),
    "balanced_accuracy": ("balanced", 3),
    "kappa": ("kappa", 1),
    "macro_f1": ("macro F1", 0),
    "micro_f1": ("micro F1", 0),
    "hamming_loss": ("Hamming", 1),
    "log_loss": ("log loss", 2),
}
_KINDS = {"number": "numbers", "category": "categories", "text": "prose", "mixed": "mixed"}


def summary_text(summary: Summary, history: Summary, width: int = 100) -> str:
    parts = [wrapped([_headline(summary)], width)]
    if summary["labelled"]:
        parts.append(scores_text(summary, history, width))
    details = [*_comparison(summary), *_drift(summary), *_counts(summary), *_fields(summary)]
    return "\n\n".join(filter(None, [*parts, wrapped(details, width)]))


def _headline(summary: Summary) -> str:
    events = summary["events"]
    counts = [f"{events:,} event{'s' * (events != 1)}", f"{summary['labelled']:,} scored"]
    if summary["rejected"]:
        counts.append(f"{summary['rejected']:,} rejected")
    weights = {entry["class"]: entry["weight"] for entry in summary["classes"]}
    if summary["positive"] in weights:
        share = weights[summary["positive"]] / sum(weights.values())
        counts.append(f"{share:.1%} {summary['positive']!r} (the positive class)")
    elif weights:
        counts.append(f"{len(weights):,} {'labels' if summary['multilabel'] else 'classes'}")
    if learners := summary.get("parallel_learners"):
        counts.append(f"by {learners} parallel learners")
    return f"{', '.join(counts)}, in {summary['timing']['seconds']:.2f} s"


def scores_text(summary: Summary, history: Summary, width: int) -> str:
    models = sorted(summary["models"], key=lambda model: -(model["accuracy"] or 0))
    baselines = summary["baselines"]
    names = [model["name"] for model in models]
    columns = [Column("model", names + [f"({b['name'].replace('_', ' ')})" for b in baselines])]
    shown = _MANY_CLASSES if summary["positive"] is None else _TWO_CLASSES
    for key, (heading, expendability) in shown.items():
        if any(model.get(key) is not None for model in models):
            cells = [_figure(key, figures.get(key)) for figures in (*models, *baselines)]
            columns.append(Column(heading, cells, True, expendability))
    if len(history["end"]) < 2:
        return table(columns, width)
    key = _trend_metric(summary)
    series = [history["models"][name][key] for name in names]

    def trend(room: int) -> Column:
        lines = _sparklines(series, min(room, _LONGEST_TREND))
        return Column("trend", [*lines, *[""] * len(baselines)])

    heading = shown[key][0].replace("avg prec", "average precision")
    legend = wrapped([f"The trend is {heading} by window. Rows in brackets are baselines."], width)
    return f"{table(columns, width, trend, _SHORTEST_TREND)}\n{legend}"


def _trend_metric(summary: Summary) -> str:
    """Accuracy says little when nearly all events are of one class."""
    is_rare = summary["baselines"][0]["accuracy"] > 0.9
    has_precision = all(model.get("average_precision") is not None for model in summary["models"])
    return "average_precision" if is_rare and has_precision else "accuracy"


def _figure(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2%}" if key.endswith("accuracy") else f"{value:z.3f}"


def _sparklines(series: list[Sequence[float | None]], length: int) -> list[str]:
    """All on one scale, so that their heights compare."""
    lines = [list(_shortened(values, length)) for values in series]
    known = [value for line in lines for value in line if value is not None] or [0]
    span = max(max(known) - min(known), _LEAST_TREND_RANGE)
    low = (max(known) + min(known) - span) / 2

    def bar(value: float | None) -> str:
        return " " if value is None else _BARS[round((value - low) / span * (len(_BARS) - 1))]

    return ["".join(map(bar, line)) for line in lines]


def _shortened(values: Sequence[float | None], length: int) -> Iterator[float | None]:
    length = min(length, len(values))
    for part in range(length):
        start, end = (edge * len(values) // length for edge in (part, part + 1))
        known = [value for value in values[start:end] if value is not None]
        yield math.fsum(known) / len(known) if known else None


def _comparison(summary: Summary) -> Iterator[str]:
    tested = [entry for entry in summary["comparisons"] if entry["accuracy"] is not None]
    verdicts: dict[str, list[str]] = {}
    for entry in tested:
        test = entry["accuracy"]
        verdict = "ahead of" if test["difference"] > 0 else "behind"
        verdict = verdict if test["significant"] else "within noise of"
        verdicts.setdefault(verdict, []).append(
            entry["against"].replace("last_label", "last label")
        )
    if verdicts:
        said = "; ".join(f"{verdict} {_listed(rivals)}" for verdict, rivals in verdicts.items())
        yield f"In accuracy, {tested[0]['model']} is {said}."


def _drift(summary: Summary) -> Iterator[str]:
    drifts = [
        f"{model['name']} (rose {model['drift']['rises']}, fell {model['drift']['falls']})"
        for model in summary["models"]
        if any(model["drift"].values())
    ]
    if drifts:
        yield f"Windows where the error changed: {_listed(drifts)}."


def _counts(summary: Summary) -> Iterator[str]:
    groups = {"Labels": summary["labels"], "Skipped": summary["skipped"]}
    groups["Timestamps"] = {"out_of_order": summary["late_timestamps"]}
    yield from (f"{title}: {said}." for title, counts in groups.items() if (said := _said(counts)))
    alike: dict[str, list[str]] = {}
    for model in summary["models"]:
        alike.setdefault(_said(model["counts"] | {"learned": 0}), []).append(model["name"])
    yield from (f"{_listed(names)}: {said}." for said, names in alike.items() if said)


def _said(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{n:,} {key.replace('_', ' ')}" for key, n in counts.items() if n)


def _fields(summary: Summary) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for field in summary["field_health"]["fields"]:
        names.setdefault(field["kind"], []).append(field["name"])
    for kind, fields in names.items():
        yield f"Read as {_KINDS.get(kind, kind)}: {_listed(fields)}."


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
