"""How a stream is evaluated: its windows, when labels are learned, and what raises an alert."""

import datetime
import math
import re
from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self, TypeAlias

from ..errors import UsageError

MAX_STEPS_PER_WINDOW = 1000

_SECOND = 10**6
_UNITS = {"w": 604800 * _SECOND, "d": 86400 * _SECOND, "h": 3600 * _SECOND, "m": 60 * _SECOND}
_UNITS |= {"s": _SECOND, "ms": 1000, "us": 1}
_SPELLINGS = {"week": "w", "day": "d", "hour": "h", "hr": "h", "minute": "m", "min": "m"}
_SPELLINGS |= {"second": "s", "sec": "s"}
_PART = re.compile(r"(\d+\.?\d*|\.\d+) *([a-z]+) *")
_LONGEST = 2**58  # Thousands of years; a time plus a span still fits in 64 bits.


class Span(NamedTuple):
    """A number of events or, if `timed`, of microseconds."""

    size: int
    timed: bool = False

    @classmethod
    def of(cls, given: "SpanLike", option: str) -> "Span":
        """Read `1000`, `"1000"`, `"90s"`, `"1h30m"` or a `timedelta`."""
        if isinstance(given, Span):
            return given
        if isinstance(given, datetime.timedelta):
            span = cls(given // datetime.timedelta(microseconds=1), True)
        else:
            span = cls._parsed(str(given).strip())
        if not 0 <= span.size < _LONGEST:
            raise UsageError(
                f"{option} takes a number of events such as 1000, "
                f"or a time such as 90s, 30m, 1h or 7d, not {given!r}"
            )
        return span

    @classmethod
    def _parsed(cls, text: str) -> Self:
        if re.fullmatch(r"\d+([_,]\d{3})*", text):
            return cls(int(text.replace(",", "")))
        # 1M might be a million, a minute or a month.
        if re.search(r"\dM$", text) or not text or _PART.sub("", text.lower()):
            return cls(-1)
        size = 0
        for number, word in _PART.findall(text.lower()):
            unit = _SPELLINGS.get(word.removesuffix("s"), word)
            if unit not in _UNITS:
                return cls(-1)
            size += round(min(float(number), _LONGEST) * _UNITS[unit])
        return cls(size, True)

    def __str__(self) -> str:
        if not self.timed:
            return str(self.size)
        return next(f"{self.size // n}{unit}" for unit, n in _UNITS.items() if self.size % n == 0)


SpanLike: TypeAlias = Span | int | str | datetime.timedelta


@dataclass(init=False)
class Settings:
    """The options that replay and Kafka share. For each, None means its default."""

    window: Span
    """The size of a window of metrics; 1000 events by default."""
    slide: Span
    """How often a window closes. By default its size, which makes windows tumble."""
    delay: Span | None
    """An event's own label is learned after so many further events, or so much time."""
    late_labels: bool
    """Labels come in a stream of their own and are joined by id. Events' own are ignored."""
    label_timeout: Span | None
    """How long an event waits for its late label."""
    unlabelled: Hashable
    """The class of an event that gets no label. None, given as "drop", leaves it out."""
    max_waiting: int
    """No event waits through more than this many later ones; a wide one counts as several."""
    positive: Hashable
    """The class that precision, recall, AUC and alerts are about, as the labels spell it."""
    threshold: float | None
    """Predict the positive class from this probability up."""
    alert_rate: float | None
    """Predict the positive class for this share of events; given as 0.01 or "1%"."""
    explain: int
    """How many of the strongest contributions go with each prediction."""
    learn: bool
    """If false, models only predict. Labels that are there are still scored."""

    def __init__(
        self,
        *,
        window: SpanLike | None = None,
        slide: SpanLike | None = None,
        delay: SpanLike | None = None,
        late_labels: bool = False,
        label_timeout: SpanLike | None = None,
        unlabelled: Hashable = "drop",
        max_waiting: int | None = None,
        positive: Hashable = None,
        threshold: float | str | None = None,
        alert_rate: float | str | None = None,
        explain: int | None = None,
        learn: bool = True,
    ) -> None:
        self.window = _span(window, "--window") or Span(1000)
        self.slide = _span(slide, "--slide") or self.window
        self.delay = _span(delay, "--delay")
        if self.delay and not self.delay.size:
            self.delay = None
        self.late_labels = late_labels
        self.label_timeout = _span(label_timeout, "--label-timeout")
        self.unlabelled = None if unlabelled == "drop" else unlabelled
        self.max_waiting = _whole(5_000_000 if max_waiting is None else max_waiting, "max-waiting")
        self.positive = positive
        self.threshold = _share(threshold, "--threshold")
        self.alert_rate = _share(alert_rate, "--alert-rate")
        self.explain = _whole(explain or 0, "explain", least=0)
        self.learn = learn
        self._check()

    @property
    def time_spans(self) -> list[int]:
        """In microseconds."""
        spans = self.window, self.delay, self.label_timeout
        return [span.size for span in spans if span and span.timed]

    @property
    def needs_times(self) -> bool:
        return bool(self.time_spans)

    @property
    def needs_time_order(self) -> bool:
        """Whether the results would be wrong if events with times came in another order."""
        return self.needs_times or self.late_labels

    def to_dict(self) -> dict[str, Any]:
        """Plain data, from which `Settings(**data)` makes equal settings."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: str(v) if isinstance(v, Span) else v for name, v in values.items()}

    def _check(self) -> None:
        window, slide, delay = self.window, self.slide, self.delay
        if not window.size or not slide.size:
            raise UsageError("--window and --slide must be above zero")
        if window.timed != slide.timed or window.size % slide.size:
            raise UsageError(f"--slide {slide} must divide --window {window} into equal steps")
        if window.size // slide.size > MAX_STEPS_PER_WINDOW:
            raise UsageError(f"--slide must be at least 1/{MAX_STEPS_PER_WINDOW} of --window")
        if delay and self.late_labels:
            raise UsageError("late labels come at their own times; leave out --delay")
        if delay and not delay.timed and delay.size > self.max_waiting:
            raise UsageError(f"--delay {delay} needs --max-waiting {delay} or more")
        if self.label_timeout and not self.late_labels:
            raise UsageError("--label-timeout is for labels from another file or topic; name one")
        if self.late_labels and self.unlabelled is not None and not self.label_timeout:
            raise UsageError(
                f"--unlabelled {self.unlabelled} needs --label-timeout, to say how long to wait"
            )
        if self.threshold is not None and self.alert_rate is not None:
            raise UsageError("give either --threshold or --alert-rate, not both")


def _span(given: SpanLike | None, option: str) -> Span | None:
    return None if given is None else Span.of(given, option)


def _whole(given: object, option: str, least: int = 1) -> int:
    if not str(given).isdecimal() or not least <= int(str(given)) < _LONGEST:
        raise UsageError(f"--{option} takes a whole number from {least} up, not {given!r}")
    return int(str(given))


def _share(given: float | str | None, option: str) -> float | None:
    if given is None:
        return None
    text = str(given).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 < share < 1:
        raise UsageError(f"{option} takes a share between 0 and 1, as 0.01 or 1%, not {given!r}")
    return share
