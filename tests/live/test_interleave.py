"""The order of records does not depend on how they were fetched."""

import json
import random

import numpy as np
import pytest

from stream_clf.connectors.fields import Fields
from stream_clf.connectors.kafka.interleave import Interleaver
from stream_clf.connectors.kafka.options import ConsumeOptions
from stream_clf.connectors.kafka.pieces import Decoder
from stream_clf.connectors.kafka.records import Fetched, Partition
from stream_clf.features.texts import Texts

PARTITIONS = [
    Partition("labels", 0),
    Partition("labels", 1),
    *(Partition("events", n) for n in range(3)),
]


def random_log(rng, partition):
    """Rows of offset, time and value, with gaps, ties, disorder, tombstones and broken records."""
    offset = now = 0
    for _ in range(rng.randrange(60)):
        offset, now = offset + rng.choice([1, 1, 1, 4]), now + rng.choice([0, 0, 1, 3, -2])
        value = json.dumps({"id": f"{partition}@{offset}", "label": rng.choice("ab")}).encode()
        yield offset, now, rng.choices([value, None, b"{"], [10, 1, 1])[0]


def fetched(partition, rows):
    offsets, times, values = zip(*rows, strict=True)
    texts, nulls = Texts.of(v or b"" for v in values), np.array([v is None for v in values])
    keys = Texts.of([b""] * len(rows))
    return Fetched(
        partition, np.array(offsets), np.array(times), keys, texts, nulls, offsets[-1] + 1
    )


def naive_order(logs):
    queues = [[row for row in log if row[2] not in (None, b"{")] for log in logs.values()]
    while any(queues):
        yield json.loads(min(filter(None, queues), key=lambda queue: queue[0][1]).pop(0)[2])["id"]


@pytest.mark.parametrize("seed", range(40))
def test_any_fetching_gives_the_order_of_a_plain_merge(seed):
    rng = random.Random(seed)
    logs = {partition: list(random_log(rng, partition)) for partition in PARTITIONS}
    decode = Decoder(ConsumeOptions(labels_topic="labels"), Fields(id="id"), None, False)
    interleaver, unfetched = Interleaver(PARTITIONS, "labels"), dict(logs)
    order, positions, skipped = [], dict.fromkeys(logs, 0), 0
    while True:
        behind = [partition for partition, rows in unfetched.items() if rows]
        step = interleaver.take(behind, rng.choice([1, 10, 1000]))
        if step is None and not behind:
            break
        if step is None or (behind and rng.random() < 0.5):
            partition, count = rng.choice(behind), rng.randint(1, 20)
            interleaver.add(partition, decode(fetched(partition, unfetched[partition][:count])))
            unfetched[partition] = unfetched[partition][count:]
        if step:
            ids = step.batch.ids.to_list() if len(step.batch) else []
            late = (
                zip(step.labels.positions, step.labels.ids.to_list(), strict=True)
                if step.labels
                else []
            )
            for position, name in reversed(list(late)):
                ids.insert(position, name)
            order += ids
            positions |= step.positions
            skipped += step.tombstones + len(step.batch.rejects)
            done = sum(row[0] < positions[p] for p, log in logs.items() for row in log)
            assert len(order) + skipped == done
    assert order == list(naive_order(logs))
    assert len(order) + skipped == sum(map(len, logs.values()))
