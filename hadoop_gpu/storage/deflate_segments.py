"""Inflates the middle of one long gzip or zlib member on several threads.

A segment runs from one block to another, and refers to the 32 KiB of text before it, its window. So it is first
inflated after a made-up window, which traces how the next window follows from its own. The real windows are then
worked out in order, and each segment is inflated again. That proves the next window and the next block's place, and
from the first segment that proves neither the member is read in order.
"""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.storage.deflate import LEAST_THREADS, WINDOW_BYTES, Member, window_after
from hadoop_gpu.storage.deflate_blocks import END_TEXT, beginning, ending, first_block
from hadoop_gpu.storage.helpers import Helpers
from hadoop_gpu.storage.members import FEED_BYTES, drained
from hadoop_gpu.storage.streams import Buffer, Feed

_ENTRY_BYTES, _SAMPLE_BYTES, _TRACING_BYTES = 512 << 10, 1 << 10, 256 << 10
# Two made-up windows that spell out each place, and differ everywhere. So only a segment's own bytes agree after both.
_PLACES = np.arange(WINDOW_BYTES)
_LOW, _HIGH = (each.astype(np.uint8).tobytes() for each in (_PLACES, _PLACES >> 8 | ~_PLACES & 128))
# Bytes that text seldom holds, the least likely first. The last are those of UTF-8 beyond ASCII.
_NEVER_IN_TEXT = [*range(0xF5, 0x100), 0xC0, 0xC1, 0x7F, *range(0x0E, 0x1B), *range(2, 9), 0x0B, 0x0C, 0]
_CODES = np.array([*_NEVER_IN_TEXT, *range(0xF4, 0xC1, -1), *range(0x80, 0xC0)], np.uint8)


class _Segment(NamedTuple):
    # With its `beginning` and its `ending`.
    parts: list[Buffer]
    # The bits of the file at which it starts and stops.
    start: int
    stop: int

    def inflated(self, inflater: Any, step: int = FEED_BYTES) -> Iterator[bytes]:
        """Raises unless the segment ends where a block starts."""
        *parts, last = self.parts
        for part in parts:
            for at in range(0, len(part), step):
                yield from drained(inflater, part[at : at + step])
                if inflater.eof:
                    raise ValueError("the member has ended")
        text = b"".join(drained(inflater, last))
        if not (inflater.eof and text.endswith(END_TEXT)) or inflater.unused_data:
            raise ValueError("no block starts there")
        yield text.removesuffix(END_TEXT)


class _Text(NamedTuple):
    segment: _Segment
    chunks: deque[bytes]
    sum: int
    # The window that the next segment was given.
    expected: bytes


class Segments:
    """Takes over from an inflater that has used all its input, and leaves the member one for the rest."""

    def __init__(self, member: Member, feed: Feed, lent: Helpers) -> None:
        self._member, self._library, self._feed, self._lent = member, member.library, feed, lent
        # What has been taken from the feed and may have to go back.
        self._taken = deque[Buffer]()

    def inflated(self, size: int) -> Iterator[bytes]:
        """`size` is that of a segment."""
        member, feed = self._member, self._feed
        feed.give_back(data := memoryview(feed.up_to(_ENTRY_BYTES)))
        if (bit := first_block(data)) is None:
            return
        start, at = 8 * feed.position + bit, bit // 8
        yield from map(member.add, drained(member.inflater, feed.exactly(at + 1)))
        if member.inflater.eof or len(member.window) < WINDOW_BYTES:
            return
        # Only a real block gives a new inflater the same text as the old one.
        text = b"".join(drained(member.inflater, sample := feed.exactly(_SAMPLE_BYTES - 1)))
        if text and not member.inflater.eof and text == self._text_of(beginning(data[at], bit % 8) + sample):
            feed.give_back(data[at : at + _SAMPLE_BYTES])
            yield from self._side_by_side(start, size)
        else:
            yield member.add(text)

    def _text_of(self, sample: bytes) -> bytes:
        try:
            return b"".join(drained(self._library.inflater(self._member.window), sample))
        except Exception:  # Each library has its own class for damage.
            return b""

    def _side_by_side(self, start: int, size: int) -> Iterator[bytes]:
        member, lent, feed, taken = self._member, self._lent, self._feed, self._taken
        with (
            contextlib.closing(lent.map(_with_first_block, self._stretches(size))) as stretches,
            contextlib.closing(lent.map(self._traced, _between_blocks(start, stretches))) as traced,
            contextlib.closing(lent.map(self._text, _with_windows(member.window, traced))) as texts,
        ):
            for text in texts:
                if text is None:
                    break
                member.add_summed(text.chunks, text.sum)
                while text.chunks:
                    yield text.chunks.popleft()
                start = text.segment.stop
                while feed.position - sum(map(len, taken)) + len(taken[0]) <= start // 8:
                    taken.popleft()
                if member.window != text.expected:
                    member.guesses = False
                    break
        feed.give_back(*taken)
        byte = feed.exactly(start // 8 + 1 - feed.position)[-1]
        member.inflater = self._library.inflater(member.window)
        yield from map(member.add, drained(member.inflater, beginning(byte, start % 8)))

    def _stretches(self, size: int) -> Iterator[memoryview]:
        while self._lent.count() >= LEAST_THREADS and (data := self._feed.up_to(size)):
            self._taken.append(data)
            yield memoryview(data)

    def _traced(self, segment: _Segment) -> tuple[_Segment, np.ndarray | None]:
        try:
            return segment, self._sources(segment)
        except Exception:
            return segment, None

    def _sources(self, segment: _Segment) -> np.ndarray:
        """For each byte of the next window, its place in this one, or else WINDOW_BYTES and its value.

        Soon few of the window's places are still being copied. If each can then have a byte that the text seems not to
        hold, one made-up window is enough.
        """
        lows, highs = (self._windows(segment, each, _TRACING_BYTES) for each in (_LOW, _HIGH))
        for low, high in zip(lows, highs, strict=True):
            is_own = low == high
            places = (high & 127).astype(np.uint16) << 8 | low
            counts = np.bincount(low[is_own], minlength=256)
            codes = _CODES[: len(_NEVER_IN_TEXT) if counts[128:].any() else None]
            codes = codes[(counts[codes] == 0) & self._member.guesses]
            (is_copied := np.zeros(WINDOW_BYTES, bool))[places[~is_own]] = True
            if len(copied := np.flatnonzero(is_copied)) <= len(codes):
                coded, sources = np.zeros(WINDOW_BYTES, np.uint8), np.arange(256) + WINDOW_BYTES
                coded[copied], sources[codes[: len(copied)]] = codes[: len(copied)], copied
                return sources[deque(self._windows(segment, coded.tobytes(), FEED_BYTES), 1)[0]]
        return np.where(is_own, low.astype(np.uint16) + WINDOW_BYTES, places)

    def _windows(self, segment: _Segment, window: bytes, step: int) -> Iterator[np.ndarray]:
        room = self._lent.most_text
        for chunk in filter(None, segment.inflated(self._library.inflater(window), step)):
            if (room := room - len(chunk)) < 0:
                raise ValueError("the segment has too much text")
            yield np.frombuffer(window := window_after(window, chunk), np.uint8)

    def _text(self, work: tuple[_Segment, bytes, bytes]) -> _Text | None:
        segment, window, next_window = work
        try:
            chunks = deque(filter(None, segment.inflated(self._library.inflater(window))))
        except Exception:
            return None
        return _Text(segment, chunks, self._member.sum_of(chunks), next_window)


def _with_first_block(stretch: memoryview) -> tuple[memoryview, int | None]:
    return stretch, first_block(stretch)


def _between_blocks(start: int, stretches: Iterator[tuple[memoryview, int | None]]) -> Iterator[_Segment]:
    """The first stretch begins with the byte that holds the bit `start`."""
    parts, position = list[Buffer](), start // 8
    for stretch, bit in stretches:
        if not parts:
            bit = start % 8
        elif bit is None:
            return
        else:
            last = ending(stretch[bit // 8], bit % 8)
            yield _Segment([*parts, stretch[: bit // 8], last], start, start := 8 * position + bit)
        parts = [beginning(stretch[bit // 8], bit % 8), stretch[bit // 8 + 1 :]]
        position += len(stretch)


def _with_windows(
    window: bytes, traced: Iterator[tuple[_Segment, np.ndarray | None]]
) -> Iterator[tuple[_Segment, bytes, bytes]]:
    """Each segment with its window and the next."""
    for segment, sources in traced:
        if sources is None:
            return
        yield (
            segment,
            window,
            (window := np.frombuffer(window + bytes(range(256)), np.uint8)[sources].tobytes()),
        )
