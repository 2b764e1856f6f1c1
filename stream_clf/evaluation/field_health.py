"""How each field of a stream was read, and what looks wrong with it."""

import itertools
import re
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from ..batch import NONE, Batch, Labels
from ..features.distinct import distinct_keys
from ..features.events import Events
from ..saved import Tree
from .field_findings import findings
from .field_leaks import leaks
from .field_profile import Profile, SortedSample
from .field_sample import FieldSample
from .text_census import TextCensus

MAX_FIELDS = 1000

_FEW_EVENTS, _BATCHES_GATHERED = 8, 64
_DIGITS = re.compile(r"(\d+)")


class FieldHealth:
    """Watches batches in bounded memory. Where they were cut has no effect on the summary."""

    def __init__(self) -> None:
        self._sample = FieldSample()
        self._census = TextCensus()
        self._small: list[tuple[Events, list[Hashable]]] = []
        """Batches that wait to be looked at together, since a look has a high fixed cost."""

    def add(self, batch: Batch, labelled: bool = True) -> None:
        """Look at the next events and, if `labelled`, at their own labels."""
        labels = batch.labels if labelled else Labels(np.full(len(batch), NONE), [])
        if len(batch) > _FEW_EVENTS:
            self._catch_up()
            self._look_at(batch.events, labels)
            return
        named = [None if code == NONE else labels.values[code] for code in labels.codes.tolist()]
        self._small.append((batch.events, named))
        if len(self._small) >= _BATCHES_GATHERED:
            self._catch_up()

    def _catch_up(self) -> None:
        small, self._small = self._small, []
        # Only batches with the same columns are joined, so that each event reads as it would alone.
        for _, alike in itertools.groupby(small, key=lambda batch: id(batch[0].columns)):
            events, labels = zip(*alike, strict=True)
            self._look_at(Events.concatenate(events), Labels.of(itertools.chain(*labels)))

    def _look_at(self, events: Events, labels: Labels) -> None:
        self._census.add(events, self._sample.events)
        self._sample.add(events, labels)

    def merge(self, other: Self) -> None:
        """Take in what another has seen, as if its events followed these."""
        self._catch_up()
        other._catch_up()
        self._census.absorb(other._census.snapshot(), self._sample.events)
        self._sample.merge(other._sample)

    def snapshot(self) -> Tree:
        self._catch_up()
        return {"sample": self._sample.snapshot(), "census": self._census.snapshot()}

    def restore(self, tree: Tree) -> None:
        self._sample.restore(tree["sample"])
        self._census, self._small = TextCensus(), []
        self._census.absorb(tree["census"])

    def summary(self) -> dict[str, Any]:
        """Plain data. Its figures rest on `sampled` events; stray text is sought in all."""
        self._catch_up()
        sample = self._sample
        profiles, values, unlisted = self._profiles()
        labels = Labels(sample.whole().labels, list(sample.label_codes))
        leaking = leaks(values, np.array([p.distinct_numbers for p in profiles]), labels).tolist()
        return {
            "events": sample.events,
            "sampled": len(labels.codes),
            "fields": [profile.row() for profile in profiles],
            "unlisted_fields": unlisted,
            "findings": findings(profiles, leaking, labels, sample.events),
        }

    def _profiles(self) -> tuple[list[Profile], SortedSample, int]:
        """The commonest fields in order of name, their values, and how many others there are."""
        part, texts = self._sample.whole(), self._census.by_field()
        codes, firsts = distinct_keys(part.fields)
        names = [self._sample.names[key] for key in part.fields[firsts].tolist()]
        sizes = dict.fromkeys(texts, 0) | dict(zip(names, np.bincount(codes).tolist(), strict=True))
        listed = list(sizes)
        if len(listed) > MAX_FIELDS:
            listed = sorted(listed, key=lambda name: (-sizes[name], name))[:MAX_FIELDS]
        places = {name: place for place, name in enumerate(sorted(listed, key=_natural_order))}
        # All unlisted fields are counted as one more.
        fields = np.array([places.get(name, len(places)) for name in names], np.int64)[codes]
        values, sampled = SortedSample(part, fields), len(part.sizes)
        profiles = [
            Profile(name, sampled, *texts.get(name, (None, 0)), *figures)
            for name, figures in zip(places, values.figures(len(places) + 1), strict=False)
        ]
        return profiles, values, len(sizes) - len(places)


def _natural_order(name: str) -> tuple[str, str]:
    """Puts x2 before x10."""
    parts = _DIGITS.split(name.casefold())
    parts[1::2] = [digits.zfill(20) for digits in parts[1::2]]
    return "".join(parts), name
