"""Offsets, topics and checkpoints that change behind a consumer's back."""

import contextlib
import shutil

import pytest
from replay_helpers import make_events
from topics import consuming, new_name, wait_until

import stream_clf
from stream_clf.connectors import consume
from stream_clf.connectors.kafka.client import Interrupted
from stream_clf.connectors.kafka.commits import Commits
from stream_clf.connectors.kafka.snapshots import Snapshots
from stream_clf.errors import InputError, StreamClfError, UsageError


class Job:
    """A topic of five events, and a consumer with a checkpoint that has read them."""

    def __init__(self, kafka, topics, folder):
        self.topics, self.topic, self.output = topics, topics.create(), new_name()
        self.options = {"checkpoint": folder, "predictions_topic": self.output, **kafka}
        self.folder = folder / "share-0-of-1"
        self.add(5)
        self.group = self.run().group

    def add(self, count, partition=0):
        self.topics.write(self.topic, make_events(count), partition=partition)

    def run(self, **more):
        return consume(self.topic, until_end=True, **self.options | more)

    def live(self):
        return consuming(self.topic, checkpoint_every="100ms", **self.options)

    def predicted(self):
        return [record["event"] for record in self.topics.read_json(self.output)]

    def wait_for(self, count):
        wait_until(lambda: self.predicted() == list(range(count)))


@pytest.fixture
def job(kafka, topics, tmp_path):
    return Job(kafka, topics, tmp_path / "state")


class Crash(BaseException):
    pass


def crash_at(job, monkeypatch, owner, name, condition=lambda *_: True):
    original = getattr(owner, name)

    def crashing(*arguments):
        if condition(*arguments):
            raise Crash
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(owner, name, crashing)
        job.run(checkpoint_every="1m")


def test_deleted_records_stop_it_until_it_is_told_to_skip_them(job, topics):
    job.add(25)
    topics.trim(job.topic, before=20)
    with pytest.raises(InputError, match=r"offsets 5 to 19 of .*\[0\] were deleted.*--skip-lost"):
        job.run()
    result = job.run(skip_lost=True)
    assert (result.events, result.lost) == (15, 15)
    assert job.run().events == 15


def test_a_topic_that_is_created_again_stops_it(job, topics):
    with job.live() as finish:
        job.add(1)
        job.wait_for(6)
        topics.delete(job.topic)
        topics.create(name=job.topic)
        job.add(30)
        with pytest.raises(InputError, match=r"created again.*--skip-lost|has no topic"):
            finish.running.result(60)
    with pytest.raises(InputError, match=r"created again.*--skip-lost"):
        job.run()
    assert job.run(skip_lost=True).events == 36
    job.wait_for(36)


def test_a_deleted_topic_stops_it_and_stays_deleted(job, topics):
    with job.live() as finish:
        job.add(1)
        job.wait_for(6)
        topics.delete(job.topic)
        with pytest.raises(InputError, match="has no topic"):
            finish.running.result(60)
    assert not topics.partitions(job.topic)


def test_added_partitions_are_read_from_their_start(job, topics):
    with job.live() as finish:
        job.add(1)
        job.wait_for(6)
        topics.widen(job.topic, 2)
        job.add(4, partition=1)
        job.wait_for(10)
        assert finish().offsets == {f"{job.topic}[0]": 6, f"{job.topic}[1]": 4}


def test_it_resumes_after_the_broker_forgot_its_offsets(job, topics):
    topics.forget_group(job.group)
    job.add(3)
    assert job.run().events == 8
    job.wait_for(8)
    wait_until(lambda: topics.group_offsets(job.group) == {(job.topic, 0): 8})


@pytest.mark.parametrize("was_committed", [True, False])
def test_the_output_settles_a_commit_that_the_offsets_no_longer_can(
    job, topics, monkeypatch, was_committed
):
    job.add(3)
    with monkeypatch.context() as patch:
        write = Snapshots.write

        def write_and_crash(*arguments):
            write(*arguments)
            raise Crash

        if not was_committed:
            patch.setattr(Snapshots, "write", write_and_crash)
        crash_at(job, monkeypatch, Snapshots, "confirm", lambda s, n: n in s.names("pending"))
    assert len(list(job.folder.glob("*.pending"))) == 1
    topics.forget_group(job.group)
    assert job.run().events == 8
    job.wait_for(8)


def test_a_commit_that_nothing_can_settle_names_both_cures(job, topics, monkeypatch):
    job.add(3)
    crash_at(job, monkeypatch, Snapshots, "confirm", lambda s, name: name in s.names("pending"))
    topics.forget_group(job.group)
    topics.delete(job.output)
    with pytest.raises(InputError, match=r"rename it to .*\.state if .* otherwise delete it"):
        job.run()
    (pending,) = job.folder.glob("*.pending")
    pending.rename(pending.with_suffix(".state"))
    assert (job.run().events, job.predicted()) == (8, [])


def test_a_model_given_as_an_object_forgets_what_was_not_committed(
    kafka, topics, tmp_path, monkeypatch
):

    topic, commit, failures = topics.create(), Commits.commit, [Interrupted("a hiccup")]
    topics.write(topic, make_events(40))

    def fail_once(*arguments):
        if failures:
            raise failures.pop()
        commit(*arguments)

    monkeypatch.setattr(Commits, "commit", fail_once)
    result = consume(
        topic, stream_clf.LogisticRegression(), until_end=True, checkpoint=tmp_path, **kafka
    )
    assert (failures, result.model.counts["learned"]) == ([], 40)


def test_offsets_set_from_outside_stop_a_checkpoint_but_start_a_new_one(job, topics, tmp_path):
    operator = topics.consumer(job.group)
    operator.commit(offsets=[topics.kafka.TopicPartition(job.topic, 0, 2)], asynchronous=False)
    operator.close()
    with pytest.raises(InputError, match="changed from outside; delete the group"):
        job.run()
    assert job.run(checkpoint=tmp_path / "new").events == 3


def test_a_hanging_transaction_is_named_and_the_cure_works(job, topics, tmp_path):
    stranger = topics.producer(transactional_id=new_name())
    stranger.init_transactions()
    stranger.begin_transaction()
    with contextlib.closing(topics.consumer(job.group)) as member:
        offsets = [topics.kafka.TopicPartition(job.topic, 0, 1)]
        stranger.send_offsets_to_transaction(offsets, member.consumer_group_metadata())
    job.add(2)
    (properties := tmp_path / "client.properties").write_text("request.timeout.ms=1500")
    with pytest.raises(StreamClfError, match=r"a transaction hangs .* --load"):
        job.run(client_config=properties)
    cured = job.run(load=job.folder.parent, checkpoint=tmp_path / "new", group=new_name())
    assert (cured.events, cured.model.counts["learned"]) == (2, 7)


def test_a_lost_stale_or_damaged_checkpoint_stops_it(job, tmp_path):
    shutil.copytree(job.folder.parent, tmp_path / "stale")
    job.add(1)
    job.run()
    for folder in ("empty", "stale"):
        with pytest.raises(InputError, match=r"which is not in .*; restore that folder"):
            job.run(checkpoint=tmp_path / folder)
    (state,) = job.folder.glob("*.state")
    assert stream_clf.load(state).counts["learned"] == 6
    state.write_bytes(state.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        job.run()
    job.wait_for(6)


def test_a_second_consumer_cannot_harm_the_first(job, tmp_path):
    with job.live() as finish:
        job.add(1)
        job.wait_for(6)
        with pytest.raises(UsageError, match="no --delay, and this run has --delay 5"):
            job.run(delay=5)
        with pytest.raises(UsageError, match="this run has --group other"):
            job.run(group="other")
        with pytest.raises(InputError, match="restore that folder"):
            job.run(checkpoint=tmp_path / "another")
        job.add(4)
        job.wait_for(10)
        assert finish().events == 10


def test_with_files_a_second_consumer_is_refused(kafka, topics, tmp_path):
    topic, path = topics.create(), tmp_path / "predictions.csv"
    options = {"checkpoint": tmp_path / "state", "predictions": path, **kafka}
    with consuming(topic, checkpoint_every="100ms", **options):
        wait_until(path.exists)
        with pytest.raises(StreamClfError, match="another run is using the checkpoint"):
            consume(topic, **options)
