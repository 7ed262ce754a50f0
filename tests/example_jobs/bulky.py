"""Jobs that make far more in Python than they read."""

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=int, value=list[int], combine="max")
def many_interpreted_pairs(line, out):
    number = hg.to_int(line)
    if (number + 10**10) ** 2:
        for turn in range(500):
            out.emit(number, (turn, turn + 1, turn + 2))


def _padded(key, values):
    yield key, b"." * 100_000


@hg.mapper(input=hg.Lines(), key=bytes, value=None, reduce=_padded)
def long_results(line, out):
    out.emit(line)
