"""What a user declares: a function, the records it takes and the pairs it gives."""

import dis
import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.plan import parameters
from hadoop_gpu.settings import Settings

_MAX_COUNTERS = 40
_NUMBERS: dict[Any, type] = {int: int, float: float, list[int]: int, list[float]: float}
Combine = str | Callable[[Any, Any], Any] | None
Reduce = Callable[[Any, Any], Iterable[tuple[Any, Any]]] | None


class Lines:
    """Each record is a line: a read-only array of bytes, without its terminator."""


class Rows:
    """Each record is the numbers in a row of a table: a read-only array of float64.

    A whole number that float64 cannot hold, such as a long id, makes the record a bad one. With
    `round_integers` it becomes the nearest float.
    """

    def __init__(self, *, round_integers: bool = False) -> None:
        self._round_integers = round_integers


class IdentifiedRows(Rows):
    """For batch mappers, and private: a batch is `(rows, ids)`, with the ids as `(text, starts, ends)`."""


class Job:
    """A mapper with its declarations. It is made by a decorator, and has nothing public."""

    def __init__(
        self,
        per_record: bool,
        input: Any,
        key: Any,
        value: Any,
        combine: Combine,
        reduce: Reduce,
        order: str,
        counters: Sequence[str],
        function: Any,
    ) -> None:
        if not isinstance(function, FunctionType):
            raise Error(f"a mapper must be a plain Python function, not {type(function).__name__}")
        self._function, self._name, self._per_record = function, function.__name__, per_record
        self._takes_rows, self._key, self._value = isinstance(input, Rows), key, value
        self._takes_ids = isinstance(input, IdentifiedRows)
        self._rounds_integers = isinstance(input, Rows) and input._round_integers
        self._number = next((number for kind, number in _NUMBERS.items() if value == kind), None)
        self._is_vector = value in (list[int], list[float])
        self._combine, self._reduce, self._order, self._counters = combine, reduce, order, tuple(counters)
        # Such a job needs no sort: its totals are a table with a row for each key.
        self._is_tabular = key is int and isinstance(combine, str) and reduce is None and order == "key"
        self._makes_runs = not self._is_tabular
        self._allows_tabs = value is None
        self._is_snapshot = False
        self.__doc__ = function.__doc__
        if problem := _problem_with_function(function) or self._problem_with(input, counters):
            raise Error(
                f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}: {self._name}: {problem}"
            )
        self._parameters = parameters.declared(function)
        # Nothing runs between the loading of a job's file, or of a shipped job, and its use.
        self._declared_globals = None
        if not function.__globals__.get("__name__", "").startswith("hadoop_gpu"):
            from hadoop_gpu.plan import job_globals

            self._declared_globals = job_globals.record(function, (combine, reduce))
        if per_record and any(each.kind is parameters.FILE for each in self._parameters.values()):
            raise Error(f"{self._name}: compiled code cannot open a Path; use an array, or a batch mapper")

    @property
    def _is_uncombined(self) -> bool:
        """Whether every pair that it emits is kept."""
        return self._makes_runs and not self._combine

    def _bind(
        self,
        given: Mapping[str, Any],
        data_names: Sequence[str] | None = None,
        settings: Settings | None = None,
    ) -> dict[str, Any]:
        settings = settings or Settings()
        settings = settings._replace(round_integers=settings.round_integers or self._rounds_integers)
        return parameters.bind(self._name, self._parameters, given, data_names, settings)

    def _problem_with(self, input: Any, counters: Sequence[str]) -> str | None:
        if not isinstance(input, Lines | Rows):
            return "input must be hg.Lines() or hg.Rows()"
        if self._takes_ids and self._per_record:
            return "only a batch mapper can take rows with their ids"
        if self._key not in (int, bytes):
            return "key must be int or bytes"
        if not self._number and self._value not in (bytes, None):
            return "value must be int, float, list[int], list[float], bytes or None"
        if self._combine not in ("sum", "min", "max", None) and not isinstance(self._combine, FunctionType):
            return "combine must be 'sum', 'min', 'max', a function of two values, or None"
        if self._combine and not self._number:
            return "only numbers can be combined; other values need `reduce`"
        if self._reduce is not None and not callable(self._reduce):
            return "reduce must be a function of (key, values)"
        if self._order not in ("key", "total", "input"):
            return "order must be 'key', 'total' or 'input'"
        if self._order == "input" and (self._combine or self._reduce):
            return "pairs that keep the input's order cannot be combined or reduced"
        if isinstance(counters, str) or len(counters) > _MAX_COUNTERS:
            return f"counters must be a list of at most {_MAX_COUNTERS} names"
        if not all(re.fullmatch(r"\w[\w .-]{0,62}\w|\w", name, re.ASCII) for name in counters):
            return "a counter's name is at most 64 letters, digits, spaces, dots, dashes and underscores"
        return None


def _problem_with_function(function: FunctionType) -> str | None:
    if inspect.isgeneratorfunction(function):
        return "a mapper cannot yield; call out.emit(key, value)"
    if not 2 <= function.__code__.co_argcount == len(inspect.signature(function).parameters):
        return "a mapper takes (record, out) and then its parameters, with no * or **"
    if _only_returns(function):
        return "what a mapper returns is dropped; call out.emit(key, value)"
    return None


def _only_returns(function: FunctionType) -> bool:
    """Whether it returns a value, and never names its output."""
    steps, out = list(dis.get_instructions(function)), function.__code__.co_varnames[1]
    names = {
        name for step in steps for name in (step.argval if type(step.argval) is tuple else [step.argval])
    }
    return out not in names and any(
        step.argrepr != "None"
        if step.opname == "RETURN_CONST"
        else before.argrepr != "None" or step.is_jump_target
        for before, step in itertools.pairwise(steps)
        if step.opname in ("RETURN_CONST", "RETURN_VALUE")
    )


def mapper(
    *,
    input: Lines | Rows,
    key: type,
    value: Any,
    combine: Combine = None,
    reduce: Reduce = None,
    order: str = "key",
    counters: Sequence[str] = (),
) -> Callable[[Callable[..., None]], Job]:
    """Makes a job of `function(record, out, parameter...)`, which is compiled and run for each record."""
    return functools.partial(Job, True, input, key, value, combine, reduce, order, counters)


def batch_mapper(
    *,
    input: Lines | Rows,
    key: type,
    value: Any,
    combine: Combine = None,
    reduce: Reduce = None,
    order: str = "key",
    counters: Sequence[str] = (),
) -> Callable[[Callable[..., None]], Job]:
    """Makes a job of `function(batch, out, parameter...)`, ordinary Python that gets arrays on the device."""
    return functools.partial(Job, False, input, key, value, combine, reduce, order, counters)
