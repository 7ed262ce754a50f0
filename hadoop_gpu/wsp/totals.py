"""Combined values on the host, which merge without loss and in any order.

A sum is a long integer cut into 32-bit limbs, each held in 64 bits so that carries can wait. For floats,
limb 0 counts the smallest subnormal, which makes every sum exact until it is rounded for output. A minimum
or maximum is one word, mapped so that the winner is the largest as an unsigned integer.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hadoop_gpu.errors import Error

LIMB_BITS = 32
LIMB_MASK = (1 << LIMB_BITS) - 1
SIGN_BIT = -(1 << 63)
# A float's lowest bit lies in a limb below this one.
LIMBS_END = 64
_LARGEST_POWER = 1023
# So small a share of the sums is kept apart, where it would otherwise give all the others more limbs.
RARE_SHARE = 64
_SLACK_LIMBS = 2
_CELLS_AT_A_TIME = 1 << 17


class Combiner(NamedTuple):
    operation: str
    number: type


EXACT_FLOATS = Combiner("sum", float)


def refused_floats(operation: object, values: np.ndarray) -> np.ndarray:
    """Which of them a job's combiner cannot take: a sum is of finite numbers, and NaN has no order."""
    return ~np.isfinite(values) if operation == "sum" else np.isnan(values) & isinstance(operation, str)


class Totals(NamedTuple):
    combiner: Combiner
    keys: np.ndarray
    cells: np.ndarray  # key, limb, column
    first_limb: int = 0

    @property
    def width(self) -> int:
        return self.cells.shape[2]

    def values(self) -> np.ndarray:
        """One row per key. Integers come as Python's own where 64 bits would not hold them."""
        operation, number = self.combiner
        if operation != "sum":
            ordered = (self.cells[:, 0] if operation == "max" else ~self.cells[:, 0]) ^ SIGN_BIT
            return _flip_negatives(ordered).view(np.float64) if number is float else ordered
        if number is float:
            return _within_range(_round(self.cells, self.first_limb))
        cells = _carried(self.cells)
        low = cells[:, 0] | cells[:, 1] << LIMB_BITS
        if (cells[:, 2:-1] == (low >> 63 & LIMB_MASK)[:, None]).all() and (cells[:, -1] == low >> 63).all():
            return low
        return self.long_integers()

    def long_integers(self) -> np.ndarray:
        """Sums as Python's integers, which count the unit of the first limb."""
        whole = self.cells[:, -1].astype(object)
        for limb in reversed(range(self.cells.shape[1] - 1)):
            whole = (whole << LIMB_BITS) + self.cells[:, limb]
        return whole

    def exact_terms(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Keys and values that combine to exactly these totals. A float sum may take a few terms."""
        if self.combiner != EXACT_FLOATS:
            yield from [(self.keys, self.values())] if len(self.keys) else []
            return
        rest = self
        while len(rest.keys):
            keys, values = rest.keys, _round(rest.cells, rest.first_limb)
            if np.isinf(values).any():
                keys, values = rest._largest_terms()
            yield keys, values
            rest = merge([rest, from_values(self.combiner, keys, -values)])
            rest = rest.of(np.flatnonzero(rest.cells.any(axis=(1, 2))))

    def of(self, rows: np.ndarray | slice) -> "Totals":
        return self._replace(keys=self.keys[rows], cells=self.cells[rows])

    def _largest_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Equal terms that bring each sum into float64's range, to which other tasks' sums may return it."""
        times = np.trunc(np.ldexp(_round(self.cells, self.first_limb - 2), 2 * LIMB_BITS - _LARGEST_POWER))
        repeats = np.abs(times).max(axis=1).astype(np.int64)
        rows = np.repeat(np.arange(len(times)), repeats)
        turns = np.arange(len(rows)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        is_due = turns[:, None] < np.abs(times[rows])
        return self.keys[rows], np.ldexp(np.sign(times[rows]) * is_due, _LARGEST_POWER)


class Combined(NamedTuple):
    """Each key's totals, in ascending order. A few float sums have a share in `rare`, which has more limbs."""

    usual: Totals
    rare: Totals

    @property
    def keys(self) -> np.ndarray:
        return self.usual.keys

    def values(self) -> np.ndarray:
        usual, rare = self
        if not len(rare.keys):
            return usual.values()
        values, rows = _round(usual.cells, usual.first_limb), np.searchsorted(usual.keys, rare.keys)
        values[rows] = merge([usual.of(rows), rare]).values()
        return _within_range(values)

    def exact_terms(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for share in self:
            yield from share.exact_terms()


def empty(combiner: Combiner) -> Totals:
    return Totals(combiner, np.zeros(0, np.int64), np.zeros((0, 2, 0), np.int64))


def from_values(combiner: Combiner, keys: np.ndarray, values: np.ndarray) -> Totals:
    """Keys may repeat until the result is merged."""
    if combiner.operation != "sum":
        ordered = (
            _flip_negatives(values.view(np.int64)) if combiner.number is float else values.astype(np.int64)
        )
        ordered = ordered ^ SIGN_BIT
        return Totals(combiner, keys, (ordered if combiner.operation == "max" else ~ordered)[:, None])
    if combiner.number is int:
        count = 2 if values.dtype != object else max(int(abs(values).max()).bit_length() // LIMB_BITS + 1, 2)
        limbs = [values >> LIMB_BITS * limb & LIMB_MASK for limb in range(count - 1)]
        return Totals(
            combiner, keys, np.stack([*limbs, values >> LIMB_BITS * (count - 1)], axis=1).astype(np.int64)
        )
    bits = values.view(np.int64)
    exponent = bits >> 52 & 0x7FF
    mantissa = bits & (1 << 52) - 1 | (exponent > 0).astype(np.int64) << 52
    limb, shift = np.divmod(np.maximum(exponent - 1, 0), LIMB_BITS)
    used = limb[mantissa != 0]
    first, last = (int(used.min()), int(used.max())) if len(used) else (32, 32)
    limb = np.clip(limb, first, last) - first
    upper = mantissa >> LIMB_BITS - shift
    cells = np.zeros((len(keys), last - first + 3, values.shape[1]), np.int64)
    for step, part in enumerate((mantissa << shift & LIMB_MASK, upper & LIMB_MASK, upper >> LIMB_BITS)):
        np.put_along_axis(cells, limb[:, None] + step, np.where(bits < 0, -part, part)[:, None], axis=1)
    return Totals(combiner, keys, cells, first)


def parts_of(combiner: Combiner, keys: np.ndarray, values: np.ndarray) -> list[Totals]:
    """As `from_values`, with the rows that hold a float of a rare size apart."""
    if combiner != EXACT_FLOATS:
        return [from_values(combiner, keys, values)]
    limbs = np.maximum((values.view(np.int64) >> 52 & 0x7FF) - 1, 0) // LIMB_BITS
    low, high = usual_limbs(np.bincount(limbs[values != 0]), len(keys) // RARE_SHARE)
    is_rare = (((limbs < low) | (limbs >= high)) & (values != 0)).any(axis=1)
    return [from_values(combiner, keys[rows], values[rows]) for rows in (~is_rare, is_rare)]


def usual_limbs(counts: np.ndarray, spare: int) -> tuple[int, int]:
    """The range of limbs that leaves out at most `spare` of their counts at either end. It may be empty."""
    return int((np.cumsum(counts) <= spare).sum()), int((np.cumsum(counts[::-1]) > spare).sum())


def combine(parts: Sequence[Totals]) -> Combined:
    """As `merge`, in memory and time that a few very small or very large floats hardly change."""
    combiner, filled = parts[0].combiner, [part for part in parts if len(part.keys)]
    if combiner != EXACT_FLOATS or not filled:
        return Combined(merge(parts), empty(combiner))
    ranges = [(part.first_limb, part.first_limb + part.cells.shape[1]) for part in filled]
    counts = np.zeros(max(end for _, end in ranges), np.int64)
    for part, (first, end) in zip(filled, ranges, strict=True):
        counts[first:end] += len(part.keys)
    low, high = usual_limbs(counts, int(counts.sum()) // RARE_SHARE)
    usual, rare = [], [empty(combiner)]
    for part, (first, end) in zip(filled, ranges, strict=True):
        if first < low - _SLACK_LIMBS or end > high + _SLACK_LIMBS:
            rare.append(part)
            part = Totals(combiner, part.keys, np.zeros_like(part.cells[:, :1]), int(counts.argmax()))
        usual.append(part)
    return Combined(merge(usual), merge(rare))


def merge(parts: Sequence[Totals]) -> Totals:
    """One row for each key, in ascending order."""
    combiner = parts[0].combiner
    parts = [part for part in parts if len(part.keys)]
    if not parts:
        return empty(combiner)
    if len(widths := {part.width for part in parts}) > 1:
        raise uneven_values(*sorted(widths)[:2])
    if combiner.operation == "sum":
        parts = [_with_room(part, len(parts)) for part in parts]
    first = min(part.first_limb for part in parts)
    limbs = max(part.first_limb + part.cells.shape[1] for part in parts) - first
    # The parts are mostly sorted already, of which the hashing in `np.unique` would make nothing.
    keys = np.sort(np.concatenate([part.keys for part in parts]), kind="stable")
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    cells = np.zeros((len(keys), limbs + (combiner.operation == "sum"), parts[0].width), np.int64)
    target, fold = (cells, np.add) if combiner.operation == "sum" else (cells.view(np.uint64), np.maximum)
    for part in parts:
        own_keys, own = part.keys, part.cells.view(target.dtype)
        if not (own_keys[1:] > own_keys[:-1]).all():
            order = np.argsort(own_keys)
            own_keys, starts = np.unique(own_keys[order], return_index=True)
            own = fold.reduceat(own[order], starts)
        rows = slice(None) if len(own_keys) == len(keys) else np.searchsorted(keys, own_keys)
        place = rows, slice(part.first_limb - first, part.first_limb - first + own.shape[1])
        target[place] = fold(target[place], own)
    if combiner.operation == "sum":
        _carry(cells)
        while cells.shape[1] > 2 and (cells[:, -1] == cells[:, -2] << LIMB_BITS >> 63).all():
            cells[:, -2] += cells[:, -1] << LIMB_BITS
            cells = cells[:, :-1]
    return Totals(combiner, keys, cells, first)


class Collector:
    """Takes totals one after another, in memory and time proportional to the keys."""

    def __init__(self, combiner: Combiner) -> None:
        self._parts = [empty(combiner)]
        self._merged = self._waiting = 0

    def add(self, *parts: Totals) -> None:
        self._parts += parts
        self._waiting += sum(part.cells.size for part in parts)
        if self._waiting > max(self._merged, 1 << 20):
            self.result()

    def parts(self) -> list[Totals]:
        return self._parts

    def result(self) -> Combined:
        whole = combine(self._parts)
        self._parts, self._waiting = list(whole), 0
        self._merged = sum(part.cells.size for part in whole)
        return whole


def uneven_values(one: int, other: int) -> Error:
    return Error(
        f"a job's values must all have the same length, but some have {one} numbers and some {other}"
    )


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    """Makes floats' bits order as integers do, and back."""
    return bits ^ (bits >> 63 & ~SIGN_BIT)


def _with_room(part: Totals, count: int) -> Totals:
    """So that the limbs of that many parts can be added without wrapping."""
    is_full = max(int(part.cells.max()), -int(part.cells.min())) > (1 << 62) // count
    return part._replace(cells=_carried(part.cells)) if is_full else part


def _carried(cells: np.ndarray) -> np.ndarray:
    """The same sums with one more limb, which takes the sign; the others are left in [0, 2**32)."""
    cells = np.concatenate([cells, np.zeros_like(cells[:, :1])], axis=1)
    _carry(cells)
    return cells


def _carry(cells: np.ndarray) -> None:
    for limb in range(cells.shape[1] - 1):
        cells[:, limb + 1] += cells[:, limb] >> LIMB_BITS
        cells[:, limb] &= LIMB_MASK


def blocks_of(cells: np.ndarray) -> Iterator[slice]:
    """A few keys at a time, for work that makes many copies of its cells."""
    step = _CELLS_AT_A_TIME // max(cells[:1].size, 1) + 1
    return (slice(start, start + step) for start in range(0, len(cells), step))


def _round(cells: np.ndarray, first_limb: int) -> np.ndarray:
    """To the nearest floats, which may be infinite."""
    values = np.empty((len(cells), cells.shape[2]))
    for rows in blocks_of(cells):
        values[rows] = _round_block(cells[rows], first_limb)
    return values


def _round_block(cells: np.ndarray, first_limb: int) -> np.ndarray:
    negative = _carried(cells)[:, -1] < 0
    limbs = np.pad(_carried(np.where(negative[:, None], -cells, cells)), ((0, 0), (2, 0), (0, 0)))
    used = limbs != 0
    top = np.maximum(limbs.shape[1] - 1 - used[:, ::-1].argmax(axis=1), 2)
    high, middle, low = (np.take_along_axis(limbs, top[:, None] - step, axis=1)[:, 0] for step in range(3))
    # Keep the leading 62 bits, and let the last stand for all below, so that the conversion rounds rightly.
    length = np.maximum(np.frexp(high)[1], 1).astype(np.int64)
    tail = (middle << 31 | low >> 1) >> length + 1
    inexact = (
        (tail << length + 1 != (middle << 31 | low >> 1)) | (low & 1 == 1) | (used.argmax(axis=1) < top - 2)
    )
    leading = np.where(high == 0, 0, high << 62 - length | tail | inexact)
    with np.errstate(over="ignore"):
        values = np.ldexp(leading.astype(np.float64), (top - 2 + first_limb) * LIMB_BITS + length - 62 - 1074)
    return np.where(negative, -values, values)


def _within_range(sums: np.ndarray) -> np.ndarray:
    if np.isinf(sums).any():
        raise Error("a sum is too large for a 64-bit float")
    return sums
