import pytest
from clusters import dask_client, scheduler  # noqa: F401
from replay_helpers import make_events, write_csv


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_csv("log.csv", make_events(9000))
