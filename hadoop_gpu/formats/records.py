"""Finds the records in a piece's bytes, on the device: mark each terminator, count, then write the bounds."""

from dataclasses import dataclass

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.formats.pieces import Source
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    accumulate,
    bit_count,
    bytes_equal_to,
    first_thread,
    shift_left,
    thread_count,
    trailing_zeros,
    unsigned_shift_right,
    wrapping_add,
)

_TAB, _LF, _CR = b"\t\n\r"


@dataclass
class Records:
    """Record i is `text[starts[i]:ends[i]]`."""

    text: Array
    starts: Array
    ends: Array

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.text, self.starts, self.ends

    def part(self, start: int, stop: int) -> "Records":
        return Records(self.text, self.starts.part(start, stop), self.ends.part(start, stop))


def kernels(record_delimiter: bytes) -> list[Kernel]:
    marking = [_mark_matches, _mark_delimiters] if record_delimiter else [_mark_line_ends]
    return [*marking, _write_bounds, _skip_keys, *arrays.kernels()]


def find_records(text: Array, source: Source) -> Records:
    device, size, delimiter = text.device, len(text), source.record_delimiter
    words = -(-size // 64)  # A mask has a bit for each of 64 bytes.
    if delimiter:
        matches, masks, counts = (device.zeros(words, np.int64) for _ in range(3))
        pattern = device.from_host(np.frombuffer(delimiter, np.uint8))
        device.launch(_mark_matches, words, text, size, pattern, len(delimiter), matches)
        device.launch(_mark_delimiters, words, matches, size, len(delimiter), masks, counts)
    else:
        masks, counts = device.empty(words, np.int64), device.empty(words, np.int64)
        device.launch(_mark_line_ends, words, text, text, size, masks, counts)
    firsts = arrays.offsets_of(counts)
    count = firsts.item(words)
    starts, ends = device.empty(count + 1, np.int32), device.empty(count + 1, np.int32)
    device.launch(_write_bounds, max(words, 1), text, size, len(delimiter), masks, firsts, starts, ends)
    count += starts.item(count) < size
    if source.keyed:
        device.launch(_skip_keys, count, text, count, starts, ends)
    return Records(text, starts, ends).part(0, count)


def _mark_line_ends(text: Bytes, words: Int64s, size: int, masks: Int64s, counts: Int64s) -> None:
    for index in range(first_thread(), (size + 63) >> 6, thread_count()):
        feeds, returns = bytes_equal_to(words, index * 8, _LF), bytes_equal_to(words, index * 8, _CR)
        left = size - index * 64
        inside = -1 if left >= 64 else ~shift_left(-1, left)
        before_feed = unsigned_shift_right(feeds & inside, 1)
        if left > 64 and text[index * 64 + 64] == _LF:
            before_feed |= shift_left(1, 63)
        mask = (feeds | (returns & ~before_feed)) & inside
        masks[index], counts[index] = mask, bit_count(mask)


def _mark_matches(text: Bytes, size: int, pattern: Bytes, length: int, matches: Int64s) -> None:
    for index in range(first_thread(), (size + 63) >> 6, thread_count()):
        mask = 0
        for at in range(index * 64, min(index * 64 + 64, size - length + 1)):
            same = 0
            while same < length and text[at + same] == pattern[same]:
                same += 1
            mask |= shift_left(same == length, at & 63)
        matches[index] = mask


def _is_set(masks: Int64s, at: int) -> bool:
    return masks[at >> 6] >> (at & 63) & 1 == 1


def _mark_delimiters(matches: Int64s, size: int, length: int, masks: Int64s, counts: Int64s) -> None:
    """Of matches that overlap, the leftmost wins, so one thread walks each chain of them."""
    for index in range(first_thread(), (size + 63) >> 6, thread_count()):
        mask = matches[index]
        while mask:
            at = index * 64 + trailing_zeros(mask)
            mask &= wrapping_add(mask, -1)
            reach = at + 1
            for earlier in range(max(at - length + 1, 0), at):
                if _is_set(matches, earlier):
                    reach = at
            free_from = at
            while at < reach:
                if _is_set(matches, at):
                    reach = at + length
                    if at >= free_from:
                        free_from = reach
                        accumulate(masks, (reach - 1) >> 6, shift_left(1, (reach - 1) & 63))
                        accumulate(counts, (reach - 1) >> 6, 1)
                at += 1


def _write_bounds(
    text: Bytes, size: int, length: int, masks: Int64s, firsts: Int64s, starts: Int32s, ends: Int32s
) -> None:
    words = (size + 63) >> 6
    if first_thread() == 0:
        starts[0] = 0
        ends[firsts[words]] = size
    for index in range(first_thread(), words, thread_count()):
        record, mask = firsts[index], masks[index]
        while mask:
            last = index * 64 + trailing_zeros(mask)
            mask &= wrapping_add(mask, -1)
            crlf = length == 0 and last > 0 and text[last] == _LF and text[last - 1] == _CR
            ends[record] = last + 1 - max(length, 1) - crlf
            record += 1
            starts[record] = last + 1


def _skip_keys(text: Bytes, count: int, starts: Int32s, ends: Int32s) -> None:
    for record in range(first_thread(), count, thread_count()):
        at = starts[record] + 0
        while at < ends[record] and text[at] != _TAB:
            at += 1
        starts[record] = min(at + 1, ends[record])
