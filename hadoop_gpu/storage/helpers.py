"""The threads that a reader may borrow, to inflate several segments of one file at once."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

from hadoop_gpu.threads import THREAD_NAME

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_USUAL_TEXT_BYTES, _LEAST_TEXT_BYTES, _MOST_TEXT_BYTES = 24 << 20, 16 << 20, 128 << 20
_lent = threading.local()


class Helpers:
    def __init__(self, threads: int = 1, memory: int = 0, readers: Callable[[], int] = lambda: 1) -> None:
        """The segments' text stays within `memory`. `readers` counts the files that share it and must hurry."""
        self._threads, self._readers, self._pool = threads, readers, list[Any]()
        # A segment with more text than this is given up, and read in order.
        self.most_text = min(max(memory // (threads + 2), _LEAST_TEXT_BYTES), _MOST_TEXT_BYTES, memory // 3)
        self._segments = min(threads + 1, memory // max(self.most_text, 1) - 1) if threads > 1 else 1
        self._lock = threading.Lock()

    def count(self) -> int:
        """How many threads one file may use now."""
        return max(min(self._ahead(), self._threads // max(self._readers(), 1)), 1)

    def segment_bytes(self, packed: int, text: int) -> int:
        """How much of a file to put in a segment, if so many of its bytes have held so much text."""
        return max(min(self.most_text // 3, _USUAL_TEXT_BYTES) * packed // max(text, 3 * packed, 1), 1 << 10)

    def map(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Generator[_Result, None, None]:
        """The items are taken, and the results are given, on the caller's thread and in order."""
        under_way = deque[Any]()
        try:
            for item in items:
                if not under_way and self._ahead() < 2:
                    yield work(item)
                    continue
                under_way.append(self._submit(work, item))
                if under_way[0].done():  # Or the next stage would have no work until this one is full.
                    yield under_way.popleft().result()
                while under_way and len(under_way) >= self._ahead():
                    yield under_way.popleft().result()
            while under_way:
                yield under_way.popleft().result()
        finally:
            for future in under_way:
                future.cancel()

    def close(self) -> None:
        for pool in self._pool:
            pool.shutdown(wait=False, cancel_futures=True)

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Readers find them through their thread, since a file is opened before anyone knows who will read it."""
        before, _lent.helpers = helpers(), self
        try:
            yield
        finally:
            _lent.helpers = before

    def _ahead(self) -> int:
        readers = self._readers()
        return self._segments // readers if readers else 1

    def _submit(self, work: Callable[[Any], Any], item: Any) -> Any:
        with self._lock:
            if not self._pool:
                from concurrent.futures import ThreadPoolExecutor

                self._pool.append(ThreadPoolExecutor(self._threads, THREAD_NAME))
        return self._pool[0].submit(work, item)


_NONE = Helpers()


def helpers() -> Helpers:
    """Those that are lent to this thread."""
    return getattr(_lent, "helpers", _NONE)
