"""Lets several threads inflate files, and decode the groups of binary ones, ahead of the workers."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from hadoop_gpu import profiling
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.storage.helpers import Helpers
from hadoop_gpu.threads import THREAD_NAME

_MOST_READY = 2
# If the workers have taken so many pieces with no wait, more threads on one file would only slow them.
_PIECES_AT_EASE = 8
_REUSED_BYTES = 30 << 20


class _Stretch:
    """A pending piece, or one that is ready as it is."""

    def __init__(self, number: int, lock: threading.Lock, weight: int = 0) -> None:
        self.number, self.weight, self.is_made = number, weight, False
        self.ready = deque[Piece | Exception]()
        # Each has its own, since waking every thread for every piece would crowd the interpreter's lock.
        self.taken = threading.Condition(lock)


class Decoder:
    """Puts a pending piece's own pieces in its place, and gives each as soon as it is made.

    A file may be far larger than memory, so later files cannot wait for it. Each piece comes with the number of its
    stretch of the input, and only the pieces of one stretch keep their order. A failure to read ends its stretch.
    """

    def __init__(self, pieces: Iterable[Piece], threads: int, memory: int) -> None:
        self._source, self._threads, self._memory = iter(pieces), threads, memory
        self._stretches: list[_Stretch] = []
        self._number = self._being_made = self._since_wait = 0
        self._following: Piece | Exception | None = None
        self._helpers = Helpers(threads, memory // 2, self._readers)
        self._lock, self._pool, self._is_closed = threading.Lock(), list[Any](), False
        self._made = threading.Condition(self._lock)

    def take(self, before: int) -> tuple[int, Piece | Exception] | None:
        """A piece of one of the stretches before that one. One thread at a time may call it.

        They take turns. If the earliest went first, the last files would wait, and then be left to a few threads.
        """
        while True:
            self._begin_more(before)
            with self._lock:
                if not (wanted := [each for each in self._stretches if each.number < before]):
                    return None
                if not (stretch := next((each for each in wanted if each.ready or each.is_made), None)):
                    self._since_wait = 0
                    self._made.wait()
                    continue
                piece = stretch.ready.popleft() if stretch.ready else None
                self._stretches.remove(stretch)
                if stretch.ready or not stretch.is_made:
                    self._stretches.append(stretch)
                self._since_wait += 1
                stretch.taken.notify()
            if piece is not None:
                return stretch.number, piece

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._stretches:
                self._stretches.pop().taken.notify()
            self._made.notify()
        self._helpers.close()
        for pool in self._pool:
            pool.shutdown(wait=False, cancel_futures=True)

    def _readers(self) -> int:
        return max(self._being_made, 1) if self._since_wait <= _PIECES_AT_EASE else 0

    def _begin_more(self, before: int) -> None:
        """Looks no further than the first piece that is ready as it is."""
        stretches = self._stretches
        while self._number < before and len(stretches) < self._threads + (self._threads > 1):
            if any(each.number == self._number for each in stretches):
                return
            if (piece := self._following or self._read()) is None:
                return
            self._following = None
            if isinstance(piece, Exception) or piece.pending is None:
                stretches.append(stretch := _Stretch(self._number, self._lock))
                stretch.ready.append(piece)
                stretch.is_made = True
            elif stretches and piece.size + sum(each.weight for each in stretches) > self._memory:
                self._following = piece
                return
            else:
                stretches.append(stretch := _Stretch(self._number + 1, self._lock, piece.size))
                self._number += 2
                self._begin(stretch, piece.pending)

    def _read(self) -> Piece | Exception | None:
        with self._helpers.lent():
            piece = _next_of(self._source)
        if isinstance(piece, Exception):
            self._source = iter(())
        if piece is not None:
            self._since_wait = 0
        return piece

    def _begin(self, stretch: _Stretch, pending: Iterator[Piece]) -> None:
        if not self._pool:
            from concurrent.futures import ThreadPoolExecutor

            self._pool.append(ThreadPoolExecutor(self._threads, THREAD_NAME))
            # Once glibc has freed so much at once it reuses smaller blocks, whose page faults would halve the speed.
            bytes(_REUSED_BYTES)
        with self._lock:
            self._being_made += 1
        self._pool[0].submit(self._make, stretch, pending)

    def _make(self, stretch: _Stretch, pending: Iterator[Piece]) -> None:
        room = max(self._memory // (self._threads + 1), stretch.weight)

        def may_go_on() -> bool:
            held = sum(each.size for each in stretch.ready if isinstance(each, Piece))
            return self._is_closed or (len(stretch.ready) < _MOST_READY and held < room)

        while not stretch.is_made and not self._is_closed:
            with self._helpers.lent(), profiling.phase("read"):
                piece = _next_of(pending, BaseException)
            with self._lock:
                stretch.ready.extend(() if piece is None else [piece])
                stretch.is_made, piece = not isinstance(piece, Piece), None
                self._being_made -= stretch.is_made
                self._made.notify()
                stretch.taken.wait_for(lambda: stretch.is_made or may_go_on())


def _next_of(pieces: Iterator[Piece], caught: Any = Exception) -> Piece | Exception | None:
    try:
        return next((piece for piece in pieces if piece.size or piece.pending), None)
    except caught as error:
        return error
