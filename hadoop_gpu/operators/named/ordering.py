"""Sorts rows that still have the fields of their key.

Where those are integers, dates or times whose ranges fit in one word together, that word sorts as the packed key does,
and in far fewer passes.
"""

import numpy as np

from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.types import INT
from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import (
    SIGN_BIT,
    Bytes,
    Int64s,
    atomic_unsigned_max,
    first_thread,
    shift_left,
    thread_count,
    trailing_zeros,
    unsigned_shift_right,
    wrapping_add,
)
from hadoop_gpu.operators import sorting
from hadoop_gpu.operators.named.layout import VALUES, Layout, column_name

# What is noted of each field: its extremes, how many of its high bits may differ, and whether it has nulls.
_LEAST, _GREATEST, _HIGH_BITS, _HAS_NULLS = range(4)
_MEASURED_PER_THREAD = 16


def sort_rows(layout: Layout, rows: Batch) -> Batch:
    ranks = _ranks(layout, rows)
    return sorting.sort_batch(rows) if ranks is None else rows.take(sorting.sort_integers(ranks)[1])


def _ranks(layout: Layout, rows: Batch) -> Array | None:
    device, count = rows.device, len(rows)
    columns = [rows[column_name(VALUES, each.field)] for each in layout.order]
    if any(column.type != INT for column in columns):
        return None
    given = [(column.cells, column.valid or 0, column.valid is not None, count) for column in columns]
    notes = device.zeros((len(columns), 4), np.int64)
    for place, own in enumerate(given):
        device.launch(_measure, count // _MEASURED_PER_THREAD + 1, *own, notes.part(place, place + 1))
    forms = []
    for inverted, greatest, high_bits, has_nulls in notes.to_host().view(np.uint64).tolist():
        least, shift = 2**64 - 1 - inverted, min(64 - high_bits, 63)
        last = max(greatest - least, 0) >> shift
        forms.append((least - 2**63, shift, last, (last + has_nulls).bit_length()))
    if sum(form[-1] for form in forms) > 63:
        return None
    ranks = device.zeros(count, np.int64)
    for own, form, each in zip(given, forms, layout.order, strict=True):
        device.launch(_append_rank, count, *own, *form, each.is_descending, ranks)
    return ranks


def _measure(cells: Int64s, valid: Bytes, has_nulls: int, count: int, notes: Int64s) -> None:
    """The notes are unsigned and only grow, so the least is inverted."""
    least, greatest, differences, meets_null = ~SIGN_BIT, SIGN_BIT, 0, 0
    for row in range(first_thread(), count, thread_count()):
        if has_nulls and not valid[row]:
            meets_null = 1
        else:
            least, greatest = min(least, cells[row]), max(greatest, cells[row])
            differences |= cells[row] ^ cells[0]
    atomic_unsigned_max(notes, _LEAST, ~(least ^ SIGN_BIT))
    atomic_unsigned_max(notes, _GREATEST, greatest ^ SIGN_BIT)
    atomic_unsigned_max(notes, _HIGH_BITS, 64 - trailing_zeros(differences) if differences else 0)
    atomic_unsigned_max(notes, _HAS_NULLS, meets_null)


def _append_rank(
    cells: Int64s, valid: Bytes, has_nulls: int, count: int, least: int, shift: int, last: int, bits: int,
    is_descending: int, ranks: Int64s,
) -> None:  # fmt: skip
    for row in range(first_thread(), count, thread_count()):
        rank = unsigned_shift_right(wrapping_add(wrapping_add(cells[row], ~least), 1), shift)
        rank = last + 1 if has_nulls and not valid[row] else last - rank if is_descending else rank
        ranks[row] = shift_left(ranks[row], bits) | rank


KERNELS = (_measure, _append_rank)
