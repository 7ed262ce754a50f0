"""Finds the values that a job's functions use: through globals, closures, defaults, classes and its own modules."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.kernels import references

# A module's name, or the number of one of the job's functions. Names of attributes and numbers of cells follow.
# It is empty for what a task could not find by such a path, as for the default values of a function in a list.
Address = tuple[Any, ...]
OWN_MODULE = ""
# The attributes under which decorators, methods and partial functions keep a function.
_WRAPPED = ("__wrapped__", "py_func", "__func__", "fget", "func")


class Use(NamedTuple):
    address: Address
    value: Any
    user: FunctionType


@dataclass
class Trial:
    """What pickling a value has shown."""

    # The functions and classes in it.
    code: list[Any]
    holds_resource: bool = False
    is_unsendable: bool = False


def roots(functions: Sequence[Any]) -> list[Use]:
    named = [Use((), each, functions[0]) for own in functions if type(own) is tuple for _, each in own]
    return [
        *named,
        *(Use((role,), each, functions[0]) for role, each in enumerate(functions) if callable(each)),
    ]


def walk(mapper: FunctionType, waiting: list[Use]) -> Iterator[tuple[Address, Any]]:
    """Gives each value once, after what holds it. The caller may add code to `waiting` meanwhile."""
    seen, given = set[Any](), set[Address]()
    while waiting:
        use = waiting.pop()
        if (
            key := (id(use.value), bool(use.address), isinstance(use.value, ModuleType) and use.user)
        ) not in seen:
            seen.add(key)
            for inner in _inside(use, mapper):
                waiting += [inner] * is_code(inner.value)
                if not inner.address or inner.address not in given:
                    given.add(inner.address)
                    yield inner.address, inner.value


def uses_resource(mapper: FunctionType, reducer: Any) -> bool:
    """Whether the reducer reaches something that two processes cannot share, such as an open file."""
    waiting = [Use((0,), reducer, mapper)]
    data = (value for _, value in walk(mapper, waiting) if not hasattr(type(value), "__get__"))
    for trial in map(try_pickling, itertools.chain([reducer], data)):
        if trial.holds_resource:
            return True
        waiting += [Use((), code, mapper) for code in trial.code]
    return False


def is_code(value: Any) -> bool:
    kind = type(value)
    is_wrapper = hasattr(kind, "__get__") or (callable(value) and references.is_library(kind))
    return is_wrapper or isinstance(value, ModuleType | type)


def is_generator(value: Any) -> bool:
    import random

    return isinstance(value, random.Random | np.random.Generator | np.random.RandomState)


def try_pickling(value: Any) -> Trial:
    import pickle

    trial = Trial([])

    class Pickler(pickle.Pickler):
        def reducer_override(self, each: Any) -> Any:
            if is_generator(each):
                trial.holds_resource = True  # Copies of it would all draw the same numbers.
            elif isinstance(each, FunctionType | type):
                trial.code.append(each)
            # A mapped file may be of any size, and only some Pythons can pickle those iterators.
            if isinstance(each, np.memmap | ModuleType | itertools.count | itertools.cycle) or _lacks_a_name(
                each
            ):
                trial.is_unsendable = True
                return int, ()
            return NotImplemented

    try:
        with open(os.devnull, "wb") as nowhere:
            Pickler(nowhere, 5).dump(value)
    except Exception:  # Each class has its own way to refuse.
        trial.holds_resource = True
    return trial


def _inside(use: Use, mapper: FunctionType) -> Iterator[Use]:
    address, value, user = use
    parts: dict[Any, Any] = {}
    if not isinstance(value, ModuleType | type):
        wrapped = (getattr(value, name) for name in _WRAPPED if hasattr(value, name))
        yield from (Use((), each, user) for each in wrapped)
    if not isinstance(value, FunctionType | ModuleType | type):
        if not is_code(value):  # The reducer is an object that can be called.
            parts["__dict__"] = getattr(value, "__dict__", {})
            yield Use((), type(value), user)
    elif not _is_own(value, mapper):
        return
    elif isinstance(value, FunctionType):
        user, module = value, _name_in_tasks(value.__globals__.get("__name__"), mapper)
        used = references.used_globals(value).items()
        yield from (Use((module, name), item, value) for name, item in used if not name.startswith("__"))
        for number, cell in enumerate(value.__closure__ or ()):
            with contextlib.suppress(ValueError):  # It is empty.
                parts[number] = cell.cell_contents
        parts |= {
            name: found for name in ("__defaults__", "__kwdefaults__") if (found := getattr(value, name))
        }
    elif isinstance(value, ModuleType):
        address = (_name_in_tasks(value.__name__, mapper),)
        names = [name for name in references.used_attributes(user) if not name.startswith("__")]
        parts = {name: vars(value)[name] for name in names if name in vars(value)}
    else:
        yield from (Use((), base, user) for base in value.__bases__)
        if "<" not in value.__qualname__:
            address = (_name_in_tasks(value.__module__, mapper), *value.__qualname__.split("."))
        has_data = not hasattr(value, "__members__")  # An enumeration cannot change.
        parts = {
            name: item
            for name, item in vars(value).items()
            if is_code(item) or (has_data and not name.startswith("__"))
        }
    yield from (Use(address and (*address, key), item, user) for key, item in parts.items())


def _name_in_tasks(module: Any, mapper: FunctionType) -> Any:
    return OWN_MODULE if module == mapper.__globals__.get("__name__") else module


def _is_own(value: Any, mapper: FunctionType) -> bool:
    """Whether it is the user's code, and not that of an installed package other than the job's."""
    if isinstance(value, type):
        value = sys.modules.get(value.__module__, mapper)
    path = (value.__globals__ if isinstance(value, FunctionType) else vars(value)).get("__file__") or ""
    folder = (mapper.__globals__.get("__file__") or "").rpartition("/")[0]
    is_users = references.is_users(value) and getattr(value, "__name__", "") != "hadoop_gpu"
    return is_users and "-packages/" not in path.removeprefix(folder)


def _lacks_a_name(value: Any) -> bool:
    if not isinstance(value, FunctionType | type):
        return False
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is not value
