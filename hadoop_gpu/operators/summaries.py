"""A mapper whose result is a few named arrays, as K-means needs. Each worker builds a summary, and summaries merge.

A task emits its summary as the values of one key, and the reducer merges those of all tasks.
"""

import itertools
import json
import math
import os
import re
import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from hadoop_gpu.columns.batch import KEY, RECORD, VALUE, Batch
from hadoop_gpu.columns.block import Block, Stored
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.operators.mapper import MapContext, Mapper
from hadoop_gpu.operators.runs import Sink

State = dict[str, tuple[np.ndarray, ...]]
# Each value starts with its sender, its number and the number of them all.
_LABEL, _VALUE_BYTES = struct.Struct("<8sII"), 64 << 10
_NUMBER_TYPE, _MAX_DIMENSIONS = re.compile(r"[<>|][biuf][1248]"), 8


class Gatherer(Protocol):
    def take(self, rows: Array, place: int) -> None:
        """`place` rises with the rows' place in a task's input."""

    def finish(self) -> tuple[np.ndarray, ...]: ...


class Entry(NamedTuple):
    """How a worker starts on one entry of the summary, and roughly the memory that it will need."""

    start: Callable[[], Gatherer]
    size: int


class Merging(NamedTuple):
    """A summary job's combiner. The result must not depend on the order of rows or of merges."""

    # By entry: a function of a device and two of the entry's values.
    mergers: dict[str, Callable[[Device, Any, Any], tuple[np.ndarray, ...]]]
    kernels: Callable[[str], Sequence[Kernel]]

    def merge(self, device: Device, one: State, other: State) -> State:
        return (
            one
            | other
            | {name: self.mergers[name](device, one[name], other[name]) for name in one if name in other}
        )

    def reduce(self, device: Device, key: bytes, values: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        senders = _by_sender(values)
        result = next(senders)
        if second := list(itertools.islice(senders, 1)):
            state = _decoded(result)
            for more in itertools.chain(second, senders):
                state = self.merge(device, state, _decoded(more))
            result = to_values(state)
        return ((key, value) for value in result)


class _Finished:
    def __init__(self, context: MapContext, device: None) -> None:
        self.lock, self.workers_left, self.states = threading.Lock(), 0, list[State]()


def _entries(context: MapContext, device: Device) -> dict[str, Entry]:
    context.code.functions.map(device, entries := dict[str, Entry](), *context.parameters.values())
    return entries


class SummaryMapper(Mapper):
    """The job's `function(device, entries, parameter...)` adds an `Entry` for each that is wanted."""

    _sink: Sink

    def __init__(self, context: MapContext, device: Device, sink: Sink, budget: int) -> None:
        super().__init__(context, device, sink, budget)
        self._entries, self._finished = context.shared(_entries, device), context.shared(_Finished, None)
        self._gatherers: dict[str, Gatherer] = {}
        self.state_bytes = sum(entry.size for entry in self._entries.values())

    @classmethod
    def kernels(cls, context: MapContext, device_kind: str) -> list[Kernel]:
        return list(context.code.functions.combine.kernels(device_kind))

    def map(self, batch: Batch) -> None:
        if not self._gatherers and self._entries:
            self._gatherers = {name: entry.start() for name, entry in self._entries.items()}
            with self._finished.lock:
                self._finished.workers_left += 1
        for gatherer in self._gatherers.values():
            gatherer.take(batch[RECORD].cells, self._sink.place)

    def finish(self) -> None:
        """Workers merge two by two as they end, and the last one emits the result."""
        state, finished = {name: each.finish() for name, each in self._gatherers.items()}, self._finished
        self._gatherers = {}
        while state:
            with finished.lock:
                if not (other := finished.states and finished.states.pop()):
                    finished.workers_left -= 1
                    if finished.workers_left:
                        finished.states.append(state)
                        return
            if not other:
                values = to_values(state)
                keys = Stored.of_bytes([b""] * len(values))
                self._sink.add_block(Block({KEY: keys, VALUE: Stored.of_bytes(values)}))
                return
            state = self._context.code.functions.combine.merge(self._device, state, other)


def to_values(state: State) -> list[bytes]:
    """A line of JSON gives each array's type and shape, and their bytes follow."""
    arrays = {name: list(map(np.asarray, values)) for name, values in state.items()}
    layout = {name: [(array.dtype.str, array.shape) for array in own] for name, own in arrays.items()}
    cells = (array.tobytes() for own in arrays.values() for array in own)
    whole, sender = memoryview(b"".join([json.dumps(layout).encode(), b"\n", *cells])), os.urandom(8)
    starts = range(0, len(whole), _VALUE_BYTES)
    return [
        _LABEL.pack(sender, serial, len(starts)) + whole[at : at + _VALUE_BYTES]
        for serial, at in enumerate(starts)
    ]


def from_values(values: Iterable[bytes]) -> State:
    return next(map(_decoded, _by_sender(values)), {})


def _damaged(cause: object) -> Error:
    return Error(f"a task's result was damaged on its way through Hadoop: {str(cause)[:200]}")


def _by_sender(values: Iterable[bytes]) -> Iterator[list[bytes]]:
    waiting: dict[tuple[bytes, int], dict[int, bytes]] = defaultdict(dict)
    for value in values:
        sender, serial, count = _LABEL.unpack(value[: _LABEL.size].ljust(_LABEL.size, b"\0"))
        if serial >= count or serial in waiting[sender, count]:
            raise _damaged(f"piece {serial} of {count} is out of place")
        waiting[sender, count][serial] = value
        if len(waiting[sender, count]) == count:
            yield [value for _, value in sorted(waiting.pop((sender, count)).items())]
    if waiting:
        raise _damaged("some of its pieces are missing")


def _decoded(values: list[bytes]) -> State:
    """The layout is believed only as far as the bytes bear it out."""
    data, at = b"".join(memoryview(value)[_LABEL.size :] for value in values), 0

    def array(dtype: str, shape: list[int]) -> np.ndarray:
        nonlocal at
        if not _NUMBER_TYPE.fullmatch(dtype) or not all(type(side) is int and side >= 0 for side in shape):
            raise ValueError("it holds something other than arrays of numbers")
        if len(shape) > _MAX_DIMENSIONS or math.prod(shape) > len(data):
            raise ValueError("an array is larger than the whole")
        found = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape)
        at += found.nbytes
        return found.copy()  # Kernels need it aligned.

    try:
        at = data.index(b"\n") + 1
        state = {
            name: tuple(array(*each) for each in arrays)
            for name, arrays in dict(json.loads(data[:at])).items()
        }
        if at != len(data):
            raise ValueError("more follows its arrays")
    except (ValueError, TypeError, RecursionError) as error:
        raise _damaged(error) from None
    return state
