"""Counts the first chosen column in bins: `bin TAB count`, where bin 0 starts at `start`."""

import math
from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Rows(), key=int, value=int, combine="sum")
def histogram(row: Any, out: Any, start: float = 0.0, width: float = 1.0) -> None:
    place = (row[0] - start) / width
    if not (width > 0 and abs(place) < 2.0**62):
        raise ValueError("the width must be positive, and the bin's number must fit in 64 bits")
    out.emit(int(math.floor(place)), 1)  # noqa: RUF046  On a GPU, floor gives a float.
