"""Counts words, split on ASCII white space: `word TAB count`."""

from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine="sum")
def wordcount(line: Any, out: Any) -> None:
    start = 0
    for end in range(len(line) + 1):
        if end == len(line) or hg.is_space(line[end]):
            if end > start:
                out.emit(line[start:end], 1)
            start = end + 1
