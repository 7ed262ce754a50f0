"""The globals that a program has changed since it declared a job. Hadoop's tasks import the job's file afresh."""

import copy
import sys
from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import references

# A module's name, which is empty for the job's own, and the global's.
Name = tuple[str, str]
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_MOST_ITEMS = 100_000


def record(function: FunctionType, others: Iterable[Any]) -> dict[Name, Any]:
    """The values when the job is declared. Its helpers may not be defined yet, so all of its module's are noted."""
    found = {("", name): value for name, value in function.__globals__.items()}
    found |= {name: copy.deepcopy(v) if _is_plain(v) else v for name, v in _used(function, others).items()}
    return found


def changes(function: FunctionType, others: Iterable[Any], recorded: Mapping[Name, Any]) -> dict[Name, Any]:
    changed = {}
    for name, value in _used(function, others).items():
        if _is_plain(value):
            if name not in recorded or not _is_same(value, recorded[name]):
                changed[name] = value
        elif recorded.get(name, value) is not value:
            raise Error(
                f"`{name[1]}` has been changed since {function.__name__} was declared, and a {type(value).__name__} "
                "like it cannot be sent to Hadoop's tasks. Pass it as a parameter, or set it above the job"
            )
    return changed


def restore(function: FunctionType, changed: Mapping[Name, Any]) -> None:
    for (module, name), value in changed.items():
        if not module or module in sys.modules:
            (vars(sys.modules[module]) if module else function.__globals__)[name] = value


def _used(function: FunctionType, others: Iterable[Any]) -> dict[Name, Any]:
    found: dict[Name, Any] = {}
    waiting, seen = [(each, function) for each in (function, *others)], set()
    while waiting:
        value, user = waiting.pop()
        value = references.plain_function(value)
        is_definition = isinstance(value, FunctionType | ModuleType) or references.is_record_class(value)
        if not is_definition or (value, user) in seen or not _is_shipped(value, function):
            continue
        seen.add((value, user))
        if isinstance(value, FunctionType):
            scope, named, user = value.__globals__, references.used_globals(value), value
        elif isinstance(value, ModuleType):
            scope = vars(value)
            named = {name: scope[name] for name in references.used_attributes(user) if name in scope}
        else:
            waiting += [(method, user) for method in references.methods(value).values()]
            continue
        module = "" if scope is function.__globals__ else scope["__name__"]
        found |= {(module, name): item for name, item in named.items() if not name.startswith("__")}
        waiting += [(item, user) for item in named.values()]
    return found


def _is_shipped(value: Any, function: FunctionType) -> bool:
    """Only the job's file and the modules beside it travel. An installed package is the worker's own."""
    if isinstance(value, type):
        return True
    path = (value.__globals__ if isinstance(value, FunctionType) else vars(value)).get("__file__") or ""
    folder = (function.__globals__.get("__file__") or "").rpartition("/")[0]
    is_own = references.is_users(value) and getattr(value, "__name__", "") != "hadoop_gpu"
    return is_own and path.startswith(folder) and "-packages/" not in path[len(folder) :]


def _is_plain(value: Any) -> bool:
    if type(value) is np.ndarray:
        return not value.dtype.hasobject and value.nbytes < references.MAX_CONSTANT_BYTES
    if type(value) in (tuple, list, set, frozenset, dict):
        items = value.items() if type(value) is dict else value
        return len(value) <= _MOST_ITEMS and all(map(_is_plain, items))
    return type(value) in _SCALARS or isinstance(value, np.number | np.bool_)


def _is_same(value: Any, other: Any) -> bool:
    import pickle

    return _is_plain(other) and pickle.dumps(copy.deepcopy(value)) == pickle.dumps(copy.deepcopy(other))
