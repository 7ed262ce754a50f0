"""Copies a plain function, and all that it calls, into functions that one Numba target can compile."""

import inspect
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types

from hadoop_gpu.devices import blocks, language, references
from hadoop_gpu.devices.compiler import intrinsics
from hadoop_gpu.devices.compiler.bounds import CHECKED_MODULE
from hadoop_gpu.devices.compiler.messages import refusal
from hadoop_gpu.devices.compiler.scores import lowest_scores
from hadoop_gpu.devices.compiler.tensor_scores import half_scores

_SPECIALISED: dict[type, Callable[..., Any]] = {
    language.NameIndex: intrinsics.name_index,
    language.Unpack: intrinsics.unpack,
    language.LowestScores: lowest_scores,
    blocks.HalfScores: half_scores,
}


class Target:
    """One of Numba's two back ends, given by its `extending` module, its decorator and its own primitives."""

    def __init__(self, extending: Any, jit: Callable[..., Any], primitives: dict[Any, Any]) -> None:
        self._extending, self._jit = extending, jit
        self._bound = {
            primitive: self._intrinsic(definition)
            for primitive, definition in (intrinsics.PORTABLE | primitives).items()
        }
        self._checked: dict[Any, Any] = {}
        self._methods: dict[str, dict[type, FunctionType]] = {}

    def copy(self, function: FunctionType, checked: bool = False) -> FunctionType:
        attributes = references.used_attributes(function)
        scope = {
            "__name__": CHECKED_MODULE if checked else function.__module__,
            "print": self._bound.get(print, print),
        }
        scope |= {
            name: self._bind(value, attributes, checked)
            for name, value in references.used_globals(function).items()
        }
        cells = tuple(
            CellType(self._bind(cell.cell_contents, attributes, checked))
            for cell in function.__closure__ or ()
        )
        code = function.__code__.replace(co_consts=_as_arrays(function.__code__.co_consts))
        return FunctionType(code, scope, function.__name__, function.__defaults__, cells)

    def _bind(self, value: Any, attributes: tuple[str, ...], checked: bool) -> Any:
        value = references.plain_function(value)
        if isinstance(value, language.ByKind):
            return self._bound.get(value) or self._overload(value)
        if type(value) in (bytes, tuple):
            return _as_arrays(value)
        if type(value) in _SPECIALISED:
            return self._intrinsic(_SPECIALISED[type(value)](*value))
        if isinstance(value, ModuleType) and not references.is_library(value):
            proxy = ModuleType(value.__name__)
            for name, member in references.members(value, attributes).items():
                setattr(proxy, name, self._bind(member, tuple(set(attributes) - {name}), checked))
            return proxy
        if references.has_methods(value):
            return self._record_class(type(value), checked)._make(value)
        if references.is_record_class(value):
            return self._record_class(value, checked)
        if isinstance(value, FunctionType):
            return self._function(value, checked)
        return value

    def _function(self, function: FunctionType, caller_is_checked: bool) -> Any:
        if references.is_library(function):
            return self._bound.get(function, function)
        checked = references.is_checked(function) or (caller_is_checked and _is_users(function))
        bound = self._checked if checked else self._bound
        if function not in bound:
            # Without its runtime, Numba lets a function return a slice only if the function is inlined.
            may_return_text = _is_users(function) or hasattr(function, "_returns_text")
            bound[function] = self._jit(
                self.copy(function, checked), inline=_can_inline if may_return_text else "never"
            )
        return bound[function]

    def _record_class(self, record_class: type, checked: bool) -> Any:
        bound, methods = self._checked if checked else self._bound, references.methods(record_class)
        if record_class not in bound:
            # Methods are found by their record's class, so checked ones need a class of their own.
            bound[record_class] = (
                type(record_class.__name__, (record_class,), {}) if checked and methods else record_class
            )
            for name, method in methods.items():
                self._add_method(bound[record_class], name, self.copy(method, checked))
        return bound[record_class]

    def _intrinsic(self, definition: Callable[..., Any]) -> Any:
        return self._extending.intrinsic(definition)

    def _overload(self, choices: language.ByKind) -> Any:
        def stand_in() -> None:
            pass

        def choose(value: Any, *rest: Any) -> Any:
            if function := functions.get(intrinsics.kind_of(value), functions.get("other")):
                return function
            raise refusal(f"{choices.wanted}, not {intrinsics.spell(value)}")

        self._bound[choices] = stand_in  # Its functions may call it.
        functions = {kind: self.copy(function) for kind, function in choices.functions}  # type: ignore[arg-type]
        choose.__signature__ = inspect.signature(choices.functions[0][1])  # type: ignore[attr-defined]
        self._extending.overload(stand_in, strict=False, jit_options={"forceinline": True})(choose)
        return stand_in

    def _add_method(self, record_class: type, name: str, copy: FunctionType) -> None:
        if name not in self._methods:
            by_class = self._methods[name] = {}

            def choose(record: Any, *arguments: Any, **named: Any) -> Any:
                return by_class.get(record.instance_class)

            choose.__signature__ = inspect.signature(copy)  # type: ignore[attr-defined]
            choose.__name__ = name
            register = self._extending.overload_method(
                types.BaseNamedTuple, name, prefer_literal=True, jit_options={"forceinline": True}
            )
            register(choose)
        self._methods[name][record_class] = copy


def _is_users(function: FunctionType) -> bool:
    return not function.__module__.startswith("hadoop_gpu.")


def _can_inline(call: Any, caller: Any, callee: Any) -> bool:
    """Numba's inliner knows no `*arguments`, in the call or in the definition."""
    return call.vararg is None and not callee.func_id.code.co_flags & inspect.CO_VARARGS


def _as_arrays(constant: Any) -> Any:
    """Job code has one kind of text, the array of bytes."""
    if isinstance(constant, bytes):
        return np.frombuffer(constant, np.uint8)
    return tuple(map(_as_arrays, constant)) if type(constant) is tuple else constant


def parameter_types(kernel: FunctionType) -> tuple[Any, ...]:
    hints = [kernel.__annotations__[name] for name in inspect.signature(kernel).parameters]
    return tuple(
        types.int64 if hint is int else types.CPointer(getattr(types, hint.__metadata__[0])) for hint in hints
    )
