"""Job code's values in the interpreter, where they must mean what they do when compiled."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hadoop_gpu.kernels import reductions

_CASTS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)


class Text(bytes):
    """A line or a parameter. It is also an array of bytes, as in compiled code."""

    ndim = 1
    size = property(len)
    shape = property(lambda self: (len(self),))

    def __getitem__(self, index: Any) -> Any:
        found = bytes.__getitem__(self, index)
        return Text(found) if type(index) is slice else found


class Items(np.ndarray):
    """An array whose items are Python's own numbers, which neither wrap nor divide by zero in silence."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(_plain_index(index))
        return found.item() if isinstance(found, np.generic) else found

    def __setitem__(self, index: Any, value: Any) -> None:
        """NumPy checks that Python's numbers fit, but not that its own do."""
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        super().__setitem__(_plain_index(index), list(value) if isinstance(value, bytes) else value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, wanted: Any) -> bool:
        return any(item == wanted for item in self.ravel())

    def __bool__(self) -> bool:
        return len(self) > 0 if (self.ndim, self.dtype) == (1, np.uint8) else super().__bool__()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.item() if return_scalar else array.view(Items)


def _plain_index(index: Any) -> Any:
    if isinstance(index, tuple):
        return tuple(map(_plain_index, index))
    return int(index) if isinstance(index, bool) else index


def _method(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *given: Any, **named: Any) -> Any:
        if self.ndim == 1 and not given and not any(named.values()):
            return function(self)
        return getattr(np.asarray(self), name)(*given, **named)

    return method


for _name, _function in reductions.METHODS.items():
    setattr(Text, _name, _method(_name, _function))
    setattr(Items, _name, _method(_name, _function))


class _Cast:
    """Keeps an integer's low bits, where NumPy would refuse one that does not fit."""

    def __init__(self, kind: type) -> None:
        self.dtype = np.dtype(kind)

    def __call__(self, value: Any = 0) -> Any:
        if isinstance(value, bytes):
            raise TypeError("to read text as a number, use hg.to_int")
        return np.uint64(int(value) % 2**64).astype(self.dtype)


def _on_tuples(numpys: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy calls an array's own method, but would make its own numbers of a tuple's."""

    def reduce(items: Any, *given: Any, **named: Any) -> Any:
        is_plain = isinstance(items, tuple | range) and not given and not named
        return ours(items) if is_plain else numpys(items, *given, **named)

    return reduce


_STAND_INS: dict[Any, Any] = {
    **{numpys: _on_tuples(numpys, ours) for numpys, ours in reductions.OF_NUMPY.items()},
    **{kind: _Cast(kind) for kind in _CASTS},
    np.iinfo: lambda kind: np.iinfo(getattr(kind, "dtype", kind)),
    np.searchsorted: reductions.insertion_point,
}


def as_python(value: Any) -> Any:
    """A record, a parameter or a global, as the job's function gets it."""
    if type(value) is bytes:
        return Text(value)
    if type(value) is np.ndarray:
        return value.view(Items)
    return next((new for old, new in _STAND_INS.items() if old is value), value)
