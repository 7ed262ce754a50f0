"""A small input takes little memory, whatever its shape."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import COMMAND, JOBS, read_model, read_parts

# A child's peak starts from its parent's, so the command is started by a small process.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_megabytes(*words):
    command = [sys.executable, "-c", MEASURE, *COMMAND, *map(os.fspath, words), "--device", "cpu"]
    done = subprocess.run([*command, "-D", "hadoop_gpu.threads=2"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[-1]) >> 10


def test_kmeans_on_a_few_wide_rows(tmp_path):
    rows = np.random.default_rng(0).normal(size=(10, 60_000)) + np.arange(10)[:, None] // 5 * 3
    np.save(tmp_path / "wide.npy", rows)
    assert peak_megabytes("kmeans", tmp_path / "wide.npy", "-k", "2", "-o", tmp_path / "out") < 500
    means = [rows[:5].mean(axis=0), rows[5:].mean(axis=0)]
    np.testing.assert_allclose(read_model(tmp_path / "out")[0], means, atol=1e-14)


def growth_in_megabytes(job, unit, times, tmp_path):
    """How much more the units take than the first of them, with the kernels compiled."""
    peaks = []
    for name, count in (("cold", 1), ("small", 1), ("large", times)):
        (tmp_path / f"{name}.txt").write_bytes(b"".join(map(unit, range(count))))
        flags = ["-o", tmp_path / name, "-D", "hadoop_gpu.memory.bytes=32m"]
        peaks.append(peak_megabytes("run", job, tmp_path / f"{name}.txt", *flags))
    assert read_parts(tmp_path / "large")["part-00000"].count(b"\n") == times
    return peaks[2] - peaks[1]


def test_a_filter_keeps_only_what_it_emits(tmp_path):
    assert growth_in_megabytes(JOBS / "sparse.py", lambda _: b"1\n" * 9_999 + b"22\n", 2000, tmp_path) < 80


def test_long_distinct_keys_stay_near_the_budget(tmp_path):
    assert growth_in_megabytes("wordcount", lambda n: b"%02000d\n" % n, 100_000, tmp_path) < 100


@pytest.mark.parametrize("name", ["many_interpreted_pairs", "long_results"])
def test_what_python_makes_is_handed_on_in_parts(name, tmp_path):
    assert growth_in_megabytes(f"{JOBS}/bulky.py:{name}", lambda n: b"%d\n" % n, 1000, tmp_path) < 80
