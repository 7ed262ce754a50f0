"""The obvious GPU kernels that the engine's are measured against."""

from hadoop_gpu.formats.numbers import parse_float
from hadoop_gpu.kernels.language import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    accumulate,
    first_thread,
    thread_count,
)
from hadoop_gpu.wsp.pairs.hash_kernels import NEW_KEYS, home, insert, key_words, total_functions

_start, _, _store = total_functions("sum")


def one_global_table(
    addresses: Int64s,
    lengths: Int64s,
    count: int,
    values: Int64s,
    table: Int64s,
    entries: int,
    long_slots: Int64s,
    notes: Int64s,
) -> None:
    """The engine's own global table, with no folding in the warp or the block."""
    new_keys = 0
    for pair in range(first_thread(), count, thread_count()):
        first, second = key_words(addresses[pair], lengths[pair])
        slot, is_new = insert(table, entries, first, second, home(first, second), long_slots, notes)
        new_keys += is_new
        _store(table, slot, *_start(values[pair]))
    accumulate(notes, NEW_KEYS, new_keys)


def one_thread_per_key(heads: Int64s, keys: int, count: int, values: Int64s) -> None:
    for key in range(first_thread(), keys, thread_count()):
        total = 0
        for pair in range(heads[key], heads[key + 1] if key + 1 < keys else count):
            total += values[pair]
        values[heads[key]] = total


def trusting_parser(
    text: Bytes,
    starts: Int32s,
    ends: Int32s,
    count: int,
    targets: Int32s,
    cells: int,
    delimiter: int,
    point: int,
    quoted_point: int,
    quote: int,
    rows: Float64s,
    width: int,
    states: Bytes,
    left_out: Int64s,
) -> None:
    """The engine's own reading of a number, with one byte between numbers, no quotes and no checks."""
    for record in range(first_thread(), count, thread_count()):
        at, end = starts[record] - 1, ends[record] + 0
        for column in range(width):
            rows[record * width + column], at = parse_float(text, at + 1, end, point)
