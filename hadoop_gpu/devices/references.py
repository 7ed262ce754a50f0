"""What a kernel refers to, and a hash of all of it, found without importing a compiler."""

import hashlib
import opcode
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hadoop_gpu.devices import blocks, language
from hadoop_gpu.errors import CompileError

_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba"}
_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]
_CONSTANTS = (
    type(None),
    type(...),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    slice,
    range,
    np.generic,
    np.dtype,
)
# Numba embeds a larger array by its address, which means nothing to the next process.
_MAX_CONSTANT_BYTES = 1_000_000


def is_library(value: Any) -> bool:
    """Whether the compiler knows this module, function or class already, so that its name identifies it."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    if name is None:
        return isinstance(value, np.ufunc)
    if name in (language.__name__, blocks.__name__):
        return not isinstance(value, ModuleType | tuple)
    return name.partition(".")[0] in _LIBRARIES


def plain_function(value: Any) -> Any:
    """The Python function under a Numba decorator."""
    return (
        value.py_func if type(value).__module__.startswith("numba") and hasattr(value, "py_func") else value
    )


def with_bounds_checks(function: Any) -> FunctionType:
    """A copy in which, once compiled, an index out of bounds raises. So it does in the user's code that it calls."""
    copy: Any = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.checks_bounds = True
    return copy


def is_checked(function: Any) -> bool:
    return hasattr(function, "checks_bounds")


def used_globals(function: FunctionType) -> dict[str, Any]:
    names = dict.fromkeys(name for code in _codes(function.__code__) for name in _global_names(code))
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def used_attributes(function: FunctionType) -> tuple[str, ...]:
    """Every name that the function might look up on a module."""
    return tuple(dict.fromkeys(name for code in _codes(function.__code__) for name in code.co_names))


def members(module: ModuleType, attributes: tuple[str, ...]) -> dict[str, Any]:
    found = {name: getattr(module, name) for name in attributes if name in dir(module)}
    return {name: value for name, value in found.items() if not isinstance(value, list | dict | set)}


def methods(record_class: type) -> dict[str, FunctionType]:
    return {
        name: value
        for name, value in vars(record_class).items()
        if isinstance(value, FunctionType) and not name.startswith("_")
    }


def is_record_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def has_methods(value: Any) -> bool:
    """Whether it is a record whose class has some."""
    return is_record_class(type(value)) and bool(methods(type(value)))


def fingerprint(kernel: FunctionType) -> str:
    """Hashes code, callees, constants and types, but neither paths nor line numbers."""
    digest = hashlib.sha256(repr(kernel.__annotations__).encode())
    seen: dict[Any, int] = {}

    def note(*parts: Any) -> None:
        digest.update(repr(parts).encode())

    def visit(value: Any, name: str, user: FunctionType) -> None:
        value = plain_function(value)
        if isinstance(value, _CONSTANTS):
            note(type(value).__name__, value)
        elif isinstance(value, tuple | frozenset):
            note(type(value).__name__, getattr(value, "_fields", None), len(value))
            for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                visit(item, name, user)
            if has_methods(value):
                visit(type(value), name, user)
        elif (
            isinstance(value, np.ndarray) and not value.dtype.hasobject and value.nbytes < _MAX_CONSTANT_BYTES
        ):
            note(value.dtype, value.shape)
            digest.update(value.tobytes())
        elif isinstance(value, CodeType):
            note(value.co_code, value.co_exceptiontable, value.co_names, value.co_argcount, value.co_varnames)
            visit(value.co_consts, name, user)
        elif (callable(value) or isinstance(value, ModuleType)) and is_library(value):
            note(getattr(value, "__module__", None), getattr(value, "__name__", type(value).__name__))
        elif isinstance(value, FunctionType | ModuleType) or is_record_class(value):
            identity = (value, user) if isinstance(value, ModuleType) else value
            if identity in seen:
                note("again", seen[identity])
            else:
                seen[identity] = len(seen)
                visit_definition(value, user)
        else:
            raise CompileError(
                f"{user.__code__.co_filename}:{_line_using(user, name)}: {user.__name__} uses `{name}`, a "
                f"{type(value).__name__}, which cannot be compiled in. Use a number, a tuple or a NumPy array "
                "under 1 MB, or pass it as a parameter."
            )

    def visit_definition(value: Any, user: FunctionType) -> None:
        if isinstance(value, FunctionType):
            user = value
            if is_checked(value):
                note("checked")
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            named = used_globals(value) | dict(zip(value.__code__.co_freevars, cells, strict=True))
            visit((value.__code__, value.__defaults__), "a default value", user)
        elif isinstance(value, ModuleType):
            named = members(value, used_attributes(user))
        else:
            note(value._fields)
            named = methods(value)
        for name, item in named.items():
            note(name)
            visit(item, name, user)

    visit(kernel, kernel.__name__, kernel)
    return digest.hexdigest()[:32]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _global_names(code: CodeType) -> Iterator[str]:
    # `dis` does the same a hundred times slower, and every task runs this.
    instructions, high = code.co_code, 0
    for operation, low in zip(instructions[::2], instructions[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            yield code.co_names[(high | low) >> 1]
        high = (high | low) << 8 if operation == opcode.EXTENDED_ARG else 0


def _line_using(function: FunctionType, name: str) -> int:
    import dis

    for step in dis.get_instructions(function):
        if step.argval == name and step.positions and step.positions.lineno:
            return step.positions.lineno
    return function.__code__.co_firstlineno
