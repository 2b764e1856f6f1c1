"""The report's names for things, and how it writes figures."""

from collections.abc import Hashable
from typing import NamedTuple

UNDEFINED = "\N{EN DASH}"


class Metric(NamedTuple):
    title: str
    meaning: str
    """`{subject}` stands for the positive class."""
    is_share: bool = True
    lower_is_better: bool = False


METRICS = {
    "accuracy": Metric("Accuracy", "The share of events predicted correctly."),
    "balanced_accuracy": Metric(
        "Balanced accuracy", "Accuracy with every class counting equally, however rare."
    ),
    "kappa": Metric("Kappa", "Accuracy beyond chance: 0 is guessing and 1 is perfect.", False),
    "precision": Metric(
        "Precision", "Of the events predicted to be {subject}, the share that were."
    ),
    "recall": Metric("Recall", "Of the events that were {subject}, the share that were found."),
    "micro_f1": Metric("Micro F1", "Precision and recall in one, over all labels together.", False),
    "macro_f1": Metric("Macro F1", "Precision and recall in one, averaged over classes.", False),
    "roc_auc": Metric(
        "ROC AUC", "How often an event that is {subject} outscores one that is not.", False
    ),
    "average_precision": Metric(
        "Average precision", "How well {subject} rises to the top; best for a rare class.", False
    ),
    "hamming_loss": Metric(
        "Hamming loss", "The share of single labels that are wrong.", True, True
    ),
    "log_loss": Metric("Log loss", "The penalty for confident mistakes.", False, True),
}

BASELINES = {
    "majority": "Always the commonest",
    "last_label": "Repeat the last label",
}

KINDS = {
    "number": "number",
    "category": "category",
    "text": "text",
    "mixed": "numbers and text",
}

FAULTS = {
    "leak": "gives the label away",
    "stray_text": "stray text",
    "unit": "has a unit",
    "id": "like an id",
    "timestamp": "timestamp",
    "constant": "constant",
}

MODEL_COUNTS = {
    "values_clipped": "values were clipped as outliers",
    "values_skipped": "infinite values were skipped",
    "features_dropped": "rare features were dropped to save memory",
}

OUTCOMES = {
    "missing": "Events that came without a label",
    "joined": "Labels that found their event",
    "early": "Of those, labels that came before their event",
    "timed_out": "Events that got no label in time",
    "waiting": "Events still waiting for a label",
    "over_cap": "Events that stopped waiting early, at --max-waiting",
    "replaced": "Events that gave way to a later one with the same id",
    "without_id": "Events without an id",
    "abandoned": "Waiting events of the loaded state that were left out",
    "too_late": "Labels that came after the timeout",
    "repeated": "Labels that came more than once",
    "conflicting": "Of those, labels that disagreed with the first",
    "unknown": "Labels whose event never came",
    "unmatched": "Labels whose event has not come yet",
    "queued": "Labels that are not due yet",
    "empty": "Label records without an id or a class",
    "out_of_order": "Labels out of time order",
    "ignored_inline": "Labels in the events themselves, ignored for the late ones",
}


def count(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) or value >= 100 else f"{value:.3g}"


def percent(share: float | None, digits: int = 1) -> str:
    """Never rounds to all or to nothing."""
    if share is None:
        return UNDEFINED
    step = 10**-digits
    if 0 < 100 * share < step:
        return f"<{step:.{digits}f}%"
    return f">{100 - step:.{digits}f}%" if 100 - step < 100 * share < 100 else f"{share:.{digits}%}"


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e19 else f"{value:.4g}"


def figure(metric: str, value: float | None) -> str:
    if value is None or METRICS[metric].is_share:
        return percent(value, 2)
    return f"{value:.4f}" if metric == "log_loss" else f"{value:z.3f}"


def gap(metric: str, difference: float) -> str:
    """The size of a difference; for a share, in percentage points."""
    size, digits = (abs(100 * difference), 2) if METRICS[metric].is_share else (abs(difference), 4)
    return f"<{10**-digits:.{digits}f}" if 0 < size < 10**-digits else f"{size:.{digits}f}"


def label(value: Hashable) -> str:
    return ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
