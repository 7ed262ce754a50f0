"""Compiles a job's kernels before it is submitted, for every processor that its tasks may meet."""

import contextlib
import functools

from hadoop_gpu.devices import building, pump
from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.devices.driver import Driver
from hadoop_gpu.devices.sizing import MAY_USE_GPU
from hadoop_gpu.errors import DeviceError
from hadoop_gpu.formats import records
from hadoop_gpu.kernels import cache
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.settings import Settings

# A binary serves the later GPUs of its generation too. Any other compiles the PTX.
_CLUSTER_ARCHITECTURES = (75, 80, 90, 100, 120)


def compile_kernels(
    job: BoundJob | None, settings: Settings, on_this_machine: bool, second: BoundJob | None = None
) -> tuple[dict[str, cache.Code], str | None]:
    """Returns the cache entries, and why none is for a GPU, if `auto` had to leave those out."""
    jobs = [each for each in (job, second) if each]

    def kernels(device_kind: str, maps: bool = True) -> list[Kernel]:
        if not job:  # The tasks check their machines by finding lines.
            return records.kernels(b"")
        reducer = job.with_plan(job.plan.for_reducer("text" if settings.shuffle == "text" else "blocks"))
        mapping = [
            own for each in jobs if maps for own in each.map_kernels(device_kind, settings.record_delimiter)
        ]
        return list(
            dict.fromkeys(
                [*mapping, *reducer.map_kernels(device_kind, b""), *job.result_kernels(device_kind)]
            )
        )

    entries: dict[str, cache.Code] = {}
    why_no_gpu = None
    if settings.device in MAY_USE_GPU:
        try:
            architectures = (_own_architecture(),) if on_this_machine else _CLUSTER_ARCHITECTURES
            entries |= building.all_entries(building.Target("gpu", architectures), kernels("gpu"))
        except DeviceError as error:
            if settings.device == "gpu":
                raise DeviceError(f"no usable GPU: {error}") from None
            why_no_gpu = str(error)
        with contextlib.suppress(DeviceError):  # Tasks can read without it.
            entries.update([pump.entry()])
    maps_on_cpu = settings.device in ("cpu", "hybrid", "python") or (
        settings.device == "auto" and not on_this_machine
    )
    # On a cluster, a reducer of totals is given no GPU. Anywhere, a key with very many rows is reduced on the CPU.
    reduces_on_cpu = any(
        (job.plan.shuffles_totals and not on_this_machine)
        or any(each.plan.map.takes_groups for each in job.after)
        for job in jobs
    )
    if maps_on_cpu or why_no_gpu or reduces_on_cpu:
        entries |= building.all_entries(
            building.Target("cpu"), kernels("cpu", maps_on_cpu or bool(why_no_gpu))
        )
    return entries, why_no_gpu


@functools.cache
def _own_architecture() -> int:
    return Driver().architecture
