"""What a user declares: a function, the records it takes and the pairs it gives."""

import dis
import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

from hadoop_gpu.api import named_jobs
from hadoop_gpu.columns.batch import VALUE
from hadoop_gpu.columns.schema import parse_schema
from hadoop_gpu.columns.types import BYTES, FLOAT, INT, Type
from hadoop_gpu.errors import Error
from hadoop_gpu.operators.aggregates import OWN, Aggregate
from hadoop_gpu.operators.job_code import Functions
from hadoop_gpu.operators.mapper import MapStep
from hadoop_gpu.plan.job import Job
from hadoop_gpu.plan.steps import Plan, Read, Write

_MAX_COUNTERS = 40
ROW = Type(FLOAT.name, 0)
_TYPES: dict[Any, Type | None] = {
    int: INT,
    float: FLOAT,
    list[int]: Type(INT.name, 0),
    list[float]: ROW,
    bytes: BYTES,
    None: None,
}
_REFUSED_FLOATS = {"sum": "infinite", "min": "nan", "max": "nan"}
# The `value` of a job that declares none, and so emits named fields.
NAMED: Any = type("Named", (), {"__repr__": lambda self: "named fields"})()
Key = type | str | Sequence[str] | None
Combine = str | Callable[[Any, Any], Any] | Mapping[str, Any] | None
Reduce = Callable[[Any, Any], Iterable[tuple[Any, Any]]] | None


class Lines:
    """Each record is a line: a read-only array of bytes, without its terminator."""

    _read = Read("lines")


class Rows:
    """Each record is the numbers in a row of a table: a read-only array of float64.

    A whole number that float64 cannot hold, such as a long id, makes the record a bad one. With
    `round_integers` it becomes the nearest float.
    """

    def __init__(self, *, round_integers: bool = False) -> None:
        self._read = Read("rows", round_integers)


class Table:
    """Each record is a row, whose columns are read as `row.name` or `row["Any name"]`.

    `schema` gives types in Hive's names, as in "id bigint, price decimal(10,2)". It overrides those of the columns
    that it names. If the files have no header, it names every column in order.
    """

    def __init__(self, schema: str | None = None) -> None:
        parse_schema(schema or "")
        self._read = Read("table", schema=schema or "")


def mapper(
    *,
    input: Lines | Rows | Table,
    key: Key = None,
    value: Any = NAMED,
    combine: Combine = None,
    reduce: Reduce = None,
    order: str = "key",
    counters: Sequence[str] = (),
) -> Callable[[Callable[..., None]], Job]:
    """Makes a job of `function(record, out, parameter...)`, which is compiled and run for each record."""
    return functools.partial(_declare, "compiled", input, key, value, combine, reduce, order, counters)


def batch_mapper(
    *,
    input: Lines | Rows | Table,
    key: Key = None,
    value: Any = NAMED,
    combine: Combine = None,
    reduce: Reduce = None,
    order: str = "key",
    counters: Sequence[str] = (),
) -> Callable[[Callable[..., None]], Job]:
    """Makes a job of `function(batch, out, parameter...)`, ordinary Python that gets arrays on the device."""
    return functools.partial(_declare, "batch", input, key, value, combine, reduce, order, counters)


def _declare(
    kind: str, input: Any, key: Any, value: Any, combine: Combine, reduce: Reduce, order: str, counters: Sequence[str],
    function: Any,
) -> Job:  # fmt: skip
    if not isinstance(function, FunctionType):
        raise Error(f"a mapper must be a plain Python function, not {type(function).__name__}")
    name, code = function.__name__, function.__code__
    of_output = (
        named_jobs.problem_with(key, combine, reduce, order)
        if value is NAMED
        else _problem_with_pairs(key, value, combine, reduce, order)
    )
    if problem := _problem_with_function(function) or _problem_with(input, order, counters) or of_output:
        raise Error(f"{code.co_filename}:{code.co_firstlineno}: {name}: {problem}")
    step = MapStep(
        kind,
        ROW if isinstance(input, Rows) else BYTES,
        INT if key is int else BYTES,
        None,
        "",
        tuple(counters),
    )
    if value is NAMED:
        grouping, combiners = named_jobs.grouping_of(key, combine)
        order = order if key else "key" if combine else "input"
        plan = Plan(name, input._read, step._replace(fields=()), (), order, False, Write(), grouping=grouping)
        job = Job(plan, Functions(function, combiners))
    else:
        values, how = _TYPES[value], combine if isinstance(combine, str) else OWN
        step = step._replace(
            value=values, refuses=_REFUSED_FLOATS.get(how, "") if values and values.item == FLOAT else ""
        )
        aggregates = (Aggregate(VALUE, VALUE, how, values),) if combine and values else ()
        plan = Plan(
            name, input._read, step, aggregates, order, reduce is not None, Write(allows_tabs=value is None)
        )
        job = Job(plan, Functions(function, None if isinstance(combine, str) else combine, reduce))
    if kind == "compiled" and "Path" in dict(job._plan.parameters).values():
        raise Error(f"{name}: compiled code cannot open a Path; use an array, or a batch mapper")
    return job


def _problem_with_pairs(key: Any, value: Any, combine: Combine, reduce: Reduce, order: str) -> str | None:
    if key not in (int, bytes):
        return "key must be int or bytes; to group by named fields, declare no `value`"
    if value not in list(_TYPES):
        return "value must be int, float, list[int], list[float], bytes or None"
    if combine not in ("sum", "min", "max", None) and not isinstance(combine, FunctionType):
        return "combine must be 'sum', 'min', 'max', a function of two values, or None"
    if combine and value in (bytes, None):
        return "only numbers can be combined; other values need `reduce`"
    if reduce is not None and not callable(reduce):
        return "reduce must be a function of (key, values)"
    if order == "input" and (combine or reduce):
        return "pairs that keep the input's order cannot be combined or reduced"
    return None


def _problem_with(input: Any, order: str, counters: Sequence[str]) -> str | None:
    if not isinstance(input, Lines | Rows | Table):
        return "input must be hg.Table(), hg.Lines() or hg.Rows()"
    if order not in ("key", "total", "input"):
        return "order must be 'key', 'total' or 'input'"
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
