"""The GPU's stable sort of 64-bit integers, eight bits at a time from the lowest.

Each block owns a stretch of the keys. It ranks a tile of them warp by warp, orders the tile in
shared memory, and so writes each digit's keys side by side.
"""

import functools

import numpy as np

from hadoop_gpu.columns.arrays import offsets_of
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.kernels.language import (
    Int64s,
    accumulate,
    atomic_unsigned_max,
    bit_count,
    first_thread,
    stack_longs,
    stack_words,
    thread_count,
)
from hadoop_gpu.kernels.warps import (
    WARP,
    block_number,
    shared_longs,
    shared_words,
    sync_block,
    sync_warp,
    thread_in_block,
    warp_peers,
    warp_shuffle,
)

# A block has a thread for each digit.
_DIGITS = 256
_WARPS, _PER_THREAD = _DIGITS // WARP, 16
_TILE, _TALLIES = _DIGITS * _PER_THREAD, _DIGITS * _WARPS
_MAX_BLOCKS = 1056


def sort(keys: Array, with_order: bool = True, origins: Array | None = None) -> tuple[Array, Array]:
    """Returns the keys in ascending order and, if asked, where each came from: its place, or its entry in `origins`."""
    device, count = keys.device, len(keys)
    if not count:
        return keys, keys
    varying = device.zeros(8, np.int64)
    device.launch(_find_varying_digits, count // 16 + 1, keys, count, varying)
    stretch = -(-count // (_TILE * _MAX_BLOCKS)) * _TILE
    blocks = -(-count // stretch)
    counts, order = device.empty(_DIGITS * blocks, np.int64), origins or device.empty(0, np.int64)
    for shift in (8 * np.flatnonzero(varying.to_host())).tolist() or [0]:
        shape = keys, count, stretch, blocks, shift
        device.launch(_count_digits, blocks * _DIGITS, *shape, counts, block=_DIGITS)
        # The last tile is written whole, which spares each write a branch.
        moved = [device.empty(size + _TILE, np.int64).part(0, size) for size in (count, count * with_order)]
        scatter = _scatter_kernel(with_order)
        device.launch(
            scatter, blocks * _DIGITS, *shape, offsets_of(counts), order, len(order), *moved, block=_DIGITS
        )
        keys, order = moved
    return keys, order


def _digit(key: int, shift: int) -> int:
    return (key >> shift & 255) ^ (128 if shift == 56 else 0)


def _find_varying_digits(keys: Int64s, count: int, varying: Int64s) -> None:
    differences = 0
    for index in range(first_thread(), count, thread_count()):
        differences |= keys[index] ^ keys[0]
    for place in range(8):
        atomic_unsigned_max(varying, place, min(differences >> 8 * place & 255, 1))


def _count_digits(keys: Int64s, count: int, stretch: int, blocks: int, shift: int, counts: Int64s) -> None:
    tally, thread, first = shared_words(_DIGITS), thread_in_block(), block_number() * stretch
    tally[thread] = 0
    sync_block()
    index, stop = first + thread, min(first + stretch, count)
    while index + 3 * _DIGITS < stop:  # Four loads are under way at once.
        a, b, c, d = keys[index], keys[index + _DIGITS], keys[index + 2 * _DIGITS], keys[index + 3 * _DIGITS]
        accumulate(tally, _digit(a, shift), 1)
        accumulate(tally, _digit(b, shift), 1)
        accumulate(tally, _digit(c, shift), 1)
        accumulate(tally, _digit(d, shift), 1)
        index += 4 * _DIGITS
    while index < stop:
        accumulate(tally, _digit(keys[index], shift), 1)
        index += _DIGITS
    sync_block()
    counts[thread * blocks + block_number()] = tally[thread]


def _rank_in_warp(digit: int, lane: int, tallies: Int64s, row: int) -> int:
    """How many of the warp's keys so far have this digit."""
    peers = warp_peers(digit)
    rank = tallies[row + digit] + bit_count(peers & (1 << lane) - 1)
    sync_warp()
    if peers >> lane == 1:
        tallies[row + digit] = rank + 1
    sync_warp()
    return rank


def _place_digits(thread: int, tallies: Int64s, warp_totals: Int64s) -> tuple[int, int]:
    """Turns the warps' tallies into places in the tile. Returns this thread's digit's first place, and its count."""
    total = 0
    for warp in range(_WARPS):
        total += tallies[warp * _DIGITS + thread]
    lane, running = thread % WARP, total
    for step in range(5):
        earlier = warp_shuffle(running, max(lane - (1 << step), 0))
        running += earlier if lane >= 1 << step else 0
    if lane == WARP - 1:
        warp_totals[thread // WARP] = running
    sync_block()
    first = running - total
    for warp in range(thread // WARP):
        first += warp_totals[warp]
    at = first
    for warp in range(_WARPS):
        tally = tallies[warp * _DIGITS + thread]
        tallies[warp * _DIGITS + thread] = at
        at += tally
    return first, total


@functools.cache
def _scatter_kernel(with_order: bool) -> Kernel:
    def scatter(
        keys: Int64s,
        count: int,
        stretch: int,
        blocks: int,
        shift: int,
        offsets: Int64s,
        order: Int64s,
        has_order: int,
        new_keys: Int64s,
        new_order: Int64s,
    ) -> None:
        tile, targets = shared_longs(_TILE), shared_longs(_DIGITS)
        tallies, warp_totals = shared_words(_TALLIES), shared_words(_WARPS)
        own, places = stack_longs(_PER_THREAD), stack_words(_PER_THREAD)
        thread = thread_in_block()
        lane, row = thread % WARP, thread // WARP * _DIGITS
        next_free = offsets[thread * blocks + block_number()]
        for start in range(block_number() * stretch, min(block_number() * stretch + stretch, count), _TILE):
            first = start + thread // WARP * WARP * _PER_THREAD + lane
            for item in range(_PER_THREAD):
                # Past the end come keys that sort last.
                own[item] = keys[first + item * WARP] if first + item * WARP < count else 2**63 - 1
            for warp in range(_WARPS):
                tallies[warp * _DIGITS + thread] = 0
            sync_block()
            for item in range(_PER_THREAD):
                places[item] = _rank_in_warp(_digit(own[item], shift), lane, tallies, row)
            sync_block()
            first_place, total = _place_digits(thread, tallies, warp_totals)
            targets[thread] = next_free - first_place
            next_free += total
            sync_block()
            for item in range(_PER_THREAD):
                places[item] += tallies[row + _digit(own[item], shift)]
                tile[places[item]] = own[item]
            sync_block()
            for item in range(_PER_THREAD):
                at = item * _DIGITS + thread
                key = tile[at]
                own[item] = targets[_digit(key, shift)] + at
                new_keys[own[item]] = key
            if with_order:
                sync_block()
                for item in range(_PER_THREAD):
                    source = first + item * WARP
                    tile[places[item]] = order[source] if has_order and source < count else source
                sync_block()
                for item in range(_PER_THREAD):
                    new_order[own[item]] = tile[item * _DIGITS + thread]

    return scatter


KERNELS = (_find_varying_digits, _count_digits, _scatter_kernel(True))
