"""What a user declares: a function, the records it takes and the pairs it gives."""

import codecs
import dis
import functools
import inspect
import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

from hadoop_gpu.api import named_jobs
from hadoop_gpu.columns.batch import VALUE
from hadoop_gpu.columns.schema import parse_schema
from hadoop_gpu.columns.types import BYTES, FLOAT, INT, Type
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.text import ENCODINGS
from hadoop_gpu.operators.aggregates import OWN, Aggregate
from hadoop_gpu.operators.job_code import Functions
from hadoop_gpu.operators.mapper import MapStep
from hadoop_gpu.operators.named.layout import Grouping
from hadoop_gpu.plan.job import Job, Reducer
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
Reduce = Callable[[Any, Any], Iterable[tuple[Any, Any]]] | Reducer | None
# A function's role, its first arguments, and what it passes to `emit`.
_Form = tuple[str, tuple[str, ...], str]
_OF_PAIRS = "mapper", ("record", "out"), "key, value"
_OF_FIELDS = "mapper", ("record", "out"), "name=value"
_OF_REDUCER = "reducer", ("key", "rows", "out"), "name=value"
_NO_PATHS = "The files are named when the job is run: hadoop-gpu run JOB INPUT -o OUT, or hg.Dataset(INPUT)"


class Lines:
    """Each record is a line without its terminator: bytes, or with an `encoding` a `str`.

    A line that cannot be decoded is a bad record, unless `errors` is "replace" or "ignore".
    """

    _read = Read("lines")

    def __init__(self, *, encoding: str | None = None, errors: str = "strict") -> None:
        try:
            name = encoding and codecs.lookup(encoding).name
        except (LookupError, TypeError):
            name = ""
        if name is not None and name not in ENCODINGS:
            raise Error(
                f"the encoding of Lines is one of {', '.join(ENCODINGS)}, not {encoding!r}. A file in UTF-16 or "
                "UTF-32 is converted when it is read, so it takes utf-8"
            )
        if errors not in ("strict", "replace", "ignore") or (errors != "strict" and not name):
            raise Error("`errors` is 'strict', 'replace' or 'ignore', and needs an encoding")
        self._decoding = (name, errors) if name else None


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
        if isinstance(schema, os.PathLike) or re.fullmatch(r"[^\s:`]*[./][^\s:`]*|\w+://\S*", schema or ""):
            raise Error(f"hg.Table takes a schema, and not the path {os.fspath(schema or '')!r}. {_NO_PATHS}")
        parse_schema(schema or "")
        self._read = Read("table", schema=schema or "")


class Lookup:
    """The default of a parameter that is a table, keyed by these columns. It has `get`, `in`, `[]` and `len`.

    A key of several columns is a tuple. `schema` is as for a `Table`, and `settings` say how its files are read.
    """

    def __init__(
        self, *key: str | Sequence[str], schema: str | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        if not all(map(named_jobs.are_names, key)) or not any(key):
            raise Error('a Lookup takes the names of its key\'s columns, as in hg.Lookup("id")')
        parse_schema(schema or "")
        self._key = [name for each in key for name in named_jobs.names_in(each)]
        self._settings = dict(settings or {}) | ({"hadoop_gpu.schema": schema} if schema else {})


class FileName:
    """The default of a parameter that takes the path or url of each record's file, as a `str`."""


def mapper(
    *,
    input: Lines | Rows | Table,
    key: Key = None,
    value: Any = NAMED,
    combine: Combine = None,
    reduce: Reduce = None,
    sort: str | Sequence[str] | None = None,
    order: str = "key",
    counters: Sequence[str] = (),
    compile: bool = True,
) -> Callable[[Callable[..., None]], Job]:
    """Makes a job of `function(record, out, parameter...)`, which is compiled and run for each record.

    With `compile=False` it is ordinary Python, which may use any library, and runs in a process on each core.
    """
    kind = "compiled" if compile else "uncompiled"
    return functools.partial(_declare, kind, input, key, value, combine, reduce, sort, order, counters)


def batch_mapper(
    *,
    input: Lines | Rows | Table,
    key: Key = None,
    value: Any = NAMED,
    combine: Combine = None,
    reduce: Reduce = None,
    sort: str | Sequence[str] | None = None,
    order: str = "key",
    counters: Sequence[str] = (),
) -> Callable[[Callable[..., None]], Job]:
    """Makes a job of `function(batch, out, parameter...)`, ordinary Python that gets arrays on the device."""
    return functools.partial(_declare, "batch", input, key, value, combine, reduce, sort, order, counters)


def _declare(
    kind: str, input: Any, key: Any, value: Any, combine: Combine, reduce: Reduce, sort: Any, order: str,
    counters: Sequence[str], function: Any,
) -> Job:  # fmt: skip
    name = _name_of(function, "mapper")
    of_output = (
        named_jobs.problem_with(key, combine, reduce, order, sort)
        if value is NAMED
        else _problem_with_pairs(key, value, combine, reduce, order, sort)
    )
    of_function = _problem_with_function(function, _OF_FIELDS if value is NAMED else _OF_PAIRS)
    _refuse(function, of_function or _problem_with(input, order, counters) or of_output)
    step = MapStep(
        kind,
        ROW if isinstance(input, Rows) else BYTES,
        INT if key is int else BYTES,
        None,
        "",
        tuple(counters),
        decoding=input._decoding if isinstance(input, Lines) else None,
    )
    if step.decoding and kind == "batch":
        _refuse(function, "a batch holds the bytes of its lines, so its hg.Lines() takes no encoding")
    if value is NAMED:
        grouping, combiners = named_jobs.grouping_of(key, combine, sort)
        order = order if key else "key" if combine or reduce else "total" if sort else "input"
        plan = Plan(name, input._read, step._replace(fields=()), (), order, False, Write(), grouping=grouping)
        job = Job(plan, Functions(function, combiners))
        job._reducer = reduce.for_mapper(plan) if isinstance(reduce, Reducer) else None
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
    return job


def reducer(function: Any = None, /, *, counters: Sequence[str] = ()) -> Any:
    """Makes a reducer of `function(key, rows, out, parameter...)`, which is compiled and run for each key."""
    if function is None:
        return functools.partial(reducer, counters=counters)
    name = _name_of(function, "reducer")
    _refuse(
        function, _problem_with_function(function, _OF_REDUCER) or _problem_with(Table(), "key", counters)
    )
    step = MapStep("compiled", BYTES, BYTES, None, "", tuple(counters), fields=(), key_columns=())
    return Reducer(
        Plan(name, Read("table"), step, (), "input", False, Write(), grouping=Grouping()), Functions(function)
    )


def _name_of(function: Any, role: str) -> str:
    if not isinstance(function, FunctionType):
        raise Error(f"a {role} must be a plain Python function, not {type(function).__name__}")
    return function.__name__


def _refuse(function: FunctionType, problem: str | None) -> None:
    if problem:
        raise Error(
            f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}: {function.__name__}: {problem}"
        )


def _problem_with_pairs(
    key: Any, value: Any, combine: Combine, reduce: Reduce, order: str, sort: Any
) -> str | None:
    if sort or isinstance(reduce, Reducer):
        return "sort and @hg.reducer are for named fields, so the job must declare no `value`"
    if key is str:
        return "key must be int or bytes; declare key=bytes for text, as `emit` then takes a str too"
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
        hint = (
            ", with the parentheses"
            if isinstance(input, type)
            else f". {_NO_PATHS}" * isinstance(input, str | os.PathLike)
        )
        return f"input must be hg.Table(), hg.Lines() or hg.Rows(){hint}"
    if order not in ("key", "total", "input"):
        return "order must be 'key', 'total' or 'input'"
    if isinstance(counters, str) or len(counters) > _MAX_COUNTERS:
        return f"counters must be a list of at most {_MAX_COUNTERS} names"
    if not all(re.fullmatch(r"\w[\w .-]{0,62}\w|\w", name, re.ASCII) for name in counters):
        return "a counter's name is at most 64 letters, digits, spaces, dots, dashes and underscores"
    return None


def _problem_with_function(function: FunctionType, form: _Form) -> str | None:
    role, arguments, emitted = form
    takes, given = f"a {role} takes ({', '.join(arguments)})", list(inspect.signature(function).parameters)
    if function.__code__.co_argcount != len(given):
        return f"{takes} and then its parameters, with no * or **"
    if len(given) < len(arguments):
        return f"{takes}, not ({', '.join(given)}), and gives its results by calling out.emit({emitted})"
    if inspect.isgeneratorfunction(function):
        return f"a {role} cannot yield; call out.emit({emitted})"
    if _only_returns(function, given[len(arguments) - 1]):
        return f"what a {role} returns is dropped; call out.emit({emitted})"
    return None


def _only_returns(function: FunctionType, out: str) -> bool:
    """Whether it returns a value, and never names its output."""
    steps = list(dis.get_instructions(function))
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
