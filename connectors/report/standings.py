"""Ranks the models and baselines, and says in words what their differences amount to."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from . import wording

_FOR_A_POSITIVE_CLASS = {"precision", "recall", "roc_auc", "average_precision"}


class Verdict(NamedTuple):
    """How a row fares against the leader."""

    tone: str
    text: str
    detail: str = ""


class Row(NamedTuple):
    rank: int | None
    """None for a baseline."""
    name: str
    scores: Mapping[str, Any]
    accuracy: Verdict
    log_loss: Verdict


class Standings:
    def __init__(self, summary: Mapping[str, Any]) -> None:
        self.positive = summary["positive"]
        self._is_multilabel = summary["multilabel"]
        comparisons = summary["comparisons"]
        leader = comparisons[0]["model"] if comparisons else None
        self._tests = {comparison["against"]: comparison for comparison in comparisons}
        self.models = sorted(
            summary["models"],
            key=lambda model: (model["name"] != leader, -(model["accuracy"] or 0)),
        )
        self.leader = self.models[0]
        self.baselines = sorted(summary["baselines"], key=lambda row: -(row["accuracy"] or 0))
        unwanted = _FOR_A_POSITIVE_CLASS if self.positive is None else {"macro_f1", "kappa"}
        self.metrics = [
            name
            for name in wording.METRICS
            if name not in unwanted and any(model.get(name) is not None for model in self.models)
        ]

    def meaning(self, metric: str) -> str:
        _, meaning, _, lower_is_better = wording.METRICS[metric]
        if metric == "accuracy" and self._is_multilabel:
            meaning = "The share of events with every one of their labels right."
        direction = " Lower is better." if lower_is_better else ""
        return meaning.format(subject=f"“{wording.label(self.positive)}”") + direction

    def best(self, metric: str) -> float | None:
        """The best figure of any model, if there are several to choose from."""
        figures = [model[metric] for model in self.models if model[metric] is not None]
        choose = min if wording.METRICS[metric].lower_is_better else max
        return choose(figures) if len(figures) > 1 else None

    def rows(self) -> list[Row]:
        ranked = [(rank, model["name"], model) for rank, model in enumerate(self.models, 1)]
        plain = [(None, wording.BASELINES[row["name"]], row) for row in self.baselines]
        return [
            Row(rank, name, row, self._verdict(row, "accuracy"), self._verdict(row, "log_loss"))
            for rank, name, row in (*ranked, *plain)
        ]

    def against_baseline(self) -> str:
        """Whether the leader is worth more than the better of the baselines."""
        baseline = self.baselines[0]
        lead = self.leader["accuracy"] - baseline["accuracy"]
        answer = "list of labels" if self._is_multilabel else "class"
        rule = {
            "majority": f"always guessing the commonest {answer}",
            "last_label": "repeating the last label",
        }[baseline["name"]]
        rival = f"{rule} ({wording.figure('accuracy', baseline['accuracy'])})"
        test = self._test(baseline, "accuracy")
        if test is None:
            return f"There are too few labelled events to tell whether that beats {rival}."
        if not test["significant"]:
            return f"That is within noise of {rival}."
        size, side = wording.gap("accuracy", lead), "better" if lead > 0 else "worse"
        return f"That is {size} points {side} than {rival}, and more than noise."

    def close_rivals(self) -> int:
        """How many models the leader is not shown to beat."""
        return sum(self._verdict(model, "accuracy").tone == "even" for model in self.models)

    def _test(self, row: Mapping[str, Any], metric: str) -> Any:
        return self._tests.get(row["name"], {}).get(metric)

    def _verdict(self, row: Mapping[str, Any], metric: str) -> Verdict:
        if row is self.leader or row.get(metric) is None:
            return Verdict("", "")
        if (test := self._test(row, metric)) is None:
            return Verdict("even", "too few events")
        gain = -test["difference"]
        size = wording.gap(metric, gain)
        detail = size if "<" in size or not gain else ("+" if gain > 0 else "\N{MINUS SIGN}") + size
        if not test["significant"]:
            return Verdict("even", "within noise" if gain else "the same", detail)
        side = "worse" if (gain > 0) == wording.METRICS[metric].lower_is_better else "better"
        return Verdict(side, side, detail)
