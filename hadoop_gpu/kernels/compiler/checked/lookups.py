"""A lookup, or a global dict or set, as job code reads it. `operators/key_index.py` lays it out."""

import functools
import itertools
from typing import Any, NoReturn

import numpy as np

from hadoop_gpu.kernels import datatypes, faults, hashing
from hadoop_gpu.kernels.compiler.checked import decimals, floats, rows, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, number
from hadoop_gpu.kernels.compiler.checked.kinds import F64, FLOATS, I1, I64, INTEGERS, spell
from hadoop_gpu.kernels.compiler.checked.objects import UNORDERED, Object, is_none
from hadoop_gpu.kernels.datatypes import BIGINT, BOOLEAN, DOUBLE, VOID, Field
from hadoop_gpu.kernels.language import TableShape

_DIRECTORY, _ROWS, _TABLES = range(3)


class Lookup(Object):
    """Its word is the address of its description."""

    uses_scratch = False

    def __init__(self, shape: TableShape) -> None:
        self.shape = shape
        super().__init__(f"a {shape.form.split()[0]}")

    @property
    def key(self) -> Any:
        return self.shape

    def unary(self, emitter: Emitter, function: Any, value: Value) -> Value:
        return (
            number(int, _word(emitter, value, _ROWS))
            if function is len
            else super().unary(emitter, function, value)
        )

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return emitter.builder.icmp_signed("!=", _word(emitter, value, _ROWS), I64(0))

    def contains(self, emitter: Emitter, value: Value, key: Value) -> Any:
        return _is_found(emitter, self._row_of(emitter, value, key))

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        row = self._row_of(emitter, value, index)
        emitter.require(_is_found(emitter, row), faults.MISSING_KEY)
        return self._value_at(emitter, value, row)

    def call_get(self, emitter: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
        row = self._row_of(emitter, value, key)
        found = functools.partial(self._value_at, emitter, value, row)
        return emitter.branches(
            [(emitter.builder.not_(_is_found(emitter, row)), lambda: default), (None, found)], True
        )

    def step(self, emitter: Emitter, value: Value, *_: Any) -> NoReturn:
        raise Refusal(UNORDERED)

    call_keys = call_values = call_items = step

    def _row_of(self, emitter: Emitter, value: Value, key: Value) -> Any:
        """Or -1."""
        if is_none(key):
            return I64(-1)
        fields = [Field(name, dict(self.shape.columns)[name]) for name in self.shape.key]
        given = tuples.items(emitter, key) if tuples.is_tuple(key) else [key]
        if (len(given), tuples.is_tuple(key)) != (len(fields), self.shape.has_tuple_keys):
            wanted = f"a tuple of {len(fields)}" if self.shape.has_tuple_keys else "one value"
            raise Refusal(f"a key of this {self.shape.form.split()[0]} is {wanted}, not {spell(key.type)}")
        builder, row = emitter.builder, None
        table = builder.add(emitter.parts(value.llvm)[0], I64(8 * _TABLES))
        for item, field in zip(given, fields, strict=True):
            for word in range(1 if datatypes.is_viewed(field.type) else datatypes.words_of(field.type)):
                group = emitter.each(functools.partial(_find_part, table, field.type, word), item).llvm
                used = 1 if row is None else 2
                row = group if row is None else emitter.kernel(hashing.find_pair, table, row, group)[0]
                table = builder.add(table, I64(8 * hashing.TABLE_WORDS * used))
        return row

    def _value_at(self, emitter: Emitter, value: Value, row: Any) -> Value:
        shape, directory = self.shape, _word(emitter, value, _DIRECTORY)
        if shape.form == "set":
            raise Refusal("a set has only `in` and `len` in job code")
        if shape.form == "lookup":
            columns = (*shape.columns, *(Field(name, VOID) for name in shape.others))
            return rows.Row(columns, holder="the lookup").make(emitter, directory, row)

        def case(place: int, type: str) -> tuple[Any, Any]:
            present = functools.partial(rows.cell, emitter, directory, place, row, type)
            return rows.has_value(emitter, directory, place, row), emitter.none if type == VOID else present

        own = [(place, each) for place, each in enumerate(shape.columns) if each.name not in shape.key]
        by_item = itertools.groupby(own, lambda each: each[1].name.split()[0])
        items = [emitter.branches([case(place, each.type) for place, each in group]) for _, group in by_item]
        return items[0] if shape.form == "dict" else tuples.build(emitter, *items)


def _word(emitter: Emitter, value: Value, place: int) -> Any:
    return rows.word_at(emitter, emitter.parts(value.llvm)[0], I64(place))


def _is_found(emitter: Emitter, row: Any) -> Any:
    return emitter.builder.icmp_signed(">=", row, I64(0))


def _find_part(table: Any, type: str, word: int, emitter: Emitter, value: Value) -> Value:
    """As in a dict, numbers that are equal are one key, whatever their types."""
    builder = emitter.builder

    def find_if(fits: Any, integer: Any) -> Value:
        (group,) = emitter.kernel(hashing.find_integer, table, builder.select(fits, integer, I64(0)))
        return number(int, builder.select(fits, group, I64(-1)))

    if is_none(value) or type == VOID:
        return number(int, I64(-1))
    is_decimal = isinstance(value.type, decimals.Decimal)
    is_number = is_decimal or value.kind in (*INTEGERS, *FLOATS, np.bool_)
    if not (is_number and (type in (BOOLEAN, BIGINT, DOUBLE) or datatypes.is_decimal(type))):
        own, words = rows.stored(emitter, value)
        if own != type:
            raise Refusal(f"the keys here are of type {type}, so a key of type {own} would match nothing")
        if datatypes.is_viewed(type):
            return number(int, emitter.kernel(hashing.find_text, table, *words)[0])
        return find_if(I1(1), words[0])
    if type == DOUBLE and not is_decimal:
        (bits,) = rows.converted(emitter, value, DOUBLE)
        is_nan = floats.is_nan(emitter, builder.bitcast(bits, F64))
        return find_if(builder.not_(is_nan), emitter.kernel(hashing.float_as_key, bits)[0])
    if value.kind in FLOATS and type in (BOOLEAN, BIGINT):
        x = floats.real(emitter, value).llvm
        is_whole = floats.holds(emitter, floats.c_function(emitter, "floor", x), "==", x)
        is_short = builder.and_(
            floats.holds(emitter, x, ">=", -(2.0**63)), floats.holds(emitter, x, "<", 2.0**63)
        )
        return find_if(builder.and_(is_whole, is_short), builder.fptosi(x, I64))
    scale = datatypes.digits_of(type)[1]
    if type == DOUBLE or value.kind in FLOATS or (is_decimal and not 0 <= value.type.scale <= scale):
        emitter.require(I1(0), faults.WRONG_TYPE)  # The interpreter compares these.
        return number(int, I64(-1))
    words = rows.converted(emitter, value, datatypes.decimal(datatypes.MOST_DIGITS, scale))
    is_short = builder.icmp_signed("==", words[1], builder.ashr(words[0], I64(63)))
    return find_if(I1(1) if datatypes.words_of(type) == 2 else is_short, words[word])
