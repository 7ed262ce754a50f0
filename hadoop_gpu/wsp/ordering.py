"""Works on several items at once, and gives the results in the items' order."""

import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from hadoop_gpu.profiling import phase

_Result = TypeVar("_Result")
# How many of an item's results may wait to be taken.
_MOST_WAITING = 2
_END = object()


class _Abandoned(BaseException):
    """Nobody wants the results any more."""


def in_order(
    work: Callable[[Any, Callable[[_Result], None]], None], items: Iterable[Any], threads: int
) -> Iterator[_Result]:
    """`work(item, give)` may give any number of results. Even one thread works ahead, while the caller takes them."""
    from concurrent.futures import Future, ThreadPoolExecutor

    under_way: deque[tuple[Future[None], queue.SimpleQueue[Any], threading.Semaphore]] = deque()
    is_over = threading.Event()

    def run(item: Any, results: queue.SimpleQueue[Any], room: threading.Semaphore) -> None:
        def give(result: _Result) -> None:
            with phase(None):
                room.acquire()
            if is_over.is_set():
                raise _Abandoned
            results.put(result)

        try:
            work(item, give)
        finally:
            results.put(_END)

    def oldest() -> Iterator[_Result]:
        future, results, room = under_way[0]
        while True:
            with phase(None):
                result = results.get()
            if result is _END:
                break
            room.release()
            yield result
        future.result()
        under_way.popleft()

    with ThreadPoolExecutor(threads) as pool:
        try:
            for item in items:
                channel = queue.SimpleQueue[Any](), threading.Semaphore(_MOST_WAITING)
                under_way.append((pool.submit(run, item, *channel), *channel))
                if len(under_way) > threads:
                    yield from oldest()
            while under_way:
                yield from oldest()
        finally:
            is_over.set()
            for future, _, room in under_way:
                future.cancel()
                room.release()


def each_in_order(
    work: Callable[[Any], list[_Result]], items: Iterable[Any], threads: int
) -> Iterator[_Result]:
    """For work that returns its results. A single item needs no thread."""
    rest = iter(items)
    first = list(itertools.islice(rest, 2))
    if len(first) < 2:
        lists: Iterator[list[_Result]] = map(work, first)
    else:
        lists = in_order(lambda item, give: give(work(item)), itertools.chain(first, rest), threads)
    for results in lists:
        yield from results
