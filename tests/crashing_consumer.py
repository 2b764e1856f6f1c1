"""`stream-clf consume`, slowed down, that sends itself a signal at a chosen step of a commit.

python tests/crashing_consumer.py STEP NTH SIGNAL consume TOPIC ...
"""

import os
import random
import signal
import sys
import threading
import time

STEPS = {
    "output half sent": "after output.Output.send",
    "before the flush": "before output.Output.flush",
    "after the flush": "after output.Output.flush",
    "snapshot half written": "before os.fsync",
    "after the snapshot": "after snapshots.Snapshots.write",
    "after the offsets": "before the commit",
    "during the commit": "during the commit",
    "after the commit": "before snapshots.Snapshots.confirm",
    "before the clean-up": "after Path.rename",
    "after the clean-up": "after snapshots.Snapshots.confirm",
    "while recovering": "before commits.Commits.recover",
}
MERGE_STEPS = {
    "before handing in": "before rounds.Rounds._offer",
    "round half created": "before Path.hardlink_to",
    "after handing in": "after rounds.Rounds._offer",
    "after adopting": "after rounds.Rounds.exchange",
}
RECORDS_PER_STEP, SECONDS_PER_STEP = 150, 0.03


def wrap(owner, name, before=lambda: None, after=lambda: None):
    original = getattr(owner, name)

    def wrapped(*arguments, **keywords):
        before()
        result = original(*arguments, **keywords)
        after()
        return result

    setattr(owner, name, wrapped)


def commit_call():
    """Each client's request to end the transaction, which follows the sending of offsets."""
    if "confluent" in sys.argv:
        import confluent_kafka

        confluent_kafka.Producer = type("Producer", (confluent_kafka.Producer,), {})
        return confluent_kafka.Producer, "commit_transaction"
    from kafka.producer.transaction_manager import TransactionManager

    return TransactionManager, "begin_commit"


def main(step, nth, signal_name, *words):
    from pathlib import Path

    from stream_clf.connectors import cli
    from stream_clf.connectors.kafka import checkpointed, commits, output, rounds, snapshots, source

    read = source.TopicSource.read
    source.TopicSource.read = lambda self, timeout, _: read(self, timeout, RECORDS_PER_STEP)
    wrap(checkpointed.Job, "_run_step", before=lambda: time.sleep(SECONDS_PER_STEP))
    left, is_armed = [int(nth)], [step == "while recovering"]
    # Recovery shares some of these calls with a commit.
    wrap(checkpointed.CheckpointedJob, "connect", after=lambda: is_armed.append(True))

    def strike():
        left[0] -= is_armed[-1]
        if is_armed[-1] and not left[0]:
            os.kill(os.getpid(), signal.Signals[signal_name])

    if step != "never":
        when, _, target = (STEPS | MERGE_STEPS)[step].partition(" ")
        owners = {"os": os, "Path": Path, "commits": commits, "output": output}
        owners |= {"rounds": rounds, "snapshots": snapshots}
        *path, name = target.split(".")
        owner, name = (owners[path[0]], name) if path else commit_call()
        owner = getattr(owner, path[1]) if len(path) > 1 else owner
        if when == "during":
            wrap(owner, name, before=lambda: threading.Timer(random.random() / 200, strike).start())
        else:
            wrap(owner, name, **{when: strike})
    return cli.main(words)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
