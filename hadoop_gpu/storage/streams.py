"""Bytes that can only be read in order."""

import io
from collections.abc import Callable, Iterator

# Returns about that many bytes. It returns none only at the end.
Read = Callable[[int], bytes]
# What a file holds is told from so many of its first bytes.
TOP_BYTES = 4096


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
