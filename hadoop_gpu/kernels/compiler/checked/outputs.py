"""The primitives by which the toolkit takes job code's values: as keys, as values, and as a combiner's result."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels import datatypes, language
from hadoop_gpu.kernels.compiler.checked import (
    floats,
    groups,
    integers,
    lookups,
    rows,
    sequences,
    text_methods,
    tuples,
)
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Operation, Refusal, Value, lowering, number
from hadoop_gpu.kernels.compiler.checked.kinds import FLOATS, I64, INTEGERS, is_text, kinds_of, spell
from hadoop_gpu.kernels.compiler.intrinsics import make_array, read_only


def kind_of(kind: Any) -> str:
    """As `language.ByKind` names it."""
    if isinstance(kind, types.BaseNamedTuple):
        return kind.instance_class.__name__
    if isinstance(kind, types.BaseTuple):
        return "tuple" if len(kind) else "empty"
    if is_text(kind):
        return "bytes"
    return (
        "integer"
        if isinstance(kind, types.Integer) or set(kinds_of(kind)) & {*INTEGERS} - {bool}
        else "other"
    )


def _primitive(operation: Operation, count: int = 1) -> Callable[..., Any]:
    def define(typing: Any, *operands: Any) -> Any:
        result, write = lowering(typing, operation, operands)
        return result(*operands), lambda context, builder, _, values: write(context, builder, values)

    # Numba reads the number of arguments off the definition.
    by_count: list[Callable[..., Any]] = [
        lambda typing, a: define(typing, a),
        lambda typing, a, b: define(typing, a, b),
        lambda typing, a, b, c: define(typing, a, b, c),
    ]
    return by_count[count - 1]


def _integer(emitter: Emitter, value: Value) -> Value:
    def convert(emitter: Emitter, value: Value) -> Value:
        return integers.index(emitter, number(bool, value.llvm) if value.kind is np.bool_ else value)

    return emitter.each(convert, tuples.as_python(emitter, value))


def _sign_and_size(emitter: Emitter, value: Value) -> Value:
    def convert(emitter: Emitter, value: Value) -> Value:
        if value.kind not in INTEGERS:
            raise Refusal(f"an integer is needed here, not {spell(value.type)}")
        is_negative, size = integers.sign_and_size(emitter, value)
        return tuples.build(emitter, Value(types.boolean, is_negative), number(int, size))

    return emitter.each(convert, tuples.as_python(emitter, value))


def _walk(emitter: Emitter, value: Value, at: Any, store: Callable[[Any, Value], None] | None) -> Any:
    """Passes each number to `store(index, number)`, if given, and returns the index after the last."""
    builder, value = emitter.builder, tuples.as_python(emitter, value)
    if tuples.is_tuple(value):
        for item in tuples.items(emitter, value):
            at = _walk(emitter, item, at, store)
        return at
    if kinds_of(value.type):
        if store:
            store(at, value)
        return builder.add(at, I64(1))
    if not isinstance(value.type, types.Array) or value.type.ndim != 1:
        raise Refusal(f"a value must be a number, a 1-D array or a tuple of those, not {spell(value.type)}")
    length = sequences.length(emitter, value).llvm
    if store:
        with cgutils.for_range(builder, length) as loop:
            store(builder.add(at, loop.index), sequences.load(emitter, value, [loop.index]))
    return builder.add(at, length)


def _flat_length(emitter: Emitter, value: Value) -> Value:
    return number(int, _walk(emitter, value, I64(0), None))


def _flat_store(emitter: Emitter, cells: Value, index: Value, value: Value) -> None:
    holds_floats = isinstance(cells.type.dtype, types.Float)

    def store(at: Any, item: Value) -> None:
        if not holds_floats and set(kinds_of(item.type)) <= {*FLOATS}:
            raise Refusal("the job declares integer values, but emits a float")
        converted = floats.real(emitter, item) if holds_floats else _integer(emitter, item)
        emitter.builder.store(converted.llvm, emitter.builder.gep(cells.llvm, [at]))

    _walk(emitter, value, tuples.as_python(emitter, index).llvm, store)


def numbers_only(is_single: bool) -> Callable[..., Any]:
    def check(emitter: Emitter, value: Value) -> None:
        if is_text(value.type):
            raise Refusal("a number is needed here, not text; read it with hg.to_int or hg.to_float")
        if tuples.is_tuple(value):
            for item in tuples.items(emitter, value):
                check(emitter, item)
            if is_single and len(value.type) != 1:
                raise Refusal(
                    f"the job declares one number as its value, but this is a tuple of {len(value.type)}"
                )

    return _primitive(check)


def unpack(kinds: tuple[tuple[Any, int], ...]) -> Callable[..., Any]:
    def load(emitter: Emitter, pointer: Value) -> Value:
        builder, values = emitter.builder, []
        words = (builder.load(builder.gep(pointer.llvm, [I64(at)])) for at in itertools.count())
        for type, dimensions in kinds:
            if isinstance(type, language.TableShape):
                values.append(lookups.Lookup(type).make(emitter, next(words)))
                continue
            own = list(itertools.islice(words, dimensions + 1 if dimensions else datatypes.words_of(type)))
            if dimensions:
                kind = read_only(getattr(types, type), dimensions)
                data = builder.inttoptr(own[0], emitter.context.get_data_type(kind.dtype).as_pointer())
                values.append(Value(kind, make_array(emitter.context, builder, kind, data, own[1:])))
            else:  # A float or a boolean stays Numba's own, for a job that is not checked.
                value = rows.load(emitter, type, own)
                values.append(
                    Value({float: types.float64, bool: types.boolean}.get(value.kind, value.type), value.llvm)
                )
        return tuples.build(emitter, *values)

    return _primitive(load)


def row_at(columns: datatypes.Fields) -> Callable[..., Any]:
    def make(emitter: Emitter, directory: Value, index: Value) -> Value:
        return rows.Row(columns).make(emitter, emitter.builder.ptrtoint(directory.llvm, I64), index.llvm)

    return _primitive(make, 2)


def line_at(encoding: str, errors: str) -> Callable[..., Any]:
    def make(emitter: Emitter, address: Value, size: Value) -> Value:
        return text_methods.Undecoded(encoding, errors).make(emitter, address.llvm, size.llvm)

    return _primitive(make, 2)


def group_at(columns: datatypes.Fields, key_width: int) -> Callable[..., Any]:
    def make(emitter: Emitter, directory: Value, first: Value, stop: Value) -> Value:
        key = rows.Row(columns[:key_width], holder="the key").make(emitter, directory.llvm, first.llvm)
        words = directory.llvm, first.llvm, emitter.builder.sub(stop.llvm, first.llvm), I64(1)
        return tuples.build(emitter, key, groups.Group(columns).make(emitter, *words))

    return _primitive(make, 3)


PRIMITIVES = {
    language.integer: _primitive(_integer),
    language.sign_and_size: _primitive(_sign_and_size),
    language.flat_length: _primitive(_flat_length),
    language.flat_store: _primitive(_flat_store, 3),
}
