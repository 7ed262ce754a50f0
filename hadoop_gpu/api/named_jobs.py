"""Reads the `key` and `combine` of a job that emits named fields."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

from hadoop_gpu.kernels.datatypes import BIGINT
from hadoop_gpu.operators.aggregates import OWN
from hadoop_gpu.operators.named.layout import HOWS, Combined, Grouping, Order, parts_of
from hadoop_gpu.plan.job import Reducer

# Each ranked field has a number of one byte.
_MOST_RESULTS = 250
# What SQL and Python call some of the aggregates.
_OTHER_NAMES = {"avg": "mean", "average": "mean", "stddev": "std", "variance": "var", "len": "size"}


def names_in(key: Any) -> Any:
    return [key] if isinstance(key, str) else key or []


def are_names(given: Any) -> bool:
    return isinstance(names_in(given), list | tuple) and all(
        isinstance(name, str) for name in names_in(given)
    )


def order_of(names: Any) -> tuple[Order, ...]:
    return tuple(Order(name.removeprefix("-"), name.startswith("-")) for name in names_in(names))


def _entries(combine: Any) -> list[tuple[Any, Any]]:
    return [
        (name, each if isinstance(each, tuple) else (name, each)) for name, each in (combine or {}).items()
    ]


def _problem_with_aggregate(field: str, how: Any) -> str | None:
    if isinstance(how, FunctionType) or (isinstance(how, str) and how in HOWS):
        return None
    if isinstance(how, list) and how:
        results = {f"{field}_{each}": (field, each) for each in how}
        return f"each result in combine has one aggregate and a name of its own, as in {results}"
    # The name of a builtin or of NumPy's function is what pandas would go by.
    name = getattr(how, "__name__", str(how))
    meant = _OTHER_NAMES.get(name.lower(), name.lower())
    shown = f"the function {name}" if callable(how) else repr(how)
    known = (
        f'write "{meant}"' if meant in HOWS else f"they are {', '.join(HOWS)}, or a function of two values"
    )
    return f"{shown} is not an aggregate; {known}"


def problem_with(key: Any, combine: Any, reduce: Any, order: str, sort: Any) -> str | None:
    if key in (int, bytes):
        return "a job whose key is int or bytes emits pairs, and must declare its `value` too"
    if not are_names(key):
        return 'key must be a list of field names, such as ["carrier", "month"]'
    if not isinstance(combine, Mapping | None) or len(combine or ()) > _MOST_RESULTS:
        return (
            f"combine must be a dict of at most {_MOST_RESULTS} results, such as "
            f'{{"flights": "size", "worst": ("delay", "max")}}'
        )
    for name, entry in _entries(combine):
        if len(entry) != 2 or not all(isinstance(each, str) and each for each in (name, entry[0])):
            return f"combine's entry {name!r} must be `how`, or (field, how)"
        if problem := _problem_with_aggregate(*entry):
            return problem
    if len({*names_in(key), *(combine or ())}) < len(names_in(key)) + len(combine or ()):
        return "the names in key and combine must all differ, since each is a column of the output"
    if not are_names(sort):
        return 'sort must be a list of field names, such as ["time"], or ["-time"] for descending order'
    if reduce is not None and not isinstance(reduce, Reducer):
        return "a reducer of named fields needs @hg.reducer; a plain one takes pairs, whose `key` and `value` are types"
    if combine and (sort or reduce):
        return (
            "combine gives one row for each key, so it goes with neither sort nor reduce; add a second step"
        )
    if reduce and not (key or sort):
        return "a job that has a reducer needs a key, or else a sort"
    if order == "input" and (key or combine or sort):
        return "rows that keep the input's order cannot have a key, or be combined or sorted"
    return None


def grouping_of(key: Any, combine: Any, sort: Any) -> tuple[Grouping, tuple[tuple[str, FunctionType], ...]]:
    """Also returns the job's own combiners, each after the name of its aggregate."""
    combined, functions = [], []
    for name, (field, how) in _entries(combine):
        combined.append(Combined(name, "" if how == "size" else field, how if isinstance(how, str) else OWN))
        functions += [] if isinstance(how, str) else [(parts_of(combined[-1], BIGINT)[0].name, how)]
    return Grouping(tuple(names_in(key)), tuple(combined), order_of(sort)), tuple(functions)
