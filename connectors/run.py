"""What replay and Kafka share: an engine made from options, its outputs, and its saved state."""

import logging
import time
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

from stream_clf import saved
from stream_clf.batch import Batch, Reject
from stream_clf.engine import Engine, LateLabels, Outcome, Settings
from stream_clf.errors import InputError, UsageError
from stream_clf.evaluation.notes import require_sound_times
from stream_clf.features.labels import canonical
from stream_clf.saved import Tree

from .continuity import Continuity
from .declared import first_difference
from .files.checkpoint import read_models
from .files.output_file import writing
from .models import class_spellings, classes_in, descriptions, fields_for, new_models, remembered
from .options import RunOptions
from .outputs import Outputs, Sink
from .result import Result

logger = logging.getLogger("stream_clf")

_REJECTS_NOTED = 3


class Run:
    """The caller reads batches, hands them to `step`, and decides when to keep a `snapshot`.

    `resumed` is a snapshot to go on from; files are cut back to it. `sinks` get the records of
    "predictions", "metrics" and "rejects" besides any files. `command` is shown in the report.
    """

    def __init__(
        self,
        options: RunOptions,
        resumed: Tree = None,
        *,
        sinks: Mapping[str, Sink] | None = None,
        command: Sequence[str] | None = None,
        labels_are_text: bool = True,
    ) -> None:
        self.options, self._command = options, command
        self._identity = options.identity() | {"--model": descriptions(options.model)}
        state = self._checked(resumed) if resumed else options.load and read_models(options.load)
        settings = options.settings()
        self.spellings = class_spellings(options.model, state) if labels_are_text else {}
        if labels_are_text:
            settings = _with_classes_as_read(settings, self.spellings)
        self.engine = _engine(options, settings, state, is_resumed=bool(resumed))
        self.fields = fields_for(options, self.engine.models, state and state.get("fields"))
        earlier = resumed or {"outputs": None, "notes": [], "rejects": []}
        self.continuity = Continuity(
            *earlier.get("continuity", [classes_in(state) if state else []])
        )
        self._notes: dict[str, None] = dict.fromkeys(earlier["notes"])
        self._rejects: list[str] = list(earlier["rejects"])
        has_ids = self.fields.id is not None or options.has_own_ids
        self._outputs = Outputs(options, sinks or {}, earlier["outputs"], has_ids)
        self._start = time.perf_counter(), self.engine.events
        self.saved_too: dict[str, Tree] = {}
        """What the caller wants in the file of `--save`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _checked(self, resumed: Tree) -> Tree:
        if difference := first_difference(resumed["options"], self._identity):
            raise UsageError(
                f"the checkpoint {self.options.checkpoint} was made with {difference[0]}, and this "
                f"run has {difference[1]}; repeat the first command, or delete the checkpoint to "
                "start again"
            )
        return resumed

    def step(self, batch: Batch | None, late: LateLabels | Batch | None = None) -> Outcome:
        """As `Engine.process`, with the results written out."""
        respell(self.spellings, batch, late)
        self._meet(late if self.engine.settings.late_labels else batch)
        outcome = self.engine.process(batch, late)
        for part in (late, batch):
            if isinstance(part, Batch):
                self._reject(part.rejects)
        self._outputs.write(outcome)
        return outcome

    def add_labels(self, late: LateLabels | Batch) -> None:
        respell(self.spellings, late)
        self._meet(late)
        self.engine.add_labels(late)
        if isinstance(late, Batch):
            self._reject(late.rejects)

    def _meet(self, part: LateLabels | Batch | None) -> None:
        if part is not None:
            self.continuity.meet(part.labels.values)

    def catch_up(self) -> Outcome:
        outcome = self.engine.catch_up()
        self._outputs.write(outcome)
        return outcome

    def _reject(self, rejects: Sequence[Reject]) -> None:
        noted = rejects[: _REJECTS_NOTED - len(self._rejects)]
        self._rejects += [f"rejected {reject.where}: {reject.cause}" for reject in noted]
        self._outputs.reject(rejects)

    def note(self, *sentences: str) -> None:
        """Add to the summary's notes, unless they are there already."""
        self._notes |= dict.fromkeys(sentences)

    def publish_files(self) -> None:
        """Let the files replace any earlier ones now, and not only at the end."""
        self._outputs.publish()

    def snapshot(self) -> dict[str, Tree]:
        """Make the files durable, and give the state to go with them. Write it before any step."""
        return {
            **self.engine.snapshot(),
            "options": self._identity,
            "fields": remembered(self.fields),
            "outputs": self._outputs.commit(),
            "continuity": self.continuity.snapshot(),
            "notes": list(self._notes),
            "rejects": self._rejects,
        }

    def result(self, **more: Any) -> Result:
        """The figures so far, with `more` keys."""
        summary = self.engine.summary()
        seconds = time.perf_counter() - self._start[0]
        rate = (self.engine.events - self._start[1]) / seconds
        breaks = self.continuity.notes(self.fields, summary)
        notes = [*sorted(self._notes), *breaks, *summary["notes"], *self._rejects]
        if summary["rejected"] > len(self._rejects):
            where = (
                "its output has" if self._outputs.keeps("rejects") else "--rejects FILE would keep"
            )
            notes.append(f"{summary['rejected']:,} records were rejected; {where} them all")
        timing = {"seconds": seconds, "events_per_second": rate}
        return Result(summary | more | {"notes": notes, "timing": timing}, self.engine)

    def finish(self, keep_waiting: bool = False, **more: Any) -> Result:
        """Close the last window, complete the files, and write the report and the saved models.

        Events go on waiting if they are saved. To resume later, take a snapshot first.
        """
        options = self.options
        if options.save and not options.load and not self.engine.events:
            cause = "".join(f" ({reject})" for reject in self._rejects[:1])
            raise InputError(f"there were no events{cause}, so {options.save} was not written")
        self._outputs.write(self.engine.finish(keep_waiting or options.save is not None))
        self._outputs.complete()
        result = self.result(**more)
        if not keep_waiting:
            require_sound_times(result, self.engine.settings, self.engine.clock)
        self.continuity.refuse_to_spoil(options, result)
        if options.report:
            from .report import write_report

            with writing(options.report):
                write_report(options.report, self.engine, self._command, result)
        self._outputs.publish()
        # Last, so that a run with --load and --save of one file can be repeated after a failure.
        if options.save:
            with writing(options.save):
                fields = remembered(self.fields, result["field_health"]["fields"])
                saved.write(
                    options.save, self.engine.carry_over() | {"fields": fields} | self.saved_too
                )
        return result

    def close(self) -> None:
        """Files that were never committed or finished are discarded."""
        self._outputs.close()


def respell(spellings: Mapping[Hashable, Hashable], *parts: LateLabels | Batch | None) -> None:
    for part in parts if spellings else ():
        if part is not None:
            values = [spellings.get(value, value) for value in part.labels.values]
            part.labels = part.labels._replace(values=values)


def _engine(options: RunOptions, settings: Settings, state: Tree, is_resumed: bool) -> Engine:
    if state is None:
        return Engine(new_models(options.model), settings)
    if not is_resumed:
        # A checkpoint may be loaded too, but its figures are not this run's.
        state = {key: value for key, value in state.items() if key != "scoreboard"}
        if not options.takes_waiting_events():
            if waiting := state.get("labels", {}).get("waiting"):
                logger.warning(f"shares leave out the {waiting:,} waiting events of {options.load}")
            state = {"models": state["models"]}
        if options.model and list(new_models(options.model)) != list(state["models"]):
            raise UsageError(
                f"{options.load} brings its own models ({', '.join(state['models'])}); "
                "leave out --model"
            )
    return Engine.restore(state, settings, allow_pickle=options.allow_pickle)


def _with_classes_as_read(settings: Settings, spellings: Mapping[Hashable, Hashable]) -> Settings:
    """With classes named as files and topics name them, where 1, 1.0 and "1" are one."""

    def read(label: Hashable) -> Hashable:
        label = canonical(label) if isinstance(label, str) else label
        return spellings.get(label, label)

    classes: dict[str, Any] = {
        "positive": read(settings.positive),
        "unlabelled": read(settings.unlabelled),
    }
    return Settings(**settings.to_dict() | classes)


def log_notes(result: Result) -> Result:
    """Tell a Python caller what the command line would say."""
    for note in result.findings:
        logger.warning("%s", note)
    return result
