"""Expands pages into one buffer. A page is some bytes as they are, and then Snappy's elements: literals and copies.

The CPU takes the elements in order. A GPU would leave nearly all its threads idle that way, so it has four steps:

1. A thread for each segment of the stored bytes guesses where its first element starts, and adds up their lengths.
2. A thread for each page goes from segment to segment, and mends those whose guess was wrong.
3. A few threads for each segment link each of its output bytes to a stored byte or to an earlier output byte.
4. A thread for each output byte follows the links to a stored byte, and shortens them for the other threads.
"""

from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.formats.parquet.layout import (
    AT,
    BODY,
    DECLINED,
    END,
    FULL,
    IS_EXPANDED,
    LANE_BITS,
    PAGE_FIELDS,
    RAW,
    TAGS,
    first_walk,
    lane_count,
    own_lane,
    own_warp,
    owner_of,
    starts_of,
    warp_count,
)
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    first_thread,
    if_parallel,
    shift_left,
    thread_count,
)

# A walk that starts at any byte soon falls in with the true elements, so each guess starts this far before its segment.
_SEGMENT, _RUN_UP = 512, 384
# For each segment: its first element, the first after it, and its output's size, which step 2 turns into its place.
_ENTRY, _EXIT, _OUTPUT, _SEGMENT_FIELDS = range(4)
_LINKING_LANES, _BYTES_PER_WARP, _BLOCK = 3, 512, 256
_LONGEST_SHORT_LITERAL = 60


def kernels(device_kind: str) -> list[Kernel]:
    return [_guess, _mend, _link, _follow] if device_kind == "gpu" else [_expand_in_order]


def expand(
    stored: Array, pages: np.ndarray, on_device: Array, expanded: Array, size: int, notes: Array
) -> None:
    """Takes the pages that have `IS_EXPANDED` set, whose bodies fill the first `size` bytes of `expanded`."""
    device, count = stored.device, len(pages)
    if device.kind != "gpu":
        device.launch(_expand_in_order, 1, stored, on_device, count, expanded, notes)
        return
    starts = starts_of((pages[:, END] - pages[:, AT] + _SEGMENT - 1) // _SEGMENT * pages[:, IS_EXPANDED])
    segments, links = device.empty((int(starts[-1]), _SEGMENT_FIELDS), np.int32), device.empty(size, np.int32)
    given = stored, on_device, count, device.from_host(starts), segments
    device.launch(_guess, len(segments), *given)
    device.launch(_mend, count << LANE_BITS, *given, notes)
    device.launch(_link, len(segments) << _LINKING_LANES, *given, _LINKING_LANES, links, notes)
    # With a block named, the blocks start in the order of their bytes, and so find most earlier links short.
    warps = -(-size // _BYTES_PER_WARP)
    device.launch(
        _follow, warps << LANE_BITS, stored, links, size, _BYTES_PER_WARP, expanded, notes, block=_BLOCK
    )


def element_at(stored: Any, at: int) -> tuple[int, int, int]:
    """Returns its length, a copy's offset or -1 for a literal, and where the next one starts."""
    tag = stored[at] + 0
    kind, length = tag & 3, (tag >> 2) + 1
    if kind == 1:
        return (tag >> 2 & 7) + 4, tag >> 5 << 8 | stored[at + 1] + 0, at + 2
    if kind == 0 and length <= _LONGEST_SHORT_LITERAL:
        return length, -1, at + 1 + length
    number = stored[at + 1] + 0 | stored[at + 2] + 0 << 8
    if kind == 2:
        return length, number, at + 3
    number |= stored[at + 3] + 0 << 16 | stored[at + 4] + 0 << 24
    if kind == 3:
        return length, number, at + 5
    size = length - _LONGEST_SHORT_LITERAL
    length = (number & (1 << 8 * size) - 1) + 1
    return length, -1, at + 1 + size + length


def _move_word(target: Any, to: int, source: Any, at: int) -> None:
    """The compiler makes one load and one store of it."""
    word = 0
    for index in range(8):
        word |= shift_left(source[at + index] + 0, 8 * index)
    for index in range(8):
        target[to + index] = word >> 8 * index & 255


def _move(target: Any, to: int, source: Any, at: int, length: int) -> None:
    """It may go up to eight bytes too far."""
    _move_word(target, to, source, at)
    done = 8
    while done < length:
        _move_word(target, to + done, source, at + done)
        done += 8


def _expand_in_order(stored: Bytes, pages: Int64s, count: int, expanded: Bytes, notes: Int64s) -> None:
    for page in range(0, count * PAGE_FIELDS, PAGE_FIELDS):
        if not pages[page + IS_EXPANDED]:
            continue
        first, at, end = pages[page + BODY], pages[page + TAGS], pages[page + END]
        _move(expanded, first, stored, pages[page + AT], pages[page + RAW])
        stop, first = first + pages[page + FULL], first + pages[page + RAW]
        to = first
        while at < end:
            length, offset, following = element_at(stored, at)
            if following > end or to + length > stop or offset == 0 or offset > to - first:
                break
            if offset < 0:
                _move(expanded, to, stored, following - length, length)
            elif offset >= min(length, 8):
                _move(expanded, to, expanded, to - offset, length)
            else:
                for index in range(to, to + 8):
                    expanded[index] = expanded[index - offset]
                if length > 8:  # The bytes now repeat from a word's distance too.
                    _move(expanded, to + 8, expanded, to + 8 - (offset + 7) // offset * offset, length - 8)
            at, to = following, to + length
        if at != end or to != stop:
            notes[DECLINED] = 1


def _walk(stored: Any, at: int, stop: int) -> tuple[int, int]:
    """Returns the first element from `stop` on, and the length of those before it."""
    total = 0
    while at < stop:
        length, _, at = element_at(stored, at)
        total += length
    return at, total


def _run_up(stored: Any, at: int, stop: int) -> int:
    """Returns what is probably the first element from `stop` on.

    It slips by a byte at what compressors seldom write: a long literal, two literals in a row, or an offset of four
    bytes. Regular data, such as numbers that count up, could otherwise keep it out of step for good.
    """
    was_literal = False
    while at < stop:
        length, offset, following = element_at(stored, at)
        is_odd = (was_literal or length > _LONGEST_SHORT_LITERAL) if offset < 0 else following - at > 3
        at, was_literal = at + 1 if is_odd else following, offset < 0 and not is_odd
    return at


def _guess(stored: Bytes, pages: Int64s, count: int, starts: Int64s, segments: Int32s) -> None:
    for segment in range(first_thread(), starts[count], thread_count()):
        number = owner_of(starts, count, segment)
        page, own = number * PAGE_FIELDS, segment * _SEGMENT_FIELDS
        start, end = pages[page + AT] + (segment - starts[number]) * _SEGMENT, pages[page + END]
        at = _run_up(stored, max(start - _RUN_UP, pages[page + TAGS]), start)
        following, total = _walk(stored, at, min(start + _SEGMENT, end))
        is_possible = following <= end and total <= pages[page + FULL]
        segments[own + _ENTRY] = at if is_possible else -1
        segments[own + _EXIT], segments[own + _OUTPUT] = following * is_possible, total * is_possible


def _mend(stored: Bytes, pages: Int64s, count: int, starts: Int64s, segments: Int32s, notes: Int64s) -> None:
    for number in range(first_walk(count), count, warp_count()):
        page = number * PAGE_FIELDS
        stop, end, full = pages[page + AT], pages[page + END], pages[page + FULL]
        at, done = pages[page + TAGS], pages[page + RAW]
        for segment in range(starts[number], starts[number + 1]):
            own, stop = segment * _SEGMENT_FIELDS, min(stop + _SEGMENT, end)
            entry, following, total = (
                segments[own + _ENTRY] + 0,
                segments[own + _EXIT] + 0,
                segments[own + _OUTPUT] + 0,
            )
            if entry != at:
                following, total = _walk(stored, at, stop)
            segments[own + _ENTRY], segments[own + _OUTPUT] = min(at, end), min(done, full)
            at, done = following, done + total
        if pages[page + IS_EXPANDED] and (at != end or done != full):
            notes[DECLINED] = 1


def _link_literal(links: Any, to: int, at: int, stop: int, lane: int, lanes: int) -> None:
    """The link to a stored byte is the complement of its place."""
    while at + lane < stop:
        links[to + lane] = ~(at + lane)
        lane += 1 << lanes


def _link(
    stored: Bytes,
    pages: Int64s,
    count: int,
    starts: Int64s,
    segments: Int32s,
    lanes: int,
    links: Int32s,
    notes: Int64s,
) -> None:
    """A literal is linked by the segment of its tag as far as the next one's end, and from there on by each segment.

    2 ** `lanes` threads read the same elements and share their bytes, so that their writes are adjacent.
    """
    lanes = if_parallel(lanes)
    lane = first_thread() & (1 << lanes) - 1
    for segment in range(
        first_thread() >> lanes, 0 if notes[DECLINED] else starts[count], thread_count() >> lanes
    ):
        number = owner_of(starts, count, segment)
        page, own = number * PAGE_FIELDS, segment * _SEGMENT_FIELDS
        skipped = (segment - starts[number]) * _SEGMENT
        start, body = pages[page + AT] + skipped, pages[page + BODY]
        stop = min(start + _SEGMENT, pages[page + END])
        at, to = segments[own + _ENTRY] + 0, body + segments[own + _OUTPUT]
        _link_literal(
            links, body + skipped, start, min(stop, pages[page + AT] + pages[page + RAW]), lane, lanes
        )
        if start > pages[page + TAGS] and segments[own - _SEGMENT_FIELDS + _ENTRY] >= start:
            _link_literal(links, to - (at - start), start, min(at, stop), lane, lanes)
        first = body + pages[page + RAW]
        while at < stop:
            length, offset, at = element_at(stored, at)
            if offset == 0 or offset > to - first:
                notes[DECLINED] = 1
                break
            index, linked = lane, length - max(at - stop - _SEGMENT, 0)
            while index < linked:
                # A copy that overlaps itself repeats the bytes before it.
                step = index % offset if 0 < offset <= index else index
                links[to + index] = ~(at - length + step) if offset < 0 else to - offset + step
                index += 1 << lanes
            to += length


def _follow(stored: Bytes, links: Int32s, size: int, span: int, expanded: Bytes, notes: Int64s) -> None:
    """Threads need not wait for each other: whatever a link has ever held leads to the same byte."""
    start = size if notes[DECLINED] else own_warp() * span
    while start < size:
        index = start + own_lane()
        while index < min(start + span, size):
            link = links[index] + 0
            while link >= 0:
                link = links[link] + 0
                links[index] = link
            expanded[index] = stored[~link]
            index += lane_count()
        start += warp_count() * span
