"""Batch mappers that report on the container they run in, or strain it."""

import mmap
import os
import time
from pathlib import Path

from observing_helpers.spelling import spell

import hadoop_gpu as hg

lines_job = hg.batch_mapper(input=hg.Lines(), key=int, value=int, combine="max")


@lines_job
def echo(batch, out, text: bytes, side: Path, variables: bytes):
    print("printed by the job")
    os.write(1, b"7\twritten to descriptor 1\n")
    values = [os.environb.get(name, b"unset") for name in variables.split()]
    spell(out, b"|".join([text, side.read_bytes(), *values]))


@lines_job
def waits(batch, out, mark: bytes):
    Path(mark.decode()).write_text(str(os.getpid()))
    time.sleep(600)


@lines_job
def reserves(batch, out):
    """Takes address space as CUDA does, and no memory."""
    with mmap.mmap(-1, 1 << 40, flags=mmap.MAP_PRIVATE, prot=0):
        time.sleep(60)
