"""Which fields of a record are its label, id, time and weight."""

import dataclasses
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from stream_clf.errors import InputError, UsageError, suggestion
from stream_clf.features.roles import Roles, field_names

_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Fields:
    label: tuple[str, ...] = ("label",)
    """Several names make each event's label the set of those that are on."""
    id: str | None = None
    time: str | None = None
    weight: str | None = None
    roles: Roles = dataclasses.field(default_factory=Roles)
    date_order: str | None = None
    needs_label: bool = True
    """Whether input without the label's field is a mistake."""
    optional: tuple[str, ...] = ()
    """Other fields that the input need not have, such as those that a saved model names."""
    learned: tuple[str, ...] = ()
    """The fields that a saved model learned from. Columns are given these spellings."""
    usual: tuple[str, ...] = ()
    """Those of them that most events had."""
    numeric: tuple[str, ...] = ()
    """Those of them that held numbers."""
    former_id: str | None = None
    """The id that a saved model has, and keeps for `predict` even if this run names none."""
    keeps_order: bool = False
    """Whether a model may depend on the order of a JSON record's fields, as ours do not."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", field_names(self.label))
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise UsageError(f"--date-order is {self.date_order!r}; use dmy, mdy or ymd")

    def of_labels(self, time: str | None) -> Self:
        """Those of a log or topic of late labels, whose time may be in a field of its own."""
        return type(self)(self.label, self.id, time or self.time, date_order=self.date_order)

    def captured(self) -> list[str]:
        """The fields that are no features, and whose text is needed."""
        named = (*self.label, self.id, self.time, self.weight)
        return [name for name in dict.fromkeys(named) if name is not None]

    def spelled_as(self, names: Iterable[str]) -> Self:
        """These fields as the input spells them, where only letter case or padding differs."""
        present = with_parents(names)
        by_folded = {folded(name): name for name in reversed(present)}

        def spelled(name: str) -> str:
            return name if name in present else by_folded.get(folded(name), name)

        roles = (tuple(map(spelled, fields)) for fields in dataclasses.astuple(self.roles))
        return dataclasses.replace(
            self,
            label=tuple(map(spelled, self.label)),
            id=self.id and spelled(self.id),
            time=self.time and spelled(self.time),
            weight=self.weight and spelled(self.weight),
            roles=Roles(*roles),
        )

    def absent_from(self, names: Iterable[str]) -> dict[str, str]:
        """The named fields that are not among `names`, each with the option that names it."""
        options = {
            name: role for role, fields in dataclasses.asdict(self.roles).items() for name in fields
        }
        options |= {self.id: "id", self.time: "time", self.weight: "weight"}
        options |= dict.fromkeys(self.label if self.needs_label else (), "label")
        present = with_parents(names).keys() | set(self.optional)
        return {name: f"--{o}" for name, o in options.items() if name and name not in present}

    def require_in(self, names: Collection[str], source: str) -> None:
        for name, option in self.absent_from(names).items():
            raise no_such_field(source, name, option, names)


class MissingField(InputError):
    option: str
    facts: str
    """The message without its cure."""


def no_such_field(source: str, name: str, option: str, names: Collection[str]) -> InputError:
    cure = suggestion(name, names) or f"; give {option} one of its fields: {listed(names)}"
    error = MissingField(f"{source} has no field {name!r} for {option}{cure}")
    error.option, error.facts = option, f"{source} has no field {name!r}, only {listed(names)}"
    return error


def listed(names: Collection[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in list(names)[:_NAMES_SHOWN]) or "none"
    return shown + (", ..." if len(names) > _NAMES_SHOWN else "")


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split()).casefold()


def with_parents(names: Iterable[str]) -> dict[str, None]:
    """Dotted names, and the names of all that they are nested in."""
    every = dict.fromkeys(names)
    for name in list(every):
        while "." in name:
            name = name.rpartition(".")[0]
            every[name] = None
    return every
