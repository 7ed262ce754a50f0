"""Pickles a job's values. Code that a task's import makes goes by its name, and all other code by value."""

import copy
import functools
import io
import linecache
import marshal
import operator
import os
import random
import sys
import threading
from collections.abc import Iterator
from inspect import CO_OPTIMIZED
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import IO, Any

import cloudpickle
import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import references
from hadoop_gpu.plan.job import Job
from hadoop_gpu.plan.used_values import is_generator
from hadoop_gpu.runners.submit.origins import Call, Origins, Scope
from hadoop_gpu.task import shipped_jobs

_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
_CACHED = type(functools.cache(len))
_ATTRIBUTES = "__name__ __qualname__ __module__ __doc__ __defaults__ __kwdefaults__ __dict__"
_REMEDY = "Make it inside the function, or at the top level of a module that you import"


class JobPickler(cloudpickle.Pickler):
    """cloudpickle does the classes. Its functions would lose their files' names, and not share an import's globals."""

    def __init__(self, file: IO[bytes], origins: Origins) -> None:
        super().__init__(file, 5)
        self._origins = origins
        self._scopes: dict[int, Scope] = {}
        self._by_value: list[FunctionType] = []
        # The lines of the code that has gone by value, by the name of its file or cell.
        self.sources: dict[str, list[str]] = {}

    def send(self, value: Any, job_name: str) -> None:
        try:
            self.dump(value)
        except Exception as error:  # Each class has its own way to refuse.
            if isinstance(error, OSError) and error.errno:
                raise
            raise Error(
                self._blame()
                or f"{job_name} uses a value that cannot be sent to Hadoop's tasks ({error}). {_REMEDY}"
            ) from error

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, ModuleType):
            if not (module := self._origins.module(vars(value))):
                raise TypeError(f"a task cannot import {value.__name__}")
            return module.__reduce__()
        if kind in (FunctionType, _CACHED) or issubclass(kind, type):
            return self._reduce_definition(value)
        if kind is CodeType:
            return self._reduce_code(value)
        if kind is CellType:
            state = _contents(value) or None
            return shipped_jobs.new_cell, (), state, None, None, shipped_jobs.fill_cell
        if issubclass(kind, Job) and value._declared_globals:
            (value := copy.copy(value))._declared_globals = {}
            return value.__reduce_ex__(5)
        return _reduce_resource(value)

    def _reduce_definition(self, value: Any) -> Any:
        name, is_function = getattr(value, "__qualname__", "<"), type(value) is FunctionType
        home = self._origins.scope_named(value.__module__)
        if is_function and value.__globals__.get("__name__") == value.__module__:
            home = value.__globals__
        module = self._origins.module(home)
        if module and _find(home, name) is value and not self._origins.is_set_later(home, name.split(".")[0]):
            is_job_file = home is self._origins.own and self._origins.is_job_file
            return (shipped_jobs.member, (module, name)) if is_job_file else NotImplemented
        if is_function:
            return self._reduce_function(value)
        if type(value) is _CACHED:
            return shipped_jobs.cached, (value.__wrapped__, value.cache_parameters())
        return self._reduce_class(value, is_misleading=_find(home, name) is value)

    def _reduce_class(self, value: type, is_misleading: bool) -> Any:
        """`is_misleading` says that the class has a name here, which a task's import would not give it."""
        module = sys.modules.get(value.__module__)
        if not (module and is_misleading) or module.__name__ in cloudpickle.list_registry_pickle_by_value():
            return super().reducer_override(value)
        cloudpickle.register_pickle_by_value(module)
        try:
            return super().reducer_override(value)
        finally:
            cloudpickle.unregister_pickle_by_value(module)

    def _reduce_function(self, function: FunctionType) -> tuple[Any, ...]:
        self._by_value.append(function)
        original, used = function.__globals__, {}
        scope: Call | Scope
        if module := self._origins.module(original):
            scope = Call(vars, module)
        else:
            names: Scope = {
                name: original[name] for name in ("__name__", "__package__", "__file__") if name in original
            }
            scope, used = self._scopes.setdefault(id(original), names), _globals_of(function)
        attributes = {name: getattr(function, name) for name in _ATTRIBUTES.split()}
        state = attributes, used, list(_submodules(function))
        arguments = function.__code__, scope, function.__closure__
        return shipped_jobs.new_function, arguments, state, None, None, shipped_jobs.fill_function

    def _reduce_code(self, code: CodeType) -> tuple[Any, ...]:
        if lines := linecache.getlines(code.co_filename):
            self.sources[code.co_filename] = lines
        where = f"{code.co_name} ({code.co_filename}:{code.co_firstlineno})"
        return shipped_jobs.bytecode, (shipped_jobs.python_version(), where, marshal.dumps(code))

    def _blame(self) -> str | None:
        """Names the variable at fault. The functions that were reached last are the nearest to it."""
        for function in reversed(self._by_value):
            named = {} if self._origins.module(function.__globals__) else _globals_of(function)
            for name, value in (named | _enclosed(function)).items():
                is_followed = type(value) in (FunctionType, _CACHED)
                if not is_followed and (reason := why_unsendable(value, self._origins)):
                    code = function.__code__
                    return (
                        f"{code.co_filename}:{code.co_firstlineno}: {function.__name__} uses `{name}`, which "
                        f"cannot be sent to Hadoop's tasks ({reason}). {_REMEDY}"
                    )
        return None


def why_unsendable(value: Any, origins: Origins) -> str | None:
    try:
        with open(os.devnull, "wb") as nowhere:
            JobPickler(nowhere, origins).dump(value)
    except Exception as error:  # Each class has its own way to refuse.
        return str(error) or type(error).__name__
    return None


def _reduce_resource(value: Any) -> Any:
    kind = type(value)
    if kind in _LOCKS:  # It guards a task's own threads.
        return operator.methodcaller(_LOCKS[kind]), (threading,)
    if kind in (MethodType, BuiltinMethodType):  # Such as `from random import choice`.
        name = getattr(value, "__name__", "")
        for module in (random, np.random):
            if getattr(module, name, None) is value:
                return getattr, (module, name)
    for name in ("stdout", "stderr"):
        if value is getattr(sys, name):
            return getattr, (sys, name)
    if is_generator(value):
        raise TypeError("every copy of a random generator would draw the same numbers")
    if issubclass(kind, io.TextIOWrapper | np.memmap):
        raise TypeError("it holds an open file")
    return NotImplemented


def _find(scope: Scope | None, name: str) -> Any:
    first, *rest = name.split(".")
    return functools.reduce(lambda holder, part: getattr(holder, part, None), rest, (scope or {}).get(first))


def _globals_of(function: FunctionType) -> dict[str, Any]:
    scope = function.__globals__
    in_classes = {name: scope[name] for name in _class_names(function.__code__) if name in scope}
    return references.used_globals(function) | in_classes


def _class_names(code: CodeType) -> Iterator[str]:
    """The body of a class reads globals by another instruction than a function does."""
    if not code.co_flags & CO_OPTIMIZED:
        yield from (name for name in code.co_names if not name.startswith("__"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _class_names(constant)


def _contents(cell: CellType) -> tuple[Any, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:  # It is empty.
        return ()


def _enclosed(function: FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    found = {name: value for name, cell in cells for value in _contents(cell)}
    found |= zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False)
    return found | (function.__kwdefaults__ or {})


def _submodules(function: FunctionType) -> Iterator[ModuleType]:
    """After `import xml.dom`, a function names only `xml`, whose import does not bring the rest."""
    values = (_globals_of(function) | _enclosed(function)).values()
    waiting = [value for value in values if isinstance(value, ModuleType)]
    while waiting:
        package = waiting.pop().__name__
        for name in references.used_attributes(function):
            if isinstance(module := sys.modules.get(f"{package}.{name}"), ModuleType):
                waiting += [module] * (module.__name__ == f"{package}.{name}")
                yield module
