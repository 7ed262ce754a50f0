"""A reducer that keeps state from one key to the next."""

import itertools
import os

import hadoop_gpu as hg

RANKS = itertools.count()


def rank(key, values):
    if key == b"fail":
        raise ValueError("no rank for this")
    if key == b"die":
        os._exit(0)
    yield key, (next(RANKS), sum(values), os.getpid())


@hg.mapper(input=hg.Lines(), key=bytes, value=int, reduce=rank)
def ranking(line, out):
    out.emit(line, 1)
