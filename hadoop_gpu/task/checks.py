"""Checks that a machine can run tasks. Any library may be missing, so each is imported inside its check."""

import importlib.util
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.folders import cache_folder

OK, WARNING, FAILED = "ok", "warning", "failed"


class Check(NamedTuple):
    subject: str
    state: str
    finding: str
    remedy: str = ""


def attempt(subject: str, probe: Callable[[], str], otherwise: str, remedy: str) -> Check:
    try:
        return Check(subject, OK, probe())
    except Exception as error:  # A broken library may raise anything, and the other checks must still run.
        return Check(subject, otherwise, str(error), remedy)


def check_machine() -> list[Check]:
    ship = "or ship an environment with --env"
    checks = [
        Check("Python", OK, f"{sys.version.split()[0]} at {sys.executable}"),
        attempt("NumPy", _numpy, FAILED, f"pip install numpy, {ship}"),
        attempt("Kernel cache", cache_folder, FAILED, "set HADOOP_GPU_CACHE to a folder of your own"),
        attempt("CPU kernel", lambda: _launch("cpu"), FAILED, f"pip install numba, {ship}"),
        attempt("NVIDIA driver", _driver, WARNING, "jobs will use the CPU; for a GPU, install its driver"),
    ]
    if checks[-1].state == OK:
        remedy = "install the `cuda` extra (`cuda12` for a driver before 580), or update the driver"
        checks.append(attempt("GPU kernel", lambda: _launch("gpu"), FAILED, remedy))
    has_client = any(map(importlib.util.find_spec, ("hdfs_native", "hdfs")))
    checks.append(
        Check("HDFS client", OK, "installed")
        if has_client
        else Check("HDFS client", WARNING, "none, so HDFS is read through Java", "install the `hdfs` extra")
    )
    return checks


def _numpy() -> str:
    import numpy

    return numpy.__version__


def _driver() -> str:
    from hadoop_gpu.devices.driver import open_driver

    driver = open_driver()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return f"CUDA {driver.version}, {driver.name}" + (f", CUDA_VISIBLE_DEVICES={visible}" if visible else "")


def _launch(kind: str) -> str:
    import numpy as np

    from hadoop_gpu.devices.cpu import CpuDevice
    from hadoop_gpu.devices.cuda import CudaDevice
    from hadoop_gpu.formats.pieces import Source
    from hadoop_gpu.formats.records import find_records, kernels

    device = CudaDevice() if kind == "gpu" else CpuDevice()
    device.prepare(kernels(b""))
    found = len(find_records(device.from_host(np.frombuffer(b"a\r\nb\n" * 500, np.uint8)), Source("a test")))
    if found != 1000:
        raise Error(f"it ran, but found {found} lines of 1000")
    return "ran, with the right result"
