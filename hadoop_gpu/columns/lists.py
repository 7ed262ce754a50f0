"""Turns a column of lists into a column of their items, and back. `kernels/packed.py` describes a list's bytes."""

import numpy as np

from hadoop_gpu.columns import arrays, strings
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import Bytes, Int64s, bytes_at, first_thread, thread_count
from hadoop_gpu.kernels.packed import SIZE_BYTES, read_item, walk_items, write_integer


def of_items(items: Column, offsets: Array) -> Column:
    """List i has the items from `offsets[i]` to `offsets[i + 1]`."""
    device, words = items.device, 0 if items.type.varies else items.type.words
    given = items.cells, items.valid or 0, items.valid is not None, len(items), words
    device.launch(_size_items, len(items), *given, sizes := device.empty(len(items), np.int64))
    places = arrays.offsets_of(sizes)
    text = device.empty(places.item(len(items)), np.uint8)
    device.launch(_write_items, len(items), *given, places, text.address)
    return strings.unpack(text, arrays.take(places, offsets))


def items_of(lists: Column, item_type: str) -> tuple[Column, Array]:
    """Returns the items, and the offsets of each list's among them."""
    device, type = lists.device, storage_of(item_type)
    words = 0 if type.varies else type.words
    device.launch(
        _count_items, len(lists), lists.cells, len(lists), words, counts := device.empty(len(lists), np.int64)
    )
    offsets = arrays.offsets_of(counts)
    items = Column.empty(device, type, offsets.item(len(lists)), lists.owners * type.varies)
    items.valid = device.empty(len(items), np.uint8)
    device.launch(_read_items, len(lists), lists.cells, len(lists), words, offsets, items.cells, items.valid)
    return items, offsets


def _size_items(cells: Int64s, valid: Bytes, has_nulls: int, count: int, words: int, sizes: Int64s) -> None:
    for item in range(first_thread(), count, thread_count()):
        if words:
            sizes[item] = 1 + 8 * words
        else:
            sizes[item] = SIZE_BYTES + (0 if has_nulls and not valid[item] else cells[2 * item + 1])


def _write_items(
    cells: Int64s, valid: Bytes, has_nulls: int, count: int, words: int, places: Int64s, base: int
) -> None:
    for item in range(first_thread(), count, thread_count()):
        target, is_valid = base + places[item], not has_nulls or valid[item] != 0
        if words:
            write_integer(target, 1, is_valid + 0)
            for word in range(words):
                write_integer(target + 1 + 8 * word, 8, cells[item * words + word])
        else:
            write_integer(target, SIZE_BYTES, cells[2 * item + 1] if is_valid else -1)
            for at in range(cells[2 * item + 1] if is_valid else 0):
                bytes_at(target)[SIZE_BYTES + at] = bytes_at(cells[2 * item])[at]


def _count_items(views: Int64s, count: int, words: int, counts: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        counts[row] = walk_items(views[2 * row], views[2 * row + 1], words, -1)[0]


def _read_items(views: Int64s, count: int, words: int, offsets: Int64s, cells: Int64s, valid: Bytes) -> None:
    for row in range(first_thread(), count, thread_count()):
        address = views[2 * row]
        for item in range(offsets[row], offsets[row + 1]):
            valid[item], first, second, taken = read_item(address, words)
            if words == 1:
                cells[item] = first
            else:
                cells[2 * item], cells[2 * item + 1] = first, second
            address += taken


KERNELS = (_size_items, _write_items, _count_items, _read_items)
