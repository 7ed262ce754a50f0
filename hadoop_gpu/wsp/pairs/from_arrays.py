"""Makes pairs of the arrays that a batch mapper emits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.language import Int64s, first_thread, thread_count
from hadoop_gpu.wsp.pairs import lines, strings
from hadoop_gpu.wsp.pairs.strings import Pairs, Strings
from hadoop_gpu.wsp.table import Columns


def as_strings(device: Device, given: Any) -> Strings:
    if not isinstance(given, tuple) or not given or isinstance(given[0], bytes):
        given = list(given)
        if not all(isinstance(item, bytes) for item in given):
            raise Error("bytes are emitted as a list of them, or as a tuple (text, starts, ends)")
        return strings.from_host(device, given)
    text, starts, ends = map(device.adopt, given, (np.uint8, np.int64, np.int64))
    is_outside = device.zeros(1, np.int64)
    if starts.shape == ends.shape == (len(starts),):
        device.launch(check_bounds, len(starts), starts, ends, len(starts), text.nbytes, is_outside)
        if not is_outside.item(0):
            return strings.within(text, starts, ends)
    raise Error("the emitted starts and ends must be as many as each other, and lie inside the text")


def as_pairs(keys: Array | Strings, numbers: Sequence[Columns], texts: Strings | None) -> Pairs:
    count = len(keys)
    if isinstance(keys, Array):
        keys = lines.spell_rows(keys.reshaped((count, 1)))
    if texts is not None:
        if len(texts) != count:
            raise Error(f"{count} keys were emitted with {len(texts)} values")
        return Pairs(keys, texts)
    rows, column = keys.lengths.device.empty((count, sum(part.width for part in numbers)), np.int64), 0
    for part in numbers:
        arrays.place(*part, rows, column)
        column += part.width
    return Pairs(keys, rows)


def check_bounds(starts: Int64s, ends: Int64s, count: int, size: int, is_outside: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        if not 0 <= starts[index] <= ends[index] <= size:
            is_outside[0] = 1
