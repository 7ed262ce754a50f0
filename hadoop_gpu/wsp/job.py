"""What a user declares: a function, the records it takes and the pairs it gives."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.wsp import parameters

_MAX_COUNTERS = 40
_VALUES: dict[Any, tuple[type, bool]] = {
    int: (int, False),
    float: (float, False),
    list[int]: (int, True),
    list[float]: (float, True),
}


class Lines:
    """Each record is a line: a read-only array of bytes, without its terminator."""


class Rows:
    """Each record is the numbers in a row of a table: a read-only array of float64."""


class Job:
    """A mapper with its declarations. It is made by a decorator, and has nothing public."""

    def __init__(
        self,
        function: Any,
        *,
        per_record: bool,
        input: Any,
        key: Any,
        value: Any,
        combine: str,
        counters: Sequence[str],
    ) -> None:
        if not isinstance(function, FunctionType):
            raise Error(f"a mapper must be a plain Python function, not {type(function).__name__}")
        self._function, self._name, self._per_record = function, function.__name__, per_record
        code = function.__code__
        problem = _problem_with(function, input, key, value, combine, counters)
        if problem:
            raise Error(f"{code.co_filename}:{code.co_firstlineno}: {self._name}: {problem}")
        self._takes_rows = isinstance(input, Rows)
        self._number, self._is_vector = _VALUES[value]
        self._combine, self._counters = combine, tuple(counters)
        self._parameters = parameters.declared(function)
        if per_record and any(each.kind is parameters.FILE for each in self._parameters.values()):
            raise Error(f"{self._name}: compiled code cannot open a Path; use an array, or a batch mapper")
        self.__doc__ = function.__doc__

    def _bind(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return parameters.bind(self._name, self._parameters, given)


def _problem_with(
    function: FunctionType, input: Any, key: Any, value: Any, combine: str, counters: Sequence[str]
) -> str | None:
    if not isinstance(input, Lines | Rows):
        return "input must be hg.Lines() or hg.Rows()"
    if key is not int:
        return "key must be int"
    if not any(value == known for known in _VALUES):
        return "value must be int, float, list[int] or list[float]"
    if combine not in ("sum", "min", "max"):
        return "combine must be 'sum', 'min' or 'max'"
    if isinstance(counters, str) or len(counters) > _MAX_COUNTERS:
        return f"counters must be a list of at most {_MAX_COUNTERS} names"
    if not all(re.fullmatch(r"\w[\w .-]{0,62}\w|\w", name, re.ASCII) for name in counters):
        return "a counter's name is at most 64 letters, digits, spaces, dots, dashes and underscores"
    if inspect.isgeneratorfunction(function):
        return "a mapper cannot yield; call out.emit(key, value)"
    if function.__code__.co_argcount < 2 or function.__code__.co_argcount != len(
        inspect.signature(function).parameters
    ):
        return "a mapper takes (record, out) and then its parameters, with no * or **"
    return None


def mapper(
    *, input: Lines | Rows, key: type, value: Any, combine: str, counters: Sequence[str] = ()
) -> Callable[[Callable[..., None]], Job]:
    """Makes a job of `function(record, out, parameter...)`, which is compiled and run once per record."""
    return functools.partial(
        Job, per_record=True, input=input, key=key, value=value, combine=combine, counters=counters
    )


def batch_mapper(
    *, input: Lines | Rows, key: type, value: Any, combine: str, counters: Sequence[str] = ()
) -> Callable[[Callable[..., None]], Job]:
    """Makes a job of `function(batch, out, parameter...)`, ordinary Python that gets arrays on the device."""
    return functools.partial(
        Job, per_record=False, input=input, key=key, value=value, combine=combine, counters=counters
    )
