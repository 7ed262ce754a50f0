"""Combines pairs on the device, in a table with a row for each key. `totals` describes the cells."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.language import (
    Bytes,
    Int64s,
    accumulate,
    atomic_add,
    atomic_unsigned_max,
    first_thread,
    shift_left,
    thread_count,
)
from hadoop_gpu.profiling import phase
from hadoop_gpu.wsp.totals import (
    EXACT_FLOATS,
    LIMB_BITS,
    LIMB_MASK,
    LIMBS_END,
    RARE_SHARE,
    SIGN_BIT,
    Collector,
    Combiner,
    Totals,
    from_values,
    uneven_values,
    usual_limbs,
)

# A float is added to the limb of its lowest bit and to the next two. These hold 2**-30 to 2**65.
_USUAL_LIMBS = (31, 34)
_NO_LIMBS = (0, 0)
_ADDS_BEFORE_CARRY = 1 << 29
# A GPU gets copies of a small table, up to this many cells in all, so that its threads seldom collide.
SPREAD_CELLS = 1 << 17
# To grow, a table goes through the host, which costs a GPU more.
_FIRST_CELLS = {"cpu": 1 << 16, "gpu": 1 << 20}
# The notes end with a count, for each limb outside the table's, of the floats that start there.
_KEY_END, _NOT_FINITE, _STRAYS, _OUTSIDE = range(4)
# A table that is small, or small beside its batches, gains limbs at once. That costs less than reading each twice.
_LEAST_CELLS_FOR_STRAYS, _MOST_PAIRS_PER_ROW = 1 << 12, 128


class NotFiniteError(Error):
    def __init__(self, key: object, pair: int, operation: str = "sum") -> None:
        what = "infinite or NaN" if operation == "sum" else f"NaN, of which there is no {operation}"
        super().__init__(f"the value for key {key!r:.200} is {what}")
        self._key, self.pair, self.operation = key, pair, operation

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can leave a user's pool of processes."""
        return type(self), (self._key, self.pair, self.operation)


class Columns(NamedTuple):
    """Some of the numbers in each value. With a stride of 0 they are the same for every pair."""

    values: Array
    width: int
    stride: int


def kernels(combiner: Combiner) -> list[Kernel]:
    return [_find_largest_key, _fold_kernel(combiner)]


class Table:
    """`key_end`, if it is known, is above every key. Rows are allocated as the keys come to need them."""

    def __init__(self, device: Device, combiner: Combiner, key_end: int = 0) -> None:
        self._device, self._combiner = device, combiner
        self._collector = Collector(combiner)
        self._cells: Array | None = None
        self._absorbed: list[Totals] = []
        self._key_end, self._capacity, self._width, self._adds = key_end, 0, 0, 0
        self._window = self._first_window = _USUAL_LIMBS if combiner == EXACT_FLOATS else _NO_LIMBS

    def add(self, keys: Array, parts: Sequence[Columns]) -> None:
        if len(keys):
            with phase("combine", 8 * len(keys) * (1 + sum(part.stride for part in parts))):
                self._add(keys, parts)

    def _add(self, keys: Array, parts: Sequence[Columns]) -> None:
        count, width = len(keys), sum(part.width for part in parts)
        if self._width and width != self._width:
            raise uneven_values(self._width, width)
        self._width = width
        notes = self._device.zeros(_OUTSIDE + LIMBS_END, np.int64)
        self._device.launch(_find_largest_key, count // 16 + 1, keys, count, notes)
        largest = int(notes.to_host()[_KEY_END])
        if 0 <= largest < max(self._key_end, self._capacity, 2 * count, (1 << 16) // width):
            if largest >= self._capacity or self._adds + count > _ADDS_BEFORE_CARRY:
                self._start_again()
                self._capacity = self._capacity if largest < self._capacity else self._rows_for(largest)
            self._fold(keys, parts, notes, None)
        else:
            # Keys too sparse to be row numbers are numbered on the host.
            self._start_again()
            names, slots = np.unique(keys.to_host(), return_inverse=True)
            self._capacity = len(names)
            self._fold(self._device.adopt(slots, np.int64), parts, notes, names)
            self._flush(names)
            self._capacity = 0

    def absorb(self, other: "Table") -> None:
        self._absorbed += other.finish()

    def finish(self) -> list[Totals]:
        self._flush()
        return [*self._collector.parts(), *self._absorbed]

    def _rows_for(self, largest: int) -> int:
        if largest >= self._key_end:
            return (largest + largest // 8 | 7) + 1
        return min(max(2 * largest + 1, _FIRST_CELLS[self._device.kind] // self._width), self._key_end)

    def _start_again(self) -> None:
        """With the usual limbs, as what was common among a few keys may be rare among many."""
        self._flush()
        self._window = self._first_window

    def _fold(self, slots: Array, parts: Sequence[Columns], notes: Array, names: np.ndarray | None) -> None:
        self._launch(slots, parts, notes, _NO_LIMBS, 0)
        if self._combiner.number is int:
            return
        found = notes.to_host()
        if not_finite := int(found[_NOT_FINITE]):
            slot = slots.item(not_finite - 1)
            key = slot if names is None else int(names[slot])
            raise NotFiniteError(key, not_finite - 1, self._combiner.operation)
        if found[_OUTSIDE:].any():
            self._fold_the_rest(slots, parts, notes, names, found[_OUTSIDE:].copy())

    def _fold_the_rest(
        self,
        slots: Array,
        parts: Sequence[Columns],
        notes: Array,
        names: np.ndarray | None,
        counts: np.ndarray,
    ) -> None:
        """The table gains limbs for floats of a common size. The others are strays, which the host adds."""
        done, rows = self._window, self._capacity
        is_large = rows * self._width >= _LEAST_CELLS_FOR_STRAYS and rows * _MOST_PAIRS_PER_ROW >= len(slots)
        low, high = usual_limbs(counts, rows // RARE_SHARE * is_large)
        window = min(done[0], low), max(done[1], high)
        if window != done:
            self._flush(names)
            self._window = window
        strays = self._device.empty((int(counts.sum() - counts[slice(*window)].sum()), 3), np.int64)
        self._launch(slots, parts, notes, done, strays)
        if len(strays):
            keys, columns, bits = strays.to_host().T
            values = np.zeros((len(keys), self._width))
            values[np.arange(len(keys)), columns] = bits.view(np.float64)
            self._collector.add(
                from_values(EXACT_FLOATS, keys.copy() if names is None else names[keys], values)
            )

    def _launch(
        self, slots: Array, parts: Sequence[Columns], notes: Array, done: tuple[int, int], strays: Array | int
    ) -> None:
        device, count, window = self._device, len(slots), self._window
        on_gpu = device.kind == "gpu"
        if self._cells is None:
            limbs = window[1] - window[0] + 2 if self._combiner.operation == "sum" else 1
            copies = SPREAD_CELLS // (self._capacity * limbs * self._width) if on_gpu else 1
            copies = 1 << max(min(copies, count // 64), 1).bit_length() - 1
            self._cells = device.zeros((copies, self._capacity, limbs, self._width), np.int64)
            self._seen = device.zeros(self._capacity, np.uint8)
        self._adds += count
        column = 0
        for part in parts:
            # Neighbouring threads take neighbouring columns of one pair.
            spread = min(part.width.bit_length() - 1, 5) if on_gpu and part.width else 0
            table: tuple[Array | int, ...] = self._cells, *self._cells.shape, self._seen
            device.launch(
                _fold_kernel(self._combiner), count << spread, slots, count, *part, spread, column, *table,
                *window, *done, notes, strays,
            )  # fmt: skip
            column += part.width

    def _flush(self, names: np.ndarray | None = None) -> None:
        if self._cells is None:
            return
        cells, used = self._cells.to_host(), np.flatnonzero(self._seen.to_host())
        if len(cells) == 1:
            merged = cells[0]
        elif self._combiner.operation == "sum":
            merged = cells.sum(axis=0)
        else:
            merged = cells.view(np.uint64).max(axis=0).view(np.int64)
        self._collector.add(
            Totals(self._combiner, used if names is None else names[used], merged[used], self._window[0])
        )
        self._cells, self._adds = None, 0


def _find_largest_key(keys: Int64s, count: int, notes: Int64s) -> None:
    largest = smallest = 0
    for pair in range(first_thread(), count, thread_count()):
        largest, smallest = max(largest, keys[pair]), min(smallest, keys[pair])
    atomic_unsigned_max(notes, _KEY_END, -1 if smallest < 0 else largest)


def lowest_limb(bits: int) -> int:
    return max((bits >> 52 & 0x7FF) - 1, 0) // LIMB_BITS


def limb_values(bits: int) -> tuple[int, int, int]:
    """What a float adds to its lowest limb, and to the next two."""
    exponent = bits >> 52 & 0x7FF
    mantissa, shift = bits & (1 << 52) - 1 | min(exponent, 1) << 52, max(exponent - 1, 0) % LIMB_BITS
    mantissa = (mantissa ^ bits >> 63) - (bits >> 63)
    upper = mantissa >> LIMB_BITS - shift
    return shift_left(mantissa, shift) & LIMB_MASK, upper & LIMB_MASK, upper >> LIMB_BITS


def add_float(cells: Any, cell: int, width: int, bits: int, times: int) -> None:
    """`cell` is in the float's lowest limb. Adding it -1 times leaves each limb as it was before."""
    low, middle, high = limb_values(bits)
    accumulate(cells, cell, times * low)
    accumulate(cells, cell + width, times * middle)
    accumulate(cells, cell + 2 * width, times * high)


@functools.cache
def _fold_kernel(combiner: Combiner) -> Kernel:
    is_float, is_sum, is_min = (
        combiner.number is float,
        combiner.operation == "sum",
        combiner.operation == "min",
    )
    # The bits of an infinity, which a sum cannot take, or of the first NaN.
    least_refused = (0x7FF << 52) + (not is_sum)

    def fold(
        slots: Int64s,
        count: int,
        values: Int64s,
        part_width: int,
        stride: int,
        spread: int,
        first_column: int,
        cells: Int64s,
        copies: int,
        capacity: int,
        limbs: int,
        width: int,
        seen: Bytes,
        low: int,
        high: int,
        done_low: int,
        done_high: int,
        notes: Int64s,
        strays: Int64s,
    ) -> None:
        """A first launch counts the floats outside the table's limbs. A second, with `done`, lists them."""
        lane = first_thread() & (1 << spread) - 1
        pair = first_thread() >> spread
        while pair < count:
            slot = slots[pair]
            if not seen[slot]:
                seen[slot] = 1
            row = ((pair & copies - 1) * capacity + slot) * limbs * width + first_column
            column = lane
            while column < part_width:
                bits, cell = values[pair * stride + column], row + column
                column += 1 << spread
                if is_float and bits & ~SIGN_BIT >= least_refused:
                    atomic_unsigned_max(notes, _NOT_FINITE, pair + 1)
                elif not is_sum:
                    ordered = bits ^ (bits >> 63 & ~SIGN_BIT) if is_float else bits
                    atomic_unsigned_max(cells, cell, ~(ordered ^ SIGN_BIT) if is_min else ordered ^ SIGN_BIT)
                elif not is_float:
                    accumulate(cells, cell, bits & LIMB_MASK)
                    accumulate(cells, cell + width, bits >> LIMB_BITS)
                elif bits & ~SIGN_BIT:
                    limb = lowest_limb(bits)
                    if low <= limb < high:
                        if limb < done_low or limb >= done_high:
                            add_float(cells, cell + (limb - low) * width, width, bits, 1)
                    elif done_high:
                        at = 3 * atomic_add(notes, _STRAYS, 1)
                        strays[at], strays[at + 1], strays[at + 2] = slot, cell - row + first_column, bits
                    else:
                        accumulate(notes, _OUTSIDE + limb, 1)
            pair += thread_count() >> spread

    return fold
