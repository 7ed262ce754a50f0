"""Messages and progress on stderr."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from hadoop_gpu.devices import building
from hadoop_gpu.threads import THREAD_NAME

_TERMINAL_INTERVAL, _LOG_INTERVAL = 0.1, 10.0
# In seconds: how long a run stays silent, and how often its line is then drawn.
_PATIENCE, _TICK = 2.0, 0.25
_NOTEBOOK_COLUMNS = 100
_writing = threading.RLock()
# A fork must not begin while another thread holds the lock of stderr's buffer.
os.register_at_fork(
    before=_writing.acquire, after_in_parent=_writing.release, after_in_child=_writing.release
)


class Console:
    def __init__(self, verbose: bool | None) -> None:
        """True shows every message, and False only warnings. None adds one passing line while `running` lasts."""
        self._verbose = verbose
        self._last_shown = time.monotonic()
        self._status, self._is_running = "", False
        # What the status was before kernels had to be compiled.
        self._interrupted: str | None = None
        # The length of the line that the next one replaces.
        self._drawn = 0

    def say(self, text: str) -> None:
        self._status = text
        if self._verbose:
            self._print(text)

    def warn(self, text: str) -> None:
        self._print(f"warning: {text}")

    def progress(self, text: str, at_once: bool = False) -> None:
        """In a terminal or a notebook, a line that the next one replaces. In a log, an occasional line."""
        self._status = text
        if not self._verbose:
            return
        is_watched = _is_watched()
        if at_once or time.monotonic() - self._last_shown >= (
            _TERMINAL_INTERVAL if is_watched else _LOG_INTERVAL
        ):
            self._last_shown = time.monotonic()
            (self._draw if is_watched else self._print)(text)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Spans one call of the user's. It may be nested, and leaves no line of progress behind."""
        if self._is_running:
            yield
            return
        self._status, self._is_running, ended = "Starting", True, threading.Event()
        # A thread, because nothing reports while a kernel compiles or Hadoop starts.
        clock = threading.Thread(target=self._tick, args=(ended,), name=THREAD_NAME, daemon=True)
        try:
            if self._verbose is None and _is_watched():
                clock.start()
            with building.watched(self._compiling):
                yield
        finally:
            self._is_running = False
            ended.set()
            if clock.is_alive():
                clock.join()
            self._draw("")

    def _compiling(self, text: str) -> None:
        """Takes "" at the end."""
        if text:
            self._interrupted = self._status if self._interrupted is None else self._interrupted
            self.progress(text, at_once=_is_watched())
        elif self._interrupted is not None:
            self._status, self._interrupted = self._interrupted, None

    def _tick(self, ended: threading.Event) -> None:
        began = time.monotonic()
        ended.wait(_PATIENCE)
        while not ended.is_set():
            minutes, seconds = divmod(int(time.monotonic() - began), 60)
            self._draw(f"[{minutes}:{seconds:02}] {self._status}")
            ended.wait(_TICK)

    def _print(self, text: str) -> None:
        with _writing:
            self._draw("")
            print(text, file=sys.stderr, flush=True)

    def _draw(self, text: str) -> None:
        """Spaces erase the last line, because a notebook has no code for that."""
        with _writing, contextlib.suppress(OSError, ValueError):  # A run outlives its terminal.
            if text or self._drawn:
                text = text.partition("\n")[0][: _columns() - 1]
                # In a terminal, whatever is printed next starts the line. Some notebooks would hide it at once.
                ending = "" if text and _is_notebook() else "\r"
                sys.stderr.write(f"\r{text.ljust(self._drawn)}{ending}")
                sys.stderr.flush()
                self._drawn = len(text)


def _is_notebook() -> bool:
    return any(kind.__module__.startswith("ipykernel.") for kind in type(sys.stderr).__mro__)


def _is_watched() -> bool:
    return _is_notebook() or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def _columns() -> int:
    """A line that wraps could not be replaced."""
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or _NOTEBOOK_COLUMNS
    except (OSError, ValueError):
        return _NOTEBOOK_COLUMNS
