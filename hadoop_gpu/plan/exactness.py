"""Whether a job's result is certain to be the same on every device.

Within a job's own function a GPU may fuse a multiplication with an addition, and has its own `math`.
"""

import dis
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hadoop_gpu.columns.types import FLOAT
from hadoop_gpu.kernels import references
from hadoop_gpu.operators.job_code import Functions
from hadoop_gpu.plan.steps import Plan

_MAKE_FLOATS = {"float", "pow", "to_float", "/", "/=", "**", "**="}


def is_exact(plan: Plan, functions: Functions, parameters: dict[str, Any]) -> bool:
    if _is_ours(functions.map):
        return True
    if plan.map.kind == "batch" or plan.takes_columns or (plan.map.value and plan.map.value.item == FLOAT):
        return False
    return _has_no_floats((functions.map, functions.combine, *parameters.values()), set())


def _is_ours(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return (name or "").partition(".")[0] == "hadoop_gpu"


def _has_no_floats(value: Any, seen: set[Any]) -> bool:
    value = references.plain_function(value)
    if isinstance(value, tuple | frozenset):
        return all(_has_no_floats(item, seen) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "iub"
    if isinstance(value, CodeType):
        operators = {step.argrepr for step in dis.get_instructions(value) if step.opname == "BINARY_OP"}
        return _MAKE_FLOATS.isdisjoint({*operators, *value.co_names}) and _has_no_floats(
            value.co_consts, seen
        )
    if isinstance(value, FunctionType | ModuleType) and _is_ours(value):
        return value.__name__ not in _MAKE_FLOATS
    if isinstance(value, FunctionType) and not references.is_library(value):
        if value in seen:
            return True
        seen.add(value)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = value.__code__, value.__defaults__, *cells, *references.used_globals(value).values()
        return _has_no_floats(used, seen)
    return value is None or isinstance(value, int | str | bytes)
