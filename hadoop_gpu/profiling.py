"""Where this process's time goes. Each moment is shared equally among the threads that are in a phase.

So the phases' times add up to the time in which any thread was busy, however they overlap. It costs a few
microseconds for each batch. A GPU is never made to wait, so a kernel counts for the phase that next needs a result.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeVar

PHASES = ("start-up", "read", "copy", "parse", "map", "combine", "sort", "emit", "reduce")
# These keep the device busy.
COMPUTING = ("parse", "map", "combine", "sort", "reduce")
COUNTER_GROUP = "hadoop_gpu profile"
_Item = TypeVar("_Item")

_lock, _thread = threading.Lock(), threading.local()
_busy: Counter[str] = Counter()
_seconds: dict[str, float] = dict.fromkeys((*PHASES, "computing", "start-up cpu"), 0.0)
_amounts: Counter[str] = Counter()
_imported = _since = time.perf_counter()
_restarted = 0.0


class phase:
    """A context in which this thread works on so many bytes. The innermost counts, and `None` is waiting."""

    __slots__ = ("_name", "_outer", "_size")

    def __init__(self, name: str | None, size: int = 0) -> None:
        self._name, self._size = name, size

    def __enter__(self) -> None:
        self._outer = _switch(self._name, self._size)

    def __exit__(self, *_: object) -> None:
        _switch(self._outer, 0)


def _switch(name: str | None, size: int) -> str | None:
    global _since
    old, _thread.phase = getattr(_thread, "phase", None), name
    with _lock:
        now, threads = time.perf_counter(), _busy.total()
        for each, count in _busy.items():
            if count:
                _seconds[each] += (now - _since) * count / threads
                _seconds["computing"] += (now - _since) * count * (each in COMPUTING)
        _since = now
        if old:
            _busy[old] -= 1
        if name:
            _busy[name] += 1
            _amounts[f"{name} bytes"] += size
    return old


def steps(name: str, items: Iterable[_Item]) -> Iterator[_Item]:
    """Counts the making of each item for that phase."""
    source, end = iter(items), object()
    while True:
        with phase(name):
            item = next(source, end)
        if item is end:
            return
        yield item  # type: ignore[misc]


def add(name: str, amount: int = 1) -> None:
    with _lock:
        _amounts[name] += amount


def end_start_up() -> None:
    """Only the first call counts."""
    if not _seconds["start-up cpu"]:
        _seconds["start-up"], _seconds["start-up cpu"] = age(), time.process_time()


def start_again() -> None:
    """Leaves all so far out of the profile."""
    global _restarted
    with _lock:
        _restarted = time.perf_counter()
        _seconds.update(dict.fromkeys(_seconds, 0.0))
        _amounts.clear()


def age() -> float:
    """The seconds since this process began, with those of the script that it replaced."""
    if _restarted:
        return time.perf_counter() - _restarted
    own = time.perf_counter() - _imported
    try:
        with open("/proc/self/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[19])
        return max(time.clock_gettime(time.CLOCK_BOOTTIME) - (ticks + 0.5) / os.sysconf("SC_CLK_TCK"), own)
    except (OSError, ValueError, IndexError):
        return own


def counters(side: str, is_first: bool, is_last: bool) -> dict[str, int]:
    """For Hadoop to add up over the map or the reduce tasks. The first and the last task also give their clocks."""
    lived, now = age(), time.time()
    with _lock:
        seconds = _seconds | {"task": lived, "cpu": time.process_time()}
        found = {"tasks": 1, **_amounts}
    seconds |= {"first began": now - lived} if is_first else {}
    seconds |= {"last began": now - lived, "last ended": now} if is_last else {}
    found |= {f"{name} us": round(value * 1e6) for name, value in seconds.items()}
    return {f"{side} {name}": amount for name, amount in found.items() if amount}
