"""Keeps one record in ten thousand, with a long value."""

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=int, value=list[float], order="input")
def sparse(line, out):
    if len(line) > 1:
        out.emit(hg.to_int(line), hg.buffer(32, float))
