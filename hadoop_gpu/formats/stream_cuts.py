"""Gathers a stream into buffers of whole records.

Many threads do so at once. So the copies are NumPy's, which leave the interpreter free, and the buffers are used
again, since new memory takes about as long to fault in as gzip takes to inflate.
"""

import contextlib
import mmap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hadoop_gpu.formats.boundaries import MAX_RECORD_BYTES
from hadoop_gpu.storage.streams import Chunks, Read

_READ_BYTES, _HUGE_PAGE = 4 << 20, 2 << 20


class _Lease:
    """Gives a buffer back once no array looks at it."""

    def __init__(self, buffer: mmap.mmap, idle: list[mmap.mmap]) -> None:
        self.buffer, self._idle = buffer, idle
        self.__array_interface__ = np.frombuffer(buffer, np.uint8).__array_interface__

    def __del__(self) -> None:
        self._idle.append(self.buffer)


class StreamCutter:
    def __init__(self, size: int) -> None:
        self.size, self._idle = size, list[mmap.mmap]()

    def cut(
        self, first: bytes, read: Read, whole_records: Callable[[Any], int], too_long: Callable[[], Exception]
    ) -> Iterator[np.ndarray]:
        """`first` has been read already. `whole_records` takes a full buffer, and says where to cut it, or 0."""
        left, wanted, ended = [np.frombuffer(first, np.uint8)] * bool(first), self.size, False
        while left or not ended:
            lease, filled = self._lease(wanted), 0
            text = np.asarray(lease)
            while filled < wanted and (left or not ended):
                more = left.pop() if left else _next_bytes(read, text[filled:])
                ended |= not len(more)
                count = min(len(more), wanted - filled)
                text[filled : (filled := filled + count)] = more[:count]  # NumPy skips a copy onto itself.
                left += [more[count:]] * (count < len(more))
            cut = filled if ended and not left else whole_records(lease.buffer)
            left += [text[cut:filled].copy()] * (cut < filled)
            if cut:
                # A short text must not keep a whole buffer.
                yield text[:cut] if 2 * cut > wanted else text[:cut].copy()
                wanted = self.size
            elif filled and wanted > MAX_RECORD_BYTES:
                raise too_long()
            else:
                wanted = min(wanted * 2, MAX_RECORD_BYTES + 4096)

    def _lease(self, size: int) -> _Lease:
        idle = self._idle if size == self.size else []
        with contextlib.suppress(IndexError):
            return _Lease(idle.pop(), idle)
        buffer = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        if size >= _HUGE_PAGE:
            with contextlib.suppress(OSError, AttributeError):
                buffer.madvise(mmap.MADV_HUGEPAGE)
        return _Lease(buffer, idle)


def _next_bytes(read: Read, room: np.ndarray) -> np.ndarray:
    data = read.offered(room.data) if isinstance(read, Chunks) else read(min(len(room), _READ_BYTES))
    return np.frombuffer(data, np.uint8)
