import pytest
from manual import PAGES, needs_broker, run_examples


@pytest.mark.parametrize("page", list(filter(needs_broker, PAGES)), ids=lambda page: page.name)
def test_examples_run_on_a_broker(page, broker, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch, broker)
