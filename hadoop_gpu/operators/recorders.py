"""The `out` of a function that runs in Python. It keeps what a run of records emits, and packs it as columns."""

import array
import datetime
import keyword
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from hadoop_gpu.columns import buffers
from hadoop_gpu.columns.batch import KEY, VALUE, Batch, concatenate
from hadoop_gpu.columns.block import Block, Stored, upload
from hadoop_gpu.columns.types import BYTES, FLOAT, INT, require_same
from hadoop_gpu.devices.base import Device
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.language import integer
from hadoop_gpu.kernels.text import spell
from hadoop_gpu.operators import python_rows
from hadoop_gpu.operators.mapper import MapContext, MapStep, shape_check, value_check

# Pairs, or for each named field what `buffers.assemble` takes.
Packed = Block | list[list[np.ndarray]]
_PAIR_BYTES, _MOST_UNPACKED, _SAMPLED = 128, 1 << 16, 32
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
    def __init__(self, context: MapContext) -> None:
        self._context, self._step = context, context.step
        # One for each emitted pair or row.
        self.items: list[Any] = []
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
    def bytes_since(self, first: int) -> int:
        """Estimates the memory of the items from that one on."""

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


class _PairRecorder(Recorder):
    def __init__(self, context: MapContext) -> None:
        codes = {INT: "q", FLOAT: "d"}
        value = context.step.value
        self._values: Any = array.array(codes[value]) if value in codes else []
        # Those of the values that should have been one number, or none.
        self._odd_widths: list[tuple[int, int]] = []
        super().__init__(context)

    def undo(self) -> None:
        super().undo()
        del self._values[len(self.items) :]
        self._odd_widths = [each for each in self._odd_widths if each[0] < len(self.items)]

    def bytes_since(self, first: int) -> int:
        return sum(_bytes_of(each, first) for each in (self.items, self._values)) + _PAIR_BYTES * (
            len(self.items) - first
        )

    def packed(self) -> list[Packed]:
        step, keys, values = self._step, self.items, self._values
        if not keys:
            return []
        for _, width in self._odd_widths:
            self._context.check_width(width)
        columns = {KEY: Stored.of_numbers(INT, keys) if step.key == INT else _texts(keys)}
        if step.value == BYTES:
            columns[VALUE] = _texts(values)
        elif step.value:
            width = 1 if step.value.length is None else len(values[0])
            for other in () if step.value.length is None else set(map(len, values)):
                self._context.check_width(other)
                require_same(step.value.with_width(width), step.value.with_width(other))
            columns[VALUE] = Stored.of_numbers(step.value.with_width(width), values)
        return [Block(columns)]

    def _emitter(self) -> Callable[..., None]:
        step, add_key, add_value, add_any = (
            self._step,
            self.items.append,
            self._values.append,
            self._add_value,
        )
        key_type, value_type = (
            int if step.key == INT else bytes,
            {INT: int, FLOAT: float, BYTES: bytes}.get(step.value),
        )  # type: ignore[arg-type]
        is_checked = bool(step.refuses)

        def emit(key: Any, value: Any = None) -> None:
            if key_type is int:
                key = key if type(key) is int and -(2**63) <= key < 2**63 else _integer(key)
            elif type(key) is not bytes:
                key = key.encode("utf-8", "surrogateescape") if type(key) is str else _spelled(key)
            if type(value) is not value_type or (is_checked and not -1e999 < value < 1e999):
                add_any(value)
            else:
                try:
                    add_value(value)
                except OverflowError:
                    add_any(value)
            add_key(key)

        return emit

    def _add_value(self, value: Any) -> None:
        step = self._step
        if step.value is None:
            self._odd_widths += [(len(self.items), 1)] * (value is not None)
        elif step.value == BYTES:
            self._values.append(_spelled(value))
        else:
            shape_check(step.value)(value)
            numbers = list(map(_integer if step.value.item == INT else _real, _flattened(value)))
            value_check(step)(numbers, 0, len(numbers))
            if step.value.length is None and len(numbers) != 1:
                self._odd_widths.append((len(self.items), len(numbers)))
            self._values.append(numbers if step.value.length is not None else numbers[0] if numbers else 0)


class _FieldRecorder(Recorder):
    def __init__(self, context: MapContext) -> None:
        # A reducer may emit more rows for one key than memory holds as Python's values. These are its first, packed.
        self._early: dict[int, list[Packed]] = {}
        super().__init__(context)

    def undo(self) -> None:
        super().undo()
        self._early.pop(len(self.ends) - 1, None)

    def counts(self) -> np.ndarray:
        counts = super().counts()
        for record, parts in self._early.items():
            counts[record] += _MOST_UNPACKED * len(parts)
        return counts

    def bytes_since(self, first: int) -> int:
        early = _MOST_UNPACKED * sum(map(len, self._early.values()))
        return _bytes_of(self.items, first) + _PAIR_BYTES * (len(self.items) - first + early)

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


def _texts(items: list[bytes]) -> Stored:
    offsets = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=offsets[1:])
    return Stored(BYTES, np.frombuffer(b"".join(items), np.uint8), offsets)


def _bytes_of(items: Sequence[Any], first: int) -> int:
    step = max(len(items) - first, 0) // _SAMPLED + 1
    inner = (
        item for each in items[first::step] for item in (each if isinstance(each, list | tuple) else [each])
    )
    return step * sum(map(sys.getsizeof, inner))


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
    if isinstance(value, bytes):
        return value
    if isinstance(value, int | np.integer):
        return b"%d" % value
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    if type(value) is tuple:
        return b"".join([_spelled(each) for each in value])
    text = bytearray(spell(value, None, 0, -1))
    spell(value, text, 0, len(text))
    return bytes(text)


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, tuple | bytes):
        return [number for part in value for number in _flattened(part)]
    return np.ravel(value).tolist()
