"""Turns a job's fields into a key, and the columns that its plain aggregates take."""

import functools

import numpy as np

from hadoop_gpu import profiling
from hadoop_gpu.columns import compound_keys, strings
from hadoop_gpu.columns.batch import KEY, Batch, Column
from hadoop_gpu.columns.types import FLOAT, INT, TERMS, Type
from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.kernels.language import (
    Bytes,
    Float64s,
    Int64s,
    first_thread,
    fused_multiply_add,
    thread_count,
)
from hadoop_gpu.kernels.wide import approximate
from hadoop_gpu.operators.named.layout import (
    FLOATS,
    HALVES,
    ONES,
    SQUARES,
    VALUES,
    Layout,
    column_name,
)
from hadoop_gpu.operators.runs import Sink


def kernels(layout: Layout) -> list[Kernel]:
    by_form: dict[str, list[Kernel]] = {
        ONES: [_count_values],
        HALVES: [_halve],
        FLOATS: [_convert],
        SQUARES: [_square],
        VALUES: [],
    }
    forms = [aggregate.field.partition(" ")[0] for aggregate in layout.aggregates]
    own = [kernel for form in forms for kernel in by_form[form]] + [_find_nans] * bool(forms)
    return [*own, *compound_keys.KERNELS, *strings.kernels()]


class Keying:
    def __init__(self, layout: Layout, sink: Sink) -> None:
        self._layout, self._sink = layout, sink

    def add(self, fields: Batch) -> None:
        layout, device, count = self._layout, fields.device, len(fields)
        if not (layout.key or layout.combined or layout.sort):
            self._sink.add(
                Batch({column_name(VALUES, name): column for name, column in fields.columns.items()})
            )
            return

        @functools.cache
        def made(form: str, field: str) -> Column:
            if form == VALUES:
                return _without_nans(fields[field]) if layout.combined else fields[field]
            if form == ONES:
                valid = made(VALUES, field).valid if field else None
                ones = Column.empty(device, INT, count)
                device.launch(_count_values, count, valid or 0, valid is not None, count, ones.cells)
                return ones
            return _MAKERS[form](made(FLOATS if form == SQUARES else VALUES, field))

        with profiling.phase("combine" if layout.combined else "sort"):
            key = key_of(layout, fields)
            names = [aggregate.field for aggregate in layout.aggregates] or list(layout.kept)
            columns = {name: made(*name.split(" ", 1)) for name in names}
            batches = [Batch({KEY: _joined((key, 0)) if layout.ranked else key} | columns)]
            for number, field in enumerate(layout.ranked, 1):
                values = compound_keys.pack(
                    device, count, [made(VALUES, field)], [layout.type_of(field)], True
                )
                # Under the longer key only the count is needed, and nulls cost the other aggregates least.
                nulls, ones = device.zeros(count, np.uint8), column_name(ONES, field)
                counted = {
                    name: Column(each.type, each.cells, each.owners, nulls) for name, each in columns.items()
                }
                longer = _joined((key, number), (values, strings.NO_SEPARATOR))
                batches.append(Batch({KEY: longer} | counted | {ones: columns[ones]}))
        made.cache_clear()  # It refers to itself, and would keep the columns until a collection.
        for batch in batches:
            self._sink.add(batch)


def key_of(layout: Layout, fields: Batch) -> Column:
    order = layout.order
    columns, types = (
        [fields[each.field] for each in order],
        [compound_keys.SIGN if each.is_of_sign else layout.type_of(each.field) for each in order],
    )
    descending = [place for place, each in enumerate(order) if each.is_descending]
    return compound_keys.pack(fields.device, len(fields), columns, types, layout.is_open, descending)


def _joined(*parts: tuple[Column, int]) -> Column:
    return strings.unpack(*strings.pack(*parts))


def _without_nans(column: Column) -> Column:
    """As in pandas, an aggregate passes over a NaN as it does over a null."""
    if column.type != FLOAT:
        return column
    device, count = column.device, len(column)
    valid, has_nans = device.empty(count, np.uint8), device.zeros(1, np.int64)
    device.launch(
        _find_nans, count, column.cells, column.valid or 0, column.valid is not None, count, valid, has_nans
    )
    return Column(FLOAT, column.cells, (), valid) if has_nans.item(0) else column


def as_floats(column: Column) -> Column:
    """A decimal stays unscaled."""
    if column.type == FLOAT:
        return column
    floats = Column(FLOAT, column.device.empty(len(column), np.float64), (), column.valid)
    column.device.launch(_convert, len(column), column.cells, column.type.words, len(column), floats.cells)
    return floats


def _as_halves(column: Column) -> Column:
    """Two words that are summed apart cannot overflow."""
    halves = Column(Type(INT.name, 2), column.device.empty((len(column), 2), np.int64), (), column.valid)
    column.device.launch(_halve, len(column), column.cells, len(column), halves.cells)
    return halves


def _as_squares(column: Column) -> Column:
    """Two floats add up to each square exactly."""
    device, count = column.device, len(column)
    terms = device.empty(2 * count, np.float64)
    squares = Column(TERMS, device.empty((count, 2), np.int64), (terms,), column.valid)
    device.launch(_square, count, column.cells, count, terms, terms.address, squares.cells)
    return squares


_MAKERS = {HALVES: _as_halves, FLOATS: as_floats, SQUARES: _as_squares}


def _count_values(valid: Bytes, has_nulls: int, count: int, ones: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        ones[row] = not has_nulls or valid[row] != 0


def _find_nans(
    values: Float64s, old: Bytes, has_nulls: int, count: int, valid: Bytes, has_nans: Int64s
) -> None:
    for row in range(first_thread(), count, thread_count()):
        valid[row] = values[row] == values[row] and (not has_nulls or old[row] != 0)
        if values[row] != values[row]:
            has_nans[0] = 1


def _convert(cells: Int64s, words: int, count: int, floats: Float64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        floats[row] = approximate(cells[2 * row], cells[2 * row + 1]) if words == 2 else float(cells[row])


def _halve(cells: Int64s, count: int, halves: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        halves[2 * row], halves[2 * row + 1] = cells[2 * row], cells[2 * row + 1] + (cells[2 * row] < 0)


def _square(values: Float64s, count: int, terms: Float64s, base: int, views: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        square = fused_multiply_add(values[row], values[row], 0.0)
        terms[2 * row], terms[2 * row + 1] = square, fused_multiply_add(values[row], values[row], -square)
        views[2 * row], views[2 * row + 1] = base + 16 * row, 16


CONVERTING = (_convert,)
