"""Runs the steps that follow a stage's shuffle: a reducer or a join, and then any maps."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.block import moved
from hadoop_gpu.devices.base import Device
from hadoop_gpu.devices.disk import DiskDevice
from hadoop_gpu.operators.chaining import Link, Tally
from hadoop_gpu.operators.groups import Groups
from hadoop_gpu.operators.runs import parts_of
from hadoop_gpu.plan.bound import BoundJob, linked
from hadoop_gpu.profiling import phase
from hadoop_gpu.wsp.ordering import in_order

_Item = TypeVar("_Item")
# One of a GPU's threads is so much slower than a CPU's that a reducer takes a longer group on the CPU.
_MOST_ROWS_ON_GPU = 1 << 17


class _Handing:
    """A sink that calls whatever it was last told to."""

    def __init__(self) -> None:
        self.add: Callable[[Batch], None] = print


class LaterSteps:
    def __init__(
        self, job: BoundJob, device: Device, cpu: Any, budget: int, largest: int, skips: bool, tally: Tally
    ) -> None:
        """The rows of a key that weigh more than `largest` go to disk."""
        self.largest, self._tally = largest, tally
        self._steps = [(each, each.map_context()) for each in job.after]
        self._device, self._cpu, self._budget, self._skips = device, cpu, budget, skips
        self._own, self._links = threading.local(), list[Link]()

    @functools.cached_property
    def disk(self) -> Device:
        return DiskDevice(self._cpu)

    def run(
        self, units: Iterable[tuple[int, Batch]], encode: Callable[[Batch], _Item], threads: int
    ) -> Iterator[tuple[int, _Item]]:
        def work(unit: tuple[int, Batch], give: Callable[[tuple[int, _Item]], None]) -> None:
            def finish(rows: Batch) -> None:
                with phase("emit"):
                    give((unit[0], encode(rows)))

            with phase("reduce", unit[1].nbytes):
                for records in self._placed(unit[1]):
                    first, last = self._chain(records.device)
                    last.add = finish
                    first.add(records)

        yield from in_order(work, units, threads)
        for link in self._links:
            self._tally.add(link.tally)

    def _placed(self, unit: Batch) -> Iterator[Batch]:
        if not (
            isinstance(unit, Groups)
            and unit.device.kind == "gpu"
            and self._steps[0][0].plan.map.kind != "join"
        ):
            yield unit
            return
        bounds = unit.bounds.cells.to_host()
        is_long = bounds[:, 1] - bounds[:, 0] > _MOST_ROWS_ON_GPU
        for start, stop in itertools.pairwise(
            [0, *(np.flatnonzero(np.diff(is_long)) + 1).tolist(), len(unit)]
        ):
            if is_long[start]:
                heads = self._cpu.from_host(bounds[start:stop, 0] - bounds[start, 0])
                yield Groups.starting_at(heads, moved(unit.rows_of(start, stop), self._cpu))
            else:
                yield unit.part(start, stop)

    def _chain(self, device: Device) -> tuple[Link, _Handing]:
        """Returns the ends of this thread's chain for that device. Only its first step runs off the usual one."""
        chains: dict[Device, Any] = vars(self._own).setdefault("chains", {})
        if device not in chains:
            last, away = _Handing(), int(device is not self._device)
            links = linked(self._steps[away:], self._device, last, self._budget, self._skips)
            if away:
                onward = _Handing()
                onward.add = functools.partial(self._bring_back, links[0] if links else last)
                links = linked(self._steps[:1], device, onward, self._budget, self._skips) + links
            self._links += links
            chains[device] = links[0], last
        return chains[device]  # type: ignore[no-any-return,unused-ignore]

    def _bring_back(self, sink: Link | _Handing, rows: Batch) -> None:
        for part in parts_of(rows, self._budget):
            sink.add(moved(part, self._device))
