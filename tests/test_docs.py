"""Runs the `python` and `sh` blocks of each page in order, in a folder that holds the samples.

A page's Python blocks share their variables. Each `sh` block is a shell of its own.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stream_clf.replay_data import samples

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(text):
    """The language, first line and code of each block that should run."""
    return [
        (block[1], text.count("\n", 0, block.start(2)), block[2])
        for block in FENCED.finditer(text)
        if block[1] in ("python", "sh")
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    for sample in samples():
        shutil.copy(sample, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    variables = {"__name__": "__main__"}
    for language, line, code in examples(page.read_text()):
        if language == "python":
            # The padding makes a traceback point at the page's own line.
            exec(compile("\n" * line + code, page, "exec"), variables)
        else:
            done = subprocess.run(
                ["bash", "-euo", "pipefail", "-c", code],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=600,
            )
            assert done.returncode == 0, f"{page.name} line {line + 1}:\n{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = FENCED.sub("", page.read_text())
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
