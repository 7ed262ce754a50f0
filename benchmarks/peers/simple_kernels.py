"""The obvious kernel that the engine's parser is measured against."""

from hadoop_gpu.kernels.language import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    first_thread,
    thread_count,
)
from hadoop_gpu.kernels.numbers import parse_float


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
    words: Int32s,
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
