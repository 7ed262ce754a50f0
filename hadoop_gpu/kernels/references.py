"""What a kernel refers to, and a hash of all of it, found without importing a compiler."""

import contextlib
import hashlib
import opcode
import os
import re
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hadoop_gpu.errors import CompileError
from hadoop_gpu.kernels import language, warps

_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep
_INSTALLED = f"-packages{os.sep}"
_HARMLESS_METHODS = {
    "__repr__",
    "__str__",
    "__getnewargs__",
    "__replace__",
    "__annotate__",
    "__annotate_func__",
}
MISSING = object()
GLOBAL_TABLE = "global "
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
MAX_CONSTANT_BYTES = 1_000_000


class GlobalTable:
    """In a snapshot, it stands for a dict or a set. Compiled code gets `table` as a further parameter."""

    def __init__(self, number: int, value: Any, table: Any) -> None:
        self.parameter, self.value, self.table = f"{GLOBAL_TABLE}{number}", value, table


class GlobalList:
    """In a snapshot, it stands for a list of constants, which is compiled in."""

    def __init__(self, items: list[Any]) -> None:
        self.items = tuple(items)


def tables_of(snapshot: FunctionType) -> dict[str, Any]:
    """By the names of their parameters."""
    return {each.parameter: each.table for each in getattr(snapshot, "tables", ())}


def _module_name(value: Any) -> str:
    if isinstance(value, FunctionType):  # A decorator may have given it another's `__module__`.
        return value.__globals__.get("__name__") or ""
    return (value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)) or ""


def is_library(value: Any) -> bool:
    """Whether the compiler knows this module, function or class already, so that its name identifies it."""
    name = _module_name(value)
    if name in (language.__name__, warps.__name__):
        return not isinstance(value, ModuleType | tuple)
    if isinstance(value, np.ufunc) or name.partition(".")[0] in ("numpy", "numba"):
        return True
    if name.partition(".")[0] not in sys.stdlib_module_names or is_record_class(value):
        return False
    # A file of the job's may have the name of one in the standard library.
    module = value if isinstance(value, ModuleType) else sys.modules.get(name)
    scope = value.__globals__ if isinstance(value, FunctionType) else vars(module) if module else {}
    path = scope.get("__file__")
    return not path or not path.endswith(".py") or path.startswith(_STANDARD_FOLDER)


def is_toolkit(value: Any) -> bool:
    """The shipped jobs do not count, as they are written like anybody's."""
    return _module_name(value).startswith("hadoop_gpu.") and not _module_name(value).startswith(
        "hadoop_gpu.jobs."
    )


def is_users(value: Any) -> bool:
    return not is_toolkit(value) and not is_library(value)


def is_users_scope(scope: dict[str, Any]) -> bool:
    return is_users(FunctionType(is_users.__code__, scope))


def job_code(function: Any) -> Any:
    """Marks a function of the toolkit's that is compiled as a part of the job that calls it."""
    function.is_job_code = True
    return function


def is_job_code(function: FunctionType) -> bool:
    is_reduction = _module_name(function) == "hadoop_gpu.kernels.reductions"
    return is_users(function) or is_reduction or hasattr(function, "is_job_code")


def plain_function(value: Any) -> Any:
    """The Python function under a Numba decorator."""
    return (
        value.py_func if type(value).__module__.startswith("numba") and hasattr(value, "py_func") else value
    )


def checked(function: Any) -> Any:
    """Marks a function for a kernel to call with `raises`. It and its helpers are compiled with Python's meaning."""
    function.is_checked = True
    return function


def is_checked(function: Any) -> bool:
    return hasattr(function, "is_checked")


def checked_part(kernel: FunctionType) -> FunctionType | None:
    """A kernel has at most one, which it reaches through closures."""
    for value in (cell.cell_contents for cell in kernel.__closure__ or ()):
        if is_checked(value):
            return value
        if isinstance(value, FunctionType) and is_toolkit(value) and (found := checked_part(value)):
            return found
    return None


def used_globals(function: FunctionType) -> dict[str, Any]:
    names = dict.fromkeys(name for code in _codes(function.__code__) for name in _global_names(code))
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def used_attributes(function: FunctionType) -> tuple[str, ...]:
    """Every name that the function might look up on a module."""
    return tuple(dict.fromkeys(name for code in _codes(function.__code__) for name in code.co_names))


def members(module: ModuleType, attributes: tuple[str, ...]) -> dict[str, Any]:
    names = vars(module) if is_library(module) else dir(module)  # NumPy would import parts of itself.
    found = {name: getattr(module, name) for name in attributes if name in names}
    mutable = list | dict | set if is_library(module) else list
    return {name: value for name, value in found.items() if not isinstance(value, mutable)}


def member(holder: Any, name: str) -> Any:
    """Or MISSING. Of the job's own modules it gives only what a snapshot holds, and so what the hash covers."""
    if isinstance(holder, ModuleType) and not is_library(holder):
        return vars(holder).get(name, MISSING)
    return getattr(holder, name, MISSING)


def _functions_of(record_class: type) -> dict[str, Any]:
    return {name: value for base in reversed(record_class.__mro__[:-2]) for name, value in vars(base).items()}


def methods(record_class: type) -> dict[str, FunctionType]:
    """They are sorted, since a class that has been pickled has them in another order."""
    found = sorted(_functions_of(record_class).items())
    return {
        name: value for name, value in found if isinstance(value, FunctionType) and not name.startswith("_")
    }


def special_method(record_class: Any) -> str | None:
    """One by which the class differs from a plain tuple, such as `__add__` or a property that hides a field."""
    for base in record_class.__mro__[:-2]:
        for name, value in vars(base).items():
            is_overridden = name in ("__new__", *record_class._fields) and "_fields" not in vars(base)
            if is_overridden or (
                isinstance(value, FunctionType) and name[:2] == "__" and name not in _HARMLESS_METHODS
            ):
                return name
    return None


def is_record_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def fingerprint(kernel: FunctionType) -> str:
    """Hashes code, callees, constants and types, but neither paths nor the lines on which functions start."""
    return _survey(kernel)[0]


def job_codes(function: FunctionType) -> list[CodeType]:
    """The job's own code that it reaches, in an order that depends only on what is hashed."""
    return _survey(function)[1]


def _survey(kernel: FunctionType) -> tuple[str, list[CodeType]]:
    digest = hashlib.sha256(repr(kernel.__annotations__).encode())
    seen: dict[Any, int] = {}
    codes: list[CodeType] = []

    def note(*parts: Any) -> None:
        digest.update(repr(parts).encode())

    def visit(value: Any, name: str, user: FunctionType) -> None:
        value = plain_function(value)
        if isinstance(value, _CONSTANTS) or type(value).__module__ in ("datetime", "decimal"):
            note(type(value).__name__, value)
        elif isinstance(pattern := getattr(value, "__self__", value), re.Pattern):  # Or one of its methods.
            note(pattern.pattern, pattern.flags, getattr(value, "__name__", ""))
        elif isinstance(value, BuiltinFunctionType) and _module_name(value.__self__) == "datetime":
            note(value.__self__, value.__name__)
        elif isinstance(value, tuple | frozenset):
            note(type(value).__name__, getattr(value, "_fields", None), len(value))
            for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                visit(item, name, user)
            if is_record_class(type(value)):
                visit(type(value), name, user)
        elif (
            isinstance(value, np.ndarray) and not value.dtype.hasobject and value.nbytes < MAX_CONSTANT_BYTES
        ):
            note(value.dtype, value.shape)
            digest.update(value.tobytes())
        elif isinstance(value, GlobalTable):
            note(value.parameter)
        elif isinstance(value, GlobalList):
            visit(("list", value.items), name, user)
        elif isinstance(value, CodeType):
            note(value.co_code, value.co_exceptiontable, value.co_names, value.co_argcount, value.co_varnames)
            note(value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags, value.co_freevars)
            if is_users(user):
                codes.append(value)
                note([(start, line and line - value.co_firstlineno) for start, _, line in value.co_lines()])
            visit(value.co_consts, name, user)
        elif isinstance(value, ModuleType) and is_library(value):
            constants = members(value, used_attributes(user)).items()
            note(value.__name__, [each for each in constants if isinstance(each[1], _CONSTANTS)])
        elif isinstance(value, type) and issubclass(value, Exception):
            note([each.__name__ for each in value.__mro__])
        elif callable(value) and is_library(value):
            note(getattr(value, "__module__", None), getattr(value, "__name__", type(value).__name__))
        elif isinstance(value, FunctionType | ModuleType) or is_record_class(value):
            identity = (value, user) if isinstance(value, ModuleType) else value
            if identity in seen:
                note("again", seen[identity])
            else:
                seen[identity] = len(seen)
                with _blamed_on(user, name, value):
                    visit_definition(value, user)
        else:
            raise CompileError(
                f"{user.__code__.co_filename}:{_line_using(user, name)}: {user.__name__} uses `{name}`, a "
                f"{type(value).__name__}, which cannot be compiled in. Use a number, a tuple, a NumPy array "
                "under 1 MB, or a dict or set of values that a table can hold, whose keys have one type and are "
                "never None; or pass it as a parameter. A mapper with compile=False may use anything."
            )

    def visit_definition(value: Any, user: FunctionType) -> None:
        if isinstance(value, FunctionType):
            user = value
            note(is_checked(value), is_job_code(value))
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            named = used_globals(value) | dict(zip(value.__code__.co_freevars, cells, strict=True))
            keywords = tuple((value.__kwdefaults__ or {}).items())
            visit((value.__code__, value.__defaults__, keywords), "a default value", user)
        elif isinstance(value, ModuleType):
            named = members(value, used_attributes(user))
        else:
            note(value.__name__, value._fields, special_method(value))
            note(getattr(value, "emits", ()), getattr(value, "finite", ()))
            named = value._field_defaults | methods(value)
        for name, item in named.items():
            note(name)
            visit(item, name, user)

    visit(kernel, kernel.__name__, kernel)
    return digest.hexdigest()[:32], codes


@contextlib.contextmanager
def _blamed_on(user: FunctionType, name: str, used: Any) -> Iterator[None]:
    """An error inside an installed library is told at the job's own line."""
    try:
        yield
    except CompileError:
        path = user.__code__.co_filename
        if (
            not isinstance(used, FunctionType)
            or _INSTALLED in path
            or _INSTALLED not in used.__code__.co_filename
        ):
            raise
        hint = " A null is None, so test for it with `is None`." * (
            name in ("isna", "isnull", "notna", "notnull")
        )
        raise CompileError(
            f"{path}:{_line_using(user, name)}: `{name}` of {_module_name(used).partition('.')[0]} cannot be "
            f"compiled. Use plain Python, or a mapper with compile=False.{hint}"
        ) from None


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
