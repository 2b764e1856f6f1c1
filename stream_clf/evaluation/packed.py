"""Events at rest, with each feature's key and name stored once instead of with every value."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiled import Floats, Ints, kernel
from ..features.distinct import distinct_keys
from ..features.events import Events, columns_named
from ..features.texts import Texts, offsets_of
from ..saved import Tree

_WORTH_PACKING = 4096


@dataclass
class PackedEvents:
    events: Events
    """Their matrix and `starts`; `keys` and `names` list only the distinct features."""
    features: NDArray[Any]
    """Each entry's place in that list."""
    values: Floats

    def take(self, rows: Ints) -> "PackedEvents":
        events = self.events
        starts = offsets_of(events.starts[rows + 1] - events.starts[rows])
        features, values = np.empty(starts[-1], self.features.dtype), np.empty(starts[-1])
        _copy_entries(events.starts[rows], starts, self.features, features, self.values, values)
        listed = Events(
            columns=events.columns,
            matrix=events.matrix.take(rows, axis=0),
            starts=starts,
            keys=events.keys,
            names=events.names,
        )
        return PackedEvents(listed, features, values)

    def snapshot(self) -> Tree:
        return self.events.snapshot() | {"packed": (self.features, self.values)}


def packed(column: Any) -> Any:
    """Events with many entries, packed; any other column as it is."""
    if not isinstance(column, Events) or len(column.keys) < _WORTH_PACKING:
        return column
    features, firsts = distinct_keys(column.keys)
    listed = Events(
        columns=column.columns,
        matrix=column.matrix,
        starts=column.starts.copy(),
        keys=column.keys[firsts],
        names=column.names.take(firsts),
    )
    return PackedEvents(
        listed,
        features.astype(np.uint16 if len(firsts) <= 2**16 else np.uint32),
        column.values.copy(),
    )


def unpacked(column: Any) -> Any:
    if not isinstance(column, PackedEvents):
        return column
    events, features = column.events, column.features.astype(np.int64)
    return Events(
        columns=events.columns,
        matrix=events.matrix,
        starts=events.starts,
        keys=events.keys.take(features),
        values=column.values,
        names=events.names.take(features),
    )


def restored(tree: Tree) -> Events | PackedEvents:
    """What either kind's `snapshot` gave, sharing its arrays."""
    fields = {name: tree[name] for name in ("matrix", "starts", "keys", "values")}
    columns = columns_named(tuple(Texts(**tree["columns"]["names"]).to_list()))
    events = Events(columns=columns, names=Texts(**tree["names"]), **fields)
    return PackedEvents(events, *tree["packed"]) if "packed" in tree else events


@kernel
def _copy_entries(
    firsts: Ints,
    starts: Ints,
    features: Ints,
    new_features: Ints,
    values: Floats,
    new_values: Floats,
) -> None:
    for row in range(len(firsts)):
        for entry in range(starts[row], starts[row + 1]):
            source = firsts[row] + entry - starts[row]
            new_features[entry], new_values[entry] = features[source], values[source]
