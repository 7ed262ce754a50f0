"""Checks that a machine can run tasks. Any library may be missing, so each is imported inside its check."""

import glob
import importlib.util
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.folders import cache_folder

OK, WARNING, FAILED = "ok", "warning", "failed"
_NVIDIA, _DISPLAY = "0x10de", "0x03"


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


def check_machine() -> Iterator[Check]:
    ship = "or ship an environment with --env"
    yield Check("Python", OK, f"{sys.version.split()[0]} at {sys.executable}")
    yield attempt("NumPy", _numpy, FAILED, f"pip install numpy, {ship}")
    yield attempt("Kernel cache", cache_folder, FAILED, "set HADOOP_GPU_CACHE to a folder of your own")
    yield attempt("CPU kernel", lambda: _launch("cpu"), FAILED, f"pip install numba, {ship}")
    driver = attempt(
        "NVIDIA driver", _driver, WARNING, "jobs will use the CPU; for a GPU, install its driver"
    )
    yield driver
    if driver.state != OK:
        yield Check("GPU", WARNING, f"none is usable; NVIDIA cards on the PCI bus: {_cards_on_bus()}")
        return
    gpu = attempt("GPU", _gpus, WARNING, "jobs will use the CPU until a card from Turing on is free")
    yield gpu
    if gpu.state == OK:
        remedy = "install the `cuda` extra (`cuda12` for a driver before 580), or update the driver"
        yield attempt("GPU kernel", lambda: _launch("gpu"), FAILED, remedy)


def check_hdfs_client() -> Check:
    if any(map(importlib.util.find_spec, ("hdfs_native", "hdfs"))):
        return Check("HDFS client", OK, "installed")
    return Check("HDFS client", WARNING, "none, so HDFS is read through Java", "install the `hdfs` extra")


def _numpy() -> str:
    import numpy

    return numpy.__version__


def _driver() -> str:
    from hadoop_gpu.devices.driver import Driver

    release = re.search(r"\d{3,}\.[\d.]+", _text_of("/proc/driver/nvidia/version"))
    return (f"{release[0]}, " if release else "") + f"for CUDA {Driver(0).version}"


def _gpus() -> str:
    from hadoop_gpu.devices.driver import Driver, open_driver

    cards = Counter(Driver(ordinal).name for ordinal in range(open_driver().count))
    listed = ", ".join(name if count == 1 else f"{count} x {name}" for name, count in cards.items())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed + (f" (CUDA_VISIBLE_DEVICES={visible})" if visible else "")


def _cards_on_bus() -> int:
    return sum(
        _text_of(f"{device}/vendor").startswith(_NVIDIA) and _text_of(f"{device}/class").startswith(_DISPLAY)
        for device in glob.glob("/sys/bus/pci/devices/*")
    )


def _text_of(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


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
