"""Runs the `python` and `sh` blocks of a page in order, in a folder that holds the samples.

A page's Python blocks share their variables. Each `sh` block is a shell of its own.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from stream_clf.replay_data import samples

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
BROKER = "127.0.0.1:9092"
"""In examples, this address stands for the tests' own broker."""


def examples(page):
    """The language, first line and code of each block that should run."""
    text = page.read_text()
    return [
        (block[1], text.count("\n", 0, block.start(2)), block[2])
        for block in FENCED.finditer(text)
        if block[1] in ("python", "sh")
    ]


def needs_broker(page):
    return any(BROKER in code for _, _, code in examples(page))


def run_examples(page, folder, monkeypatch, broker=None):
    for sample in samples():
        shutil.copy(sample, folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    variables = {"__name__": "__main__"}
    for language, line, written in examples(page):
        code = written.replace(BROKER, broker.address) if broker else written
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
