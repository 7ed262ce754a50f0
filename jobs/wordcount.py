"""Counts words, split on ASCII white space: `word TAB count`."""

from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine="sum")
def wordcount(line: bytes, out: Any) -> None:
    for word in line.split():
        out.emit(word, 1)
