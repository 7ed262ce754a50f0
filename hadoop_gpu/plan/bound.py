"""A plan together with its code and parameters, and the operators that carry it out."""

import functools
import importlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from hadoop_gpu.columns import arrays, compound_keys, strings
from hadoop_gpu.columns.batch import KEY, VALUE, Batch
from hadoop_gpu.columns.block import Block
from hadoop_gpu.columns.types import BYTES, FLOAT, TERMS, Type
from hadoop_gpu.devices import building
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.formats import pairs, readers, records
from hadoop_gpu.formats.pieces import InputReader, Piece
from hadoop_gpu.operators import grouping, groups, key_table, mapper, partitioning, sorting
from hadoop_gpu.operators.chaining import Link
from hadoop_gpu.operators.job_code import JobCode
from hadoop_gpu.operators.mapper import MapContext, Mapper
from hadoop_gpu.operators.runs import RunStore, Sink
from hadoop_gpu.operators.shared_groups import SharedGroups
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.settings import Settings

if TYPE_CHECKING:
    from hadoop_gpu.plan.job import Job

# A task imports only the one that it runs.
_MAPPERS = {
    "compiled": ("compiled_mapper", "CompiledMapper"),
    "interpreted": ("interpreter", "InterpretedMapper"),
    "uncompiled": ("uncompiled_mapper", "UncompiledMapper"),
    "batch": ("batch_mapper", "BatchMapper"),
    "summary": ("summaries", "SummaryMapper"),
    "none": ("mapper", "PassThrough"),
    "projection": ("projecting", "Projection"),
    "broadcast": ("joining", "BroadcastJoin"),
    "join": ("joining", "SortedJoin"),
}


class BoundJob(NamedTuple):
    plan: Plan
    code: JobCode
    parameters: dict[str, Any]
    # A task that was sent its plan has none.
    declared: "Job | None" = None
    # The other steps of its stage. The first of them all takes the input, and the later ones follow the shuffle.
    before: tuple["BoundJob", ...] = ()
    after: tuple["BoundJob", ...] = ()

    @property
    def steps(self) -> tuple["BoundJob", ...]:
        return *self.before, self, *self.after

    def with_plan(self, plan: Plan) -> "BoundJob":
        return self._replace(plan=plan)

    def writing(self, **changes: Any) -> "BoundJob":
        return self.with_plan(self.plan._replace(write=self.plan.write._replace(**changes)))

    @property
    def mapper_class(self) -> type[Mapper]:
        module, name = _MAPPERS[self.plan.map.kind]
        return getattr(importlib.import_module(f"hadoop_gpu.operators.{module}"), name)  # type: ignore[no-any-return,unused-ignore]

    def map_context(self) -> MapContext:
        return MapContext(self.plan.map, self.code, self.parameters)

    @property
    def rewrites_text(self) -> bool:
        """Whether its reader may change a piece's bytes on the device, as in taking the quotes off a cell."""
        return self.plan.read.format != "lines" or self.plan.script is not None

    def reader(self, piece: Piece, data: Array) -> readers.Reader:
        plan = self.plan
        if piece.held:
            return readers.Given(piece.held, data.device)
        if plan.read.table is not None:
            from hadoop_gpu.formats.typed import reading

            return reading.reader_of(piece, data, plan.read.table)
        if plan.takes_rows:
            return readers.rows_of(piece, data, plan.read.rounds_integers, plan.read.has_ids)
        if plan.script and plan.map.kind != "none":
            from hadoop_gpu.scripts.printed import as_read

            return readers.TextLines(piece, data, as_read)
        if plan.read.format == "lines":
            return readers.TextLines(piece, data)
        # A mapper's lines hold states. Those of an exact sum are plain floats.
        value = self.shuffled_value
        value = value.with_item(FLOAT) if value and value.item == TERMS else value
        parse = functools.partial(
            pairs.from_lines, step=plan.map, value=value, needs_plain_keys=plan.has_reducer
        )
        return readers.TextLines(piece, data, parse)

    def input_reader(self, settings: Settings, configuration: Mapping[str, str], size: int) -> InputReader:
        if self.plan.script and self.plan.map.kind == "none":
            from hadoop_gpu.scripts.mapping import ProgramReader

            return ProgramReader(self.plan.script, settings, configuration)
        return InputReader(settings, configuration, self.plan.takes_columns, size, self.plan.read.table)

    def keyed(self, sink: Sink, counters: Counter[str]) -> mapper.Sink:
        """Returns what takes the mapper's output for that sink. A script's output may add to the counters."""
        if self.plan.script:
            from hadoop_gpu.scripts.printed import Printed

            return Printed(self.plan.script, self.plan.order != "input", sink, counters)
        if self.plan.grouping is None:
            return sink
        from hadoop_gpu.operators.named.keying import Keying

        return Keying(self.plan.layout, sink)

    def sort(self, rows: Batch) -> Batch:
        """Takes rows that are not combined."""
        if self.plan.grouping is None:
            return sorting.sort_batch(rows)
        from hadoop_gpu.operators.named.ordering import sort_rows

        return sort_rows(self.plan.layout, rows)

    def sinks(
        self, store: RunStore, workers: int, budget: int
    ) -> tuple[Callable[[], Sink], Callable[[], None]]:
        """Returns what makes a sink for each worker of a device, and what to call once all of those have finished."""
        if self.plan.grouping and self.plan.grouping.limit is not None:
            from hadoop_gpu.operators.limiting import Limiter

            return functools.partial(Limiter, store, self.plan.grouping.limit), lambda: None
        if not self.plan.aggregates:
            return functools.partial(
                Sink, store, None if self.plan.order == "input" else self.sort
            ), lambda: None
        grouper = functools.partial(grouping.Grouper, store, self.plan.aggregates, self.code)
        shared = SharedGroups(grouper, workers, workers * budget)
        return functools.partial(grouper, budget, shared if workers > 1 else None), shared.finish

    @property
    def shuffled_types(self) -> dict[str, Type]:
        """Those of the columns that cross the shuffle. The length of a pair's list is not known, and is given as 0."""
        plan = self.plan
        if plan.script:
            return {KEY: BYTES} | {each.name: each.state_type for each in plan.aggregates}
        if plan.grouping is None:
            return {KEY: plan.map.key} | ({VALUE: self.shuffled_value} if self.shuffled_value else {})
        return {KEY: BYTES} | ({each.name: each.state_type for each in plan.aggregates} or plan.layout.kept)

    @property
    def shuffled_value(self) -> Type | None:
        return self.plan.aggregates[0].state_type if self.plan.aggregates else self.plan.map.value

    def reduce(
        self, device: Device, groups: Iterable[Block], seed: int | None
    ) -> Iterator[tuple[list[bytes], list[bytes | None]]]:
        from hadoop_gpu.operators import python_reducer

        functions = self.code.functions
        is_summary = self.plan.map.kind == "summary"
        function = functools.partial(functions.combine.reduce, device) if is_summary else functions.reduce
        return python_reducer.reduce(self.plan.name, function, groups, seed)

    def prepare(self, device: Device, record_delimiter: bytes, is_timed: bool = False) -> None:
        """Loads the job's own kernels. The rest wait for their use, unless building them would spoil a timing."""
        kernels = self.map_kernels(device.kind, record_delimiter)
        if building.capacity():
            device.expected = [*kernels, *self.result_kernels(device.kind)]
        own = [kernels[0], *(kernel for each in self.steps for kernel in each.code.kernels())]
        if device.prepare(own) and is_timed:
            device.prepare(kernels)

    def likely_kernels(self, settings: Settings, device_kind: str) -> list[Kernel]:
        """Lists those that a step will probably need, before it is planned. Its fields are taken to be the output."""
        from hadoop_gpu.formats.typed import printing

        found = [*self.map_kernels(device_kind, settings.record_delimiter), *self.result_kernels(device_kind)]
        return found + printing.kernels(self.plan.output or (), settings.format)

    def map_kernels(self, device_kind: str, record_delimiter: bytes) -> list[Kernel]:
        """Lists those that batches meet on their way to the sink."""
        if self.plan.read.format == "blocks":
            return self._grouping_kernels(device_kind) or strings.kernels()
        plan, found = self.plan, _own_kernels((*self.before, self), device_kind)
        found += [*records.kernels(record_delimiter), *readers.kernels(plan.takes_rows, plan.read.has_ids)]
        found += pairs.reading_kernels(plan.map) if plan.read.format == "pairs" else []
        if plan.read.table is not None:
            from hadoop_gpu.formats.typed import reading

            found += reading.kernels(plan.read.table, device_kind)
        if plan.script:
            from hadoop_gpu.scripts import printed

            found += printed.kernels(plan.script, plan.order != "input", bool(plan.map.value), device_kind)
        if plan.read.is_json:
            from hadoop_gpu.formats.typed import numeric

            found += numeric.kernels()
        if plan.grouping is not None:
            from hadoop_gpu.operators.named import keying

            found += [*keying.kernels(plan.layout), *grouping.NULL_KERNELS, *arrays.VALIDITY_KERNELS]
        if plan.grouping and plan.grouping.limit is not None:
            from hadoop_gpu.operators import limiting

            found += limiting.KERNELS
        return found + self._grouping_kernels(device_kind)

    def result_kernels(self, device_kind: str) -> list[Kernel]:
        """Lists those that runs meet on their way to the output, in a map task or a reducer."""
        plan = self.plan
        value = plan.aggregates[0].result_type if plan.aggregates else plan.map.value
        found = [*self._grouping_kernels(device_kind), *strings.kernels()]
        if plan.output is not None:
            from hadoop_gpu.formats.typed import writing
            from hadoop_gpu.operators.named import finishing

            found += [*grouping.NULL_KERNELS, *arrays.VALIDITY_KERNELS]
            found += finishing.kernels(plan.layout) if plan.grouping is not None else []
            found += [*_own_kernels(self.after, device_kind), *groups.KERNELS, *finishing.NARROWING] * bool(
                self.after
            )
            found += writing.kernels(plan.write.output, plan.output, device_kind) if plan.write.output else []
            found += [*compound_keys.KERNELS, *sorting.kernels(BYTES, device_kind)] * bool(plan.write.best)
        elif plan.script:
            from hadoop_gpu.scripts import reducing

            found += reducing.kernels(plan.script)
        else:
            found += pairs.writing_kernels(value)
        if plan.order != "input":
            found += [*sorting.kernels(plan.map.key, device_kind), *partitioning.KERNELS]
        if plan.order != "input" and plan.grouping is not None and not plan.aggregates:
            from hadoop_gpu.operators.named import ordering

            found += ordering.KERNELS
        if plan.has_reducer and value == BYTES:
            found += key_table.kernels(BYTES, device_kind)
        if plan.map.kind == "summary":
            found += self.mapper_class.kernels(self.map_context(), device_kind)
        return found

    def _grouping_kernels(self, device_kind: str) -> list[Kernel]:
        own = [
            kernel
            for aggregate in self.plan.aggregates
            for kernel in aggregate.kernels(self.code, device_kind)
        ]
        return own and [*own, *key_table.kernels(self.plan.map.key, device_kind)]


def _own_kernels(steps: Iterable[BoundJob], device_kind: str) -> list[Kernel]:
    return [kernel for each in steps for kernel in each.mapper_class.kernels(each.map_context(), device_kind)]


def linked(
    steps: Sequence[tuple[BoundJob, MapContext]], device: Device, sink: mapper.Sink, budget: int, skips: bool
) -> list[Link]:
    """Each hands its rows to the next, and the last to the sink."""
    links: list[Link] = []
    for job, context in reversed(steps):
        own = job.mapper_class(context, device, links[0] if links else sink, budget)
        links.insert(0, Link(job.plan.name, job.plan.map, own, skips))
    return links
