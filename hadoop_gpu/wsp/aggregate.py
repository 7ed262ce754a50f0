"""Jobs of the toolkit's own whose result is a few arrays: each worker builds a state, and states merge."""

import binascii
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.job import Job, Rows

State = dict[str, tuple[np.ndarray, ...]]
_CHUNK_BYTES = 192 << 10
_NUMBER_TYPE, _MAX_DIMENSIONS = re.compile(r"[<>|][biuf][1248]"), 8


class Gatherer(Protocol):
    def take(self, rows: Array, place: int) -> None:
        """`place` rises with the rows' place in a task's input."""

    def finish(self) -> tuple[np.ndarray, ...]: ...


class Part(NamedTuple):
    """How a worker starts on one entry of the state, and roughly the memory that it will need."""

    start: Callable[[], Gatherer]
    size: int


class Aggregate(Job):
    """`function(device, parts, parameter...)` adds a `Part` for each entry that is wanted.

    `mergers` joins two values of an entry. The result must not depend on the order of rows or of merges.
    """

    def __init__(
        self,
        function: Callable[..., None],
        mergers: dict[str, Callable[[Any, Any], tuple[np.ndarray, ...]]],
        kernels: Callable[[str], Sequence[Kernel]],
    ) -> None:
        super().__init__(False, Rows(round_integers=True), bytes, bytes, None, None, "key", (), function)
        self._mergers, self._kernels, self._makes_runs = mergers, kernels, False

    def _merge(self, states: Iterable[State]) -> State:
        merged: State = {}
        for state in states:
            for name, arrays in state.items():
                merged[name] = self._mergers[name](merged[name], arrays) if name in merged else arrays
        return merged


class Gathering:
    """One worker's mapper and sink."""

    def __init__(self, job: Aggregate, parts: dict[str, Part]) -> None:
        self._job, self._parts, self.place = job, parts, 0
        self._gatherers: dict[str, Gatherer] = {}
        self._state: State = {}

    def map(self, rows: Array) -> None:
        self._gatherers = self._gatherers or {name: part.start() for name, part in self._parts.items()}
        for gatherer in self._gatherers.values():
            gatherer.take(rows, self.place)

    def absorb(self, other: "Gathering") -> None:
        self._state = self._job._merge([self.finish(), other.finish()])
        other._state = {}

    def finish(self) -> State:
        own = {name: gatherer.finish() for name, gatherer in self._gatherers.items()}
        self._state, self._gatherers = self._job._merge([self._state, own]), {}
        return self._state


def to_pairs(state: State, task: int) -> Iterator[tuple[bytes, bytes]]:
    """Text that any shuffle carries. A task's keys sort together, and in order."""
    arrays = {name: list(map(np.asarray, values)) for name, values in state.items()}
    layout = {name: [(array.dtype.str, array.shape) for array in own] for name, own in arrays.items()}
    cells = (array.tobytes() for own in arrays.values() for array in own)
    whole = memoryview(b"".join([json.dumps(layout).encode(), b"\n", *cells]))
    starts = range(0, len(whole), _CHUNK_BYTES)
    for serial, start in enumerate(starts):
        key = b"%08d %08d %d" % (task, serial, len(starts))
        yield key, binascii.b2a_base64(whole[start : start + _CHUNK_BYTES], newline=False)


def from_pairs(pairs: Iterable[tuple[bytes, bytes]]) -> Iterator[State]:
    data, wanted, sender = bytearray(), 0, (0, 0)
    try:
        for key, value in pairs:
            task, serial, count = map(int, key.split())
            if serial != wanted or count < 1 or (serial and (task, count) != sender):
                raise ValueError(f"{key[:40]!r} came in place of piece {wanted}")
            data += binascii.a2b_base64(value, strict_mode=True)
            wanted, sender = (wanted + 1) % count, (task, count)
            if not wanted:
                yield _decoded(data)
                data = bytearray()
        if wanted:
            raise ValueError("its last pieces are missing")
    except (ValueError, TypeError, RecursionError) as error:
        raise Error(f"a task's result was damaged on its way through Hadoop: {str(error)[:200]}") from None


def _decoded(data: bytearray) -> State:
    """A line of JSON gives each array's type and shape. It is believed only as far as the bytes bear it out."""
    at = data.index(b"\n") + 1

    def array(dtype: str, shape: list[int]) -> np.ndarray:
        nonlocal at
        if not _NUMBER_TYPE.fullmatch(dtype) or not all(type(side) is int and side >= 0 for side in shape):
            raise ValueError("it holds something other than arrays of numbers")
        if len(shape) > _MAX_DIMENSIONS or math.prod(shape) > len(data):
            raise ValueError("an array is larger than the whole")
        found = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape)
        at += found.nbytes
        return found.copy()  # Kernels need it aligned.

    layout = dict(json.loads(data[:at]))
    state = {name: tuple(array(*each) for each in arrays) for name, arrays in layout.items()}
    if at != len(data):
        raise ValueError("more follows its arrays")
    return state
