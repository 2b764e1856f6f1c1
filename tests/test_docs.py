"""The manual's examples run, and its links lead somewhere. Those on Kafka run in tests/live."""

import re

import pytest
from manual import FENCED, PAGES, examples, needs_broker, run_examples

OFFLINE = [page for page in PAGES if examples(page) and not needs_broker(page)]


@pytest.mark.parametrize("page", OFFLINE, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch)


def prose_of(page):
    return FENCED.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)", prose_of(page)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_python_example_hides_under_another_name(page):
    assert "py" not in [block[1] for block in FENCED.finditer(page.read_text())]
