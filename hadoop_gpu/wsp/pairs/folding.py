"""A balanced reduce of sorted pairs: every thread gets the same number of values, whatever their keys.

A thread folds its 32 values into the first of each key among them. The next round does the same with every
32nd value, and so on. Values are joined in order, so the function need only be associative.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import (
    Float64s,
    Int64s,
    NumbersOnly,
    array_view,
    fail,
    first_thread,
    flat_length,
    flat_store,
    float_to_bits,
    raises,
    thread_count,
    wrapping_add,
)
from hadoop_gpu.kernels.references import checked, is_checked
from hadoop_gpu.wsp import table, totals
from hadoop_gpu.wsp.compiled_mapper import note_fault, read_fault
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pairs import long_sums
from hadoop_gpu.wsp.pairs.strings import Pairs, Strings, compare
from hadoop_gpu.wsp.totals import EXACT_FLOATS, Combined

_PER_THREAD = 32


def kernels(job: Job) -> list[Kernel]:
    own = table.kernels(EXACT_FLOATS) if _is_float_sum(job) else [_fold_kernel(job)]
    return [_mark_new_keys, _list_heads, *own]


def find_groups(keys: Strings) -> tuple[Array, Array]:
    """Of sorted keys: each one's group, and each group's first key."""
    device, count = keys.lengths.device, len(keys)
    is_new = device.empty(count, np.int64)
    device.launch(_mark_new_keys, count, keys.addresses, keys.lengths, count, is_new)
    groups = arrays.offsets_of(is_new).part(1, count + 1)
    heads = device.empty(groups.item(count - 1) + 1, np.int64)
    device.launch(_list_heads, count, groups, count, heads)
    return groups, heads


def fold_sorted(job: Job, pairs: Pairs, final: bool) -> Pairs:
    """One pair for each key, or, for a float sum that is not final, as many as keep it exact. Spends `pairs`."""
    device, values = pairs.device, pairs.values
    groups, heads = find_groups(pairs.keys)
    if len(heads) == len(pairs):
        return pairs
    if (job._combine, job._number) == ("sum", int):
        return Pairs(pairs.keys.take(heads), _integer_sums(job, groups, heads, values))
    assert isinstance(values, Array)
    if _is_float_sum(job):
        sums, width = table.Table(device, EXACT_FLOATS, len(heads)), values.shape[1]
        sums.add(groups, [table.Columns(values, width, width)])
        return with_totals(device, totals.combine(sums.finish()), pairs.keys.take(heads).take, final)
    if fault := fold_into_heads(job, groups, heads, values):
        place, status = read_fault(fault)
        reason = device.describe_fault(_fold_kernel(job), status)
        raise Error(f"the combiner of {job._name} failed for key {pairs.keys.item(place)[:200]!r}: {reason}")
    return pairs.take(heads)


def _integer_sums(job: Job, groups: Array, heads: Array, values: Array | Strings) -> Array | Strings:
    if isinstance(values, Array):
        # A copy, as a fold that overflows leaves its values half added.
        values.device.copy(folded := values.device.empty(values.shape, np.int64), values)
        if not fold_into_heads(job, groups, heads, folded):
            return arrays.take(folded, heads)
    return long_sums.fold(values, heads)


def fold_into_heads(job: Job, groups: Array, heads: Array, values: Array) -> int:
    """Returns 0, or the cell that `note_fault` wrote for the first value on which the combiner failed."""
    device, (count, width) = values.device, values.shape
    failed, step = device.zeros(1, np.int64), 1
    spare = device.empty((count // _PER_THREAD + 1, width), np.int64)
    while step < count:
        threads = -(-count // (step * _PER_THREAD))
        device.launch(_fold_kernel(job), threads, groups, heads, count, step, values, width, spare, failed)
        step *= _PER_THREAD
    return failed.item(0)


def with_totals(device: Device, found: Combined, keys_of: Callable[[Array], Strings], final: bool) -> Pairs:
    terms = [(found.keys, found.values())] if final else list(found.exact_terms())
    slots, values = (np.concatenate(part) for part in zip(*terms, strict=True))
    order = np.argsort(slots, kind="stable")
    return Pairs(keys_of(device.from_host(slots[order])), long_sums.as_values(device, values[order]))


def _is_float_sum(job: Job) -> bool:
    return job._combine == "sum" and job._number is float


def _mark_new_keys(addresses: Int64s, lengths: Int64s, count: int, is_new: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        before = max(index - 1, 0)
        is_new[index] = compare(addresses[before], lengths[before], addresses[index], lengths[index], 0) != 0


def _list_heads(groups: Int64s, count: int, heads: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        if index == 0 or groups[index] != groups[index - 1]:
            heads[groups[index]] = index


def _checked_sum(a: int, b: int) -> int:
    total = wrapping_add(a, b)
    if (a ^ total) & (b ^ total) < 0:
        raise OverflowError
    return total


def _least(a: Any, b: Any) -> Any:
    """Of the two zeros it is -0.0, as in a `Table`, whichever comes first."""
    return b if b < a or (b == a and float_to_bits(float(b)) < 0) else a


def _greatest(a: Any, b: Any) -> Any:
    return b if b > a or (b == a and float_to_bits(float(a)) < 0) else a


@functools.lru_cache(maxsize=64)
def _fold_kernel(job: Job) -> Kernel:
    function: Any = (
        job._combine
        if callable(job._combine)
        else {"sum": _checked_sum, "min": _least, "max": _greatest}[job._combine or ""]
    )

    is_by_vector = job._is_vector and callable(job._combine)
    check_shape = NumbersOnly(is_single=not is_by_vector)

    class Result(NamedTuple):
        cells: Any
        first_cell: int
        width: int

        def keep(self, joined: Any) -> None:
            check_shape(joined)
            if flat_length(joined) != self.width:
                fail(faults.OTHER_LENGTH)
            flat_store(self.cells, self.first_cell, joined)

    def join(a: Any, b: Any, result: Any) -> None:
        result.keep(function(a, b))

    if is_checked(function):
        checked(join)

    def by_column(values: Any, target: int, source: int, width: int, spare: Any, at: int) -> int:
        for column in range(width):
            result = Result(values, target + column, 1)
            status = raises(join, (values[target + column], values[source + column], result))
            if status:
                return status
        return 0

    def by_vector(values: Any, target: int, source: int, width: int, spare: Any, at: int) -> int:
        # The result may be made of slices of the target.
        a, b = array_view(values, target, width), array_view(values, source, width)
        status = raises(join, (a, b, Result(spare, at, width)))
        for column in range(width):
            values[target + column] = spare[at + column]
        return status

    add_to = by_vector if is_by_vector else by_column

    def fold(
        groups: Int64s,
        heads: Int64s,
        count: int,
        step: int,
        values: Any,
        width: int,
        spare: Any,
        failed: Int64s,
    ) -> None:
        span = step * _PER_THREAD
        for start in range(first_thread() * span, count, thread_count() * span):
            for source in range(start + step, min(start + span, count), step):
                target = max(heads[groups[source]], start)
                if target < source:
                    status = add_to(
                        values, target * width, source * width, width, spare, start // span * width
                    )
                    if status:
                        note_fault(failed, 0, source, status)

    fold.__annotations__["values"] = fold.__annotations__["spare"] = (
        Float64s if job._number is float else Int64s
    )
    return fold
