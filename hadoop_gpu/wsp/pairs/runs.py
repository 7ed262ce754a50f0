"""Pairs off the device: in memory, in a spill file, or as a block of the shuffle."""

import itertools
import os
import struct
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.pairs import strings
from hadoop_gpu.wsp.pairs.strings import NO_SEPARATOR, Pairs, Strings
from hadoop_gpu.wsp.totals import uneven_values

# A block: this mark, its pairs, the values' width (-1 for bytes), then the arrays. Lengths are 32 bits wide.
_HEADER, _MARK = struct.Struct("<8sqq"), b"hgpublk1"
# What a pair takes on the device beside its bytes, while it is sorted.
_PAIR_OVERHEAD = 64


class Packed(NamedTuple):
    """Strings end to end."""

    offsets: Any
    data: Any

    @classmethod
    def of(cls, items: Sequence[bytes]) -> "Packed":
        return cls(np.cumsum([0, *map(len, items)]), np.frombuffer(b"".join(items), np.uint8))

    def part(self, start: int, stop: int) -> "Packed":
        offsets = self.offsets[start : stop + 1]
        return Packed(offsets - offsets[0], self.data[offsets[0] : offsets[-1]])

    def item(self, index: int) -> bytes:
        start, stop = self.offsets[index : index + 2].tolist()
        return self.data[start:stop].tobytes()

    def items(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist())]


class Run(NamedTuple):
    keys: Packed
    values: Any  # Packed, or rows of 64-bit cells

    def __len__(self) -> int:
        return len(self.keys.offsets) - 1

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for part in self for array in (part if isinstance(part, Packed) else [part]))

    def part(self, start: int, stop: int) -> "Run":
        values = self.values.part(start, stop) if isinstance(self.values, Packed) else self.values[start:stop]
        return Run(self.keys.part(start, stop), values)

    def weight(self, stop: int) -> int:
        """Roughly the memory that the pairs before `stop` need."""
        values = (
            self.values.offsets[stop : stop + 1][0]
            if isinstance(self.values, Packed)
            else stop * 8 * self.values.shape[1]
        )
        return int(self.keys.offsets[stop : stop + 1][0] + values) + stop * _PAIR_OVERHEAD

    def reach(self, start: int, weight: int) -> int:
        """Where a part from `start` ends if it has at most that weight, but at least one pair."""
        before, stop = self.weight(start), len(self)
        while stop > start + 1 and (found := self.weight(stop) - before) > weight:
            stop = start + max(int((stop - start) * 0.9 * weight / found), 1)
        return stop

    def parts(self, weight: int) -> Iterator["Run"]:
        start = 0
        while start < len(self):
            yield self.part(start, stop := self.reach(start, weight))
            start = stop


def packed(texts: Strings) -> Packed:
    data, offsets = strings.pack((texts, NO_SEPARATOR))
    return Packed(offsets.to_host(), data.to_host())


def download(pairs: Pairs) -> Run:
    return Run(
        packed(pairs.keys),
        packed(pairs.values) if isinstance(pairs.values, Strings) else pairs.values.to_host(),
    )


def upload(device: Device, runs: Sequence[Run]) -> Pairs:
    """Parts of runs, one after another."""

    def joined(parts: Sequence[np.ndarray]) -> Array:
        whole, at = device.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype), 0
        for part in parts:
            if part.shape[1:] != whole.shape[1:]:
                raise uneven_values(whole.shape[1], part.shape[1])
            device.upload(whole.part(at, at + len(part)), part)
            at += len(part)
        return whole

    def unpacked(parts: Sequence[Packed]) -> Strings:
        firsts = np.cumsum([0, *(len(part.data) for part in parts)])
        offsets = [part.offsets[:-1] + first for part, first in zip(parts, firsts, strict=False)]
        return strings.unpack(joined([part.data for part in parts]), joined([*offsets, firsts[-1:]]))

    values = [run.values for run in runs]
    return Pairs(
        unpacked([run.keys for run in runs]), (unpacked if isinstance(values[0], Packed) else joined)(values)
    )


def encode_block(run: Run) -> bytes:
    is_text = isinstance(run.values, Packed)
    parts: list[Any] = [_HEADER.pack(_MARK, len(run), -1 if is_text else run.values.shape[1])]
    parts += [] if is_text else [run.values.tobytes()]
    for texts in run[: 1 + is_text]:
        parts += [np.diff(texts.offsets).astype("<u4"), texts.data]
    return b"".join(parts)


def decode_block(block: bytes) -> Run:
    at = _HEADER.size

    def cells(dtype: str, count: int) -> np.ndarray:
        nonlocal at
        found = np.frombuffer(block, dtype, count, at)
        at += found.nbytes
        return found

    def texts() -> Packed:
        offsets = np.concatenate([[0], np.cumsum(cells("<u4", count), dtype=np.int64)])
        return Packed(offsets, cells("u1", int(offsets[-1])))

    try:
        mark, count, width = _HEADER.unpack_from(block)
        if mark == _MARK and count > 0 and width >= -1:
            numbers = None if width < 0 else cells("<i8", count * width).reshape(count, width)
            run = Run(texts(), texts() if numbers is None else numbers)
            if at == len(block):
                return run
    except (struct.error, ValueError, OverflowError):
        pass
    raise Error(
        "the reducer expects blocks from hadoop_gpu's mapper, and got something else; use the text shuffle"
    )


class _Spilled:
    """An array in a file, read by slices. It is not mapped, so it never counts as the task's memory."""

    def __init__(self, file: IO[bytes], array: np.ndarray) -> None:
        self._file, self._start, self.shape, self._dtype = file, file.tell(), array.shape, array.dtype
        rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        while len(rest):  # `tofile` would lose the reason for a failure.
            rest = rest[os.write(file.fileno(), rest.data) :]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        part = np.empty((rows.stop - rows.start, *self.shape[1:]), self._dtype)
        flat, at = part.reshape(-1).view(np.uint8), self._start + rows.start * part[:1].nbytes
        while len(flat):
            done = os.preadv(self._file.fileno(), [flat.data], at)
            if not done:
                raise Error("a spill file has shrunk")
            flat, at = flat[done:], at + done
        return part


class RunStore:
    """Runs from any thread, kept in the order of their input. Past the budget they go to a nameless file."""

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._runs: list[tuple[int, Run]] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self.spilled_bytes = 0

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def add(self, place: int, run: Run) -> None:
        size = run.nbytes
        with self._lock:
            if size <= self._room:
                self._room -= size
            else:
                run = self._spill(run)
                self.spilled_bytes += size
            self._runs.append((place, run))

    def runs(self) -> list[Run]:
        return [run for _, run in sorted(self._runs, key=lambda entry: entry[0])]

    def _spill(self, run: Run) -> Run:
        try:
            file = self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            keys, values = (
                Packed(*(_Spilled(file, array) for array in part))
                if isinstance(part, Packed)
                else _Spilled(file, part)
                for part in run
            )
        except OSError as error:
            raise Error(
                f"cannot spill to {tempfile.gettempdir()}: {error}; set TMPDIR to a larger disk"
            ) from None
        assert isinstance(keys, Packed)
        return Run(keys, values)
