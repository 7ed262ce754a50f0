"""Job code's values in the interpreter, where they must mean what they do when compiled."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hadoop_gpu.kernels import reductions, references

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
        if self._is_text and _is_text(wanted):
            return bytes(wanted) in bytes(self)
        return any(item == wanted for item in self.ravel())

    def __radd__(self, other: Any) -> Any:
        return Text(other) + self if _is_text(other) else super().__radd__(other)

    def __int__(self) -> int:
        return int(bytes(self) if self._is_text else self.item())

    def __float__(self) -> float:
        return float(bytes(self) if self._is_text else self.item())

    def __repr__(self) -> str:
        return repr(bytes(self)) if self._is_text else super().__repr__()

    def __str__(self) -> str:
        return repr(self) if self._is_text else super().__str__()

    @property
    def _is_text(self) -> bool:
        return (self.ndim, self.dtype) == (1, np.uint8)

    def __bool__(self) -> bool:
        return len(self) > 0 if self._is_text else super().__bool__()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.item() if return_scalar else array.view(Items)


def _is_text(value: Any) -> bool:
    return isinstance(value, bytes) or (isinstance(value, Items) and value._is_text)


def _as_text(value: Any) -> Any:
    """Keeps the results of the methods of bytes as `Text`."""
    if type(value) in (list, tuple):
        return type(value)(map(_as_text, value))
    return Text(value) if isinstance(value, bytes) else value


def _text_method(name: str, other: Any) -> Callable[..., Any]:
    """An array of bytes has the methods of `bytes`, and its operators where the other operand is text too."""

    def method(self: Any, *given: Any, **named: Any) -> Any:
        if other and not (_is_text(self) and all(map(_is_text, given))):
            return other(self, *given)
        plain = (bytes(each) if _is_text(each) else each for each in (self, *given))
        return _as_text(getattr(bytes, name)(*plain, **named))

    return method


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


for _name in {name for name in vars(bytes) if name[0] != "_"} - {"fromhex", "maketrans"}:
    setattr(Text, _name, _text_method(_name, None))
    setattr(Items, _name, _text_method(_name, None))
for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__add__"):
    setattr(Items, _name, _text_method(_name, getattr(np.ndarray, _name)))
Text.__add__ = _text_method("__add__", bytes.__add__)  # type: ignore[method-assign]


def decimal_context() -> Any:
    """Jobs run with enough digits for the product of any two of a table's decimals."""
    import decimal

    return decimal.localcontext(decimal.Context(prec=76))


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
    if type(value) is references.GlobalTable:
        return value.value
    if type(value) is references.GlobalList:
        return list(value.items)
    if type(value) is np.ndarray:
        return value.view(Items)
    return next((new for old, new in _STAND_INS.items() if old is value), value)
