"""Compiles a job's kernels before it is submitted, for every processor that its tasks may meet."""

import contextlib
import functools
from typing import Any

from hadoop_gpu.devices import cpu, cuda, pump
from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.devices.driver import Driver
from hadoop_gpu.devices.sizing import MAY_USE_GPU
from hadoop_gpu.errors import DeviceError
from hadoop_gpu.formats import records
from hadoop_gpu.kernels import cache
from hadoop_gpu.settings import Settings
from hadoop_gpu.wsp.crew import kernels_for
from hadoop_gpu.wsp.job import Job

# A binary serves the later GPUs of its generation too. Any other compiles the PTX.
_CLUSTER_ARCHITECTURES = [75, 80, 90, 100, 120]


def compile_kernels(
    job: Job | None, parameters: dict[str, Any], settings: Settings, on_this_machine: bool
) -> tuple[dict[str, cache.Code], str | None]:
    """Returns the cache entries, and why none is for a GPU, if `auto` had to leave those out."""

    def kernels(device_kind: str) -> list[Kernel]:
        # With no job, the tasks check their machines by finding lines.
        return kernels_for(job, parameters, settings, device_kind) if job else list(records.kernels(b""))

    entries: dict[str, cache.Code] = {}
    why_no_gpu = None
    if settings.device in MAY_USE_GPU:
        try:
            architectures = [_own_architecture()] if on_this_machine else _CLUSTER_ARCHITECTURES
            for kernel in kernels("gpu"):
                entries.update(cuda.entries(kernel, architectures))
        except DeviceError as error:
            if settings.device == "gpu":
                raise DeviceError(f"no usable GPU: {error}") from None
            why_no_gpu = str(error)
        with contextlib.suppress(DeviceError):  # Tasks can read without it.
            entries.update([pump.entry()])
    if (
        settings.device in ("cpu", "hybrid", "python")
        or why_no_gpu
        or (settings.device == "auto" and not on_this_machine)
    ):
        for kernel in kernels("cpu"):
            entries.update(cpu.entries(kernel))
    return entries, why_no_gpu


@functools.cache
def _own_architecture() -> int:
    return Driver().architecture
