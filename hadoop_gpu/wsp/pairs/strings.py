"""Byte strings on the device, and pairs made of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import (
    Bytes,
    Int64s,
    bytes_at,
    first_thread,
    long_at,
    shift_left,
    thread_count,
    unsigned_shift_right,
)

NO_SEPARATOR = -1


class Strings(NamedTuple):
    """Only addresses move when strings are reordered. `owners` keeps the bytes there alive."""

    addresses: Array
    lengths: Array
    owners: Any

    def __len__(self) -> int:
        return len(self.lengths)

    def part(self, start: int, stop: int) -> "Strings":
        return Strings(self.addresses.part(start, stop), self.lengths.part(start, stop), self.owners)

    def take(self, order: Array) -> "Strings":
        return Strings(arrays.take(self.addresses, order), arrays.take(self.lengths, order), self.owners)

    def item(self, index: int) -> bytes:
        address, length = self.addresses.item(index), self.lengths.item(index)
        return Array(self.lengths.device, self.owners, address, (length,), np.uint8).to_host().tobytes()


class Pairs(NamedTuple):
    """Numeric values are the rows of an array of 64-bit cells; a job with no values has rows of width 0.

    The exception is an integer sum past 64 bits: see `long_sums`.
    """

    keys: Strings
    values: Strings | Array

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def device(self) -> Device:
        return self.keys.lengths.device

    def part(self, start: int, stop: int) -> "Pairs":
        return Pairs(self.keys.part(start, stop), self.values.part(start, stop))

    def take(self, order: Array) -> "Pairs":
        values = self.values
        return Pairs(
            self.keys.take(order),
            values.take(order) if isinstance(values, Strings) else arrays.take(values, order),
        )


def within(data: Array, starts: Array, ends: Array) -> Strings:
    device, count = data.device, len(starts)
    addresses, lengths = device.empty(count, np.int64), device.empty(count, np.int64)
    device.launch(_locate, count, data.address, starts, ends, count, addresses, lengths)
    return Strings(addresses, lengths, data)


def unpack(data: Array, offsets: Array) -> Strings:
    return within(data, offsets.part(0, len(offsets) - 1), offsets.part(1, len(offsets)))


def from_host(device: Device, items: Sequence[bytes]) -> Strings:
    offsets = np.cumsum([0, *map(len, items)])
    return unpack(device.from_host(np.frombuffer(b"".join(items), np.uint8)), device.from_host(offsets))


def pack(*parts: tuple[Strings, int]) -> tuple[Array, Array]:
    """Lays strings end to end, row by row, each followed by its separator. Returns the bytes and the rows' offsets."""
    count, device = len(parts[0][0]), parts[0][0].lengths.device
    sizes = device.zeros(count, np.int64)
    for strings, separator in parts:
        device.launch(_add_sizes, count, strings.lengths, count, separator != NO_SEPARATOR, sizes)
    offsets = arrays.offsets_of(sizes)
    data = device.empty(offsets.item(count), np.uint8)
    device.clear(sizes)
    for strings, separator in parts:
        device.launch(
            _append, count, strings.addresses, strings.lengths, count, separator, offsets, sizes, data
        )
    return data, offsets


def seven_bytes(address: int, length: int) -> int:
    """Up to seven bytes as a little-endian integer. It reads only aligned words that hold one of them."""
    length = min(length, 7)
    if length <= 0:
        return 0
    shift = (address & 7) * 8
    low, high = long_at(address & -8), long_at(address + length - 1 & -8)
    return (unsigned_shift_right(low, shift) | shift_left(shift_left(high, 1), 63 - shift)) & (
        1 << 8 * length
    ) - 1


def compare(a: int, a_length: int, b: int, b_length: int, start: int) -> int:
    """Negative, zero or positive, as unsigned bytes from `start` on."""
    first, second = bytes_at(a), bytes_at(b)
    for at in range(start, min(a_length, b_length)):
        if first[at] != second[at]:
            return -1 if first[at] < second[at] else 1
    return a_length - b_length


def _locate(base: int, starts: Int64s, ends: Int64s, count: int, addresses: Int64s, lengths: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        addresses[index], lengths[index] = base + starts[index], ends[index] - starts[index]


def _add_sizes(lengths: Int64s, count: int, extra: int, sizes: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        sizes[index] += lengths[index] + extra


def _append(
    addresses: Int64s,
    lengths: Int64s,
    count: int,
    separator: int,
    offsets: Int64s,
    filled: Int64s,
    data: Bytes,
) -> None:
    for index in range(first_thread(), count, thread_count()):
        source, length, target = bytes_at(addresses[index]), lengths[index], offsets[index] + filled[index]
        for at in range(length):
            data[target + at] = source[at]
        if separator != NO_SEPARATOR:
            data[target + length] = separator
        filled[index] += length + (separator != NO_SEPARATOR)


KERNELS = (_locate, _add_sizes, _append)
