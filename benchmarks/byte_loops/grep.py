"""Writes the lines that hold `--param pattern=TEXT`, which is literal, in their order."""

from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=bytes, value=None, order="input")
def grep(line: Any, out: Any, pattern: bytes) -> None:
    if hg.find(line, pattern) >= 0:
        out.emit(line)
