"""Gives a time limit to the calls of a library that would wait for ever on a machine that has fallen silent."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from hadoop_gpu.storage.base import Unreachable

_Result = TypeVar("_Result")


class Deadline:
    """A late call is abandoned, not cancelled, so it must be harmless if it takes effect much later."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._abandoned: threading.Thread | None = None

    def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Refuses at once while an abandoned call is still waiting."""
        results, errors = list[_Result](), list[BaseException]()

        def run() -> None:
            try:
                results.append(function(*arguments))
            except BaseException as error:
                errors.append(error)

        if not (self._abandoned and self._abandoned.is_alive()):
            (thread := threading.Thread(target=run, daemon=True)).start()
            thread.join(self._seconds)
            if errors:
                raise errors.pop()
            if results:
                return results.pop()
            self._abandoned = thread
        raise Unreachable(f"there was no answer in {self._seconds:g} s")
