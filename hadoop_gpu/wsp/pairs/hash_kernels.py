"""Open-addressed hash tables of byte strings, as device code.

An entry is four words: two for the key and two for its total. A key of up to 14 bytes lies in its two words,
with its length. A longer one has its length and hash in the first, which is then negative, and its address
in the second. Either word may be claimed by any thread, so no thread waits, and keys are always compared whole.

On a GPU, equal keys are first folded inside the warp, then in the block's own table in shared memory; only
what misses there, and that table at the end, reaches the global one.
"""

import functools
from collections.abc import Callable
from typing import Any

from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.kernels.language import (
    Bytes,
    Int64s,
    accumulate,
    atomic_add,
    atomic_unsigned_max,
    compare_and_swap,
    first_thread,
    prefetch,
    shift_left,
    stack_longs,
    thread_count,
    trailing_zeros,
    unsigned_shift_right,
    wrapping_multiply,
)
from hadoop_gpu.kernels.warps import (
    WARP,
    shared_accumulate,
    shared_longs,
    sync_block,
    sync_warp,
    thread_in_block,
    warp_ballot,
    warp_match,
    warp_shuffle,
)
from hadoop_gpu.wsp.pairs.strings import compare, seven_bytes
from hadoop_gpu.wsp.totals import LIMB_BITS, LIMB_MASK, SIGN_BIT

ENTRY_WORDS, INLINE_BYTES, BLOCK = 4, 14, 512
NEW_KEYS, NEW_LONG_KEYS = range(2)
_BLOCK_ENTRIES, _BLOCK_PROBES = 1024, 2
_LOOKAHEAD = 32
_BLOCK_WORDS, _LOOKAHEAD_WORDS = _BLOCK_ENTRIES * ENTRY_WORDS, _LOOKAHEAD * 3
_ODD_ONE, _ODD_TWO = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


def key_words(address: int, length: int) -> tuple[int, int]:
    if length <= INLINE_BYTES:
        return length + 1 << 56 | seven_bytes(address, length), 1 << 56 | seven_bytes(address + 7, length - 7)
    state = length
    for at in range(0, length, 7):
        state = wrapping_multiply(state ^ seven_bytes(address + at, length - at), _ODD_ONE)
        state ^= unsigned_shift_right(state, 29)
    return SIGN_BIT | length << 32 | unsigned_shift_right(state, 32), address


def _long_length(first: int) -> int:
    return first >> 32 & 0x7FFFFFFF


def home(first: int, second: int) -> int:
    state = wrapping_multiply(first, _ODD_ONE)
    state = wrapping_multiply(
        state ^ unsigned_shift_right(state, 29) ^ (0 if first < 0 else second), _ODD_TWO
    )
    return unsigned_shift_right(wrapping_multiply(state ^ unsigned_shift_right(state, 32), _ODD_ONE), 24)


def _same_rest(first: int, one: int, other: int) -> bool:
    length = _long_length(first)
    return one == other or (first < 0 and compare(one, length, other, length, 0) == 0)


def find(table: Any, entries: int, probes: int, first: int, second: int, slot: int) -> tuple[int, bool]:
    """The key's slot, or -1 after so many probes, and whether this call put it there."""
    while probes:
        slot &= entries - 1
        cell = slot * ENTRY_WORDS
        found = table[cell]
        if found == 0:
            found = compare_and_swap(table, cell, 0, first)
        if found == 0 or found == first:
            found = table[cell + 1]
            if found == 0:
                found = compare_and_swap(table, cell + 1, 0, second)
            if found == 0 or _same_rest(first, found, second):
                return slot, found == 0
        slot += 1
        probes -= 1
    return -1, False


def insert(
    table: Any, entries: int, first: int, second: int, start: int, long_slots: Any, notes: Any
) -> tuple[int, bool]:
    """Into the global table, which has room. New long keys are listed, to be copied out of the batch."""
    slot, is_new = find(table, entries, entries, first, second, start)
    if is_new and first < 0:
        long_slots[atomic_add(notes, NEW_LONG_KEYS, 1)] = slot
    return slot, is_new


def number_keys(
    addresses: Int64s,
    lengths: Int64s,
    count: int,
    slots: Int64s,
    table: Int64s,
    entries: int,
    long_slots: Int64s,
    notes: Int64s,
) -> None:
    new_keys = 0
    for pair in range(first_thread(), count, thread_count()):
        first, second = key_words(addresses[pair], lengths[pair])
        slots[pair], is_new = insert(table, entries, first, second, home(first, second), long_slots, notes)
        new_keys += is_new
    accumulate(notes, NEW_KEYS, new_keys)


def total_functions(operation: str) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """How an integer becomes a total's two words, how two totals join, and how one joins a table's."""
    is_sum, flip = operation == "sum", ~SIGN_BIT if operation == "min" else SIGN_BIT

    def start(value: int) -> tuple[int, int]:
        return (value & LIMB_MASK, value >> LIMB_BITS) if is_sum else (value ^ flip, 0)

    def join(low: int, high: int, other_low: int, other_high: int) -> tuple[int, int]:
        if is_sum:
            return low + other_low, high + other_high
        return max(low ^ SIGN_BIT, other_low ^ SIGN_BIT) ^ SIGN_BIT, 0

    def store(table: Any, slot: int, low: int, high: int) -> None:
        if is_sum:
            accumulate(table, slot * ENTRY_WORDS + 2, low)
            accumulate(table, slot * ENTRY_WORDS + 3, high)
        else:
            atomic_unsigned_max(table, slot * ENTRY_WORDS + 2, low)

    return start, join, store


@functools.cache
def combining_kernel(operation: str, device_kind: str) -> Kernel:
    (start, join, store), is_sum = total_functions(operation), operation == "sum"

    def on_cpu(
        addresses: Int64s,
        lengths: Int64s,
        count: int,
        values: Int64s,
        table: Int64s,
        entries: int,
        long_slots: Int64s,
        notes: Int64s,
    ) -> None:
        # Entries are asked for well before they are needed, so that the waits for memory overlap.
        ahead = stack_longs(_LOOKAHEAD_WORDS)
        for base in range(0, count, _LOOKAHEAD):
            for item in range(min(_LOOKAHEAD, count - base)):
                first, second = key_words(addresses[base + item], lengths[base + item])
                slot = home(first, second) & entries - 1
                ahead[3 * item], ahead[3 * item + 1], ahead[3 * item + 2] = first, second, slot
                prefetch(table, slot * ENTRY_WORDS)
            for item in range(min(_LOOKAHEAD, count - base)):
                first, second, slot = ahead[3 * item], ahead[3 * item + 1], ahead[3 * item + 2]
                slot, is_new = insert(table, entries, first, second, slot, long_slots, notes)
                notes[NEW_KEYS] += is_new
                store(table, slot, *start(values[base + item]))

    def fold_in_warp(lane: int, first: int, second: int, at: int, value: int) -> tuple[bool, int, int]:
        """Whether this lane goes on, for itself and its equals, and with what total."""
        peers = warp_match(at & 0x7FFFFFFF)
        leader = trailing_zeros(peers)
        leaders_first, leaders_second = warp_shuffle(first, leader), warp_shuffle(second, leader)
        follows = lane != leader and first == leaders_first and _same_rest(first, second, leaders_second)
        followers = warp_ballot(follows and first != 0) & (peers if lane == leader else 0)
        low, high = start(value)
        while warp_ballot(followers != 0):
            other = warp_shuffle(value, trailing_zeros(followers) % WARP)
            if followers:
                low, high = join(low, high, *start(other))
                followers &= followers - 1
        return first != 0 and not follows, low, high

    def store_in_block(near: Any, slot: int, low: int, high: int) -> None:
        if is_sum:
            shared_accumulate(near, slot * ENTRY_WORDS + 2, low)
            if high:
                shared_accumulate(near, slot * ENTRY_WORDS + 3, high)
        else:
            store(near, slot, low, high)

    def on_gpu(
        addresses: Int64s,
        lengths: Int64s,
        count: int,
        values: Int64s,
        table: Int64s,
        entries: int,
        long_slots: Int64s,
        notes: Int64s,
    ) -> None:
        near, thread, new_keys = shared_longs(_BLOCK_WORDS), thread_in_block(), 0
        for cell in range(thread, _BLOCK_WORDS, BLOCK):
            near[cell] = 0
        sync_block()
        lane = thread % WARP
        for base in range(first_thread() - lane, count, thread_count()):
            first = second = value = 0
            if base + lane < count:
                first, second = key_words(addresses[base + lane], lengths[base + lane])
                value = values[base + lane]
            sync_warp()  # Each of these brings together the lanes that left a loop at different times.
            at, slot = home(first, second), -1
            goes_on, low, high = fold_in_warp(lane, first, second, at, value)
            if goes_on:
                slot, _ = find(near, _BLOCK_ENTRIES, _BLOCK_PROBES, first, second, at)
            sync_warp()
            if slot >= 0:
                store_in_block(near, slot, low, high)
            goes_on = goes_on and slot < 0
            if goes_on:
                slot, is_new = insert(table, entries, first, second, at, long_slots, notes)
                new_keys += is_new
            sync_warp()
            if goes_on:
                store(table, slot, low, high)
        sync_block()
        for cell in range(thread * ENTRY_WORDS, _BLOCK_WORDS, BLOCK * ENTRY_WORDS):
            first, second = near[cell], near[cell + 1]
            if first:
                slot, is_new = insert(table, entries, first, second, home(first, second), long_slots, notes)
                new_keys += is_new
                store(table, slot, near[cell + 2], near[cell + 3])
        accumulate(notes, NEW_KEYS, new_keys)

    return on_gpu if device_kind == "gpu" else on_cpu


def copy_entries(old: Int64s, old_entries: int, table: Int64s, entries: int) -> None:
    for cell in range(first_thread() * ENTRY_WORDS, old_entries * ENTRY_WORDS, thread_count() * ENTRY_WORDS):
        first, second = old[cell], old[cell + 1]
        if first:
            slot, _ = find(table, entries, entries, first, second, home(first, second))
            table[slot * ENTRY_WORDS + 2], table[slot * ENTRY_WORDS + 3] = old[cell + 2], old[cell + 3]


def list_used(table: Int64s, entries: int, slots: Int64s, used: Int64s) -> None:
    for slot in range(first_thread(), entries, thread_count()):
        if table[slot * ENTRY_WORDS]:
            slots[atomic_add(used, 0, 1)] = slot


def read_keys(
    table: Int64s,
    slots: Int64s,
    count: int,
    room: Bytes,
    room_address: int,
    addresses: Int64s,
    lengths: Int64s,
) -> None:
    for index in range(first_thread(), count, thread_count()):
        first, second = table[slots[index] * ENTRY_WORDS], table[slots[index] * ENTRY_WORDS + 1]
        if first < 0:
            addresses[index], lengths[index] = second, _long_length(first)
        else:
            addresses[index], lengths[index] = room_address + index * INLINE_BYTES, (first >> 56) - 1
            for at in range(7):
                room[index * INLINE_BYTES + at] = first >> 8 * at & 255
                room[index * INLINE_BYTES + 7 + at] = second >> 8 * at & 255


def move_keys(table: Int64s, slots: Int64s, count: int, base: int, offsets: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        table[slots[index] * ENTRY_WORDS + 1] = base + offsets[index]


def read_totals(
    table: Int64s, slots: Int64s, count: int, flip: int, values: Int64s, overflowed: Int64s
) -> None:
    """`flip` undoes the mapping of a minimum or maximum, and is 0 for a sum."""
    for index in range(first_thread(), count, thread_count()):
        low, high = table[slots[index] * ENTRY_WORDS + 2], table[slots[index] * ENTRY_WORDS + 3]
        high += low >> LIMB_BITS
        values[index] = low ^ flip if flip else shift_left(high, LIMB_BITS) | low & LIMB_MASK
        if not flip and not -(2**31) <= high < 2**31:
            overflowed[0] = 1
