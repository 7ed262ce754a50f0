"""Copies a plain function, and all that it calls, into functions that one Numba target can compile."""

import inspect
from collections.abc import Callable, Mapping
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types

from hadoop_gpu.kernels import faults, language, references, warps
from hadoop_gpu.kernels.compiler import intrinsics
from hadoop_gpu.kernels.compiler.callees import Linking
from hadoop_gpu.kernels.compiler.checked import outputs, program
from hadoop_gpu.kernels.compiler.checked.kinds import spell
from hadoop_gpu.kernels.compiler.messages import refusal
from hadoop_gpu.kernels.compiler.scores import lowest_scores
from hadoop_gpu.kernels.compiler.tensor_scores import half_scores

_SPECIALISED: dict[type, Callable[..., Any]] = {
    language.NameIndex: intrinsics.name_index,
    language.NumbersOnly: outputs.numbers_only,
    language.Unpack: outputs.unpack,
    language.LineAt: outputs.line_at,
    language.RowAt: outputs.row_at,
    language.GroupAt: outputs.group_at,
    language.LowestScores: lowest_scores,
    warps.HalfScores: half_scores,
}


class Target:
    """One of Numba's two back ends.

    It is given by its `extending` module, its decorator, its first pass over a function's IR, its own primitives, and
    its way of linking.
    """

    def __init__(
        self,
        extending: Any,
        jit: Callable[..., Any],
        first_pass: Any,
        primitives: dict[Any, Any],
        linking: Linking,
        overload_options: Mapping[str, Any] = {},
    ) -> None:
        self._overload_options = {"forceinline": True, **overload_options}
        self.extending, self.jit, self.linking = extending, jit, linking
        program.install(extending, first_pass)
        portable = intrinsics.PORTABLE | outputs.PRIMITIVES | {language.raises: intrinsics.raises(linking)}
        # Job code comes as snapshots, so the same function always means the same code.
        self._bound = {
            primitive: self._intrinsic(each) for primitive, each in (portable | primitives).items()
        }
        self._programs: dict[FunctionType, program.Program] = {}
        self._methods: dict[str, dict[type, FunctionType]] = {}

    def copy(self, function: FunctionType) -> FunctionType:
        attributes = references.used_attributes(function)
        scope = {"__name__": function.__module__, "print": self.bound(print)}
        scope |= {
            name: self._bind(value, attributes) for name, value in references.used_globals(function).items()
        }
        cells = tuple(
            CellType(self._bind(cell.cell_contents, attributes)) for cell in function.__closure__ or ()
        )
        code = function.__code__.replace(co_consts=_as_arrays(function.__code__.co_consts))
        return FunctionType(code, scope, function.__name__, function.__defaults__, cells)

    def places(self, kernel: FunctionType) -> tuple[faults.Place, ...]:
        """The table that a compiled kernel's faults refer to."""
        root = references.checked_part(kernel)
        return tuple(self._programs[root].places) if root else ()

    def table_use(self, kernel: FunctionType) -> tuple[list[str], list[tuple[int, str, str]]]:
        """Returns the columns that a compiled kernel's job reads, and the fields that it emits."""
        root = references.checked_part(kernel)
        assert root
        return sorted(self._programs[root].columns_read), self._programs[root].fields_emitted

    def bound(self, function: Any) -> Any:
        if references.is_library(function):
            return self._bound.get(function, function)
        if function not in self._bound and references.is_checked(function):
            self._programs[function] = program.Program(self, function)
            self._bound[function] = self._programs[function].entry
        elif function not in self._bound and hasattr(function, "is_large"):
            self._bound[function] = self.jit(language.large(self.copy(function)), forceinline=False)
        elif function not in self._bound:
            # Without its runtime, Numba lets a function return a slice only if the function is inlined.
            inline = _can_inline if references.is_job_code(function) else "never"
            self._bound[function] = self.jit(self.copy(function), inline=inline)
        return self._bound[function]

    def _bind(self, value: Any, attributes: tuple[str, ...]) -> Any:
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
                setattr(proxy, name, self._bind(member, tuple(set(attributes) - {name})))
            return proxy
        record_class = value if isinstance(value, type) else type(value)
        if references.is_record_class(record_class) and record_class not in self._bound:
            self._bound[record_class] = record_class
            for name, method in references.methods(record_class).items():
                self._add_method(record_class, name, self.copy(method))
        return self.bound(value) if isinstance(value, FunctionType) else value

    def _intrinsic(self, definition: Callable[..., Any]) -> Any:
        return self.extending.intrinsic(definition)

    def _overload(self, choices: language.ByKind) -> Any:
        def stand_in() -> None:
            pass

        def choose(value: Any, *rest: Any) -> Any:
            if function := functions.get(outputs.kind_of(value), functions.get("other")):
                return function
            raise refusal(f"{choices.wanted}, not {spell(value)}")

        self._bound[choices] = stand_in  # Its functions may call it.
        functions = {kind: self.copy(function) for kind, function in choices.functions}  # type: ignore[arg-type]
        choose.__signature__ = inspect.signature(choices.functions[0][1])  # type: ignore[attr-defined]
        self.extending.overload(stand_in, strict=False, jit_options=self._overload_options)(choose)
        return stand_in

    def _add_method(self, record_class: type, name: str, copy: FunctionType) -> None:
        if name not in self._methods:
            by_class = self._methods[name] = {}

            def choose(record: Any, *arguments: Any, **named: Any) -> Any:
                return by_class.get(record.instance_class)

            choose.__signature__ = inspect.signature(copy)  # type: ignore[attr-defined]
            choose.__name__ = name
            register = self.extending.overload_method(
                types.BaseNamedTuple, name, prefer_literal=True, jit_options=self._overload_options
            )
            register(choose)
        self._methods[name][record_class] = copy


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
