"""Unites what several models know of their features, so that their rules can be merged."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiled import Floats, Ints, State, kernel
from ..compiled.lanes import padded
from .example import COORDINATES, DENSE, FEWEST_SLOTS, PRESENT, SLOTS
from .featurizer import Featurizer
from .scaler import HORIZON, NUMBERS, Scaler
from .texts import Texts


def united(parts: Sequence[Featurizer], base: Featurizer | None) -> Featurizer:
    """The first part's features, then the others' new ones; the most used if not all fit."""
    merged = copy.deepcopy(parts[0])
    shared = [] if base is None else [base]
    signs = [1] * len(parts) + [1 - len(parts)] * len(shared)

    def total(values: Sequence[Any]) -> Any:
        return sum(sign * value for sign, value in zip(signs, values, strict=True))

    everyone = [*parts, *shared]
    for name in ("events", "skipped", "dropped"):
        setattr(merged, name, total([getattr(part, name) for part in everyone]))
    merged.scaler.clipped = total([part.scaler.clipped for part in everyone])
    _unite_vocabularies(merged, parts)
    slots = [slots_of(merged.vocabulary.keys, part) for part in everyone]
    uses = [_taken(part.vocabulary.uses, at, 0) for part, at in zip(everyone, slots, strict=True)]
    merged.vocabulary.uses[:] = np.maximum(total(uses), np.max(uses, axis=0))
    _unite_scalers(merged, everyone, slots, len(parts))
    if merged.projection.max_width:
        _unite_projections(merged, parts, slots)
    merged.resize(PRESENT, 0)
    return merged


def slots_of(keys: Ints, features: Featurizer) -> Ints:
    """Where a model holds each of these keys, or -1."""
    own = features.vocabulary.keys
    order = np.argsort(own)
    found = order[np.minimum(np.searchsorted(own, keys, sorter=order), len(own) - 1)]
    return np.where((own[found] == keys) & (keys != 0), found, -1)


def _taken(values: Any, positions: Ints, fill: float) -> Any:
    return np.append(values, np.array(fill, values.dtype))[positions]


def _unite_vocabularies(merged: Featurizer, parts: Sequence[Featurizer]) -> None:
    vocabularies = [part.vocabulary for part in parts]
    keys = np.concatenate([v.keys[: v.size] for v in vocabularies])
    worth = np.concatenate([_worth(part) for part in parts])
    fixed = merged.example.dense + 1
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    free = (firsts >= fixed) & (keys[firsts] != 0)
    by_worth = np.argsort(-np.bincount(inverse, worth)[free], kind="stable")
    chosen = np.append(
        np.arange(fixed), np.sort(firsts[free][by_worth[: merged.max_features - fixed]])
    )
    merged.dropped += fixed + len(by_worth) - len(chosen)
    merged.rearrange(SLOTS, np.where(chosen < vocabularies[0].size, chosen, -1))
    merged.resize(SLOTS, min(max(1 << len(chosen).bit_length(), FEWEST_SLOTS), merged.max_features))
    merged.vocabulary.keys[: len(chosen)] = keys[chosen]
    merged.vocabulary.set_texts(Texts.concatenate([v.texts() for v in vocabularies]).take(chosen))


def _worth(part: Featurizer) -> Floats:
    worth = part.vocabulary.uses[: part.vocabulary.size].copy()
    worth[: part.example.dense] = worth[part.own_coordinate_slots()] = np.inf
    return worth


def _unite_scalers(
    merged: Featurizer, everyone: Sequence[Featurizer], slots: Sequence[Ints], part_count: int
) -> None:
    keys, blank = merged.vocabulary.keys, merged.example.dense
    numeric = np.flatnonzero(((keys != 0) & (keys & 1 == 0)) | (np.arange(len(keys)) < blank))
    merged.rows[:] = -1
    merged.rows[numeric] = np.where(keys[numeric] != 0, np.arange(len(numeric)), -1)
    scalers = []
    for part, at in zip(everyone, slots, strict=True):
        scalers.append(copy.deepcopy(part.scaler))
        _fold_all(scalers[-1])
        scalers[-1].rearrange(NUMBERS, _taken(part.rows, at[numeric], -1))
    shared = scalers.pop().sightings if len(scalers) > part_count else 0
    stacked = {
        name: np.stack([getattr(scaler, name) for scaler in scalers])
        for name in merged.scaler.fields_along(NUMBERS)
    }
    scaler, leaders = merged.scaler, stacked["sightings"].argmax(axis=0)
    for name, values in stacked.items():
        setattr(scaler, name, values[leaders, np.arange(len(numeric))])
    says = stacked["count"] / np.maximum(stacked["count"].sum(axis=0), 1)
    distances = stacked["mean"] - scaler.mean
    shift = (says * distances).sum(axis=0)
    scaler.mean = scaler.mean + shift
    scaler.variance = (says * (stacked["variance"] + (distances - shift) ** 2)).sum(axis=0)
    scaler.deviation = (says * np.hypot(stacked["deviation"], distances - shift)).sum(axis=0)
    scaler.sightings = np.maximum(stacked["sightings"] - shared, 0).sum(axis=0) + shared
    scaler.count = np.minimum(np.minimum(stacked["count"].sum(axis=0), scaler.sightings), HORIZON)
    scaler.lowest, scaler.size = stacked["lowest"].min(axis=0), len(numeric)
    scaler.writes_zeros = any(part.writes_zeros for part in scalers)
    if scaler.enabled:
        _publish_all(scaler, merged.events)


@kernel
def _fold_all(scaler: Scaler) -> None:
    for row in range(scaler.size):
        scaler.fold(row)


@kernel
def _publish_all(scaler: Scaler, events: int) -> None:
    for row in range(scaler.size):
        if scaler.count[row]:
            scaler.publish(row, events)


def _unite_projections(
    merged: Featurizer, parts: Sequence[Featurizer], slots: Sequence[Ints]
) -> None:
    projection, keys, example = merged.projection, merged.vocabulary.keys, merged.example
    placed = [
        _taken(p.projection.coordinates, at, -1) >= 0 for p, at in zip(parts, slots, strict=False)
    ]
    merged.resize(COORDINATES, padded(projection.max_width))
    own = merged.own_coordinate_slots()
    projection.rows[projection.coordinates[own]] = merged.rows[own]
    for slot in np.flatnonzero(np.any(placed, axis=0) & (projection.coordinates < 0)).tolist():
        projection.place(example, slot, int(keys[slot]), merged.rows[slot])
    merged.resize(COORDINATES, padded(example.width))


def align(model: State, own: Featurizer, merged: Featurizer) -> tuple[Floats, ...]:
    """Move a model's arrays to the merged slots and coordinates; return a `Conversion`'s parts."""
    slots = slots_of(merged.vocabulary.keys, own)
    coordinates = np.full(len(merged.example.vector), -1)
    boundary = merged.projection.own_width()
    targets = merged.own_coordinate_slots()
    held = _taken(own.projection.coordinates, slots[targets], -1)
    coordinates[merged.projection.coordinates[targets]] = np.where(held < boundary, held, -1)
    coordinates[boundary : own.example.width] = np.arange(boundary, own.example.width)
    pairs = (
        (_taken(own.rows, slots, -1), merged.rows),
        (_taken(own.projection.rows, coordinates, -1), merged.projection.rows),
    )
    conversion: list[Floats] = []
    for own_rows, merged_rows in pairs:
        (centre, gain), (new_centre, new_gain) = own.map_of(own_rows), merged.map_of(merged_rows)
        # A feature that the model only ever saw as 0 taught it nothing that needs converting.
        varied = _taken(own.scaler.high > own.scaler.low, own_rows, False)
        conversion += (
            np.where(varied, gain / new_gain, 1),
            np.where(varied, (new_centre - centre) * gain, 0),
        )
    model.rearrange(SLOTS, slots)
    model.resize(DENSE, merged.example.dense)
    model.rearrange(COORDINATES, coordinates)
    return tuple(conversion)
