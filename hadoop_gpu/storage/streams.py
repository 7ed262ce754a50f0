"""Bytes that can only be read in order."""

import io
from collections import deque
from collections.abc import Callable, Iterator

# Returns about that many bytes. It returns none only at the end.
Read = Callable[[int], bytes]
# What a file holds is told from so many of its first bytes.
TOP_BYTES = 4096
Buffer = bytes | memoryview
_FIRST_READ_BYTES, _READ_BYTES = 64 << 10, 1 << 20


class Chunks:
    """A `Read` of the chunks that something makes. `feed` is that of the decompressor which makes them, if one does."""

    def __init__(self, chunks: Iterator[Buffer], feed: "Feed | None" = None) -> None:
        self._chunks, self._ready, self._feed = filter(None, chunks), io.BytesIO(), feed

    def __call__(self, count: int) -> bytes:
        if data := self._ready.read(count):
            return data
        self._ready = io.BytesIO(next(self._chunks, b""))
        return self._ready.read(count)

    def top(self) -> bytes:
        """The first bytes, which are still to be read afterwards."""
        top = read_fully(self, TOP_BYTES)
        self._ready = io.BytesIO(top + self._ready.read())
        return top

    def offered(self, room: memoryview) -> Buffer:
        """The next chunk, of any length. A decompressor may have written it at the start of `room`."""
        if not self._feed:
            return self(len(room))
        self._feed.room = room
        try:
            return self._ready.read() or next(self._chunks, b"")
        finally:
            self._feed.room = None


def read_fully(read: Read, count: int) -> bytes:
    """Comes up short only at the end."""
    parts = []
    while count > 0 and (more := read(min(count, 4 << 20))):
        parts.append(more)
        count -= len(more)
    return b"".join(parts)


def peek(read: Read) -> tuple[bytes, Read]:
    """A stream's first bytes, and the stream from its start."""
    top = read_fully(read, TOP_BYTES)
    again = io.BytesIO(top)
    return top, lambda count: again.read(count) or read(count)


class Feed:
    """A stream that takes back what its reader has not used, and copies no bytes where it need not."""

    def __init__(self, read: Read) -> None:
        self._read, self._ready, self._step = read, deque[Buffer](), _FIRST_READ_BYTES
        self.position = 0
        # During `Chunks.offered`: where the decompressor may write its next chunk, which spares a copy.
        self.room: memoryview | None = None

    def has_more(self, wanted: int = 0) -> bool:
        if not self._ready and (data := self._read(max(wanted, self._step))):
            self._ready.append(data)
            self._step = min(4 * self._step, _READ_BYTES)  # Many readers want only a file's head.
        return bool(self._ready)

    def some(self, most: int) -> Buffer:
        """At least one byte. Raises EOFError at the end."""
        if not self.has_more(most):
            raise EOFError
        data = self._ready.popleft()
        if len(data) > most:
            self._ready.appendleft((data := memoryview(data))[most:])
            data = data[:most]
        self.position += len(data)
        return data

    def up_to(self, count: int) -> bytes:
        """Comes up short only at the end."""
        parts = []
        while count and self.has_more(count):
            parts.append(self.some(count))
            count -= len(parts[-1])
        return b"".join(parts)

    def exactly(self, count: int) -> bytes:
        if len(data := self.up_to(count)) < count:
            raise EOFError
        return data

    def give_back(self, *parts: Buffer) -> None:
        self._ready.extendleft(filter(None, reversed(parts)))
        self.position -= sum(map(len, parts))
