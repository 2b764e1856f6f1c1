import pytest
from reading_helpers import read_files, written

from stream_clf.connectors.files.reading import text


@pytest.fixture
def read(tmp_path):
    return lambda content, name="f.csv", **options: read_files(
        written(tmp_path / name, content), **options
    )


@pytest.fixture
def blocks_of(monkeypatch):
    def use(size, head=256):
        monkeypatch.setattr(text, "HEAD_BYTES", head)
        monkeypatch.setattr(text, "BLOCK_BYTES", size)

    return use
