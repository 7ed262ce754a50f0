"""Runs a job's compiled function on each record, and keeps its pairs in the order of the records.

A GPU runs the function twice: to count what each record emits, and then to write it in its place. The CPU appends, and
runs again if the buffers were too small. A record that compiled code cannot finish goes to the interpreter.
"""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.batch import KEY, VALUE, Batch, Column, concatenate, directory_of
from hadoop_gpu.columns.block import Stored, moved
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.columns.types import BYTES, INT128, require_same
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.kernels import datatypes, faults
from hadoop_gpu.kernels.language import TableShape
from hadoop_gpu.operators.groups import Groups
from hadoop_gpu.operators.held import HeldTable
from hadoop_gpu.operators.map_kernel import APPEND, COUNT, COUNTER_CELLS, COUNTERS, PLACE, map_kernel
from hadoop_gpu.operators.mapper import Failures, MapContext, Mapper, Sink, name_nulls
from hadoop_gpu.operators.runs import parts_of

_LEAST_ON_DISK = 128 << 20


class _Mapped(NamedTuple):
    pairs: Batch
    # For each record that has a status, the number of the pair that follows it.
    places: Array


class _Arguments:
    """A job's parameters on a device."""

    def __init__(self, context: MapContext, device: Device) -> None:
        self._device, self._file_parameter = device, context.step.file_parameter
        self._each = {name: self._placed(value) for name, value in context.parameters.items()}

    def for_file(self, file_name: str) -> tuple[Array, object]:
        """Returns their words, and what must be kept for as long as those are used."""
        each = self._each | ({self._file_parameter: self._placed(file_name)} if self._file_parameter else {})
        words = [word for own, _ in each.values() for word in own]
        return self._device.from_host(np.array(words, np.int64)), each

    def _placed(self, given: Any) -> tuple[list[int], object]:
        value = _as_compiled(given)[2]
        if isinstance(value, HeldTable):
            described = value.index(self._device).described([each.name for each in value.shape.columns])
            return [described[0].address], described
        if isinstance(value, np.ndarray):
            array = self._device.adopt(value, value.dtype)
            return [array.address, *value.shape], array
        return value, None


class CompiledMapper(Mapper):
    def __init__(self, context: MapContext, device: Device, sink: Sink, budget: int) -> None:
        super().__init__(context, device, sink, budget)
        self._kernel = self.kernels(context, device.kind)[0]
        self._arguments = functools.lru_cache(1)(context.shared(_Arguments, device).for_file)
        self._width = self._step.value.width if self._step.value and self._step.value != BYTES else 0
        self._pairs_per_record, self._bytes_per_record = 1.0, 0.0
        self._describe = functools.cache(functools.partial(device.describe_fault, self._kernel))

    @classmethod
    def kernels(cls, context: MapContext, device_kind: str) -> list[Kernel]:
        kinds = parameter_kinds(context.parameters)
        found = [
            context.code.kernel("map", lambda: map_kernel(context.code.functions.map, context.step, kinds))
        ]
        if any(isinstance(kind, TableShape) for kind, _ in kinds):
            from hadoop_gpu.operators import key_index

            found += key_index.kernels(device_kind)
        return found

    def map(self, batch: Batch) -> Failures | None:
        statuses, start, failures = self._device.zeros(len(batch), np.int32), 0, list[Failures]()
        self._has_faults = False
        while start < len(batch):
            record_bytes = self._pairs_per_record * self._pair_bytes + self._bytes_per_record
            stop = min(start + max(int(self._budget / record_bytes), 1), len(batch))
            some = batch.part(start, stop), statuses.part(start, stop)
            if mapped := self._count_and_place(*some) if self._device.kind == "gpu" else self._append(*some):
                batches = self._settle(*some, mapped, start, failures) if self._has_faults else [mapped.pairs]
                for pairs in filter(len, batches):
                    for part in [pairs] if pairs.device is self._device else parts_of(pairs, self._budget):
                        self._sink.add(moved(part, self._device))
                start = stop
        return Failures.joined(failures)

    @property
    def _pair_bytes(self) -> int:
        return 32 + 8 * self._width + 17 * len(self._step.fields or ())

    def _count_and_place(self, records: Batch, statuses: Array) -> _Mapped | None:
        count, sizes = len(records), [self._device.empty(len(records), np.int64) for _ in range(2)]
        if self._launch(COUNT, records, statuses, sizes, 0, 0) is None:
            return None
        places = [arrays.offsets_of(sizes[0]), arrays.offsets_of(sizes[1]) if self._writes_text else sizes[1]]
        pairs, size = places[0].item(count), places[1].item(count) if self._writes_text else 0
        if count > 1 and pairs * self._pair_bytes + size > 2 * self._budget:
            self._expect(pairs, size, count)
            return None
        return self._launch(PLACE, records, statuses, places, pairs, size)

    def _append(self, records: Batch, statuses: Array) -> _Mapped | None:
        room = int(len(records) * self._pairs_per_record) + 1, int(len(records) * self._bytes_per_record) + 1
        return self._launch(
            APPEND, records, statuses, [self._device.empty(len(records), np.int64)] * 2, *room
        )

    def _expect(self, pairs: int, size: int, records: int) -> None:
        self._pairs_per_record = max(self._pairs_per_record, 1.25 * pairs / records)
        self._bytes_per_record = max(self._bytes_per_record, 1.25 * size / records)

    def _launch(
        self, mode: int, records: Batch, statuses: Array, places: list[Array], capacity: int, room: int
    ) -> _Mapped | None:
        """Returns None if a buffer was too small, a failed record left traces or the width was just found."""
        device, step = self._device, self._step
        home = self._home_of(capacity * self._pair_bytes + room)
        arena = home.empty(room, np.uint8)
        taken = list((records.rows if isinstance(records, Groups) else records).columns.values())
        text = sorted((owner for each in taken for owner in each.owners), key=len)[-1:]
        notes = device.zeros(COUNTERS + COUNTER_CELLS * len(step.counters) + len(step.fields or ()), np.int64)
        types = {KEY: step.key} | ({VALUE: step.value.with_width(self._width)} if step.value else {})
        types = {field.name: storage_of(field.type) for field in step.fields or ()} or types
        pairs = Batch(
            {
                name: Column.empty(home, type, capacity, (arena, *text) * type.varies)
                for name, type in types.items()
            }
        )
        columns = list(pairs.columns.values())
        for column in columns if step.fields else ():
            column.valid = home.empty(capacity, np.uint8)
        cells = taken[0].cells if step.columns is None else directory_of(taken)
        source, detail = (
            (records.bounds.cells, cells) if isinstance(records, Groups) else (cells, taken[0].type.width)
        )
        target = directory_of(columns) if step.fields else columns[0].cells
        device.launch(
            self._kernel, len(records), source, len(records), detail,
            *((text[0].address, text[0].address + len(text[0])) if text else (0, 0)),
            self._arguments(self.file_name)[0], statuses, mode, *places, target, columns[-1].cells, capacity,
            self._width, arena.address, room, notes,
        )  # fmt: skip
        count, size, has_fault, other_width, *counts = notes.to_host().tolist()
        self._has_faults |= bool(has_fault)
        if other_width and not has_fault:
            self._learn_width(other_width - 1)
        if mode == COUNT:
            self._writes_text = bool(size)
            return None if other_width else _Mapped(pairs, places[0])
        if count > capacity or size > room:
            self._expect(count, size, len(records))
        if other_width or count > capacity or size > room or (has_fault and (mode == PLACE or step.counters)):
            return None
        for place, name in enumerate(step.counters):
            cells = counts[place * COUNTER_CELLS :][:COUNTER_CELLS]
            self.counters[name] += sum(cells[::2]) + (sum(cells[1::2]) << 32)
        for column, has_nulls in zip(columns, counts[COUNTER_CELLS * len(step.counters) :], strict=False):
            column.valid = column.valid if has_nulls else None
        if mode == PLACE:
            count, size = capacity, room
        # One long record must not make all later launches small.
        if self._pairs_per_record > 4 * max(count / len(records), 1):
            self._pairs_per_record /= 2
        if self._bytes_per_record > 4 * size / len(records):
            self._bytes_per_record /= 2
        # A few pairs are copied, or they would keep the whole buffer alive.
        kept = pairs.take(arrays.row_numbers(device, count)) if 2 * count < capacity else pairs.part(0, count)
        return _Mapped(kept, places[0])

    def _home_of(self, size: int) -> Device:
        """What one record emits cannot be cut, so on the CPU it goes to a file if it is very large."""
        if size < max(4 * self._budget, _LEAST_ON_DISK) or type(self._device) is not CpuDevice:
            return self._device
        from hadoop_gpu.devices.disk import DiskDevice

        return DiskDevice(self._device)

    def _learn_width(self, width: int) -> None:
        self._context.check_width(width)
        assert self._step.value
        require_same(self._step.value.with_width(self._width or width), self._step.value.with_width(width))
        self._width = width

    def _settle(
        self, records: Batch, statuses: Array, mapped: _Mapped, start: int, failures: list[Failures]
    ) -> Iterator[Batch]:
        """Notes the bad records, and gives the pairs with those of the interpreter in their places."""
        found = statuses.to_host()
        failed = np.flatnonzero(found)
        is_deferred = np.isin(found[failed] % faults.PLACE, faults.FOR_INTERPRETER) & self._step.is_checked
        if len(bad := failed[~is_deferred]):
            first, record = int(found[bad[0]]), records.part(int(bad[0]), int(bad[0]) + 1)
            failures.append(
                Failures(start + bad, lambda: name_nulls(self._describe(first), record, self._step))
            )
        if not len(deferred := failed[is_deferred]):
            yield mapped.pairs
            return
        from hadoop_gpu.operators.interpreter import Interpreter

        places, causes, given = mapped.places.to_host()[deferred], found[deferred], 0
        rest = records.take(self._device.from_host(deferred))
        for run in self._context.shared(Interpreter, None).runs(
            rest, self.counters, self._budget, self.file_name
        ):
            if run.failures:
                failures.append(run.failures._replace(records=start + deferred[run.failures.records]))
                causes[run.failures.records] = 0
            if run.pairs:
                own = np.repeat(places[run.records], run.pair_counts)
                yield _inserted(mapped.pairs.part(given, int(own[-1])), own - given, run.pairs)
                given = int(own[-1])
        for status, count in Counter(causes[causes != 0].tolist()).items():
            self.interpreted[faults.cause_name(status, self._describe(status))] += count
        yield mapped.pairs.part(given, len(mapped.pairs))


def _inserted(pairs: Batch, places: np.ndarray, others: Batch) -> Batch:
    """Puts each of the others before the pair at its place."""
    if not len(pairs):
        return others
    order = np.insert(np.arange(len(pairs)), places, len(pairs) + np.arange(len(others)))
    return concatenate([pairs, others]).take(pairs.device.from_host(order))


def parameter_kinds(parameters: dict[str, Any]) -> tuple[tuple[Any, int], ...]:
    return tuple(_as_compiled(value)[:2] for value in parameters.values())


def _as_compiled(value: Any) -> tuple[Any, int, Any]:
    """Returns a parameter's kind for `Unpack`, and then its words, an array or a table."""
    if isinstance(value, HeldTable):
        return value.shape, 0, value
    if isinstance(value, np.ndarray):
        return value.dtype.name.replace("bool", "bool_"), value.ndim, value
    if isinstance(value, bytes):
        return _as_compiled(np.frombuffer(value, np.uint8))
    if isinstance(value, str):
        return datatypes.STRING, 0, np.frombuffer(value.encode(), np.uint8)
    if isinstance(value, float):
        return datatypes.DOUBLE, 0, [int(np.float64(value).view(np.int64))]
    if isinstance(value, int):
        return datatypes.BOOLEAN if isinstance(value, bool) else datatypes.BIGINT, 0, [int(value)]
    from hadoop_gpu.operators.python_rows import type_of

    if datatypes.is_decimal(type := type_of(value)):
        above, below = value.as_integer_ratio()
        return (
            type,
            0,
            Stored.of_numbers(INT128, [above * 10 ** datatypes.digits_of(type)[1] // below])
            .data[:][0]
            .tolist(),
        )
    plain = value if type == datatypes.DATE else value.replace(tzinfo=None)
    return type, 0, [int(np.datetime64(plain, "D" if type == datatypes.DATE else "us").view(np.int64))]
