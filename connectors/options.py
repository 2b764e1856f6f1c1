"""The options of replay and of Kafka's consume. Nothing heavy is imported, for `--help`."""

import dataclasses
import datetime
import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from stream_clf.errors import UsageError
from stream_clf.evaluation.settings import Settings, Span
from stream_clf.learners import DEFAULT, LEARNERS

from .cluster.options import SplitOptions
from .declared import Options, flag, option

MODELS, FIELDS, EVALUATION, LATE_LABELS = "models", "reading", "evaluation", "late labels"
OUTPUTS, STATE = "outputs (.csv, .jsonl or .parquet, unless it says otherwise)", "state"


@dataclasses.dataclass(frozen=True)
class Named:
    name: str
    model: Any

    def __str__(self) -> str:
        return self.name


def unnamed(given: Any) -> Any:
    return given.model if isinstance(given, Named) else given


def path(value: Any) -> Path:
    if not os.fspath(value):
        raise UsageError("the path is empty")
    return Path(value).expanduser()


def seconds(value: Any) -> float:
    try:
        span = Span.of(value if _has_unit(value) else f"{float(value):f}s", "it")
    except (UsageError, ValueError):
        raise UsageError(f"{value!r} is no time such as 500ms, 1s or 5m") from None
    return span.size / 1e6


def _has_unit(value: Any) -> bool:
    return isinstance(value, datetime.timedelta) or str(value)[-1:].isalpha()


def _output(help: str, metavar: str = "FILE", *, may_change: bool = False) -> Any:
    return option(OUTPUTS, metavar, help, convert=path, may_change=may_change)


def _field(help: str, default: object = None) -> Any:
    return option(FIELDS, "FIELD", help, default, convert=str)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    model: tuple[Any, ...] = option(
        MODELS,
        "NAME[:key=value,...]",
        f"one of {', '.join(LEARNERS)} (default: {DEFAULT}); repeat it to compare "
        "several in one pass, or give a grid such as logistic:l2=0/0.01,learning_rate=0.1..1@3",
        default=(),
    )

    label: tuple[str, ...] = _field("the field with the class (default: label)", ())
    id: str | None = _field("the field that identifies an event")
    time: str | None = _field("the field with an event's time")
    weight: str | None = _field("the field with an event's weight")
    drop: tuple[str, ...] = _field("ignore this field; repeatable", ())
    categorical: tuple[str, ...] = _field("read this field as categories; repeatable", ())
    text: tuple[str, ...] = _field("read this field as prose; repeatable", ())
    date_order: str | None = option(FIELDS, "dmy|mdy|ymd", "how to read times such as 03/04/2025")

    window: Any = option(EVALUATION, "1000|1h", "events or time per window (default: 1000)")
    slide: Any = option(EVALUATION, "100|5m", "close a window this often, so that they overlap")
    positive: Hashable = option(EVALUATION, "CLASS", "the class for precision, recall and alerts")
    threshold: Any = option(EVALUATION, "0.2", "predict that class from this probability up")
    alert_rate: Any = option(EVALUATION, "1%", "predict that class for this share of events")
    explain: Any = option(EVALUATION, "N", "store the N strongest reasons with each prediction")

    delay: Any = option(LATE_LABELS, "100|30m", "learn each label after this many events or time")
    label_timeout: Any = option(LATE_LABELS, "7d", "how long an event waits for its label")
    unlabelled: Hashable = option(
        LATE_LABELS, "drop|CLASS", "what an event that gets no label counts as (default: drop)"
    )
    max_waiting: Any = option(LATE_LABELS, "N", "most events that wait (default: 5000000)")

    predictions: Path | None = _output("write each prediction")
    metrics: Path | None = _output("write each window's metrics")
    rejects: Path | None = _output("write each rejected record, with its place and cause")
    report: Path | None = _output(
        "write a report to open in a browser", "FILE.html", may_change=True
    )

    save: Path | None = option(
        STATE, "FILE", "save the models and waiting events", convert=path, may_change=True
    )
    load: Path | None = option(
        STATE, "FILE", "go on from what --save wrote, or from a checkpoint", convert=path
    )
    checkpoint: Path | None = option(
        STATE, "DIR", "keep all state here; the same command resumes", convert=path, may_change=True
    )
    checkpoint_every: float | None = option(
        STATE,
        "1s",
        "time between checkpoints (default: 1s, or longer if they would slow the run)",
        convert=seconds,
        may_change=True,
    )
    allow_pickle: bool = option(
        STATE,
        None,
        "load third-party river models, which can run any code",
        default=False,
        may_change=True,
    )

    learns: ClassVar[bool] = True
    has_own_ids: ClassVar[bool] = False
    """Whether the source gives ids even without `--id`."""

    def __post_init__(self) -> None:
        self.settings()
        if self.checkpoint_every is not None and self.checkpoint is None:
            raise UsageError("--checkpoint-every needs --checkpoint DIR")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """`model` may also be a mapping of names to models."""
        if isinstance(models := given.get("model"), Mapping):
            given = {**given, "model": [Named(str(name), m) for name, m in models.items()]}
        return super().of(given)

    def has_late_labels(self) -> bool:
        return False

    def takes_waiting_events(self) -> bool:
        """Whether those in the file of `--load` are this run's."""
        return True

    def settings(self) -> Settings:
        shared = {field.name for field in dataclasses.fields(Settings)} & vars(self).keys()
        given = {name: value for name in shared if (value := getattr(self, name)) is not None}
        return Settings(**given, late_labels=self.has_late_labels(), learn=self.learns)

    def arguments(self) -> list[str]:
        models = tuple(map(unnamed, self.model))
        return Options.arguments(dataclasses.replace(self, model=models))

    def record_files(self) -> dict[str, Path]:
        """The files of predictions, metrics and rejects that were asked for."""
        paths = {"predictions": self.predictions, "metrics": self.metrics, "rejects": self.rejects}
        return {kind: path for kind, path in paths.items() if path is not None}

    def outputs(self) -> dict[str, Path]:
        """Every file that a run writes, by flag."""
        paths = self.record_files() | {"report": self.report, "save": self.save}
        return {flag(name): path for name, path in paths.items() if path is not None}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplayOptions(SplitOptions, RunOptions):
    format: str | None = option(
        FIELDS, "FORMAT", "csv, jsonl, parquet, arff, libsvm or vw (default: by name or content)"
    )
    labels: tuple[Path, ...] = option(
        LATE_LABELS,
        "FILE",
        "a log of labels, joined on --id in order of --time; repeatable",
        default=(),
        convert=path,
    )
    labels_time: str | None = option(
        LATE_LABELS, "FIELD", "the time field of that log, if it is not named as --time is"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels_time is not None and (not self.labels or self.time is None):
            raise UsageError("--labels-time needs --labels FILE and --time FIELD")
        if self.settings().needs_times and self.time is None:
            raise UsageError("a span of time needs the events' times; name their field with --time")

    def has_late_labels(self) -> bool:
        return bool(self.labels)

    def command(self, paths: list[str]) -> list[str]:
        return ["stream-clf", "replay", *paths, *self.arguments()]
