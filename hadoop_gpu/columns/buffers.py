"""Makes a table's column of buffers in Arrow's layout that are on a device."""

from collections.abc import Iterator

import numpy as np

from hadoop_gpu.columns import lists, strings
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels import datatypes


def assemble(buffers: Iterator[Array], type: str) -> Column:
    """Takes a byte of validity for each value, or none. Then come its cells, or offsets and the bytes or the items."""
    valid, second = next(buffers), next(buffers)
    words = second.reshaped((second.nbytes // 8,), np.int64)
    if item := datatypes.item_of(type):
        column = lists.of_items(assemble(buffers, item), words)
    elif datatypes.is_viewed(type):
        column = strings.unpack(next(buffers), words)
    else:
        column = Column(storage_of(type), words.reshaped((len(words) // datatypes.words_of(type),)))
    column.valid = valid or None
    return column
