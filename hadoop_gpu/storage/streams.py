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


def reader_of(chunks: Iterator[bytes]) -> Read:
    ready = io.BytesIO()

    def read(count: int) -> bytes:
        nonlocal ready
        while not (data := ready.read(count)) and (chunk := next(chunks, None)) is not None:
            ready = io.BytesIO(chunk)
        return data

    return read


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
