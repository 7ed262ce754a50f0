"""What a task needs from the protocol that it runs under."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from hadoop_gpu.errors import Error
from hadoop_gpu.task.failure import PARENT_GONE

COUNTER_GROUP = "hadoop_gpu"
JOB_COUNTER_GROUP = "hadoop_gpu job"
# Each task names the commonest cause of its interpreted records.
INTERPRETED_GROUP = "hadoop_gpu interpreted"


class Host(Protocol):
    # Whether `emit` carries any bytes.
    is_binary: bool

    def write_lines(self, lines: Any) -> None:
        """Emits pairs that are spelled as `key TAB value` lines, in any buffer."""

    def emit(self, pairs: Iterable[tuple[bytes, bytes]]) -> None: ...

    def count(self, group: str, name: str, amount: int) -> None: ...

    def status(self, text: str) -> None:
        """Also tells Hadoop that the task is alive. Any thread may call it."""


def as_pairs(lines: Any) -> list[tuple[bytes, bytes]]:
    return [line.partition(b"\t")[::2] for line in bytes(lines).splitlines()]


def take_stdout() -> int:
    """Returns a private copy of standard output. What job code prints from now on reaches stderr."""
    private = os.dup(1)
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr
    return private


class Heartbeat:
    """Keeps Hadoop from ending a task that is busy, until one batch has taken so long that it must be a hang."""

    def __init__(
        self, host: Host, configuration: Mapping[str, str], limit: int, give_up: Callable[[str], None]
    ) -> None:
        timeout = int(configuration.get("mapreduce.task.timeout") or 0) / 1000
        self._interval = min(timeout / 6, 10) if timeout > 0 else 10
        self._host, self._limit, self._give_up = host, limit, give_up
        self._bytes, self._last_progress = 0, time.monotonic()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)
        # In a shell pipeline nobody listens, and the input may rightly be slow.
        self._under_hadoop = configuration.get("mapreduce.task.partition") is not None

    def __enter__(self) -> "Heartbeat":
        if self._under_hadoop:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        if self._under_hadoop:
            self._thread.join()
            self._report()

    def advance(self, size: int) -> None:
        self._bytes += size
        self._last_progress = time.monotonic()

    def _report(self) -> None:
        self._host.status(f"{self._bytes / 1e6:.0f} MB done")

    def _beat(self) -> None:
        while not self._stopped.wait(self._interval):
            if self._limit and time.monotonic() - self._last_progress > self._limit:
                self._give_up(
                    f"no batch has ended for {self._limit} s (hadoop_gpu.batch.timeout); the task hangs"
                )
            try:
                self._report()
            except (Error, OSError):
                self._give_up(PARENT_GONE)
