"""Integer sums past 64 bits, which are rare enough to be left to the host.

Pairs among which there is such a sum hold all their values as text, in the output's own spelling. So they are
sorted, spilled and shuffled as any pairs with text are.
"""

from collections.abc import Sequence

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import Error
from hadoop_gpu.wsp import text, totals
from hadoop_gpu.wsp.pairs import runs, strings
from hadoop_gpu.wsp.pairs.runs import Packed, Run
from hadoop_gpu.wsp.pairs.strings import Strings


def as_values(device: Device, rows: np.ndarray) -> Array | Strings:
    """Rows of numbers as the values of pairs: cells if all of them fit."""
    try:
        return device.from_host(rows.astype(np.int64) if rows.dtype == object else rows.view(np.int64))
    except OverflowError:
        return strings.from_host(device, list(text.spell_numbers(rows)))


def rows_of(values: Packed) -> np.ndarray:
    texts = values.items()
    if len(widths := {each.count(b",") + 1 for each in texts}) > 1:
        raise totals.uneven_values(*sorted(widths)[:2])
    try:
        return text.parse_numbers("sum", int, widths.pop(), texts)
    except ValueError:
        raise Error("the reducer expects sums of integers, and got text; is its job the mapper's?") from None


def fold(values: Array | Strings, heads: Array) -> Array | Strings:
    """The sum of the values from each head up to the next."""
    rows = rows_of(runs.packed(values)) if isinstance(values, Strings) else values.to_host()
    return as_values(heads.device, np.add.reduceat(rows.astype(object), heads.to_host()))


def alike(parts: Sequence[Run]) -> Sequence[Run]:
    """With text for every run's values, if any has."""
    if not any(isinstance(run.values, Packed) for run in parts):
        return parts
    return [
        run
        if isinstance(run.values, Packed)
        else Run(run.keys, Packed.of(list(text.spell_numbers(run.values))))
        for run in parts
    ]
