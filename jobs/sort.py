"""Sorts whole lines by their bytes, across all parts."""

from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=bytes, value=None, order="total")
def sort(line: bytes, out: Any) -> None:
    out.emit(line)
