"""Exact sums of floats. The table has only the limbs that some value has needed, which are usually four."""

import math
from typing import Any

import numpy as np

from hadoop_gpu.columns import arrays, strings
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import FLOAT, TERMS, Type
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import (
    INFINITY_BITS,
    SIGN_BIT,
    Float64s,
    Int64s,
    atomic_unsigned_max,
    first_thread,
    float_to_bits,
    if_parallel,
    long_at,
    shift_left,
    stack_longs,
    thread_count,
    trailing_zeros,
    wrapping_add,
)
from hadoop_gpu.operators.aggregates.base import Accumulator, BadValue, StateTable, look_ahead, row_of
from hadoop_gpu.operators.aggregates.limbs import (
    ALL_LIMBS,
    LIMBS_END,
    add_float,
    limb_values,
    lowest_limb,
    rounded,
)

_ROWS_BEFORE_CARRY = 1 << 29
_USUAL_LIMBS, _USUAL_TERMS = 4, 2
_LARGEST_POWER = 2.0**1023


class FloatSums(Accumulator):
    _rows: int
    _count: int
    _places: Array

    def __init__(self, device: Device, type: Type, most_groups: int = 0) -> None:
        super().__init__(device, type.with_item(FLOAT))
        self._most_groups = most_groups
        self._clear()

    @property
    def group_bytes(self) -> int:
        return 8 * max(len(self._limbs), _USUAL_LIMBS) * self._type.width

    def update(self, groups: Array, count: int, values: Column) -> None:
        device, width, rows = self._device, self._type.width, len(groups)
        if self._rows and self._rows + rows > _ROWS_BEFORE_CARRY:
            states = self.state(everything := arrays.row_numbers(device, self._count))
            self._clear()
            self.merge(everything, len(everything), states)
        lanes, notes = arrays.lane_bits(device, width), device.zeros(LIMBS_END + 1, np.int64)
        given = groups, rows, values.cells, values.type.varies, width, lanes
        device.launch(_find_limbs, (rows // 8 + 1) << lanes, *given, notes)
        found = notes.to_host()
        if found[LIMBS_END]:
            raise BadValue(int(found[LIMBS_END]) - 1, "the value for key", " is infinite or NaN")
        lowest = np.flatnonzero(found[:LIMBS_END]).tolist() or self._limbs[:1] or [LIMBS_END // 2]
        table = self._with_limbs(
            sorted({*self._limbs, *(limb + step for limb in lowest for step in range(3))}), rows
        )
        table.reserve(count)
        device.launch(_add, rows << lanes, *given, *table.arguments, len(self._limbs), self._places)
        self._rows, self._count = self._rows + rows, count

    def state(self, chosen: Array) -> Column:
        """The first term is the nearest float to the sum, and each further one to what is left."""
        column, longest = self._terms(chosen, _USUAL_TERMS, None)
        if longest > _USUAL_TERMS:
            column, _ = self._terms(chosen, 0, strings.offsets_of((column, strings.NO_SEPARATOR)))
        return column

    def finish(self, chosen: Array) -> Column:
        sums = Column.empty(self._device, self._type, len(chosen))
        overflowed = self._device.zeros(1, np.int64)
        self._device.launch(
            _round, len(chosen) * self._type.width, *self._layout(chosen), sums.cells, overflowed
        )
        if row := overflowed.item(0):
            raise BadValue(row - 1, "the sum for key", " is too large for a 64-bit float")
        return sums

    def _clear(self) -> None:
        self._table: StateTable | None = None
        self._limbs: list[int] = []
        self._rows = self._count = 0

    def _with_limbs(self, limbs: list[int], rows: int) -> StateTable:
        device, width, old = self._device, self._type.width, self._table
        if old and limbs == self._limbs:
            return old
        table = StateTable(device, len(limbs) * width, rows, self._most_groups)
        # For each limb, its place in a row; and then for each place, its limb.
        places = device.from_host(np.concatenate([np.searchsorted(limbs, range(ALL_LIMBS)), limbs]))
        if old:
            table.reserve(self._count)
            source = self._count, width, *old.arguments, len(self._limbs), self._places
            device.launch(_move, self._count * width, *source, *table.arguments, len(limbs), places)
        self._table, self._limbs, self._places = table, limbs, places
        return table

    def _layout(self, chosen: Array) -> tuple[Array | int, ...]:
        assert self._table
        return chosen, len(chosen), self._type.width, *self._table.arguments, len(self._limbs), self._places

    def _terms(self, chosen: Array, room: int, offsets: Array | None) -> tuple[Column, int]:
        """Each sum has room for so many terms, or else its place at `offsets`. Also returns the most that any needs."""
        device, count, width = self._device, len(chosen), self._type.width
        terms = device.zeros(offsets.item(count) // 8 if offsets else count * room * width, np.float64)
        views, longest = device.zeros((count, 2), np.int64), device.zeros(1, np.int64)
        target = room, offsets or 0, terms, terms.address, views, longest
        device.launch(_write_terms, count * width, *self._layout(chosen), *target)
        return Column(self._type.with_item(TERMS), views, (terms,)), longest.item(0)


def _bounds(values: int, are_views: int, row: int, width: int) -> tuple[int, int]:
    """Returns the addresses between which a row's floats or terms lie."""
    if are_views:
        return long_at(values + 16 * row), long_at(values + 16 * row) + long_at(values + 16 * row + 8)
    return values + 8 * row * width, values + 8 * (row + 1) * width


def _find_limbs(
    groups: Int64s, count: int, values: int, are_views: int, width: int, lanes: int, notes: Int64s
) -> None:
    used = 0
    lanes = if_parallel(lanes)
    for row in range(first_thread() >> lanes, count, thread_count() >> lanes):
        at, end = _bounds(values, are_views, row, width)
        at += 8 * (first_thread() & (1 << lanes) - 1)
        while at < end and groups[row] >= 0:
            size, at = long_at(at) & ~SIGN_BIT, at + (8 << lanes)
            used |= shift_left(size != 0, lowest_limb(size))
            if size >= INFINITY_BITS:
                atomic_unsigned_max(notes, LIMBS_END, row + 1)
    while used:
        atomic_unsigned_max(notes, trailing_zeros(used), 1)
        used &= wrapping_add(used, -1)


def _add(
    groups: Int64s, count: int, values: int, are_views: int, width: int, lanes: int, cells: Int64s, hot: int,
    copies: int, limbs: int, places: Int64s,
) -> None:  # fmt: skip
    lanes = if_parallel(lanes)
    for row in range(first_thread() >> lanes, count, thread_count() >> lanes):
        look_ahead(groups, row, count, cells, limbs * width)
        term, end = _bounds(values, are_views, row, width)
        first = row_of(groups[row], row, hot, copies) * limbs
        while term < end and groups[row] >= 0:
            column = first_thread() & (1 << lanes) - 1
            while column < width:
                bits = long_at(term + 8 * column)
                if bits & ~SIGN_BIT:
                    add_float(cells, (first + places[lowest_limb(bits)]) * width + column, width, bits, 1)
                column += 1 << lanes
            term += 8 * width


def _load(
    group: int,
    column: int,
    width: int,
    cells: Any,
    hot: int,
    copies: int,
    limbs: int,
    places: Any,
    whole: Any,
) -> tuple[int, int]:
    """Puts one sum into `whole`, by limb. Returns the range of limbs that it and its terms can reach."""
    low, high = max(places[ALL_LIMBS] - 2, 0), min(places[ALL_LIMBS + limbs - 1] + 3, ALL_LIMBS)
    for limb in range(low, high):
        whole[limb] = 0
    for copy in range(copies if group < hot else 1):
        first = row_of(group, copy, hot, copies) * limbs
        for place in range(limbs):
            whole[places[ALL_LIMBS + place]] += cells[(first + place) * width + column]
    return low, high


def _move(
    count: int, width: int, old: Int64s, old_hot: int, old_copies: int, old_limbs: int, old_places: Int64s,
    cells: Int64s, hot: int, copies: int, limbs: int, places: Int64s,
) -> None:  # fmt: skip
    whole = stack_longs(ALL_LIMBS)
    for item in range(first_thread(), count * width, thread_count()):
        group, column = item // width, item % width
        _load(group, column, width, old, old_hot, old_copies, old_limbs, old_places, whole)
        for place in range(old_limbs):
            limb = old_places[ALL_LIMBS + place]
            cells[(row_of(group, 0, hot, copies) * limbs + places[limb]) * width + column] = whole[limb]


def _round(
    chosen: Int64s, count: int, width: int, cells: Int64s, hot: int, copies: int, limbs: int, places: Int64s,
    sums: Float64s, overflowed: Int64s,
) -> None:  # fmt: skip
    whole = stack_longs(ALL_LIMBS)
    for item in range(first_thread(), count * width, thread_count()):
        row = item // width if width > 1 else item
        look_ahead(chosen, row, count, cells, limbs * width)
        low, high = _load(chosen[row], item - row * width, width, cells, hot, copies, limbs, places, whole)
        sums[item] = rounded(whole, low, 1, high - low, low)
        if abs(sums[item]) == math.inf:
            atomic_unsigned_max(overflowed, 0, row + 1)


def _has_any(whole: Any, low: int, high: int) -> bool:
    """This is quicker than rounding a sum that has had no values."""
    found = 0
    for limb in range(low, high):
        found |= whole[limb]
    return found != 0


def _write_terms(
    chosen: Int64s, count: int, width: int, cells: Int64s, hot: int, copies: int, limbs: int, places: Int64s,
    room: int, offsets: Int64s, terms: Float64s, base: int, views: Int64s, longest: Int64s,
) -> None:  # fmt: skip
    whole = stack_longs(ALL_LIMBS)
    for item in range(first_thread(), count * width, thread_count()):
        row = item // width if width > 1 else item
        look_ahead(chosen, row, count, cells, limbs * width)
        column, first, used = item - row * width, row * room * width if room else offsets[row] >> 3, 0
        low, high = _load(chosen[row], column, width, cells, hot, copies, limbs, places, whole)
        while _has_any(whole, low, high):
            term = rounded(whole, low, 1, high - low, low)
            if term == 0:
                break
            if abs(term) == math.inf:  # Another task's sum may bring this one back into range.
                term = math.copysign(_LARGEST_POWER, term)
            if used < room or not room:
                terms[first + used * width + column] = term
            limb, parts = lowest_limb(float_to_bits(term)), limb_values(float_to_bits(term))
            whole[limb] -= parts[0]
            whole[limb + 1] -= parts[1]
            whole[limb + 2] -= parts[2]
            used += 1
        views[2 * row] = base + 8 * first
        atomic_unsigned_max(views, 2 * row + 1, 8 * width * max(used, 1))
        atomic_unsigned_max(longest, 0, used)


KERNELS = (_find_limbs, _add, _move, _round, _write_terms)
