"""Brings pieces' bytes into a GPU's memory ahead of the kernels, with many reading threads."""

import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.threads import THREAD_NAME

_PIECES_AHEAD = 3
# A stream's pieces are small, and too few threads would copy them whole.
_CHUNK_BYTES, _STREAM_CHUNK_BYTES = 32 << 20, 16 << 20
# So many fill the GPU's bus from a local file.
MAX_READERS = 15


class _Chunk:
    def __init__(self, piece: Piece, text: Array, start: int, stop: int) -> None:
        self.piece, self.text, self.start, self.stop = piece, text, start, stop
        self.error: BaseException | None = None
        self.done = threading.Event()

    def load(self) -> None:
        try:
            part = self.text.part(self.start, self.stop)
            part.device.fill(part, self.piece.read, self.start)
        except BaseException as error:
            self.error = error
        self.done.set()


def load_ahead(
    device: Device, pieces: Iterable[Piece], threads: int, reads_ahead: Callable[[], bool]
) -> Generator[tuple[Piece, Array], None, None]:
    waiting: queue.SimpleQueue[_Chunk | None] = queue.SimpleQueue()
    readers: list[threading.Thread] = []
    under_way: deque[list[_Chunk]] = deque()

    def read() -> None:
        while chunk := waiting.get():
            chunk.load()
            del chunk  # Or an idle thread would keep the piece's memory.

    def oldest() -> tuple[Piece, Array]:
        chunks = under_way.popleft()
        for chunk in chunks:
            chunk.done.wait()
            if chunk.error:
                raise chunk.error
        return chunks[0].piece, chunks[0].text

    try:
        for piece in pieces:
            text = device.empty(piece.size, np.uint8)
            device.synchronize()  # A kernel may still be using the memory just taken from the pool.
            # The last takes the rest, since a very small one would be copied in a way that stalls the others.
            step = _STREAM_CHUNK_BYTES if piece.holds_bytes and piece.offset is not None else _CHUNK_BYTES
            starts = range(0, max(piece.size - step // 4, 1), step)
            under_way.append(
                [_Chunk(piece, text, *ends) for ends in itertools.pairwise([*starts, piece.size])]
            )
            for chunk in under_way[-1]:
                waiting.put(chunk)
                if len(readers) < min(threads, MAX_READERS):
                    readers.append(threading.Thread(target=read, name=THREAD_NAME, daemon=True))
                    readers[-1].start()
            has_come = all(chunk.done.is_set() for chunk in under_way[0])
            if has_come or len(under_way) > _PIECES_AHEAD * reads_ahead():
                yield oldest()
        while under_way:
            yield oldest()
    finally:
        for _ in readers:
            waiting.put(None)
        for reader in readers:
            reader.join()
