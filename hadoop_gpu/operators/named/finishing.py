"""Makes a job's output of its groups' keys and plain aggregates."""

import math

import numpy as np

from hadoop_gpu.columns import compound_keys
from hadoop_gpu.columns.batch import KEY, Batch, Column
from hadoop_gpu.columns.block import Block, Stored
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.columns.types import BYTES, FLOAT, INT, INT128
from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import datatypes, wide
from hadoop_gpu.kernels.datatypes import Fields
from hadoop_gpu.kernels.language import (
    INFINITY_BITS,
    SIGN_BIT,
    Bytes,
    Float64s,
    Int64s,
    bits_to_float,
    first_thread,
    float_to_bits,
    fused_multiply_add,
    long_at,
    stack_longs,
    thread_count,
)
from hadoop_gpu.operators.aggregates.limbs import ALL_LIMBS, limb_values, lowest_limb, rounded
from hadoop_gpu.operators.named import keying, ranks
from hadoop_gpu.operators.named.layout import VALUES, Combined, Layout, column_name, is_ranked, parts_of

_NULL_KEY = b"\xff"


def kernels(layout: Layout) -> list[Kernel]:
    found: list[Kernel] = [*ranks.KERNELS, _fill_gaps] * bool(layout.ranked)
    by_how: dict[str, list[Kernel]] = {
        "mean": [_divide],
        "var": [_variance],
        "std": [_variance],
        "nunique": [_distinct],
    }
    for each in layout.combined:
        is_long = datatypes.words_of(layout.type_of(each.field)) == 2
        found += [*by_how.get(each.how, []), *[_join_halves] * (is_long and each.how in ("sum", "mean"))]
        found += [_middle] * (each.how == "median")
    return [*found, *keying.CONVERTING, *compound_keys.KERNELS]


def finish(layout: Layout, groups: Batch) -> Batch:
    if not layout.combined:
        return Batch({field.name: groups[column_name(VALUES, field.name)] for field in layout.fields})
    columns = compound_keys.unpack(groups[KEY], layout.key_types, layout.is_open)[0]
    columns += [_result(each, layout.type_of(each.field), groups) for each in layout.combined]
    return Batch({field.name: column for field, column in zip(layout.output, columns, strict=True)})


def narrowed(job_name: str, fields: Fields, rows: Batch) -> Batch:
    """A sum of integers has 128 bits, but a later step takes 64."""
    columns, device, count = dict(rows.columns), rows.device, len(rows)
    for name in (name for name, type in fields if type == datatypes.BIGINT and rows[name].type == INT128):
        long, is_over = rows[name], device.zeros(1, np.int64)
        columns[name] = Column(INT, device.empty(count, np.int64), (), long.valid)
        given = long.cells, long.valid or 0, long.valid is not None, count
        device.launch(_narrow, count, *given, columns[name].cells, is_over)
        if is_over.item(0):
            raise Error(
                f"a sum in the column {name} of {job_name} does not fit in the 64 bits that a later step takes; "
                "emit its terms as Decimals or floats"
            )
    return Batch(columns)


def _narrow(cells: Int64s, valid: Bytes, has_nulls: int, count: int, short: Int64s, is_over: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        short[row] = cells[2 * row]
        if cells[2 * row + 1] != cells[2 * row] >> 63 and (not has_nulls or valid[row] != 0):
            is_over[0] = 1


NARROWING = (_narrow,)


def of_nothing(layout: Layout) -> Block:
    """The one row of a job that has no key, and emitted nothing."""

    def empty(how: str, type: str) -> Stored:
        stored = (
            Stored.of_bytes([b""]) if datatypes.is_viewed(type) else Stored.of_numbers(storage_of(type), [0])
        )
        return stored._replace(valid=np.array([how in ("size", "count", "nunique")], np.uint8))

    return Block(
        {
            each.name: empty(each.how, field.type)
            for each, field in zip(layout.combined, layout.output, strict=True)
        }
    )


def describe_key(layout: Layout, keys: Column, row: int) -> str:
    from hadoop_gpu.columns.arrow import to_python

    columns = compound_keys.unpack(keys.part(row, row + 1), layout.key_types, layout.is_open)[0]
    return repr(
        {
            field.name: to_python(column, field.type)[0]
            for field, column in zip(layout.key, columns, strict=True)
        }
    )


def _result(combined: Combined, type: str, groups: Batch) -> Column:
    device, count, how = groups.device, len(groups), combined.how
    first, *others = (groups[part.name] for part in parts_of(combined, type))
    unit = 10.0 ** datatypes.digits_of(type)[1]
    if how == "nunique":
        distinct = Column.empty(device, INT, count)
        device.launch(
            _distinct, count, groups[column_name(ranks.TALLY, combined.field)].cells, count, distinct.cells
        )
        return distinct
    if is_ranked(how, type):
        picks = [
            _picked(groups[column_name(pick, combined.field)], first, type)
            for pick in (("lower", "upper") if how == "median" else (how,))
        ]
        return _median(combined, type, *picks) if how == "median" else picks[0]
    if how in ("sum", "mean") and first.type.length:
        halves, first = first, Column(INT128, device.empty((count, 2), np.int64), (), first.valid)
        device.launch(
            _join_halves, count, halves.cells, count, first.cells, is_long := device.zeros(1, np.int64)
        )
        _require_short(combined, is_long.item(0))
    if how not in ("mean", "var", "std"):
        return first
    result = Column(FLOAT, device.empty(count, np.float64), (), valid := device.empty(count, np.uint8))
    target = others[-1].cells, float_to_bits(unit), count, result.cells, valid
    if how == "mean":
        device.launch(_divide, count, keying.as_floats(first).cells, *target)
    else:
        is_large = device.zeros(1, np.int64)
        device.launch(_variance, count, first.cells, others[0].cells, *target, how == "std", is_large)
        if is_large.item(0):
            raise Error(
                f"the values of {combined.field} are too large for their {how} to be worked out in floats"
            )
    return result


def _require_short(combined: Combined, is_long: int) -> None:
    if is_long:
        raise Error(
            f"the {combined.how} of {combined.field} needs more than a decimal's 38 digits; round its terms"
        )


def _picked(packed: Column, counts: Column, type: str) -> Column:
    device = packed.device
    null = device.from_host(np.frombuffer(_NULL_KEY, np.uint8))
    whole = Column.empty(device, BYTES, len(packed), (*packed.owners, null))
    device.launch(_fill_gaps, len(packed), packed.cells, counts.cells, len(packed), null.address, whole.cells)
    return compound_keys.unpack(whole, [type], True)[0][0]


def _median(combined: Combined, type: str, lower: Column, upper: Column) -> Column:
    device, count, is_decimal = lower.device, len(lower), datatypes.is_decimal(type)
    result, is_long = Column.empty(device, INT128 if is_decimal else FLOAT, count), device.zeros(1, np.int64)
    form = lower.type == FLOAT, lower.type.words, is_decimal
    device.launch(_middle, count, lower.cells, upper.cells, count, *form, result.cells, is_long)
    _require_short(combined, is_long.item(0))
    result.valid = lower.valid
    return result


def _distinct(tally: Int64s, count: int, distinct: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        distinct[row] = tally[2 * row + 1]


def _fill_gaps(views: Int64s, counts: Int64s, count: int, null: int, whole: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        whole[2 * row], whole[2 * row + 1] = (
            (views[2 * row], views[2 * row + 1]) if counts[2 * row] else (null, 1)
        )


def _middle(
    lower: Int64s,
    upper: Int64s,
    count: int,
    is_float: int,
    words: int,
    is_decimal: int,
    cells: Int64s,
    is_long: Int64s,
) -> None:
    for row in range(first_thread(), count, thread_count()):
        a, b = lower[words * row], upper[words * row]
        if is_float:
            x, y = bits_to_float(a), bits_to_float(b)
            cells[row] = float_to_bits((x + y) / 2 if abs(x + y) < math.inf else x / 2 + y / 2)
            continue
        a_high, b_high = (lower[2 * row + 1], upper[2 * row + 1]) if words == 2 else (a >> 63, b >> 63)
        low, high = wide.add(a, a_high, b, b_high)
        if is_decimal:  # Five times the sum has one more place.
            cells[2 * row], cells[2 * row + 1] = wide.times(low, high, 5)
            if abs(wide.approximate(a, a_high) + wide.approximate(b, b_high)) > 1.9999e37:
                is_long[0] = 1
        else:
            cells[row] = float_to_bits(wide.approximate(low, high) / 2)


def _join_halves(halves: Int64s, count: int, sums: Int64s, is_long: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        low = halves[4 * row]
        high, top = wide.add(
            halves[4 * row + 1], halves[4 * row + 1] >> 63, halves[4 * row + 2], halves[4 * row + 3]
        )
        sums[2 * row], sums[2 * row + 1] = low, high
        if top != high >> 63 or not wide.has_38_digits_at_most(low, high):
            is_long[0] = 1


def _divide(
    sums: Float64s, counts: Int64s, unit_bits: int, count: int, means: Float64s, valid: Bytes
) -> None:
    for row in range(first_thread(), count, thread_count()):
        means[row], valid[row] = (
            sums[row] / (max(counts[2 * row], 1) * bits_to_float(unit_bits)),
            counts[2 * row] > 0,
        )


def _add_product(whole: Int64s, x: float, y: float) -> bool:
    """Adds it exactly to a sum's limbs, and returns whether it is finite."""
    product = fused_multiply_add(x, y, 0.0)
    if float_to_bits(product) & ~SIGN_BIT >= INFINITY_BITS:
        return False
    for bits in (float_to_bits(product), float_to_bits(fused_multiply_add(x, y, -product))):
        limb, parts = lowest_limb(bits), limb_values(bits)
        whole[limb] += parts[0]
        whole[limb + 1] += parts[1]
        whole[limb + 2] += parts[2]
    return True


def _variance(
    sums: Int64s, squares: Int64s, counts: Int64s, unit_bits: int, count: int, results: Float64s, valid: Bytes,
    takes_root: int, is_large: Int64s,
) -> None:  # fmt: skip
    """The sums are exact, and so is n * sum(x * x) - sum(x) ** 2, however much of it cancels."""
    whole = stack_longs(ALL_LIMBS)
    for row in range(first_thread(), count, thread_count()):
        for limb in range(ALL_LIMBS):
            whole[limb] = 0
        size, is_finite = float(counts[2 * row]), True
        for at in range(squares[2 * row], squares[2 * row] + squares[2 * row + 1], 8):
            is_finite &= _add_product(whole, bits_to_float(long_at(at)), size)
        for at in range(sums[2 * row], sums[2 * row] + sums[2 * row + 1], 8):
            for other in range(sums[2 * row], sums[2 * row] + sums[2 * row + 1], 8):
                is_finite &= _add_product(whole, bits_to_float(long_at(at)), -bits_to_float(long_at(other)))
        unit = bits_to_float(unit_bits)
        spread = (
            max(rounded(whole, 0, 1, ALL_LIMBS, 0), 0.0) / (size * max(size - 1, 1.0) * unit * unit)
            if size
            else 0.0
        )
        results[row], valid[row] = math.sqrt(spread) if takes_root else spread, size > 1
        if not is_finite:
            is_large[0] = 1
