"""Imports point one way: from connectors to the core, and within the core downwards."""

import ast
import importlib.util
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
OUTSIDE = ("stream_clf.connectors", "connectors", "kafka", "confluent_kafka", "rich", "dask")
ABOVE_LEARNERS = ("stream_clf.engine", "stream_clf.evaluation", "stream_clf.merging")
FORBIDDEN = {
    "stream_clf": OUTSIDE,
    "stream_clf/learners": ABOVE_LEARNERS,
    "stream_clf/features": (*ABOVE_LEARNERS, "stream_clf.learners"),
    "stream_clf/compiled": (*ABOVE_LEARNERS, "stream_clf.learners", "stream_clf.features"),
}


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_layer_imports_nothing_above_it(folder):
    found = [(path, name) for path in (ROOT / folder).rglob("*.py") for name in imports_of(path)]
    prefixes = tuple(f"{name}." for name in FORBIDDEN[folder])
    assert found
    assert [(path, name) for path, name in found if f"{name}.".startswith(prefixes)] == []
