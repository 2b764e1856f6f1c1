"""Reads files into plain Python values, for comparing."""

from types import SimpleNamespace

from stream_clf.connectors.fields import Fields
from stream_clf.connectors.files.reading import FileSource


def plain(batches):
    read = SimpleNamespace(events=[], labels=[], ids=[], times=[], weights=[], rejects=[])
    for batch in batches:
        read.events += batch.events.to_dicts()
        read.labels += [[*batch.labels.values, None][code] for code in batch.labels.codes]
        read.ids += [] if batch.ids is None else batch.ids.to_list()
        read.times += [] if batch.times is None else batch.times.tolist()
        read.weights += [] if batch.weights is None else batch.weights.tolist()
        read.rejects += batch.rejects
    read.rows = list(zip(read.events, read.labels, strict=True))
    return read


def read_files(paths, format=None, share=None, position=None, **fields):
    with FileSource(paths, Fields(**fields), format, position, share) as source:
        read = plain(source)
        read.notes = source.notes
        return read


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def places(read):
    return [reject.where.split(" ", 1)[1] for reject in read.rejects]
