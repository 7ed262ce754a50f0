"""Spares Numba the work that it would repeat. None of this changes the code that it makes."""

import contextlib
import functools
import importlib
import operator
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core.compiler_lock import global_compiler_lock

_PLAIN_TYPES = (types.Integer, types.Float, types.Boolean, types.CPointer)
_operations: dict[Any, Any] = {}


@contextlib.contextmanager
def replaced(holder: Any, name: str, value: Any) -> Iterator[None]:
    usual = getattr(holder, name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, usual)


def import_without_blas(package: str) -> None:
    """Imports a back end's array functions, which would import much of SciPy only to learn that it is installed."""
    with replaced(importlib.import_module(f"{package}.np.linalg"), "ensure_blas", lambda: None):
        importlib.import_module(f"{package}.np.arraymath")


@contextlib.contextmanager
def taken(targetconfig: Any) -> Iterator[None]:
    """Spans one compilation, and keeps other threads' out. It takes a back end's module of that name."""
    usual_type = types.Function.get_call_type

    def call_type(function: Any, context: Any, arguments: Any, named: Any) -> Any:
        """Each `+` would otherwise be offered to dozens of overloads, several times over."""
        is_operator = getattr(function.typing_key, "__module__", None) == operator.add.__module__
        if named or not is_operator or not all(isinstance(each, _PLAIN_TYPES) for each in arguments):
            return usual_type(function, context, arguments, named)
        key = function, context, tuple(arguments), targetconfig.ConfigStack.top_or_none()
        if (signature := _operations.get(key)) is None:
            signature = _operations[key] = usual_type(function, context, arguments, named)
        return signature

    with contextlib.ExitStack() as stack:
        stack.enter_context(global_compiler_lock)
        stack.enter_context(replaced(types.Function, "get_call_type", call_type))
        stack.enter_context(replaced(targetconfig.TargetConfig, "values", _values))
        stack.enter_context(replaced(targetconfig.TargetConfig, "__hash__", _hash))
        yield


@functools.cache
def _defaults(kind: Any) -> tuple[dict[str, Any], int]:
    return {name: option.default for name, option in kind.options.items()}, hash(tuple(sorted(kind.options)))


def _values(flags: Any) -> dict[str, Any]:
    return _defaults(flags.__class__)[0] | flags._values  # type: ignore[no-any-return,unused-ignore]


def _hash(flags: Any) -> int:
    """Numba's own covers only the options' names too."""
    return _defaults(flags.__class__)[1]
