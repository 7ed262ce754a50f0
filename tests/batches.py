"""Columns from Python's lists, and back."""

import numpy as np

from hadoop_gpu.columns import block
from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.block import Block, Stored
from hadoop_gpu.columns.types import FLOAT, INT


def stored(values):
    """The type is that of the first value that is not None."""
    first = next(value for value in values if value is not None)
    filled = [first if value is None else value for value in values]
    if isinstance(first, bytes):
        column = Stored.of_bytes(filled)
    else:
        item = FLOAT if np.asarray(first).dtype == float else INT
        column = Stored.of_numbers(item._replace(length=len(first) if np.ndim(first) else None), filled)
    valid = np.array([value is not None for value in values], np.uint8)
    return column if valid.all() else column._replace(valid=valid)


def as_block(**columns):
    return Block({name: stored(values) for name, values in columns.items()})


def as_batch(device, **columns):
    return block.upload(device, [as_block(**columns)])


def as_rows(found):
    found = block.download(found) if isinstance(found, Batch) else found
    return list(zip(*(column.to_numpy().tolist() for column in found.columns.values()), strict=True))
