"""The tables of 64-bit cells through which the host and the kernels describe columns and pages."""

from typing import Any

import numpy as np

from hadoop_gpu.kernels.language import (
    first_thread,
    if_parallel,
    shift_left,
    thread_count,
    unsigned_shift_right,
)

# Kernels read whole words, so this many bytes follow the last page in every buffer.
PADDING = 24
# A place in a buffer has 32 bits.
MOST_BYTES = 2**31 - 1 - PADDING
# A warp has two to the power of this many threads.
LANE_BITS = 5

# A column. `FORM` and `WIDTH` say how a value is stored, and `WORDS` how many cells it takes. Unless `IS_WIDE` is set,
# it must lie between `LOWEST` and `HIGHEST`, and is multiplied by `FACTOR`.
FORM, WIDTH, WORDS, IS_OPTIONAL, IS_WIDE, LOWEST, HIGHEST, FACTOR = range(8)
# In a batch: its first row, its first cell, and its first definition level, or -1 if it has no nulls.
FIRST_ROW, FIRST_CELL, FIRST_LEVEL, COLUMN_FIELDS = range(8, 12)
SIGNED, UNSIGNED, BIG_ENDIAN, FLOAT32, BIT, INT96, NANOSECONDS, CUT_NANOSECONDS, BYTES, TEXT = range(10)

# A column chunk: its bytes, its rows and its codec.
CHUNK_AT, CHUNK_SIZE, CHUNK_FIRST, CHUNK_ROWS, CHUNK_COLUMN, CHUNK_CODEC, CHUNK_FIELDS = range(7)
UNCOMPRESSED, SNAPPY, OTHER_CODEC = range(3)

# A page. Its body is stored from `AT` to `END`, and has `FULL` bytes once it is decompressed. `RAW` of those are stored
# as they are, and the rest are compressed, from `TAGS` on. If all of them lie in one stretch, it starts at `BODY`,
# which is otherwise -1. `CRC` is -1 if the page has no checksum, and `LEVEL_BYTES` if it is not of version 2.
AT, END, FULL, RAW, TAGS, BODY, CRC, LEVEL_BYTES = range(8)
# It has `COUNT` values, and serves the rows from `FIRST` to `STOP`.
KIND, COUNT, FIRST, STOP, COLUMN = range(8, 13)
# In a batch: whether `BODY` is a place among the expanded bytes, the number of its dictionary's page, and where a
# dictionary's cells go.
IS_EXPANDED, DICTIONARY, FIRST_ENTRY, FIRST_TILE, PAGE_FIELDS = range(13, 18)
DICTIONARY_PAGE, PLAIN_PAGE, INDEXED_PAGE, BOOLEAN_RUNS = range(4)

# The notes of a batch: whether a page was declined, and then whether each column may have nulls.
DECLINED, MAY_HAVE_NULLS = range(2)


class Declined(Exception):
    """The pages are damaged, or are for some other reason left to pyarrow."""


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Returns the sum of the sizes before each one, and then the sum of all."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=starts[1:])
    return starts


def dictionaries_of(pages: np.ndarray) -> np.ndarray:
    """For each page, the number of the latest dictionary's page."""
    return np.maximum.accumulate(np.arange(len(pages)) * (pages[:, KIND] == DICTIONARY_PAGE))


def own_warp() -> int:
    return first_thread() >> if_parallel(LANE_BITS)


def warp_count() -> int:
    return thread_count() >> if_parallel(LANE_BITS)


def own_lane() -> int:
    return first_thread() & lane_count() - 1


def lane_count() -> int:
    return 1 << if_parallel(LANE_BITS)


def first_walk(count: int) -> int:
    """A walk through a page gets a warp's first thread. Walks that shared a warp would wait for each other."""
    return count if own_lane() else own_warp()


def owner_of(starts: Any, count: int, item: int) -> int:
    """Returns the last of so many places whose start is not above the item."""
    low = 0
    while count > 1:
        half = count >> 1
        low += half if starts[low + half] <= item else 0
        count -= half
    return low


def bits_at(words: Any, bit: int) -> int:
    """The 64 bits from that one on."""
    low, high = words[bit >> 6], words[(bit >> 6) + 1]
    return unsigned_shift_right(low, bit & 63) | shift_left(shift_left(high, 1), ~bit & 63)


def varint(stored: Any, at: int, end: int) -> tuple[int, int]:
    """Returns it, and the place after it. That is past `end` if it is cut off or has more than 63 bits."""
    value, shift = 0, 0
    while at < end and shift < 63:
        byte = stored[at] + 0
        value |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
        if byte < 128:
            return value, at
    return 0, end + 1
