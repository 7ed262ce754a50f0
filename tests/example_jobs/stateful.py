"""Reducers with state that a fork could lose or repeat. `USES` adds to what the module holds."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import hadoop_gpu as hg

random.seed(42)
np.random.seed(42)
LOG = open(os.environ["LOG"], "w")  # noqa: SIM115
LOG.write("start\n")
GENERATOR = np.random.default_rng(42) if os.environ["USES"] == "generator" else None
POOL = ThreadPoolExecutor(1)
if os.environ["USES"] == "threads":
    POOL.submit(int).result()


def draw(key, values):
    LOG.write(f"{key.decode()}\n")
    yield key, (random.random(), (GENERATOR or np.random).random(), POOL.submit(sum, values).result())


@hg.mapper(input=hg.Lines(), key=bytes, value=int, reduce=draw)
def stateful(line, out):
    out.emit(line, 1)
