"""The primitives that kernels are written in.

A kernel is a plain Python function whose parameters are annotated `int` or with a pointer type below, so
importing one costs nothing. The compiler swaps each primitive for native code. The bodies here say what
they mean, and run in the CUDA simulator, where pointers are those of ctypes.

Integers are signed and 64 bits wide; the unsigned primitives reinterpret them.
"""

import ctypes
import operator
import struct
import threading
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.datatypes import Fields

# NumPy 2.5 dropped it, and numba-cuda 0.30 still looks it up, for a batch mapper's own kernels too.
if not hasattr(np, "row_stack"):
    np.row_stack = np.vstack  # type: ignore[attr-defined,unused-ignore]

Bytes = Annotated[Any, "uint8"]
Int32s = Annotated[Any, "int32"]
Int64s = Annotated[Any, "int64"]
Float32s = Annotated[Any, "float32"]
Float64s = Annotated[Any, "float64"]

SIGN_BIT, INFINITY_BITS = -(1 << 63), 0x7FF << 52
_ALL_BITS = 2**64 - 1
_atomic = threading.Lock()


def first_thread() -> int:
    """This thread's number. A CPU launch is one thread, with buffers that no other touches."""
    return 0


def thread_count() -> int:
    return 1


def if_parallel(value: int) -> int:
    """Returns the value, or 0 where there is only one thread. The CPU's compiler then drops the code that uses it."""
    return value if thread_count() > 1 else 0


def atomic_add(cells: Any, index: int, amount: int) -> int:
    """Returns the old value."""
    with _atomic:
        old = cells[index]
        cells[index] = old + amount
    return old


def accumulate(cells: Any, index: int, amount: int) -> None:
    """An atomic add with no result, which a GPU need not wait for."""
    atomic_add(cells, index, amount)


def take_places(cells: Any, index: int, amount: int) -> int:
    """`atomic_add` of 0 to 63, on a 64-bit cell that every thread names. A warp adds once for all its lanes.

    Every lane must reach it or end the kernel. For an amount of 0 the result means nothing.
    """
    return atomic_add(cells, index, amount)


def atomic_unsigned_max(cells: Any, index: int, value: int) -> None:
    with _atomic:
        if unsigned_less(cells[index], value):
            cells[index] = value


def compare_and_swap(cells: Any, index: int, expected: int, value: int) -> int:
    """Returns the old value."""
    with _atomic:
        old = cells[index]
        if old == expected:
            cells[index] = value
    return old


def prefetch(cells: Any, index: int) -> None:
    """A hint to a CPU."""


def _signed(value: int) -> int:
    return ((value + 2**63) & _ALL_BITS) - 2**63


def wrapping_add(a: int, b: int) -> int:
    return _signed(a + b)


def wrapping_multiply(a: int, b: int) -> int:
    return _signed(a * b)


def unsigned_multiply_high(a: int, b: int) -> int:
    return _signed((a & _ALL_BITS) * (b & _ALL_BITS) >> 64)


def unsigned_less(a: int, b: int) -> bool:
    return a & _ALL_BITS < b & _ALL_BITS


def shift_left(value: int, places: int) -> int:
    return _signed(value << places)


def unsigned_shift_right(value: int, places: int) -> int:
    return _signed((value & _ALL_BITS) >> places)


def leading_zeros(value: int) -> int:
    return 64 - (value & _ALL_BITS).bit_length()


def trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1 if value else 64


def bit_count(value: int) -> int:
    return (value & _ALL_BITS).bit_count()


def float_to_bits(value: float) -> int:
    return struct.unpack("q", struct.pack("d", value))[0]


def bits_to_float(bits: int) -> float:
    return struct.unpack("d", struct.pack("q", bits))[0]


def fused_multiply_add(a: float, b: float, c: float) -> float:
    """Rounds once, so that every device gives the same bits."""
    from fractions import Fraction

    try:
        return float(Fraction(a) * Fraction(b) + Fraction(c))
    except OverflowError:
        return a * b + c


def stack_words(count: int) -> Any:
    """Uninitialised 32-bit integers, private to the thread. The count is a constant."""
    return (ctypes.c_int32 * count)()


def stack_longs(count: int) -> Any:
    return (ctypes.c_int64 * count)()


def buffer(length: int, dtype: Any = np.uint8) -> Any:
    """In a mapper: an array of zeros that belongs to the record. The length must be a constant."""
    from hadoop_gpu.kernels.interpreted import Items

    return np.zeros(length, dtype).view(Items)


def bytes_at(address: int) -> Any:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8))


def longs_at(address: int) -> Any:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))


def long_at(address: int) -> int:
    """The address is a multiple of 8."""
    return ctypes.c_int64.from_address(address).value


def bytes_equal_to(words: Any, index: int, byte: int) -> int:
    """Has a bit for each of the 64 bytes from word `index` on, which is set if the byte is that one."""
    text = struct.pack("8q", *(words[index + step] for step in range(8)))
    return _signed(sum(1 << place for place, found in enumerate(text) if found == byte))


def address_of(array: Any) -> int:
    """Where a contiguous array of bytes starts; 0 for any other."""
    is_plain = isinstance(array, np.ndarray) and array.flags.c_contiguous and array.dtype == np.uint8
    return array.ctypes.data if is_plain else 0


def array_view(pointer: Any, start: int, length: int) -> Any:
    """A read-only array over part of a buffer."""
    return np.ctypeslib.as_array(pointer, (start + length + 1,))[start : start + length]


def raises(function: Callable[..., Any], arguments: tuple[Any, ...]) -> int:
    """Calls the function, and returns 0 or a status of `faults`. Without this, a CUDA thread would end in silence."""
    try:
        function(*arguments)
    except Exception:
        return 1
    return 0


def fail(reason: int) -> None:
    """Raises, for a constant reason of `faults`, which unlike an exception's text reaches the host."""
    kind, text = faults.REASONS[reason]
    raise kind(text)


def large(function: Any) -> Any:
    """Marks device code that job code calls from many places, and that would take long to compile at each."""
    function.is_large = True
    return function


def is_float(value: Any) -> bool:
    """In job code: whether it is Python's own float."""
    return type(value) is float


def add_if_float(value: Any, amount: float) -> Any:
    """In job code. Unlike a test of `is_float`, it leaves the value's type as narrow as it was."""
    return value + amount if is_float(value) else value


def integer(value: Any) -> int:
    """One of job code's numbers in 64 bits. Anything that is never an integer is refused when compiling."""
    if not -(2**63) <= (whole := operator.index(value)) < 2**63:
        fail(faults.LONG_INTEGER)
    return whole


def sign_and_size(value: Any) -> tuple[bool, int]:
    """Whether one of job code's integers is negative, and its magnitude as an unsigned integer."""
    return int(value) < 0, _signed(abs(int(value)))


def flat_length(value: Any) -> int:
    """How many numbers a number, a 1-D array or a tuple of those holds."""
    return sum(map(flat_length, value)) if isinstance(value, tuple) else int(np.size(value))


def flat_store(cells: Any, index: int, value: Any) -> None:
    """Writes those numbers in order. Floats are refused, when compiling, for integer cells."""
    for part in value if isinstance(value, tuple) else np.ravel(value).tolist():
        if np.isscalar(part) and not isinstance(part, np.generic):
            cells[index] = part
        else:
            flat_store(cells, index, part)
        index += flat_length(part)


class ByKind(NamedTuple):
    """Called, runs the function listed for its first argument's kind, chosen when compiling.

    The kinds are "bytes" (an array of them), "integer", "empty" and "tuple", the name of a named tuple's class,
    and "other". `wanted` words the error for any kind that is not listed.
    """

    wanted: str
    functions: tuple[tuple[str, Callable[..., Any]], ...]

    def __call__(self, value: Any, *rest: Any) -> Any:
        if isinstance(value, tuple):
            kind = type(value).__name__ if value else "empty"
        elif isinstance(value, bytes | np.ndarray):
            kind = "bytes"
        else:
            kind = "integer" if isinstance(value, int | np.integer) else "other"
        functions = dict(self.functions)
        if function := functions.get(kind, functions.get("other")):
            return function(value, *rest)
        raise TypeError(f"{self.wanted}, not {type(value).__name__}")


class NumbersOnly(NamedTuple):
    """Called with a value, refuses text in it when compiling, and if `is_single` a tuple of several numbers."""

    is_single: bool

    def __call__(self, value: Any) -> None:
        for part in value if isinstance(value, tuple) else [value]:
            if isinstance(part, tuple):
                self(part)
            elif isinstance(part, bytes) or (np.ndim(part) == 1 and part.dtype == np.uint8):
                raise TypeError("a number is needed here, not text; read it with hg.to_int or hg.to_float")


class NameIndex(NamedTuple):
    """Called with a string literal, gives its place among the names, when compiling."""

    names: tuple[str, ...]

    def __call__(self, name: str) -> int:
        return self.names.index(name)


class Unpack(NamedTuple):
    """Called with 64-bit words, gives a tuple of values.

    A kind is an array's dtype and its number of dimensions, or a table's type and 0. An array takes its address and
    then its shape, and any other value its words in a table. The simulator knows only arrays and numbers.
    """

    kinds: tuple[tuple[Any, int], ...]

    def __call__(self, words: Any) -> tuple[Any, ...]:
        values: list[Any] = []
        at = 0
        for dtype, dimensions in self.kinds:
            if dimensions:
                pointer = ctypes.cast(words[at], ctypes.POINTER(np.ctypeslib.as_ctypes_type(np.dtype(dtype))))
                values.append(np.ctypeslib.as_array(pointer, tuple(words[at + 1 : at + 1 + dimensions])))
            else:
                values.append(bits_to_float(words[at]) if dtype == "double" else words[at])
            at += 1 + dimensions
        return tuple(values)


class LineAt(NamedTuple):
    """Called with a line's address and size, gives it to job code as a `str`. It is only ever compiled."""

    encoding: str
    errors: str


class RowAt(NamedTuple):
    """Called with a directory of columns and a row's number, gives that row to job code. It is only ever compiled."""

    columns: tuple[tuple[str, str], ...]


class GroupAt(NamedTuple):
    """Called with a directory of columns and the bounds of a group, gives its key and its rows to job code.

    The key's columns are the first `key_width`. It is only ever compiled.
    """

    columns: tuple[tuple[str, str], ...]
    key_width: int


class TableShape(NamedTuple):
    """What compiled code knows of a table that it looks keys up in. It is a kind for `Unpack`, and takes one word.

    A lookup gives rows. A "dict" has columns for its values, and a "set" has only its key. Each value, or each item of
    a "dict of tuples", has a column for each type that it takes, whose name starts with its number.
    """

    columns: Fields
    key: tuple[str, ...]
    form: str = "lookup"
    # The names of the columns that were not read.
    others: tuple[str, ...] = ()
    # Whether a key is a tuple, even if it has one part.
    has_tuple_keys: bool = False


class LowestScores(NamedTuple):
    """Scores `lanes` points against every centre, `tile` centres at a time, all in registers.

    A score is `bias[centre] + sum(point[i] * weight[centre, i])` in float32. Coordinate i of the points
    starts at `points[start + i * stride]`. For each tile, `weights` holds the biases and then a row for each
    coordinate. From `out` on, it writes each point's lowest score, second lowest, and the lowest's centre.
    """

    lanes: int
    tile: int

    def __call__(
        self,
        points: Any,
        start: int,
        stride: int,
        columns: int,
        weights: Any,
        tiles: int,
        lowest: Any,
        second: Any,
        centres: Any,
        out: int,
    ) -> None:
        table = np.ctypeslib.as_array(weights, (tiles, columns + 1, self.tile))
        for lane in range(self.lanes):
            point = np.array([1.0] + [points[start + i * stride + lane] for i in range(columns)], np.float32)
            with np.errstate(all="ignore"):
                scores = (point @ table).ravel()
            order = np.argsort(scores, kind="stable")
            lowest[out + lane], second[out + lane] = scores[order[:2]]
            centres[out + lane] = order[0]
