"""What `json.loads` returns in job code. `json_documents` describes the words of its values."""

import functools
import json
import operator
from collections.abc import Callable
from typing import Any

from numba.core.typeconv import Conversion

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels import json_documents as documents
from hadoop_gpu.kernels.compiler.checked import loops, rewrites, strings, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, by_kind, not_for, number
from hadoop_gpu.kernels.compiler.checked.kinds import F64, I1, I64, is_text, kinds_of
from hadoop_gpu.kernels.compiler.checked.known import Keywords
from hadoop_gpu.kernels.compiler.checked.objects import Object, Sequence, is_none
from hadoop_gpu.kernels.compiler.checked.scratch import Scratch
from hadoop_gpu.kernels.compiler.checked.steps import Operand
from hadoop_gpu.kernels.compiler.checked.writer import Writer


class Json(Object):
    """A value whose type is known only at run time."""

    words = 4

    def merged(self, context: Any, other: Any) -> Any:
        is_number = kinds_of(other) and set(kinds_of(other)) <= {bool, int, float}
        return self if is_number or other == strings.STR or isinstance(other, _Array | _Object) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return self.merged(context, other) and Conversion.safe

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
    python_class = list

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
        return _with_scalar(function, a, b)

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
        return emitter.only_if(_is_found(emitter, start), item), _is_found(emitter, start), onward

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
        loops.for_each(emitter, Value(OBJECT, value.llvm), lambda key: None)  # No key may come twice.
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
        return emitter.only_if(is_there, item), is_there, builder.add(at, I64(1))


class _Object(_Members):
    python_class = dict

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
        return _with_scalar(function, a, b)

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        place = _find(emitter, value, index)
        emitter.require(_is_found(emitter, place), faults.MISSING_KEY)
        return _member(emitter, value, place)

    def call_get(self, emitter: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
        place = _find(emitter, value, key)
        found = functools.partial(_member, emitter, value, place)
        return emitter.choose(_is_found(emitter, place), found, lambda: _or_none(emitter, default))

    def _view(self, emitter: Emitter, value: Value, /, *, part: str) -> Value:
        return Value(_Members(f"the {part} of a JSON object", part), value.llvm)

    call_keys = functools.partialmethod(_view, part="keys")
    call_values = functools.partialmethod(_view, part="values")
    call_items = functools.partialmethod(_view, part="items")


JSON, ARRAY, OBJECT = Json("a JSON value"), _Array("a JSON array"), _Object("a JSON object")
_EMPTY_DICT = _Object("a dict")


def _with_scalar(function: Any, a: Value, b: Value) -> Value | None:
    """Any other use of a whole array or object is left to Python."""
    if function in (operator.eq, operator.ne) and any(
        each.kind or each.type == strings.STR for each in (a, b)
    ):
        return number(bool, I1(function is operator.ne))
    return None


def _is_found(emitter: Emitter, place: Any) -> Any:
    return emitter.builder.icmp_signed(">=", place, I64(0))


def _in_scratch(emitter: Emitter, function: Any, *given: Any) -> list[Any]:
    scratch = Scratch.of(emitter)
    *words, used = emitter.kernel(function, *given, *scratch.free(emitter))
    scratch.take(emitter, used)
    return words


def _value_at(emitter: Emitter, address: Any) -> Value:
    return JSON.make(emitter, *_in_scratch(emitter, documents.value_at, address, I64(documents.FAR)))


def _find(emitter: Emitter, holder: Value, key: Value) -> Any:
    if key.kind or is_none(key):
        return I64(-1)
    if (key := strings.from_name(emitter, key)).type != strings.STR:
        raise not_for("a JSON object, whose keys are strings,", key)
    given = *emitter.parts(holder.llvm), *emitter.parts(key.llvm), *Scratch.of(emitter).free(emitter)
    return emitter.kernel(documents.find_key, *given)[0]


def _member(emitter: Emitter, holder: Value, place: Any) -> Value:
    return _value_at(
        emitter, *emitter.kernel(documents.member_address, *emitter.parts(holder.llvm)[:2], place)
    )


def _or_none(emitter: Emitter, value: Value | None) -> Value:
    return (
        JSON.make(emitter, I64(documents.NULL), *[I64(0)] * 3) if value is None or is_none(value) else value
    )


def widen(context: Any, builder: Any, narrow: Any, wide: Json, llvm: Any) -> Any:
    """The cast for a variable that holds a JSON value at one time, and one of its types at another."""

    def put(emitter: Emitter, value: Value) -> Value:
        if value.kind is float:
            tag, words = documents.FLOAT, [builder.bitcast(value.llvm, I64)]
        elif value.kind:
            tag, words = (
                documents.INTEGER if value.kind is int else documents.BOOLEAN,
                [builder.zext(value.llvm, I64)],
            )
        else:
            tags = {strings.STR: documents.STRING, ARRAY: documents.ARRAY}
            tag, words = tags.get(value.type, documents.OBJECT), emitter.parts(value.llvm)
        return JSON.make(emitter, I64(tag), *words, *[I64(0)] * (3 - len(words)))

    return Emitter(context, builder).each(put, Value(narrow, llvm)).llvm


def _empty_dict(writer: Writer, written: Keywords) -> Operand | None:
    """For `record.get("user", {})`. Job code cannot change it."""
    if written.items:
        return None
    return writer.step(lambda emitter: _EMPTY_DICT.make(emitter, *[I64(0)] * 3), is_pure=True)


rewrites.OF_CONSTANTS[Keywords] = _empty_dict


@by_kind
def _load(emitter: Emitter, text: Value) -> Value:
    if is_text(text.type) and text.type.mutable:
        raise Refusal("`json.loads` does not take a buffer; wrap it in bytes(...)")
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
