"""The `out` of a function that runs in Python. It keeps what a run of records emits, and packs it as columns."""

import datetime
import io
import itertools
import keyword
import math
import operator
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from hadoop_gpu.columns import buffers
from hadoop_gpu.columns.batch import KEY, VALUE, Batch, concatenate
from hadoop_gpu.columns.block import Block, Stored, upload
from hadoop_gpu.columns.types import BYTES, FLOAT, INT, Type, require_same
from hadoop_gpu.devices.base import Device
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.language import integer
from hadoop_gpu.kernels.text import spell
from hadoop_gpu.operators import python_rows
from hadoop_gpu.operators.mapper import MapContext, MapStep, shape_check, value_check

# Pairs, or for each named field what `buffers.assemble` takes.
Packed = Block | list[list[np.ndarray]]
_PAIR_BYTES, _NUMBER_BYTES, _MOST_UNPACKED, _SAMPLED = 128, 32, 1 << 16, 32
# Tests that a value can be stored in a field of that type as it is.
_FITS = {
    datatypes.BIGINT: "_type({0}) is _int and -0x8000000000000000 <= {0} < 0x8000000000000000",
    datatypes.DOUBLE: "_type({0}) is _float and -1e999 < {0} < 1e999",
    datatypes.STRING: "_type({0}) is _str and ({0}.isascii() or {0}.isprintable())",
    datatypes.BINARY: "_type({0}) is _bytes",
    datatypes.BOOLEAN: "_type({0}) is _bool",
    datatypes.DATE: "_type({0}) is _date",
    datatypes.TIMESTAMP: "_type({0}) is _datetime and {0}.tzinfo is None",
}


class Recorder(ABC):
    def __init__(self, context: MapContext, items: Any) -> None:
        """`items` will have one for each emitted pair or row."""
        self._context, self._step, self.items = context, context.step, items
        # How many items there were before each record. The interpreter adds to it when a record ends.
        self.ends = [0]
        # The number of a record, a counter's name, and an amount.
        self.counted: list[tuple[int, str, int]] = []
        self.out = SimpleNamespace(emit=self._emitter(), count=self._count)

    def undo(self) -> None:
        """Forgets what the record in hand has emitted and counted."""
        del self.items[self.ends[-1] :]
        while self.counted and self.counted[-1][0] == len(self.ends):
            self.counted.pop()

    def counts(self) -> np.ndarray:
        """How many items each record has emitted."""
        return np.diff(self.ends)

    @abstractmethod
    def weight(self) -> int:
        """Estimates the memory of all that has been emitted."""

    @abstractmethod
    def packed(self) -> list[Packed]: ...

    @abstractmethod
    def _emitter(self) -> Callable[..., None]:
        """It is called for every pair, so the usual values are taken without a further call."""

    def _count(self, name: str, amount: int = 1) -> None:
        self.counted.append((len(self.ends), name, _integer(amount)))


def recorder_for(context: MapContext) -> Recorder:
    return (_PairRecorder if context.step.fields is None else _FieldRecorder)(context)


def as_batch(device: Device, step: MapStep, parts: Sequence[Any]) -> Batch:
    if not step.fields:
        return upload(device, parts)
    columns = (zip(step.fields, part, strict=True) for part in parts)
    return concatenate(
        [
            Batch({name: buffers.assemble(map(device.from_host, own), type) for (name, type), own in part})
            for part in columns
        ]
    )


class _Cells:
    """A column of numbers, or of texts with a length for each. It keeps no object of Python's for a text."""

    def __init__(self, type: Type) -> None:
        self._type, self.text = type, io.BytesIO()
        # Adding to a list and packing it later takes half the time of adding to an `array.array`.
        self.numbers: list[Any] = []

    @property
    def nbytes(self) -> int:
        return self.text.tell() + _NUMBER_BYTES * len(self.numbers)

    def keep(self, count: int) -> None:
        if self._type == BYTES:
            self.text.truncate(self.text.seek(-sum(self.numbers[count:]), io.SEEK_CUR))
        del self.numbers[count:]

    def stored(self, width: int = 1) -> Stored:
        code = "d" if self._type.item == FLOAT else "q"
        numbers = np.frombuffer(struct.Struct(f"{len(self.numbers)}{code}").pack(*self.numbers), code)
        if self._type != BYTES:
            return Stored.of_numbers(self._type.with_width(width), numbers)
        return Stored(BYTES, np.frombuffer(self.text.getvalue(), np.uint8), np.append(0, numbers.cumsum()))


class _PairRecorder(Recorder):
    def __init__(self, context: MapContext) -> None:
        self._keys, self._values = _Cells(context.step.key), _Cells(context.step.value or INT)
        # For a list, each value's length. For a job that declares one number or none, those of its other values.
        self._widths: list[int] = []
        self._odd_widths: list[tuple[int, int]] = []
        super().__init__(context, self._keys.numbers)

    def undo(self) -> None:
        count = self.ends[-1]
        self._keys.keep(count)
        self._values.keep(len(self._values.numbers) - sum(self._widths[count:]) if self._is_list else count)
        del self._widths[count:]
        self._odd_widths = [each for each in self._odd_widths if each[0] < count]
        super().undo()

    def weight(self) -> int:
        return self._keys.nbytes + self._values.nbytes + _PAIR_BYTES * len(self.items)

    def packed(self) -> list[Packed]:
        if not self.items:
            return []
        value, widths = self._step.value, self._widths[:1] or [1]
        for width in {*self._widths, *(width for _, width in self._odd_widths)}:
            self._context.check_width(width)
            assert value
            require_same(value.with_width(widths[0]), value.with_width(width))
        return [
            Block({KEY: self._keys.stored()} | ({VALUE: self._values.stored(widths[0])} if value else {}))
        ]

    @property
    def _is_list(self) -> bool:
        return bool(self._step.value and self._step.value.length is not None)

    def _emitter(self) -> Callable[..., None]:
        step, keys, values, add_any = self._step, self._keys.numbers, self._values.numbers, self._add_value
        write_key, write_value = self._keys.text.write, self._values.text.write
        plain_types: dict[Any, Any] = {INT: int, FLOAT: float, BYTES: bytes, None: type(None)}
        has_text_keys, usual, is_checked = step.key == BYTES, plain_types.get(step.value), bool(step.refuses)
        counted = int if has_text_keys and usual is int else None

        def emit(key: Any, value: Any = None) -> None:
            # Most jobs count or sum by text, and Python compares numbers of 30 bits most quickly.
            if type(key) is str and type(value) is counted and value > -0x3FFFFFFF and value < 0x3FFFFFFF:
                try:
                    keys.append(write_key(key.encode()))
                    return values.append(value)
                except UnicodeError:
                    pass  # `_spelled` deals with it.
            if not has_text_keys:
                key = key if type(key) is int and -(2**63) <= key < 2**63 else _integer(key)
            elif type(key) is not bytes:
                key = key.encode() if type(key) is str and key.isascii() else _spelled(key)
            if type(value) is not usual or (is_checked and not math.isfinite(value)):
                add_any(value)
            elif usual is bytes:
                values.append(write_value(value))
            elif usual is int and not -(2**63) <= value < 2**63:
                add_any(value)
            elif value is not None:
                values.append(value)
            return keys.append(write_key(key) if has_text_keys else key)

        return emit

    def _add_value(self, value: Any) -> None:
        step, cells = self._step, self._values
        if step.value is None:
            self._odd_widths.append((len(self.items), 1))
        elif step.value == BYTES:
            cells.numbers.append(cells.text.write(_spelled(value)))
        else:
            shape_check(step.value)(value)
            numbers = list(map(_integer if step.value.item == INT else _real, _flattened(value)))
            value_check(step)(numbers, 0, len(numbers))
            if self._is_list:
                self._widths.append(len(numbers))
            elif len(numbers) != 1:
                self._odd_widths.append((len(self.items), len(numbers)))
            cells.numbers.extend(numbers if self._is_list else numbers[:1] or [0])


class _FieldRecorder(Recorder):
    def __init__(self, context: MapContext) -> None:
        # A reducer may emit more rows for one key than memory holds as Python's values. These are its first, packed.
        self._early: dict[int, list[Packed]] = {}
        self._bytes = self._weighed = 0
        super().__init__(context, [])

    def undo(self) -> None:
        super().undo()
        self._early.pop(len(self.ends) - 1, None)

    def counts(self) -> np.ndarray:
        counts = super().counts()
        for record, parts in self._early.items():
            counts[record] += _MOST_UNPACKED * len(parts)
        return counts

    def weight(self) -> int:
        step = (len(self.items) - self._weighed) // _SAMPLED + 1
        sample = itertools.chain.from_iterable(self.items[self._weighed :: step])
        self._bytes, self._weighed = self._bytes + step * sum(map(sys.getsizeof, sample)), len(self.items)
        early = _MOST_UNPACKED * sum(map(len, self._early.values()))
        return self._bytes + _PAIR_BYTES * (len(self.items) + early)

    def packed(self) -> list[Packed]:
        found, start = list[Packed](), 0
        for record, parts in self._early.items():
            found += [*self._pack(self.items[start : self.ends[record]]), *parts]
            start = self.ends[record]
        return found + self._pack(self.items[start:])

    def _pack(self, rows: list[Any]) -> list[Packed]:
        if not rows:
            return []
        import pyarrow as pa

        from hadoop_gpu.columns.arrow import arrow_type, buffers_of

        columns = zip(self._step.fields or (), zip(*rows, strict=True), strict=True)
        return [
            [
                buffers_of(pa.array(own, arrow_type(type), from_pandas=False), type)
                for (_, type), own in columns
            ]
        ]

    def _emitter(self) -> Callable[..., None]:
        fields = self._step.fields or ()
        is_plain = (
            name.isidentifier()
            and name.isascii()
            and not keyword.iskeyword(name)
            and name[0] != "_"
            and type in _FITS
            for name, type in fields
        )
        if not fields or not all(is_plain) or self._step.takes_groups:
            return self._emit_any
        return _with_keywords(fields, self.items.append, self._emit_any)

    def _emit_any(self, /, *unnamed: Any, **given: Any) -> None:
        if unnamed or not given:
            raise Error("the job declares no `value`, so it emits named fields, as in out.emit(word=w, n=1)")
        self.items.append(python_rows.conformed(self._step, given))
        if len(self.items) - (first := self.ends[-1]) == _MOST_UNPACKED:
            self._early.setdefault(len(self.ends) - 1, []).extend(self._pack(self.items[first:]))
            del self.items[first:]


def _with_keywords(
    fields: datatypes.Fields, add: Callable[[Any], None], emit_any: Any
) -> Callable[..., None]:
    """Writes an `emit` that names the fields, since going through a dict of them takes ten times as long."""
    names = [name for name, _ in fields]
    tests = " and ".join(f"({_FITS[type].format(name)} or {name} is None)" for name, type in fields)
    given = ", ".join(f"({name!r}, {name})" for name in names)
    source = f"""def emit(*_unnamed, {", ".join(f"{name}=_unset" for name in names)}, **_others):
        if {tests} and not (_unnamed or _others):
            return _add(({", ".join(names)},))
        _emit_any(*_unnamed, **{{_name: _value for _name, _value in [{given}] if _value is not _unset}}, **_others)"""
    kinds = type, int, float, str, bytes, bool, datetime.date, datetime.datetime
    scope: dict[str, Any] = {f"_{kind.__name__}": kind for kind in kinds}
    exec(
        source,
        scope := scope | {"__name__": __name__, "_add": add, "_emit_any": emit_any, "_unset": object()},
    )
    return scope["emit"]  # type: ignore[no-any-return,unused-ignore]


def _integer(value: Any) -> int:
    try:
        return integer(bool(value) if isinstance(value, np.bool_) else value)
    except OverflowError:  # Its own words are about compiled code.
        raise OverflowError(
            "an emitted or counted integer must fit in 64 bits (mask a hash, or emit the number as bytes)"
        ) from None


def _real(value: Any) -> float:
    return float(value if isinstance(value, float | np.floating | np.bool_) else operator.index(value))


def _spelled(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    if isinstance(value, bytes):
        return value
    if isinstance(value, int | np.integer):
        return b"%d" % value
    if type(value) is tuple:
        return b"".join([_spelled(each) for each in value])
    text = bytearray(spell(value, None, 0, -1))
    spell(value, text, 0, len(text))
    return bytes(text)


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, tuple | bytes):
        return [number for part in value for number in _flattened(part)]
    return np.ravel(value).tolist()
