"""Hadoop's tasks see the values that the submitting program has, although they import its file afresh."""

import subprocess
import sys

import pytest
from support import cli, read_parts

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]

PROGRAM = """import collections, enum, functools, sys, threading, types
import numpy as np, hadoop_gpu as hg, beside
LIMIT, TABLE, LARGE, EARLY = 1, np.array([1, 1]), np.ones(200_000, int), 8 if __name__ == "__main__" else 1
OPTIONS, COUNTS, LOCK = types.SimpleNamespace(scale=1), collections.Counter(), threading.Lock()
TALLY, HANDLERS = collections.defaultdict(lambda: 1), {"a": lambda: INDIRECT}
INDIRECT, DRAWS = 1, np.random.default_rng(1)

class Kind(enum.Enum):
    ONE = 1

class Config:
    scale, kind = 1, Kind.ONE
    @property
    def twice(self): return 2 * self.own
    @staticmethod
    def limit(): return LIMIT

CONFIG = Config()

@functools.cache
def cached(): return OPTIONS.scale

def old(): return 1
def new(): return 9
chosen = old

def reducer_for(enclosed):
    def report(key, values, default=EARLY):
        with LOCK:
            yield "mapped", next(values)
            yield "classes", (Config.scale, CONFIG.twice, Config.limit(), Config.kind is Kind.ONE)
            yield "objects", (cached(), COUNTS["a"], LARGE[0], TALLY["a"], HANDLERS["a"](), HANDLERS["b"]())
            yield "functions", (chosen(), enclosed, default, DRAWS.random() < 1)
    return report

@hg.mapper(input=hg.Lines(), key=int, value=list[int], reduce=reducer_for(EARLY))
def job(line, out):
    out.emit(0, (helper(), TABLE[len(line)], beside.SCALE, EARLY * (len(line) + 9) ** 20 // (len(line) + 9) ** 20))

def helper():
    return LIMIT

if __name__ == "__main__":
    LIMIT, TABLE[1], beside.SCALE, Config.scale, CONFIG.own, chosen = 5, 6, 7, 2, 3, new
    OPTIONS.scale, COUNTS["a"], LARGE[0], INDIRECT = 2, 3, 4, 5
    TALLY["a"], HANDLERS["b"] = 2, lambda: 6
    data = hg.Dataset(sys.argv[1], on="streaming", device="cpu")
    print(data.run(job).values.tolist())
    DRAWS = np.random.default_rng(2)
    try:
        data.run(job)
    except hg.Error as error:
        print(str(error).split(" since")[0])
"""


def test_what_a_program_has_changed_is_sent_or_refused(write):
    write("SCALE = 1\n", "beside.py")
    said = subprocess.check_output([sys.executable, write(PROGRAM, "program.py"), write("a\n")], text=True)
    assert said.splitlines() == [
        "[b'5,6,7,8', b'2,6,5,True', b'2,3,4,2,5,6', b'9,8,8,True']",
        "`DRAWS` has been changed",
    ]


def test_compiled_and_interpreted_records_agree_on_a_value_that_each_import_makes_anew(write, tmp_path):
    source = """import random, hadoop_gpu as hg
SALT = random.randrange(10**12)
@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum")
def job(line, out):
    out.emit(SALT, min(hg.to_int(line) ** 3, 1))
"""
    flags = ["-o", tmp_path / "out", "--on", "pipes", "--device", "cpu"]
    said = cli("run", write(source, "job.py"), write(f"1\n{10**10}\n2\n"), *flags).stderr
    assert "Ran 1 records in the interpreter" in said
    assert read_parts(tmp_path / "out")["part-00000"].split()[1:] == [b"3"]
