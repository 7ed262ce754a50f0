"""What many test modules share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hadoop_gpu as hg
from hadoop_gpu.devices import cpu, cuda
from hadoop_gpu.kmeans.fitting import FitOptions, Progress, fit
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.plan.job import bind
from hadoop_gpu.settings import Settings

JOBS = Path(__file__).parent / "example_jobs"
COMMAND = [sys.executable, "-m", "hadoop_gpu"]
GPU = pytest.param("gpu", marks=pytest.mark.gpu)
# A test's JVM ends before the optimising compiler or a parallel collector would repay the cores it takes.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def open_device(name):
    return cuda.CudaDevice() if name == "gpu" else cpu.CpuDevice()


def kernels_of(job, device_kind, parameters=(), **settings):
    """The job's own mapper comes first."""
    bound = bind(job, dict(parameters), None, Settings(**settings))
    reducer = bound.with_plan(bound.plan.for_reducer("text"))
    return [
        *bound.map_kernels(device_kind, b""),
        *bound.result_kernels(device_kind),
        *reducer.map_kernels(device_kind, b""),
    ]


def dataset(inputs, device, **settings):
    """Keyword `batch_bytes` stands for `hadoop_gpu.batch.bytes`, and so on."""
    named = {"hadoop_gpu." + name.replace("_", "."): value for name, value in settings.items()}
    return hg.Dataset(inputs, device=device, settings=named)


def cluster(inputs, device, start, max_iter=None, seed=0, standardize=False, tol=1e-4, **settings):
    """K-means in this process, from a number of clusters or from centres."""
    with dataset(inputs, device, **settings) as data:
        data._console._verbose = True
        plan = FitOptions([start] if isinstance(start, int) else start, max_iter, tol, seed, standardize)
        return fit(Reader(data), plan, Progress())[0]


def cli(*words, env=None, stdin=b"", check=True, **options):
    """Runs `hadoop-gpu`. Its stdout comes back as bytes, and its stderr as text."""
    done = subprocess.run(
        [*COMMAND, *map(str, words)],
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        **options,
    )
    done.stderr = done.stderr.decode(errors="replace")
    assert (done.returncode == 0) == check, done.stderr
    return done


def as_csv(points):
    return "".join(",".join(map(repr, row)) + "\n" for row in np.asarray(points).tolist())


def read_parts(folder):
    assert (Path(folder) / "_SUCCESS").exists()
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("part-*"))}


def read_model(folder):
    centers = np.loadtxt(Path(folder) / "centers.csv", delimiter=",", ndmin=2)
    return centers, json.loads((Path(folder) / "summary.json").read_text())
