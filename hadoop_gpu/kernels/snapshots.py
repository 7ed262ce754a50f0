"""Copies of a job's functions that later changes to its globals, helpers or modules cannot reach."""

import contextlib
import functools
import re
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hadoop_gpu.kernels import references

# A smaller frozenset is compiled in, as a tuple is.
_LEAST_HASHED = 64
_PLAIN = (str, bytes, int, float, bool, type(None), re.Pattern)


def frozen(function: Any, as_table: Callable[[Any], Any] = lambda value: None) -> FunctionType:
    """What is compiled and what is hashed for the cache are both this copy, so they cannot differ.

    `as_table` takes a dict or a set, and gives what compiled code will search, or None.
    """
    tables: dict[int, references.GlobalTable] = {}

    def replace(value: Any) -> Any:
        if type(value) is list and _is_plain(tuple(value)):
            return references.GlobalList(value)
        is_table = type(value) in (dict, set) or (type(value) is frozenset and len(value) >= _LEAST_HASHED)
        if is_table and id(value) not in tables and (table := as_table(value)):
            tables[id(value)] = references.GlobalTable(len(tables), value.copy(), table)
        return np.array(value, order="C") if _is_small_array(value) else tables.get(id(value), value)

    snapshot: Any = copied(function, replace)
    snapshot.tables = tuple(tables.values())
    return snapshot  # type: ignore[no-any-return,unused-ignore]


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) is tuple else type(value) in _PLAIN


def _is_small_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.nbytes < references.MAX_CONSTANT_BYTES


def copied(function: Any, replace: Callable[[Any], Any]) -> FunctionType:
    """Copies the job's own functions, modules and records. Every other value that they name goes through `replace`."""
    copies: dict[Any, Any] = {}

    def copy(value: Any, user: FunctionType) -> Any:
        value = references.plain_function(value)
        if isinstance(value, FunctionType) and (value is function or references.is_users(value)):
            return copies.get(value) or copy_function(value)
        if isinstance(value, ModuleType):
            return copies.get((value, user)) or copy_module(value, user)
        if references.is_record_class(value) and references.is_users(value):
            return copies.get(value) or copy_class(value, user)
        if type(value) is tuple or references.is_record_class(type(value)):
            return tuple.__new__(copy(type(value), user), [copy(item, user) for item in value])
        return replace(value)

    def copy_function(value: FunctionType) -> FunctionType:
        scope, cells = dict(value.__globals__), tuple(CellType() for _ in value.__closure__ or ())
        twin = copies[value] = FunctionType(value.__code__, scope, value.__name__, None, cells)
        scope |= {name: copy(item, value) for name, item in references.used_globals(value).items()}
        for cell, original in zip(cells, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It is empty.
                cell.cell_contents = copy(original.cell_contents, value)
        twin.__defaults__ = copy(value.__defaults__, value)
        twin.__kwdefaults__ = {name: copy(item, value) for name, item in (value.__kwdefaults__ or {}).items()}
        return twin

    def copy_module(value: ModuleType, user: FunctionType) -> ModuleType:
        used = references.members(value, references.used_attributes(user))
        if references.is_library(value):
            used = {name: new for name, item in used.items() if (new := replace(item)) is not item}
            if not used:
                return value
        twin = copies[value, user] = ModuleType(value.__name__)
        twin.__file__ = getattr(value, "__file__", None)
        vars(twin).update(
            {name: copy(item, user) for name, item in used.items()},
            __getattr__=functools.partial(getattr, value),
        )
        return twin

    def copy_class(value: Any, user: FunctionType) -> type:
        twin = copies[value] = type(
            value.__name__, (value,), {"__slots__": (), "__module__": value.__module__}
        )
        for name, method in references.methods(value).items():
            setattr(twin, name, copy(method, user))
        return twin

    return copy_function(references.plain_function(function))
