"""A small input takes little memory, whatever its shape."""

import os
import subprocess
import sys

import numpy as np
from support import COMMAND, read_model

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
