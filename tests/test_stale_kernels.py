"""A job runs the code and the globals that it has now, whatever was compiled before."""

import subprocess
import sys

import pytest
from support import cli, dataset

import hadoop_gpu as hg
from hadoop_gpu.task.job_files import load_job

SOURCE = """\
from typing import NamedTuple
import numpy as np
import hadoop_gpu as hg
import stale_settings

LIMIT, WEIGHT, TABLE = 1, 0, np.array([1, 1])

class Pair(NamedTuple):
    first: int
    second: int = 1
    def limited(self):
        return self.first * LIMIT

def limited():
    return LIMIT

def by_default(value=1, named=1):
    return value * named

def weighed(a, b):
    return tuple_of(a, b)

def tuple_of(a, b):
    return a[:6], a[6] + b[6] + WEIGHT

@hg.mapper(input=hg.Lines(), key=int, value=list[int], combine=weighed)
def job(line, out):
    pair = Pair(len(line), 1)
    out.emit(0, (limited(), pair.limited(), TABLE[len(line)], stale_settings.SCALE, stale_settings.get(), default(), 0))

def default():
    return by_default(named=2)
"""


@pytest.fixture
def job(write, monkeypatch):
    write("SCALE = 1\ndef get(): return SCALE\n", "stale_settings.py")
    monkeypatch.delitem(sys.modules, "stale_settings", raising=False)
    return load_job(write(SOURCE, "job.py"))


@pytest.mark.parametrize("checked", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_one_dataset_sees_each_change(device, job, write, checked):
    scope, data = job._functions.map.__globals__, dataset(write("a\nb\n"), device, checked=checked)

    def run():
        return data.run(job).values.tolist()

    assert run() == [[1, 1, 1, 1, 1, 2, 0]]
    scope["LIMIT"], scope["WEIGHT"] = 5, 6
    assert run() == [[5, 5, 1, 1, 1, 2, 6]]
    scope["TABLE"][1], scope["stale_settings"].SCALE = 7, 8
    assert run() == [[5, 5, 7, 8, 8, 2, 6]]
    scope["by_default"].__defaults__, scope["limited"] = (3, 1), lambda: 9
    assert run() == [[9, 5, 7, 8, 8, 6, 6]]


def test_a_later_process_gets_the_answer_for_its_own_global(write, tmp_path):
    script = """import sys, hadoop_gpu as hg
def helper(): return LIMIT
job = hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum")(lambda line, out: out.emit(0, helper()))
for LIMIT in map(int, sys.argv[1:]): print(hg.try_job(job, ["a"])[0][1], end=" ")
"""
    assert subprocess.check_output([sys.executable, "-c", script, "31", "32", "31"]) == b"31 32 31 "
    assert subprocess.check_output([sys.executable, "-c", script, "32"]) == b"32 "


def test_a_helper_may_have_the_name_of_a_standard_module_and_may_change(write, tmp_path):
    source = """import hadoop_gpu as hg, statistics
from statistics import spread
@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum")
def job(line, out): out.emit(spread(line), statistics.spread(line[1:]))
"""
    job = write(source, "job.py")
    for body, expected in (("text[-1] - text[0]", b"3\t2\n"), ("text[0]", b"97\t98\n")):
        write(f"def spread(text): return {body}\n", "statistics.py")
        assert cli("map", job, "--device", "cpu", stdin=b"abd\n").stdout == expected


def test_a_record_that_compiled_code_would_treat_as_a_plain_tuple_is_refused(write):
    source = SOURCE.replace(
        "    def limited(self):", "    def __len__(self): return 9\n    def limited(self):"
    )
    write("SCALE = 1\ndef get(): return SCALE\n", "stale_settings.py")
    with pytest.raises(hg.Error, match="Pair defines __len__"):
        hg.try_job(load_job(write(source, "job.py")), ["a"])
