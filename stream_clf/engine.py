"""Runs a stream through models: predict, wait for the label, score, learn.

Replay and Kafka differ only in where batches come from and where outcomes go. No result depends
on how events and labels are cut into batches.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from .batch import NONE, Batch, Forecast, Labels, Lessons
from .compiled import Ints
from .errors import InputError, UsageError
from .evaluation.baselines import Baselines
from .evaluation.classes import Classes
from .evaluation.clock import END_OF_TIME, NO_TIME, Clock
from .evaluation.contestant import Contestant, run_models
from .evaluation.field_health import FieldHealth
from .evaluation.holdback import Holdback
from .evaluation.id_ring import id_keys
from .evaluation.intake import Intake
from .evaluation.join import Join
from .evaluation.label_scoreboard import LabelScoreboard
from .evaluation.label_sets import MAX_LABEL_SETS
from .evaluation.late_labels import LateLabels
from .evaluation.notes import notes_on, on_class_weights
from .evaluation.outcome import Outcome
from .evaluation.river_model import is_multilabel, restore_model, runnable, unwrapped
from .evaluation.schedule import Course, Delay, Immediate, Stage, staged
from .evaluation.scoreboard import Predicted, Scoreboard
from .evaluation.settings import Settings
from .evaluation.summary import Totals, added
from .evaluation.windows import Windows
from .learners.base import NO_LESSONS
from .multilabel import MultiLabelClassifier
from .saved import Tree

__all__ = [
    "Engine",
    "LateLabels",
    "Outcome",
    "Settings",
    "Windows",
    "merged_curves",
    "merged_summary",
]

_NO_CODES = Batch.empty().labels.codes


class Engine:
    """Evaluates and teaches models, which are our learners or any river classifiers.

    If the labels are tuples, the stream is multi-label and each model is cloned for each label.
    It may keep a batch's arrays while events wait, so they must not be written to afterwards.
    """

    def __init__(self, models: Mapping[str, Any], settings: Settings | None = None) -> None:
        self._set_up(models, settings or Settings(), Classes())

    def _set_up(
        self, models: Mapping[str, Any], settings: Settings, classes: Classes, labels: Any = ()
    ) -> None:
        if not models:
            raise UsageError("give at least one model")
        self.settings, self._classes = settings, classes
        self._enter(models, Classes(labels))
        self.field_health = FieldHealth()
        self.run_models = run_models
        """The one place where models run; a cluster replaces it to run them elsewhere."""
        self._baselines, unlabelled = Baselines(), settings.unlabelled
        self._intake = Intake(
            settings, NONE if unlabelled is None else classes.codes([unlabelled])[0]
        )
        self._counts = self._intake.counts
        self._schedule, self._holdback = self._new_schedule(), Holdback()

    def _enter(self, models: Mapping[str, Any], labels: Classes) -> None:
        settings, names = self.settings, list(models)
        if not any(map(is_multilabel, models.values())):
            self._board = Scoreboard(names, settings, self._classes)
        elif settings.positive is not None or settings.alert_rate:
            raise UsageError("--positive and --alert-rate are for one label; try --threshold")
        else:
            models = {name: _for_each_label(model) for name, model in models.items()}
            self._board = LabelScoreboard(names, settings, labels, self._classes)
            self._classes.limit = MAX_LABEL_SETS
        classes = self._board.classes
        self._contestants = {n: Contestant(m, settings, classes) for n, m in models.items()}

    def _encode(self, labels: Labels) -> Ints:
        if not self._board.multilabel and any(isinstance(v, tuple) for v in labels.values):
            if self._baselines.last != NONE:
                raise InputError(
                    "some events have one label and later ones a list; use lists alone"
                )
            if self.events and len(self._classes) > (self._intake.assumed != NONE):
                raise UsageError("the labels are lists; wrap the model in MultiLabelClassifier")
            self._enter({n: _for_each_label(m) for n, m in self.models.items()}, Classes())
        return self._classes.encode(labels)

    def _new_schedule(self, tree: Tree = None) -> Immediate | Delay | Join:
        if self.settings.late_labels:
            return Join(self.settings, self._intake.assumed, tree)
        return Delay(self.settings, tree) if self.settings.delay or tree else Immediate()

    @property
    def models(self) -> dict[str, Any]:
        return {name: unwrapped(entry.model) for name, entry in self._contestants.items()}

    def replace_models(self, models: Mapping[str, Any]) -> None:
        """Go on with other models under the same names, keeping metrics and waiting events."""
        for name, model in models.items():
            self._contestants[name].model = runnable(model)

    @property
    def events(self) -> int:
        return self._counts["events"]

    @property
    def clock(self) -> Clock:
        """The events' time."""
        return self._intake.clock

    @property
    def rejected(self) -> int:
        return self._counts["rejected"]

    @property
    def labelled(self) -> int:
        """How many events have been scored."""
        return self._board.panes.scored

    def label_counts(self) -> dict[str, int]:
        """The summary's `labels`, cheaply."""
        own = "ignored_inline" if self.settings.late_labels else "missing"
        abandoned = {"abandoned": count} if (count := self._counts["abandoned"]) else {}
        return {own: self._counts[own]} | self._schedule.counts() | abandoned

    def wants_labels(self, batch: Batch) -> bool:
        """Whether late labels that belong before the end of this batch may still be unread.

        While that holds and the label source has more, hand them to `add_labels` before
        processing the batch. Then neither source runs ahead of the other.
        """
        if not isinstance(self._schedule, Join) or not len(batch):
            return False
        return batch.times is None or self._schedule.clock.now <= self._intake.clock.after(
            batch.times
        )

    def add_labels(self, late: LateLabels | Batch) -> None:
        """Queue late labels. Each takes effect before the first event that is not earlier."""
        if not isinstance(self._schedule, Join):
            raise UsageError("late labels need Settings(late_labels=True)")
        labels = late if isinstance(late, LateLabels) else LateLabels.of(late)
        self._schedule.add(labels, self._encode(labels.labels))
        if isinstance(late, Batch):
            self._counts["rejected"] += len(late.rejects)

    def process(self, batch: Batch | None, late: LateLabels | Batch | None = None) -> Outcome:
        """Predict a batch, and score and learn whatever falls due. `late` is for `add_labels`."""
        batch = Batch.empty() if batch is None else batch
        self._intake.check(batch)
        codes = batch.labels.codes if self.settings.late_labels else self._encode(batch.labels)
        if late is not None:
            self.add_labels(late)
        if len(batch):
            self.field_health.add(batch, labelled=not self.settings.late_labels)
        return self._step(batch, codes)

    def catch_up(self) -> Outcome:
        """Take the queued labels now, because no event is on its way to precede them."""
        return self._drain(ending=False)

    def finish(self, keep_waiting: bool = False) -> Outcome:
        """End the stream, and close the open window.

        Time runs on: delayed and queued labels are learned, and events that can time out do.
        With `keep_waiting` they stay as they are instead, for `carry_over`.
        """
        parts = [] if keep_waiting else [self._drain(ending=True).windows]
        last = self._step(Batch.empty(), _NO_CODES, closing=True)
        return replace(last, windows=Windows.concatenate([*parts, last.windows]))

    def _drain(self, ending: bool) -> Outcome:
        """Settle waiting events in steps, so that they are not all copied at once."""
        steps = [self._step(Batch.empty(), _NO_CODES, True, ending)]
        while self._schedule.is_unfinished:
            steps.append(self._step(Batch.empty(), _NO_CODES, True, ending))
        return replace(steps[-1], windows=Windows.concatenate([step.windows for step in steps]))

    def _step(
        self,
        batch: Batch,
        codes: Ints,
        all_labels: bool = False,
        ending: bool = False,
        closing: bool = False,
    ) -> Outcome:
        first, clock, is_timed = self.events, self._intake.clock, self.settings.window.timed
        arrivals, times = self._intake.admit(batch, codes)
        stamps = times.stamps if is_timed else times.nows
        if isinstance(self._schedule, Join):
            is_untimed = len(batch) > 0 and clock.latest == NO_TIME
            until = END_OF_TIME if all_labels or is_untimed else clock.now
            self._schedule.expect(codes if batch.ids is None else id_keys(batch.ids), until)
        stages = staged(batch.events, self._schedule.plan(arrivals, times, ending))
        try:
            forecasts, guesses = self._predict(stages)
        except Exception:
            # A service goes on after a model's error, and these events are waiting already.
            self._schedule.settle(Predicted.nothing(stamps, len(self.models)).table())
            raise
        coded = [entry.coded(forecasts[name]) for name, entry in self._contestants.items()]
        choices, probabilities = map(list, zip(*coded, strict=True))
        predicted = Predicted(arrivals.weights, stamps, choices + guesses, probabilities)
        scorables = self._schedule.settle(predicted.table())
        if is_timed:
            scorables = self._holdback.passed(scorables, clock, times.revision, ending or closing)
        columns = [entry.column_of() for entry in self._contestants.values()]
        windows = self._board.score(scorables, columns, closing)
        threshold = self._board.threshold if isinstance(self._board, LabelScoreboard) else None
        return Outcome(first, batch.ids, forecasts, windows, threshold)

    def _predict(self, stages: list[Stage]) -> tuple[dict[str, Forecast], list[Ints]]:
        """Run the models and the baselines."""
        silence = self._intake.assumed if self.settings.late_labels else NONE
        guesses, cold = self._baselines.run(stages, len(self._classes), silence)
        entries, unlabelled = self._contestants, self.settings.unlabelled
        colds = {name: cold and cold * (not e.knows(unlabelled)) for name, e in entries.items()}
        self._counts["cold_start"] += max(colds.values())
        lessons = [(events, self._lessons(course)) for events, course in stages]
        models = {name: entry.model for name, entry in entries.items()}
        parts = self.run_models(models, lessons, self.settings.explain)
        return {name: e.decided(parts[name], colds[name]) for name, e in entries.items()}, guesses

    def _lessons(self, course: Course) -> Lessons:
        if not self.settings.learn:
            return NO_LESSONS
        events, rows, codes, weights, due = course
        return Lessons(events, rows, Labels(codes, self._classes.values), weights, due)

    def summary(self) -> dict[str, Any]:
        """The figures so far, as plain data with None for what is undefined.

        - `events`, `labelled` (scored), `rejected`, `windows` (closed).
        - `late_timestamps`, and among them `stale_timestamps`, which are late by a whole span.
        - `classes`: a list of `{class, weight}`; `positive`: a class, or None; `multilabel`.
        - `models`: a list of `{name, errors, accuracy, balanced_accuracy, kappa, precision, recall,
          f1, macro_f1, log_loss, roc_auc, average_precision, roc_auc_bound, per_class, confusion,
          drift, counts}`. `per_class` is a list of `{class, support, precision, recall, f1}`,
          `confusion` is `{classes, matrix[true][predicted], unpredicted}`, `drift` is
          `{rises, falls}`, and `counts` is what the model skipped, clipped or dropped.
          Multi-label streams add `micro_f1` and `hamming_loss`, and have no `confusion`.
        - `baselines`: `majority` and `last_label`, like models up to `average_precision`.
        - `comparisons`: a list of `{model, against, accuracy, log_loss}`, the most accurate model
          against each other and each baseline. The last two are None or `{difference,
          standard_error, p_value, significant}`, for the model's figure less its rival's.
        - `labels`: how many labels and events met each fate; docs/evaluation.md lists them.
        - `cold_start`: with late labels, the events predicted before `unlabelled` was learned.
        - `skipped`: `{weightless, doubted_timestamps}`; `notes`: sentences to show the user.
        - `field_health`: see `FieldHealth.summary`.
        """
        return merged_summary([self])

    def history(self) -> dict[str, Any]:
        """Metrics over time in at most 512 points, each the mean of `windows_per_point` windows.

        `start`, `end`, `events`, `scored` and `time` are lists by point, as in `Windows.records`.
        `models` and `baselines` map names to `{metric: list}`; models also have lists of how many
        windows were flagged, `rises` and `falls`. `timed` says whether windows are by time.
        """
        return self._board.history.to_dict(self.no_windows())

    def no_windows(self) -> Windows:
        """Empty, but with this engine's models and metrics."""
        return self._board.no_windows()

    def curves(self) -> dict[str, Any]:
        """By model: `{precision_recall, calibration}`, each None or a mapping of lists.

        The first has `threshold`, `precision`, `recall` and `flagged` (the share of events). The
        second has `predicted`, `observed` and `weight`; without a positive class it is about the
        predicted class's probability.
        """
        return merged_curves([self])

    def carry_over(self) -> Tree:
        """Models and waiting events, for the next file. Write it out before the next step."""
        return {
            "models": {name: entry.model.snapshot() for name, entry in self._contestants.items()},
            "settings": self.settings.to_dict(),
            "classes": list(self._classes.values),
            "single_labels": list(self._board.classes.values) if self._board.multilabel else [],
            "contestants": [entry.snapshot() for entry in self._contestants.values()],
            "baselines": self._baselines.snapshot(),
            "clock": self._intake.clock.snapshot(),
            "place": self._intake.place,
            "waiting": self._schedule.snapshot(),
            "labels": self._schedule.counts(),
        }

    def snapshot(self) -> Tree:
        """All that `carry_over` has, and the metrics, windows and counts too."""
        return self.carry_over() | {
            "holdback": self._holdback.snapshot(),
            "scoreboard": self._board.snapshot(),
            "counts": dict(self._counts),
            "field_health": self.field_health.snapshot(),
        }

    @classmethod
    def restore(
        cls, tree: Tree, settings: Settings | None = None, *, allow_pickle: bool = False
    ) -> Self:
        """Resume a `snapshot`, or start afresh from a `carry_over` or any tree with `models`.

        With other `settings` than a snapshot's, metrics and event numbers start afresh too.
        """
        saved = Settings(**tree.get("settings", {}))
        models = {name: restore_model(m, allow_pickle) for name, m in tree["models"].items()}
        engine = cls.__new__(cls)
        classes = Classes(tree.get("classes", ()))
        engine._set_up(models, settings or saved, classes, tree.get("single_labels", ()))
        if "waiting" in tree:
            engine._take_over(tree, saved)
        if "scoreboard" in tree and engine.settings == saved:
            engine._board.restore(tree["scoreboard"])
            engine._holdback = Holdback(tree["holdback"])
            engine._intake.clock.restore(tree["clock"])
            engine._schedule.resume_counts(tree["labels"])
            engine._counts.update(tree["counts"])
            engine.field_health.restore(tree["field_health"])
        elif isinstance(engine._schedule, Join):
            engine._schedule.begin_next_log()
        return engine

    def _take_over(self, tree: Tree, saved: Settings) -> None:
        for entry, state in zip(self._contestants.values(), tree["contestants"], strict=True):
            entry.restore(state)
        self._baselines.restore(tree["baselines"])
        self._intake.place = tree["place"]
        if not self.settings.learn and saved.learn:
            return
        waiting = tree["labels"].get("waiting", 0)
        if saved.late_labels != self.settings.late_labels:
            self._counts["abandoned"] = waiting
        elif waiting or saved.late_labels or self.settings == saved:
            self._schedule = self._new_schedule(tree["waiting"])
            if tree["waiting"]:
                self._intake.clock.take_over(tree["clock"])

    def _tallied(self) -> dict[str, Any]:
        """The summary's counts, which add up across engines."""
        counts, flags = self._counts, self._board.history.flags()
        models = [dict(entry.model.counts) for entry in self._contestants.values()]
        return {
            "events": self.events,
            "labelled": self.labelled,
            "rejected": counts["rejected"],
            "windows": self._board.panes.closed,
            "late_timestamps": self._intake.clock.behind,
            "stale_timestamps": self._intake.clock.stale,
            "labels": self.label_counts(),
            "skipped": self._intake.skipped(),
            "cold_start": counts["cold_start"],
            "by_model": {i: {"drift": flags[i], "counts": own} for i, own in enumerate(models)},
        }


def merged_summary(engines: Sequence[Engine]) -> dict[str, Any]:
    """One `Engine.summary` for engines that ran like-named models on shares of a stream."""
    settings, totals = engines[0].settings, _totals_of(engines)
    summary: dict[str, Any] = added([engine._tallied() for engine in engines]) | totals.figures()
    for index, counts in summary.pop("by_model").items():
        summary["models"][index] |= counts
    health = FieldHealth() if engines[1:] else engines[0].field_health
    if engines[1:]:
        for engine in engines:
            health.merge(engine.field_health)
    if (learners := sum(engine.events > 0 for engine in engines)) > 1:
        summary["parallel_learners"] = learners
    notes = list(notes_on(summary, settings, max(engine.clock.latest for engine in engines)))
    notes += on_class_weights(engines[0].models)
    return summary | {"field_health": health.summary(), "notes": notes}


def merged_curves(engines: Sequence[Engine]) -> dict[str, Any]:
    return _totals_of(engines).curves()


def _totals_of(engines: Sequence[Engine]) -> Totals:
    parts = [Totals.of(engine._board) for engine in engines]
    if any(part.models != parts[0].models for part in parts):
        raise UsageError("metrics merge only between runs of the same models")
    return parts[0] if len(parts) == 1 else Totals.merged(parts, engines[0].settings.positive)


def _for_each_label(model: Any) -> Any:
    if is_multilabel(model):
        return model
    if getattr(model, "classes", None):
        raise UsageError("this model learned one label for each event, and cannot go on with lists")
    return MultiLabelClassifier(model)
