"""Writes the lines that hold `--param pattern=TEXT`, which is literal, in their order."""

from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=bytes, value=None, order="input")
def grep(line: bytes, out: Any, pattern: bytes) -> None:
    if pattern in line:
        out.emit(line)
