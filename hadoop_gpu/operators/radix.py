"""The GPU's stable sort of 64-bit integers, eight bits at a time from the lowest.

One kernel counts all eight digits. In each pass a block ranks a tile of the keys warp by warp, orders it in shared
memory, and so writes each digit's keys side by side. It learns where they go from the tiles before it, as in Adinets
and Merrill's Onesweep. So a pass reads the keys only once, and blocks that run together write to neighbouring places.
"""

import functools

import numpy as np

from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.kernels.language import (
    Int64s,
    accumulate,
    atomic_add,
    bit_count,
    first_thread,
    stack_longs,
    stack_words,
    thread_count,
)
from hadoop_gpu.kernels.warps import (
    WARP,
    load_afresh,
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
_WARPS, _PER_THREAD = _DIGITS // WARP, 18
_TILE, _TALLIES = _DIGITS * _PER_THREAD, _DIGITS * _WARPS
_PLACES, _MOST_COUNTING_BLOCKS = 8, 1056
_ALL_DIGITS = _PLACES * _DIGITS
# A tile's note for a digit has a count above two bits. They say whether it includes all earlier tiles, or is its own.
_OWN, _INCLUSIVE, _NOTES_AT_ONCE = 1, 2, 4


def sort(keys: Array, with_order: bool = True, origins: Array | None = None) -> tuple[Array, Array]:
    """Returns the keys in ascending order and, if asked, where each came from: its place, or its entry in `origins`."""
    device, count = keys.device, len(keys)
    if not count:
        return keys, keys
    tiles, counted = -(-count // _TILE), device.zeros(_ALL_DIGITS + 1, np.int64)
    threads = min(tiles, _MOST_COUNTING_BLOCKS) * _DIGITS
    device.launch(_count_digits, threads, keys, count, counted, block=_DIGITS)
    found = counted.to_host()
    counts, first_key = found[:-1].reshape(_PLACES, _DIGITS), int(found[-1])
    varying = np.flatnonzero(counts.any(axis=1)).tolist()
    for place, own in enumerate(counts):
        own[_digit(first_key, 8 * place)] = count - own.sum()
    firsts, order = device.from_host(counts.cumsum(axis=1) - counts), origins or device.empty(0, np.int64)
    for place in varying or [0]:
        # The last tile is written whole, which spares each write a branch.
        moved = [device.empty(size + _TILE, np.int64).part(0, size) for size in (count, count * with_order)]
        given = keys, count, 8 * place, firsts.part(place, place + 1), order, len(order)
        notes = device.zeros((tiles + 1) * _DIGITS, np.int64)
        device.launch(_scatter_kernel(with_order), tiles * _DIGITS, *given, notes, *moved, block=_DIGITS)
        keys, order = moved
    return keys, order


def _digit(key: int, shift: int) -> int:
    return (key >> shift & 255) ^ (128 if shift == 56 else 0)


def _tally_digits(tally: Int64s, key: int, first_key: int) -> None:
    for place in range(_PLACES):
        if _digit(key, 8 * place) != _digit(first_key, 8 * place):
            accumulate(tally, place * _DIGITS + _digit(key, 8 * place), 1)


def _count_digits(keys: Int64s, count: int, counts: Int64s) -> None:
    """The first key goes after the counts. Its digits are left out, as all threads would collide on a constant one."""
    tally, thread, first_key = shared_words(_ALL_DIGITS), thread_in_block(), keys[0]
    for place in range(_PLACES):
        tally[place * _DIGITS + thread] = 0
    sync_block()
    index, step = first_thread(), thread_count()
    while index + step < count:  # Two loads are under way at once.
        one, other = keys[index], keys[index + step]
        _tally_digits(tally, one, first_key)
        _tally_digits(tally, other, first_key)
        index += 2 * step
    if index < count:
        _tally_digits(tally, keys[index], first_key)
    sync_block()
    for place in range(_PLACES):
        accumulate(counts, place * _DIGITS + thread, tally[place * _DIGITS + thread] + 0)
    if first_thread() == 0:
        counts[_ALL_DIGITS] = first_key


def _count_before(notes: Int64s, at: int) -> int:
    """Adds up the notes of earlier tiles for a digit. It waits only for blocks that are already running."""
    total, earlier, found = 0, at - _DIGITS, stack_longs(_NOTES_AT_ONCE)
    while earlier >= _DIGITS:
        for step in range(_NOTES_AT_ONCE):
            found[step] = load_afresh(notes, max(earlier - step * _DIGITS, _DIGITS))
        goes_on = True
        for step in range(_NOTES_AT_ONCE):
            note = found[step] if goes_on and earlier >= _DIGITS else 0
            total += note >> 2
            earlier = 0 if note & _INCLUSIVE else earlier - _DIGITS * (note & _OWN)
            goes_on = note & _OWN != 0
    accumulate(notes, at, (total << 2) + _INCLUSIVE - _OWN)
    return total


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
        keys: Int64s, count: int, shift: int, firsts: Int64s, order: Int64s, has_order: int, notes: Int64s,
        new_keys: Int64s, new_order: Int64s,
    ) -> None:  # fmt: skip
        """The first of the notes counts the tiles that blocks have drawn, and theirs start in the next row."""
        tile, targets = shared_longs(_TILE), shared_longs(_DIGITS)
        tallies, warp_totals = shared_words(_TALLIES), shared_words(_WARPS)
        own, places = stack_longs(_PER_THREAD), stack_words(_PER_THREAD)
        thread = thread_in_block()
        lane, row = thread % WARP, thread // WARP * _DIGITS
        if thread == 0:
            targets[0] = atomic_add(notes, 0, 1)
        for warp in range(_WARPS):
            tallies[warp * _DIGITS + thread] = 0
        sync_block()
        first = targets[0] * _TILE + thread // WARP * WARP * _PER_THREAD + lane
        note = (targets[0] + 1) * _DIGITS + thread
        for item in range(_PER_THREAD):
            # Past the end come keys that sort last.
            own[item] = keys[first + item * WARP] if first + item * WARP < count else 2**63 - 1
        for item in range(_PER_THREAD):
            places[item] = _rank_in_warp(_digit(own[item], shift), lane, tallies, row)
        sync_block()
        first_place, total = _place_digits(thread, tallies, warp_totals)
        accumulate(notes, note, (total << 2) + _OWN)
        sync_block()
        for item in range(_PER_THREAD):
            places[item] += tallies[row + _digit(own[item], shift)]
            tile[places[item]] = own[item]
        if with_order:  # These loads are under way while it waits.
            for item in range(_PER_THREAD):
                source = first + item * WARP
                own[item] = order[source] if has_order and source < count else source
        targets[thread] = firsts[thread] + _count_before(notes, note) - first_place
        sync_block()
        digits = stack_words(_PER_THREAD)
        for item in range(_PER_THREAD):
            at = item * _DIGITS + thread
            digits[item] = _digit(tile[at], shift)
            new_keys[targets[digits[item]] + at] = tile[at]
        if with_order:
            sync_block()
            for item in range(_PER_THREAD):
                tile[places[item]] = own[item]
            sync_block()
            for item in range(_PER_THREAD):
                at = item * _DIGITS + thread
                new_order[targets[digits[item]] + at] = tile[at]

    return scatter


KERNELS = (_count_digits, _scatter_kernel(True))
