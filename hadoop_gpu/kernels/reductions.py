"""Functions of a whole sequence. The compiler inlines them as job code, and the interpreter's arrays call them."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import add_if_float, fail, is_float

_COMPENSATES_INTEGERS = sys.version_info >= (3, 14)


def plain_sum(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def compensated_sum(items: Any, start: Any = 0) -> Any:
    """Python's `sum` from 3.12 on, which keeps what each addition of floats rounds away."""
    lost = 0.0
    for item in items:
        total = start + item
        if is_float(start) and (is_float(item) or (_COMPENSATES_INTEGERS and is_float(total))):
            before, term, after = float(start), float(item), float(total)
            lost += (before - after) + term if abs(before) >= abs(term) else (term - after) + before
        start = total
    return add_if_float(start, lost) if lost and math.isfinite(lost) else start


def product(items: Any, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_true(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _place_of_least(items: Any) -> int:
    """As in NumPy, the first NaN wins."""
    if not len(items):
        fail(faults.EMPTY)
    best = 0
    for at in range(1, len(items)):
        if items[best] == items[best] and not items[at] >= items[best]:
            best = at
    return best


def _place_of_greatest(items: Any) -> int:
    if not len(items):
        fail(faults.EMPTY)
    best = 0
    for at in range(1, len(items)):
        if items[best] == items[best] and not items[at] <= items[best]:
            best = at
    return best


def _least_item(items: Any) -> Any:
    return items[_place_of_least(items)]


def _greatest_item(items: Any) -> Any:
    return items[_place_of_greatest(items)]


def _array_sum(items: Any) -> Any:
    """NumPy's second argument is an axis, and not a start."""
    return plain_sum(items)


def _array_any(items: Any) -> Any:
    """NumPy's own boolean, which `~` negates."""
    return np.bool_(any_true(items))


def _array_all(items: Any) -> Any:
    return np.bool_(all_true(items))


def _mean(items: Any) -> float:
    return plain_sum(items, 0.0) / len(items)


def _variance(items: Any) -> float:
    mean, squares = _mean(items), 0.0
    for item in items:
        squares += (item - mean) * (item - mean)
    return squares / len(items)


def _deviation(items: Any) -> float:
    return math.sqrt(_variance(items))


def insertion_point(a: Any, v: Any, side: str = "left") -> int:
    """NumPy's `searchsorted`, for one value. NaN sorts last."""
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        item = a[middle]
        is_before = item < v or (v != v and item == item) if side == "left" else item <= v or v != v
        if is_before:
            low = middle + 1
        else:
            high = middle
    return low


# The methods of a 1-D array. NumPy has a function of each name too.
METHODS: dict[str, Callable[..., Any]] = {
    "sum": _array_sum,
    "prod": product,
    "min": _least_item,
    "max": _greatest_item,
    "argmin": _place_of_least,
    "argmax": _place_of_greatest,
    "mean": _mean,
    "var": _variance,
    "std": _deviation,
    "any": _array_any,
    "all": _array_all,
}
OF_NUMPY = {getattr(np, name): function for name, function in METHODS.items()}
OF_NUMPY |= {np.amin: _least_item, np.amax: _greatest_item}
