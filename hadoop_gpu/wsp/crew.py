"""Puts together the workers for one job, and names the kernels that they will launch.

The code for general pairs is imported only by the jobs that need it, to keep the others' tasks thin.
"""

from collections import Counter
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from hadoop_gpu.devices.base import Device, Kernel
from hadoop_gpu.formats import records
from hadoop_gpu.formats.tables import ids, parsing, widening
from hadoop_gpu.operators import nearest
from hadoop_gpu.settings import Settings
from hadoop_gpu.wsp import record_mapper, table, totals
from hadoop_gpu.wsp.aggregate import Aggregate, Gathering, Part
from hadoop_gpu.wsp.batch_mapper import BatchMapper, BatchOutput, SideInputs
from hadoop_gpu.wsp.compiled_mapper import Arguments, parameter_kinds, to_compile
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.worker import Worker

if TYPE_CHECKING:
    from hadoop_gpu.wsp.pairs.runs import RunStore

# None stands for a reducer's input: lines that are pairs already.
Parameters = dict[str, Any] | None


class Member(NamedTuple):
    worker: Worker
    sink: Any
    counters: Counter[str]


class Budgets(NamedTuple):
    """Bytes for each worker."""

    batch: int
    hash_table: int


def combiner_of(job: Job) -> totals.Combiner:
    assert isinstance(job._combine, str) and job._number
    return totals.Combiner(job._combine, job._number)


def mapper_kernel(job: Job, parameters: dict[str, Any]) -> Kernel:
    if job._is_tabular:
        return record_mapper.make_kernel(job, parameter_kinds(parameters))
    from hadoop_gpu.wsp.pairs import mapper

    return mapper.make_kernel(job, parameter_kinds(parameters))


def kernels_for(job: Job, parameters: Parameters, settings: Settings, device_kind: str) -> list[Kernel]:
    """Every kernel that the job may launch."""
    job, found = to_compile(job, settings), []
    if parameters is not None:
        if job._per_record and settings.device != "python":
            found.append(mapper_kernel(job, parameters))
        if job._takes_rows:
            found += [*parsing.KERNELS, *(() if job._per_record else nearest.kernels(device_kind))]
            found += [*widening.KERNELS, *(ids.KERNELS if job._takes_ids else ())]
        if not job._per_record and device_kind == "gpu":
            from hadoop_gpu.devices import exchange

            found += exchange.usual_converters(job._number is float)
    found += records.kernels(b"") + records.kernels(settings.record_delimiter)
    if isinstance(job, Aggregate):
        return [*found, *job._kernels(device_kind)]
    if job._is_tabular:
        return found + table.kernels(combiner_of(job))
    from hadoop_gpu.wsp.pairs import sink

    return found + sink.kernels(job, device_kind)


class Crew:
    def __init__(
        self, device: Device, settings: Settings, job: Job, parameters: Parameters, budgets: Budgets
    ) -> None:
        job = to_compile(job, settings)
        device.prepare(kernels_for(job, parameters, settings, device.kind))
        self._device, self._settings, self._job, self._budgets = device, settings, job, budgets
        self._parameters = parameters or {}
        self._shared: Arguments | SideInputs | None = None
        self._parts: dict[str, Part] = {}
        if isinstance(job, Aggregate):
            job._function(device, self._parts, *self._parameters.values())
        # What each worker will hold, beside its batch.
        self.state_bytes = sum(part.size for part in self._parts.values())
        if parameters is not None and job._per_record and settings.device != "python":
            self._shared = Arguments(device, mapper_kernel(job, parameters), parameters)
        elif parameters is not None:
            self._shared = SideInputs(device, parameters)

    def member(self, store: "RunStore | None", sorts: bool) -> Member:
        job, counters = self._job, Counter[str]()
        if isinstance(job, Aggregate):
            sink: Any = Gathering(job, self._parts)
        elif store is None:
            sink = table.Table(self._device, combiner_of(job))
        else:
            from hadoop_gpu.wsp.pairs.sink import Sink

            sink = Sink(self._device, job, store, sorts, self._budgets.hash_table)
        takes_rows, skip = (
            job._takes_rows and self._shared is not None,
            self._settings.on_bad_record == "skip",
        )
        mapper = self._mapper(sink, counters)
        rounds = job._rounds_integers or self._settings.round_integers
        worker = Worker(mapper, takes_rows, job._takes_ids, rounds, skip, self._budgets.batch)
        return Member(worker, sink, counters)

    def _mapper(self, sink: Any, counters: Counter[str]) -> Any:
        job, shared, budget = self._job, self._shared, self._budgets.batch
        if isinstance(sink, Gathering):
            return sink
        if shared is None:
            from hadoop_gpu.wsp.pairs.lines import from_lines

            return SimpleNamespace(map=lambda batch: sink.add(from_lines(job, batch)))
        if isinstance(shared, Arguments):
            if job._is_tabular:
                return record_mapper.RecordMapper(job, shared, sink, counters, budget)
            from hadoop_gpu.wsp.pairs.mapper import PairMapper

            return PairMapper(job, shared, sink.add, counters, budget)
        out = BatchOutput(job, self._device, sink, counters)
        if job._per_record:
            from hadoop_gpu.wsp.plain_mapper import PlainMapper

            return PlainMapper(job, self._parameters, out)
        return BatchMapper(job, shared, out)
