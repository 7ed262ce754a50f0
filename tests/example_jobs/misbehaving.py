"""Batch mappers that print, dawdle, fail, or report what they were given."""

import os
import time
from pathlib import Path

import hadoop_gpu as hg

lines_job = hg.batch_mapper(input=hg.Lines(), key=int, value=int, combine="sum")
print("printed on import", flush=True)


@lines_job
def noisy(batch, out):
    print("printed by the job")
    os.write(1, b"written to descriptor 1")
    out.emit([0], len(batch.starts))


@lines_job
def slow(batch, out, seconds=10.0):
    time.sleep(seconds)
    out.emit([0], len(batch.starts))


@lines_job
def fails_last(batch, out):
    out.emit([0], len(batch.starts))
    raise RuntimeError("the last batch broke")


@lines_job
def echo(batch, out, text: bytes, side: Path):
    data = list(text + side.read_bytes())
    out.emit(range(len(data)), data)
