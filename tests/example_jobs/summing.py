"""Counts the rows and sums their columns."""

import hadoop_gpu as hg


@hg.mapper(input=hg.Rows(), key=int, value=list[float], combine="sum")
def summing(row, out):
    out.emit(0, (1, row))
