"""Messages and progress on stderr."""

import sys
import time

_TERMINAL_INTERVAL, _LOG_INTERVAL = 0.1, 10.0


class Console:
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._on_terminal = sys.stderr.isatty()
        self._last_shown = time.monotonic()

    def say(self, text: str) -> None:
        if self._verbose:
            print("\x1b[K" * self._on_terminal + text, file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        print("\x1b[K" * self._on_terminal + f"warning: {text}", file=sys.stderr, flush=True)

    def progress(self, text: str, at_once: bool = False) -> None:
        """On a terminal, a line that the next one replaces. In a log, an occasional line."""
        interval = _TERMINAL_INTERVAL if self._on_terminal else _LOG_INTERVAL
        if self._verbose and (at_once or time.monotonic() - self._last_shown >= interval):
            self._last_shown = time.monotonic()
            print(
                "\x1b[K" * self._on_terminal + text,
                end="\r" if self._on_terminal else "\n",
                file=sys.stderr,
                flush=True,
            )
