"""Copies a plain function, and all that it calls, into functions that one Numba target can compile."""

import inspect
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

from numba import types

from hadoop_gpu.devices import language, references
from hadoop_gpu.devices.compiler import intrinsics
from hadoop_gpu.devices.compiler.scores import lowest_scores

_SPECIALISED: dict[type, Callable[..., Any]] = {
    language.NameIndex: intrinsics.name_index,
    language.Unpack: intrinsics.unpack,
    language.LowestScores: lowest_scores,
}


class Target:
    """One of Numba's two back ends, given by its `extending` module, its decorator and its own primitives."""

    def __init__(self, extending: Any, jit: Callable[..., Any], primitives: dict[Any, Any]) -> None:
        self._extending, self._jit = extending, jit
        self._bound = {
            primitive: self._intrinsic(definition)
            for primitive, definition in (intrinsics.PORTABLE | primitives).items()
        }
        self._methods: dict[str, dict[type, FunctionType]] = {}

    def copy(self, function: FunctionType) -> FunctionType:
        attributes = references.used_attributes(function)
        scope = {"__name__": function.__module__, "print": self._bound.get(print, print)}
        scope |= {
            name: self._bind(value, attributes) for name, value in references.used_globals(function).items()
        }
        cells = tuple(
            CellType(self._bind(cell.cell_contents, attributes)) for cell in function.__closure__ or ()
        )
        return FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)

    def _bind(self, value: Any, attributes: tuple[str, ...]) -> Any:
        value = references.plain_function(value)
        if type(value) in _SPECIALISED:
            return self._intrinsic(_SPECIALISED[type(value)](*value))
        if isinstance(value, ModuleType) and not references.is_library(value):
            proxy = ModuleType(value.__name__)
            for name, member in references.members(value, attributes).items():
                setattr(proxy, name, self._bind(member, tuple(set(attributes) - {name})))
            return proxy
        if references.is_record_class(value):
            for name, method in references.methods(value).items():
                self._add_method(value, name, method)
        if isinstance(value, FunctionType):
            if value not in self._bound and not references.is_library(value):
                self._bound[value] = self._jit(self.copy(value))
            return self._bound.get(value, value)
        return value

    def _intrinsic(self, definition: Callable[..., Any]) -> Any:
        return self._extending.intrinsic(definition)

    def _add_method(self, record_class: type, name: str, method: FunctionType) -> None:
        copy = self.copy(method)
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


def parameter_types(kernel: FunctionType) -> tuple[Any, ...]:
    hints = [kernel.__annotations__[name] for name in inspect.signature(kernel).parameters]
    return tuple(
        types.int64 if hint is int else types.CPointer(getattr(types, hint.__metadata__[0])) for hint in hints
    )
