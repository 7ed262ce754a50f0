"""A mapper's parameters and side inputs: their types, and their values from Python or from text."""

import datetime
import inspect
import operator
import os
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.tables import binary, reasons
from hadoop_gpu.formats.tables.side_inputs import load_array, match_columns
from hadoop_gpu.kernels.datatypes import MOST_DIGITS
from hadoop_gpu.settings import Settings

# By the spelling of an annotation. A Path is a file that travels with the job.
_KINDS = {
    name: name
    for name in (
        "bool",
        "int",
        "float",
        "str",
        "bytes",
        "Decimal",
        "date",
        "datetime",
        "ndarray",
        "Path",
        "Lookup",
        "FileName",
    )
} | {
    "NDArray": "ndarray",
    "PosixPath": "Path",
}
_MARKS = ("Lookup", "FileName")
_TRUTHS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_REQUIRED = inspect.Parameter.empty


class Parameter(NamedTuple):
    kind: str
    default: Any = _REQUIRED


def declared(function: FunctionType, arguments: int) -> dict[str, Parameter]:
    """Takes how many come before the parameters."""
    found = {}
    for name, parameter in list(inspect.signature(function).parameters.items())[arguments:]:
        is_marked = type(parameter.default).__name__ in _MARKS
        hint = (
            type(parameter.default)
            if parameter.annotation is _REQUIRED or is_marked
            else parameter.annotation
        )
        spelling = (
            hint.partition("[")[0].rpartition(".")[2]
            if isinstance(hint, str)
            else getattr(hint, "__name__", "")
        )
        kind = _KINDS.get(spelling)
        if kind is None or (kind in _MARKS and not is_marked):
            raise Error(
                f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}: parameter `{name}` needs an "
                "annotation or a default that is a bool, int, float, str, bytes, Decimal, date, "
                "datetime, np.ndarray or Path; or the default hg.Lookup(KEY) or hg.FileName()"
            )
        found[name] = Parameter(kind, parameter.default)
    return found


def bind(
    job_name: str,
    parameters: Mapping[str, Parameter],
    given: Mapping[str, Any],
    data_names: Sequence[str] | None,
    settings: Settings,
) -> dict[str, Any]:
    """Every parameter's value, in order. Text is converted; for an array it is a file's path.

    A table with a header is matched with `data_names`, the names of the input's columns.
    """
    for name in given:
        if name not in parameters:
            raise Error(f"{job_name} has no parameter {name!r}; it takes: {', '.join(parameters) or 'none'}")
    values = {}
    for name, (kind, default) in parameters.items():
        value = given.get(name, default)
        if kind == "FileName" and given.get(name):
            raise Error(
                f"parameter {name} of {job_name} takes the name of each record's file, so it cannot be given"
            )
        if value is _REQUIRED or (kind == "Lookup" and name not in given):
            takes = "FILE" if kind in ("ndarray", "Path", "Lookup") else "VALUE"
            raise Error(f"{job_name} needs --param {name}={takes}, or from Python the argument `{name}`")
        try:
            is_array = kind == "ndarray"
            values[name] = _as_array(name, value, data_names, settings) if is_array else _convert(kind, value)
        except (ValueError, TypeError, KeyError, ArithmeticError):
            raise Error(f"parameter {name} of {job_name} must be of type {kind}, not {value!r}") from None
    return values


def has_text_table(kinds: Mapping[str, str], given: Mapping[str, str]) -> bool:
    """Whether the names of the input's columns may matter."""
    return any(kinds[name] == "ndarray" and not text.endswith(".npy") for name, text in given.items())


def _as_array(name: str, value: Any, data_names: Sequence[str] | None, settings: Settings) -> np.ndarray:
    if isinstance(value, str | os.PathLike):
        value = load_array(os.path.expanduser(value), data_names, settings)
    array = np.asarray(value)
    if array.dtype.kind not in "iufb" or array.ndim == 0:
        raise TypeError
    # NumPy makes floats of all the numbers in a list or a data frame that has one.
    if array.dtype.kind == "f" and not isinstance(value, np.ndarray) and not settings.round_integers:
        _refuse_rounded(name, value, abs(array) >= np.float64(binary.LONG))
    if array.ndim == 2 and hasattr(value, "columns"):
        names = [str(label).strip(" ") for label in value.columns]
        array = array.take(match_columns(f"parameter {name}", names, data_names), axis=1)
    array = np.array(array, np.float32 if array.dtype == np.float16 else array.dtype.name, order="C")
    array.flags.writeable = False
    return array


def _refuse_rounded(name: str, value: Any, is_long: np.ndarray) -> None:
    if is_long.any():
        cells = np.array(value.astype(object) if hasattr(value, "iloc") else value, object)[is_long]
        whole = [int(cell) for cell in cells if isinstance(cell, int | np.integer)]
        if (at := binary.first_rounded(whole)) is not None:
            column = str(np.argwhere(is_long)[cells.tolist().index(whole[at])][-1])
            raise Error(f"parameter {name}: {reasons.long_integer(column, str(whole[at]))}")


def _convert(kind: str, value: Any) -> Any:
    if kind in _MARKS:  # A lookup has been read already.
        return value if kind == "Lookup" else ""
    if kind == "Path":
        from pathlib import Path

        if not os.path.isfile(value := os.path.expanduser(value)):
            raise Error(f"{value} is not a file")
        return Path(value).absolute()
    if kind == "bytes":
        return value.encode(errors="surrogateescape") if isinstance(value, str) else bytes(memoryview(value))
    if kind == "str":
        return (value if isinstance(value, str) else str(value, "utf-8")).encode().decode()
    if kind == "Decimal":
        from decimal import Decimal

        _, digits, exponent = (number := Decimal(str(value))).as_tuple()
        if not isinstance(exponent, int) or max(len(digits) + max(exponent, 0), -exponent) > MOST_DIGITS:
            raise ValueError
        return number
    if kind in ("date", "datetime"):
        moment = getattr(datetime, kind).fromisoformat(str(value))
        return moment.astimezone(datetime.UTC) if getattr(moment, "tzinfo", None) else moment
    if kind == "bool":
        return _TRUTHS[str(value).lower()]
    if kind == "int":
        return int(np.int64(int(value) if isinstance(value, str) else operator.index(value)))
    return float(value)
