"""The disk cache of machine code, through real processes."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from stream_clf.compiled import kernel
from .helper import twice

@kernel
def answer(value):
    return twice(value) + 1
"""
HELPER = """
from stream_clf.compiled import compiled

@compiled
def twice(value):
    return 2 * value
"""
PROGRAM = "import sys, sample.kernel as k; print(k.answer(20), 'numba' in sys.modules)"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "sample").mkdir()
    (tmp_path / "sample/kernel.py").write_text(KERNEL)
    (tmp_path / "sample/helper.py").write_text(HELPER)

    def start(cache=tmp_path / "cache", program=PROGRAM):
        env = os.environ | {"STREAM_CLF_CACHE": str(cache)}
        command = [sys.executable, "-B", "-c", program]
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)

    return start


def said(process):
    return process.communicate()[0].strip()


def test_racing_cold_starts_then_a_warm_one_that_needs_no_numba(start):
    assert [said(process)[:2] for process in [start(), start()]] == ["41", "41"]
    assert said(start()) == "41 False"


def test_an_edit_in_another_file_recompiles(start, tmp_path):
    assert said(start()) == "41 True"
    (tmp_path / "sample/helper.py").write_text(HELPER.replace("2 *", "3 *"))
    assert said(start()) == "61 True"


def test_a_damaged_entry_is_compiled_again(start, tmp_path):
    said(start())
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-20])
    assert said(start()) == "41 True"


def test_the_wait_for_a_large_kernel_is_put_to_use(start, tmp_path):
    (tmp_path / "sample/kernel.py").write_text(KERNEL.replace("kernel\n", "large_kernel\n"))
    program = (
        "import sample.kernel as k, stream_clf.compiled.machine_code as m\n"
        "with m.while_compiling(lambda: print('meanwhile')): print(k.answer(20))"
    )
    assert said(start(program=program)).split() == ["meanwhile", "41"]
    assert said(start(program=program)) == "41"


def test_nothing_needs_to_be_writable(start, tmp_path):
    (tmp_path / "file").touch()
    before = set(tmp_path.rglob("*"))
    assert said(start(cache=tmp_path / "file/cache")) == "41 True"
    assert set(tmp_path.rglob("*")) == before
