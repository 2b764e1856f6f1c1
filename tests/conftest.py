from pathlib import Path

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each folder in one process, where its tests share a broker, a cluster or compiling."""
    for item in items:
        area = item.path.relative_to(Path(__file__).parent).parts[0]
        item.add_marker(pytest.mark.xdist_group(area))


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    """So that where lines wrap does not depend on who runs the tests."""
    monkeypatch.setenv("COLUMNS", "120")
