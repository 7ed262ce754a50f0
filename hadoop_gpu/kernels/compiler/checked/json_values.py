"""What `json.loads` returns in job code. `json_documents` describes the words of its values."""

import functools
import json
from collections.abc import Callable
from typing import Any

from numba import types

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels import json_documents as documents
from hadoop_gpu.kernels.compiler.checked import rewrites, strings, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, by_kind, not_for, number
from hadoop_gpu.kernels.compiler.checked.kinds import F64, I1, I64
from hadoop_gpu.kernels.compiler.checked.objects import Object, Sequence, for_each
from hadoop_gpu.kernels.compiler.checked.scratch import Scratch
from hadoop_gpu.kernels.compiler.checked.steps import Operand


class Json(Object):
    """A value whose type is known only at run time."""

    words = 4

    def cases(self, emitter: Emitter, value: Value) -> list[tuple[Any, Value]]:
        builder, (tag, *words) = emitter.builder, emitter.parts(value.llvm)
        values = {
            documents.NULL: emitter.none(),
            documents.BOOLEAN: number(bool, builder.trunc(words[0], I1)),
            documents.INTEGER: number(int, words[0]),
            documents.FLOAT: number(float, builder.bitcast(words[0], F64)),
            documents.ARRAY: ARRAY.make(emitter, words[0]),
            documents.STRING: strings.STR.make(emitter, *words[:2]),
            documents.OBJECT: OBJECT.make(emitter, *words),
        }
        return [(builder.icmp_signed("==", tag, I64(own)), each) for own, each in values.items()]


class _Array(Sequence):
    def walk(self, emitter: Emitter, value: Value, index: Any) -> tuple[Any, Callable[[], Value]]:
        (address,) = emitter.parts(value.llvm)
        reached, start = emitter.kernel(documents.walk_items, address, index)

        def found() -> Value:
            emitter.require(_is_found(emitter, start), faults.INDEX)
            return _value_at(emitter, emitter.builder.add(address, start))

        return reached, found

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        (address,) = emitter.parts(value.llvm)
        start, onward = emitter.kernel(documents.next_item, address, at)
        item = functools.partial(_value_at, emitter, emitter.builder.add(address, start))
        return _only_if(emitter, _is_found(emitter, start), item), _is_found(emitter, start), onward

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return _is_found(emitter, emitter.kernel(documents.next_item, *emitter.parts(value.llvm), I64(0))[0])


class _Members(Object):
    """An object's keys, its values, or the pairs of them."""

    words = 3

    def __init__(self, name: str, part: str = "keys") -> None:
        self._part = part
        super().__init__(name)

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return emitter.builder.icmp_signed("!=", emitter.parts(value.llvm)[2], I64(0))

    def unary(self, emitter: Emitter, function: Any, value: Value) -> Value:
        if function is not len:
            return super().unary(emitter, function, value)
        for_each(emitter, Value(OBJECT, value.llvm), lambda key: None)  # No key may come twice.
        return number(int, emitter.parts(value.llvm)[2])

    def contains(self, emitter: Emitter, value: Value, wanted: Value) -> Any:
        if self._part != "keys":
            raise Refusal(f"in job code, `in` does not take {self}; write a loop")
        return _is_found(emitter, _find(emitter, value, wanted))

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        builder, (address, index, size) = emitter.builder, emitter.parts(value.llvm)

        def item() -> Value:
            key = strings.STR.make(emitter, *_in_scratch(emitter, documents.key_at, address, index, at))
            # Python keeps a repeated key in its first place, with its last value.
            emitter.require(builder.icmp_signed("==", _find(emitter, value, key), at), faults.RARE_TEXT)
            if self._part == "keys":
                return key
            member = _member(emitter, value, at)
            return member if self._part == "values" else tuples.build(emitter, key, member)

        is_there = builder.icmp_signed("<", at, size)
        return _only_if(emitter, is_there, item), is_there, builder.add(at, I64(1))


class _Object(_Members):
    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        place = _find(emitter, value, index)
        emitter.require(_is_found(emitter, place), faults.MISSING_KEY)
        return _member(emitter, value, place)

    def call_get(self, emitter: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
        place = _find(emitter, value, key)
        found = functools.partial(_member, emitter, value, place)
        return emitter.choose(
            _is_found(emitter, place), found, lambda: _as_json(emitter, default or emitter.none())
        )

    def _view(self, emitter: Emitter, value: Value, /, *, part: str) -> Value:
        return Value(_Members(f"the {part} of a JSON object", part), value.llvm)

    call_keys = functools.partialmethod(_view, part="keys")
    call_values = functools.partialmethod(_view, part="values")
    call_items = functools.partialmethod(_view, part="items")


JSON, ARRAY, OBJECT = Json("a JSON value"), _Array("a JSON array"), _Object("a JSON object")


def _is_found(emitter: Emitter, place: Any) -> Any:
    return emitter.builder.icmp_signed(">=", place, I64(0))


def _only_if(emitter: Emitter, condition: Any, make: Callable[[], Value]) -> Value:
    """Otherwise the value means nothing."""
    before = emitter.builder.block
    with emitter.builder.if_then(condition):
        value, inside = make(), emitter.builder.block
    joined = emitter.builder.phi(value.llvm.type)
    joined.add_incoming(value.llvm, inside)
    joined.add_incoming(value.llvm.type(None), before)
    return Value(value.type, joined)


def _in_scratch(emitter: Emitter, function: Any, *given: Any) -> list[Any]:
    scratch = Scratch.of(emitter)
    *words, used = emitter.kernel(function, *given, *scratch.free(emitter))
    scratch.take(emitter, used)
    return words


def _value_at(emitter: Emitter, address: Any) -> Value:
    return JSON.make(emitter, *_in_scratch(emitter, documents.value_at, address, I64(documents.FAR)))


def _find(emitter: Emitter, holder: Value, key: Value) -> Any:
    if key.type != strings.STR:
        raise not_for("a JSON object, whose keys are strings,", key)
    given = *emitter.parts(holder.llvm), *emitter.parts(key.llvm), *Scratch.of(emitter).free(emitter)
    return emitter.kernel(documents.find_key, *given)[0]


def _member(emitter: Emitter, holder: Value, place: Any) -> Value:
    return _value_at(
        emitter, *emitter.kernel(documents.member_address, *emitter.parts(holder.llvm)[:2], place)
    )


def _as_json(emitter: Emitter, value: Value) -> Value:
    """Leaves alone what JSON has no type for."""
    words: list[Any]
    if value.type == types.none:
        tag, words = documents.NULL, []
    elif value.kind in (bool, int):
        tag, words = (
            documents.INTEGER if value.kind is int else documents.BOOLEAN,
            [emitter.builder.zext(value.llvm, I64)],
        )
    elif value.kind is float:
        tag, words = documents.FLOAT, [emitter.builder.bitcast(value.llvm, I64)]
    elif found := {strings.STR: documents.STRING, ARRAY: documents.ARRAY, OBJECT: documents.OBJECT}.get(
        value.type
    ):
        tag, words = found, emitter.parts(value.llvm)
    else:
        return value
    return JSON.make(emitter, I64(tag), *words, *[I64(0)] * (3 - len(words)))


@by_kind
def _load(emitter: Emitter, text: Value) -> Value:
    if (own := strings.wrapped(emitter, text)).type not in (strings.STR, strings.BYTES):
        raise not_for("json.loads", text)
    return JSON.make(
        emitter, *_in_scratch(emitter, documents.document, *emitter.parts(own.llvm), I64(own.type.is_str))
    )


@rewrites.function(json.loads)
def _loads(calling: rewrites.Calling, s: Operand, **options: Operand) -> Operand:
    for name in options:
        raise calling.writer.refuse(
            f"in job code, `json.loads` does not take `{name}=`; convert the values that you read"
        )
    return calling.writer.step(_load, s)
