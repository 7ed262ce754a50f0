"""Lets several threads decode the groups of binary files ahead of the workers."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.wsp.loading import THREAD_NAME


def decoded_ahead(pieces: Iterable[Piece], threads: int, memory: int) -> Iterator[Piece]:
    """Puts a pending piece's own pieces in its place. Those past a thread's share of `memory` wait for their turn."""
    pool: Any = None
    under_way: deque[tuple[Any, Iterator[Piece]]] = deque()

    def begin(pending: Iterator[Piece]) -> list[Piece]:
        ready, room = [], memory // (threads + 1)
        while room > 0 and (piece := next(pending, None)):
            ready.append(piece)
            room -= piece.size
        return ready

    def drain(left: int) -> Iterator[Piece]:
        while len(under_way) > left:
            begun, rest = under_way.popleft()
            yield from begun.result()
            yield from rest

    try:
        for piece in pieces:
            if piece.pending is None:
                yield from drain(0)
                yield piece
                continue
            if pool is None:
                from concurrent.futures import ThreadPoolExecutor

                pool = ThreadPoolExecutor(threads, THREAD_NAME)
            under_way.append((pool.submit(begin, piece.pending), piece.pending))
            yield from drain(threads)
        yield from drain(0)
    finally:
        if pool:
            pool.shutdown(wait=False, cancel_futures=True)
