"""Multiplies a matrix of any size, given as rows `i,j,value`, by `--param right=FILE`: `i,k TAB value`."""

from typing import Any

import numpy as np

import hadoop_gpu as hg


@hg.mapper(input=hg.Rows(), key=bytes, value=float, combine="sum")
def matmul(entry: Any, out: Any, right: np.ndarray) -> None:
    if len(entry) != 3 or not 0 <= entry[0] < 2.0**53 or not 0 <= entry[1] < len(right):
        raise ValueError("an entry is a row, a column that the right matrix has as a row, and a value")
    row, inner = int(entry[0]), int(entry[1])
    if row != entry[0] or inner != entry[1]:
        raise ValueError("rows and columns are whole numbers")
    for column in range(right.shape[1]):
        out.emit((row, b",", column), entry[2] * right[inner, column])
