"""The work on a model's features that replaces arrays, and so is Python's: it is seldom needed.

`model` is the state that holds the featurizer and every other array on its axes.
"""

import numpy as np

from ..compiled import Ints, State
from ..compiled.lanes import WIDTH, padded
from .example import COORDINATES, DENSE, PRESENT, SLOTS
from .featurizer import Featurizer
from .scaler import NUMBERS
from .texts import Texts
from .vocabulary import LONGEST_NAME

_SHARE_TO_BECOME_DENSE = 0.25
_SHARE_TO_STAY_DENSE = 0.1
_SECOND_REVIEW = 64


def make_room(model: State, features: Featurizer) -> None:
    """Do whatever the compiled loop stopped for."""
    example, vocabulary = features.example, features.vocabulary
    if features.present_wanted > len(example.slots):
        model.resize(PRESENT, 2 * features.present_wanted)
        _number_dense_slots(features)
    if features.review_wanted:
        _review_density(model, features)
        return
    if features.is_full():
        _drop_least_used(model, features)
    _fit_slots(model, features, vocabulary.size + features.slots_wanted)
    name_bytes = vocabulary.names_size + features.slots_wanted * LONGEST_NAME
    if name_bytes > len(vocabulary.names):
        vocabulary.resize("name bytes", _roomy(name_bytes))
    if features.scaler.size + features.slots_wanted > len(features.scaler.mean):
        features.scaler.resize(NUMBERS, _roomy(features.scaler.size + features.slots_wanted))
    if features.width_wanted > len(example.vector):
        most = padded(features.projection.max_width)
        model.resize(COORDINATES, min(padded(features.width_wanted * 5 // 4), most))


def _fit_slots(model: State, features: Featurizer, count: int) -> None:
    if count > len(features.rows):
        # Rows of a power of two in length would all compete for the same lines of the cache.
        model.resize(SLOTS, max(min(_roomy(count), features.max_features), count) + WIDTH)
        features.vocabulary.rebuild_table()


def _number_dense_slots(features: Featurizer) -> None:
    slots = features.example.slots[: features.example.dense]
    slots[:] = range(len(slots))


def _review_density(model: State, features: Featurizer) -> None:
    """Make the numbers that most events have the dense ones, which only makes them faster."""
    features.next_review = max(4 * features.events, _SECOND_REVIEW)
    numeric, dense = np.flatnonzero(features.rows >= 0), features.example.dense
    sightings = (features.scaler.sightings + features.scaler.seen)[features.rows[numeric]]
    needed = np.where(numeric < dense, _SHARE_TO_STAY_DENSE, _SHARE_TO_BECOME_DENSE)
    chosen = numeric[sightings >= needed * features.events][: features.max_features // 4]
    if np.array_equal(chosen, numeric[numeric < dense]):
        return
    features.vocabulary.uses[numeric[numeric < dense]] = sightings[numeric < dense]
    others = np.setdiff1d(np.flatnonzero(features.vocabulary.keys), chosen, assume_unique=True)
    # After the padding comes the blank slot.
    blanks = np.full(padded(len(chosen)) - len(chosen) + 1, -1)
    features.example.dense, features.example.layout = padded(len(chosen)), features.events
    _keep_slots(model, features, np.concatenate([chosen, blanks, others]))
    model.resize(DENSE, features.example.dense)
    _number_dense_slots(features)


def _drop_least_used(model: State, features: Featurizer) -> None:
    """Keep the busier half of the features; among equals, the newer."""
    vocabulary, size = features.vocabulary, features.vocabulary.size
    worth = vocabulary.uses[:size] * size * 8 + np.arange(size)
    worth[: features.example.dense + 1] = worth[features.own_coordinate_slots()] = np.inf
    dropping = size - features.max_features // 2
    kept = np.flatnonzero(worth >= np.partition(worth, dropping)[dropping])
    _keep_slots(model, features, kept)
    # Halving lets features that went out of use make way.
    np.ceil(vocabulary.uses / 2, out=vocabulary.uses)
    if not len(vocabulary.turned_away):
        vocabulary.resize("turned away", _roomy(2 * features.max_features))
    features.dropped += size - len(kept)


def _keep_slots(model: State, features: Featurizer, sources: Ints) -> None:
    """Put these slots first, or blank ones for -1, and the scaler's rows in the same order."""
    vocabulary, scaler, dense = features.vocabulary, features.scaler, features.example.dense
    starts, ends = (np.append(0, vocabulary.name_ends)[sources + i] for i in (0, 1))
    texts = Texts.gather(vocabulary.names, starts, np.where(sources < 0, starts, ends))
    model.rearrange(SLOTS, sources, max(len(features.rows), padded(len(sources))))
    vocabulary.set_texts(texts)
    rows = features.rows
    old_rows = np.append(rows[:dense], rows[dense:][rows[dense:] >= 0])
    new_rows = np.full(scaler.size + 1, -1)
    new_rows[old_rows[old_rows >= 0]] = np.flatnonzero(old_rows >= 0)
    scaler.rearrange(NUMBERS, old_rows, max(len(scaler.mean), len(old_rows)))
    scaler.size = len(old_rows)
    features.rows, features.projection.rows = new_rows[rows], new_rows[features.projection.rows]


def _roomy(size: int) -> int:
    return 1 << size.bit_length()
