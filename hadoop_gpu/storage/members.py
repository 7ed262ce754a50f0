"""Reads a file's members: the frames, streams or blocks that can each be inflated alone.

Where a segment of members ends is a guess, which inflating it proves. What fails is read again in order, so errors
do not depend on the threads.
"""

import contextlib
import functools
import io
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from hadoop_gpu.storage.helpers import Helpers, helpers
from hadoop_gpu.storage.streams import Buffer, Feed

# Inflates the member at which the feed stands.
Member = Callable[[Feed], Iterator[Buffer]]
# Takes bytes that start at a member, and guesses where a late one starts. It returns 0 if there is none.
LastStart = Callable[[bytes], int]
# A decompressor copies the input it has not used, so a member is given little at first.
_FIRST_FEED_BYTES = 32 << 10
# Every step takes the interpreter's lock, for which 16 threads would queue if the steps were smaller.
FEED_BYTES, OUTPUT_BYTES = 1 << 20, 4 << 20


def drained(decompressor: Any, data: Any) -> Iterator[bytes]:
    """All that a decompressor like bz2's makes of those bytes."""
    yield decompressor.decompress(data, OUTPUT_BYTES)
    while not (decompressor.eof or decompressor.needs_input):
        yield decompressor.decompress(b"", OUTPUT_BYTES)


def feed_sizes() -> Iterator[int]:
    yield from (_FIRST_FEED_BYTES, 4 * _FIRST_FEED_BYTES)
    while True:
        yield FEED_BYTES


def through(decompressor: Any, feed: Feed) -> Iterator[bytes]:
    """One member. bz2.open and lzma.open would pass over a damaged later one in silence."""
    sizes = feed_sizes()
    while not decompressor.eof:
        yield from drained(decompressor, feed.some(next(sizes)))
    feed.give_back(decompressor.unused_data or b"")


def last_like_first(data: bytes) -> int:
    """For members that start with a mark."""
    return max(data.rfind(data[:4]), 0)


def all_members(member: Member, last_start: LastStart, feed: Feed) -> Iterator[Buffer]:
    text = next_try = pause = 0
    while True:
        for chunk in member(feed):
            text += len(chunk)
            yield chunk
        if feed.position >= next_try and (lent := helpers()).count() > 1:
            began, size = feed.position, lent.segment_bytes(feed.position, text)
            for chunk in _side_by_side(member, last_start, feed, lent, size):
                text += len(chunk)
                yield chunk
            # A file that gains nothing is tried ever more seldom.
            pause = 0 if feed.position > began else 2 * pause + size
            next_try = feed.position + pause
        if not feed.has_more():
            return


def _side_by_side(
    member: Member, last_start: LastStart, feed: Feed, lent: Helpers, size: int
) -> Iterator[Buffer]:
    taken = deque[memoryview]()

    def segments() -> Iterator[memoryview]:
        wanted = size
        while lent.count() > 1 and (data := feed.up_to(wanted)):
            cut = last_start(data) if len(data) == wanted else len(data)
            feed.give_back(memoryview(data)[cut:])
            if cut:
                taken.append(memoryview(data)[:cut])
                yield taken[-1]
            elif (wanted := 2 * wanted) > lent.most_text // 2:
                return

    inflate = functools.partial(_inflated, member, lent.most_text)
    with contextlib.closing(lent.map(inflate, segments())) as results:
        for chunks in results:
            if chunks is None:
                break
            taken.popleft()
            while chunks:
                yield chunks.popleft()
    feed.give_back(*taken)


def _inflated(member: Member, room: int, segment: memoryview) -> deque[Buffer] | None:
    """Returns None unless the segment is whole members whose text fits."""
    feed, chunks = Feed(io.BytesIO().read), deque[Buffer]()
    feed.give_back(segment)
    try:
        while feed.has_more():
            for chunk in member(feed):
                chunks.append(chunk)
                if (room := room - len(chunk)) < 0:
                    return None
    except Exception:  # Each library has its own class for damage.
        return None
    return chunks
