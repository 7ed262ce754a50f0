"""Counts the first chosen column in bins: `bin TAB count`, where bin 0 starts at `start`."""

import math
from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Rows(), key=int, value=int, combine="sum")
def histogram(row: Any, out: Any, start: float = 0.0, width: float = 1.0) -> None:
    if not width > 0:
        raise ValueError("the width must be positive")
    out.emit(int(math.floor((row[0] - start) / width)), 1)  # noqa: RUF046  Unchecked, a GPU's floor is a float.
