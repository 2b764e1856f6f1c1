import gzip

from stream_clf.replay_data import build, samples


def test_shipped_samples_are_what_their_generator_writes():
    shipped = {path.name: gzip.decompress(path.read_bytes()).decode() for path in samples()}
    written = build.contents()
    assert shipped.keys() == written.keys()
    assert [name for name in shipped if shipped[name] != written[name]] == []
