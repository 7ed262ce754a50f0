"""Indexes, slices, loops and membership, on arrays, tuples and ranges."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels import faults, references
from hadoop_gpu.kernels.compiler.checked import (
    floats,
    integers,
    lists,
    loops,
    numpy_numbers,
    operators,
    strings,
    tuples,
)
from hadoop_gpu.kernels.compiler.checked.emitter import (
    Emitter,
    Refusal,
    Value,
    by_kind,
    literal,
    not_for,
    number,
)
from hadoop_gpu.kernels.compiler.checked.kinds import FLOATS, I1, I64, INTEGERS, is_text, spell
from hadoop_gpu.kernels.compiler.checked.lookups import Lookup
from hadoop_gpu.kernels.compiler.checked.objects import CANNOT_ALLOCATE, Sequence, is_none, is_object, within

# No array is longer. Knowing so lets LLVM drop most overflow checks on indexes.
_LONGEST = 2**40


def _is_array(value: Value) -> bool:
    return isinstance(value.type, types.Array)


def _fields(emitter: Emitter, array: Value) -> Any:
    return emitter.context.make_array(array.type)(emitter.context, emitter.builder, array.llvm)


def _shape(emitter: Emitter, array: Value) -> list[Any]:
    shape = cgutils.unpack_tuple(emitter.builder, _fields(emitter, array).shape, array.type.ndim)
    for size in shape:
        emitter.builder.assume(emitter.builder.icmp_unsigned("<", size, I64(_LONGEST)))
    return shape


def _address(emitter: Emitter, array: Value, places: list[Any]) -> Any:
    return cgutils.get_item_pointer(
        emitter.context, emitter.builder, array.type, _fields(emitter, array), places
    )


def load(emitter: Emitter, array: Value, places: list[Any]) -> Value:
    item = emitter.context.unpack_value(emitter.builder, array.type.dtype, _address(emitter, array, places))
    return tuples.as_python(emitter, Value(array.type.dtype, item))


@by_kind
def length(emitter: Emitter, value: Value) -> Value:
    if _is_array(value) and value.type.ndim:
        return number(int, _shape(emitter, value)[0])
    if is_object(value):
        return value.type.unary(emitter, len, value)
    if tuples.is_tuple(value):
        return literal(len(value.type))
    if isinstance(value.type, types.RangeType):
        return emitter.numba(len, value)
    raise not_for("len", value)


@by_kind
def make_slice(emitter: Emitter, *bounds: Value) -> Value:
    builder = emitter.builder
    given = [bound if bound.type == types.none else integers.index(emitter, bound) for bound in bounds]
    if len(given) == 3 and given[2].kind:
        emitter.require(builder.icmp_signed("!=", given[2].llvm, I64(0)), faults.ZERO_STEP)
        # Numba multiplies the step, and adds it to a length.
        is_short = builder.icmp_unsigned("<", builder.add(given[2].llvm, I64(_LONGEST)), I64(2 * _LONGEST))
        emitter.require(is_short, faults.LONG_INTEGER)
        return emitter.numba(slice, *given)
    return emitter.numba(slice, *given[:2])


def _places(emitter: Emitter, array: Value, index: Value) -> list[Value]:
    """A checked index or a slice for each of the first dimensions."""
    given, shape = tuples.items(emitter, index) if tuples.is_tuple(index) else [index], _shape(emitter, array)
    if not 0 < len(given) <= len(shape):
        raise Refusal(f"{len(given)} indexes are given for an array of {len(shape)} dimensions")
    return [
        one if isinstance(one.type, types.SliceType) else number(int, within(emitter, one, size))
        for one, size in zip(given, shape, strict=False)
    ]


def _names_one_item(array: Value, places: list[Value]) -> bool:
    return len(places) == array.type.ndim and all(place.kind for place in places)


def _view(emitter: Emitter, array: Value, places: list[Value]) -> Value:
    return emitter.numba(operator.getitem, array, tuples.build(emitter, *places) if places[1:] else places[0])


@by_kind
def get_item(emitter: Emitter, sequence: Value, index: Value) -> Value:
    if isinstance(sequence.type, Sequence) and isinstance(index.type, types.SliceType):
        return getattr(sequence.type, "sliced", lists.sliced)(emitter, sequence, index)  # type: ignore[no-any-return,unused-ignore]
    if is_object(sequence):
        return sequence.type.item(emitter, sequence, index)
    if _is_array(sequence):
        places = _places(emitter, sequence, index)
        if _names_one_item(sequence, places):
            return load(emitter, sequence, [place.llvm for place in places])
        return _view(emitter, sequence, places)
    if not tuples.is_tuple(sequence) or not len(sequence.type):
        raise not_for("indexing", sequence)
    items = tuples.items(emitter, sequence)
    if index.literal is not None and -len(items) <= index.literal < len(items):
        return items[index.literal]
    place, kind = within(emitter, index, I64(len(items))), emitter.unified(items)
    chosen = emitter.cast(items[0], kind).llvm
    for at, item in enumerate(items[1:], 1):
        is_it = emitter.builder.icmp_signed("==", place, I64(at))
        chosen = emitter.builder.select(is_it, emitter.cast(item, kind).llvm, chosen)
    return Value(kind, chosen)


@by_kind
def get_named(emitter: Emitter, holder: Value, name: Value, text: Value) -> Value:
    """A constant string is a column's name for a row, and a key for a lookup."""
    return get_item(emitter, holder, text if isinstance(holder.type, Lookup) else name)


def get_constant_slice(part: slice, emitter: Emitter, sequence: Value, index: Value) -> Value:
    def get(emitter: Emitter, sequence: Value) -> Value:
        if tuples.is_tuple(sequence):
            return tuples.build(emitter, *tuples.items(emitter, sequence)[part])
        return get_item(emitter, sequence, index)

    return emitter.each(get, sequence)


def set_item(emitter: Emitter, holder: Value, index: Value, value: Value) -> None:
    def assign(emitter: Emitter, holder: Value) -> None:
        if isinstance(holder.type, lists.List):
            holder.type.set_item(emitter, holder, index, value)
        elif is_object(holder):
            raise Refusal(lists.UNCHANGEABLE if isinstance(holder.type, Sequence) else CANNOT_ALLOCATE)
        else:
            _set_in_array(emitter, holder, index, value)

    emitter.each(assign, holder)


@by_kind
def _set_in_array(emitter: Emitter, array: Value, index: Value, value: Value) -> None:
    if not _is_array(array):
        raise not_for("assignment to an item", array)
    if not array.type.mutable:
        raise Refusal("records, parameters and globals are read-only")
    places = _places(emitter, array, index)
    if _names_one_item(array, places):
        _store(emitter, array, [place.llvm for place in places], value)
        return
    builder, target = emitter.builder, _view(emitter, array, places)
    (size,) = _shape(emitter, target)
    if value.kind:
        with cgutils.for_range(builder, size) as loop:
            _store(emitter, target, [loop.index], value)
        return
    emitter.require(builder.icmp_signed("==", length(emitter, value).llvm, size), faults.LENGTHS)
    if tuples.is_tuple(value):
        for at, item in enumerate(tuples.items(emitter, value)):
            _store(emitter, target, [I64(at)], item)
    elif _is_array(value) and value.type.ndim == 1:
        _copy(emitter, target, value, size)
    else:
        raise not_for("assignment to a slice", value)


def _copy(emitter: Emitter, target: Value, source: Value, size: Any) -> None:
    """Goes in the direction that reads each item before it is overwritten."""
    builder, last = emitter.builder, emitter.builder.sub(size, I64(1))
    starts, ends = (
        [builder.ptrtoint(_address(emitter, array, [place]), I64) for array in (target, source)]
        for place in (I64(0), last)
    )
    spans = [builder.sub(end, start) for start, end in zip(starts, ends, strict=True)]
    is_apart = I1(0)
    for relation in ("<", ">"):
        pairs = [
            builder.icmp_unsigned(relation, a, b) for a in (starts[0], ends[0]) for b in (starts[1], ends[1])
        ]
        is_apart = builder.or_(is_apart, functools.reduce(builder.and_, pairs))
    is_safe = builder.or_(is_apart, builder.icmp_signed("==", *spans))
    emitter.require(builder.or_(is_safe, builder.icmp_signed("<", last, I64(0))), faults.OVERLAP)
    is_backwards = builder.xor(
        builder.icmp_unsigned(">", *starts), builder.icmp_signed("<", spans[0], I64(0))
    )
    with cgutils.for_range(builder, size) as loop:
        place = builder.select(is_backwards, builder.sub(last, loop.index), loop.index)
        _store(emitter, target, [place], load(emitter, source, [place]))


def _store(emitter: Emitter, array: Value, places: list[Any], value: Value) -> None:
    """Converts as NumPy does: a float loses its fraction, and an integer must fit."""
    dtype = array.type.dtype

    def store(emitter: Emitter, value: Value) -> None:
        if value.kind not in (*INTEGERS, *FLOATS, np.bool_):
            raise Refusal(f"a buffer holds numbers, not {spell(value.type)}")
        if dtype == types.boolean:
            item = operators.truth(emitter, value).llvm
        elif isinstance(dtype, types.Float):
            item = numpy_numbers.cast(emitter, getattr(np, dtype.name), floats.real(emitter, value)).llvm
        else:
            if value.kind in FLOATS:
                value = floats.to_integer(emitter, floats.real(emitter, value).llvm)
            numpy_numbers.require_in_range(emitter, getattr(np, dtype.name), value)
            item = emitter.builder.trunc(
                integers.low_bits(emitter, value), emitter.context.get_value_type(dtype)
            )
        emitter.context.pack_value(emitter.builder, dtype, item, _address(emitter, array, places))

    emitter.each(store, value)


def unpack(count: int, reason: int, emitter: Emitter, sequence: Value) -> Value:
    def take(emitter: Emitter, sequence: Value) -> Value:
        if tuples.is_tuple(sequence):
            if len(sequence.type) != count:
                raise Refusal(f"{len(sequence.type)} values cannot be unpacked into {count}")
            return tuples.build(emitter, *tuples.items(emitter, sequence))
        items, found = loops.start(emitter, sequence), []
        for at in range(count + 1):
            pair = loops.advance(emitter, items)
            emitter.require(emitter.builder.xor(loops.has_next(emitter, pair).llvm, I1(at == count)), reason)
            found.append(loops.next_item(emitter, pair))
        return tuples.build(emitter, *found[:count])

    return emitter.each(take, sequence)


def at_least(count: int, emitter: Emitter, sequence: Value) -> Value:
    """For unpacking with a star: the items, as a list that can be sliced."""

    def take(emitter: Emitter, sequence: Value) -> Value:
        items = (
            sequence
            if isinstance(sequence.type, Sequence) or tuples.is_tuple(sequence)
            else lists.of(emitter, sequence)
        )
        emitter.require(
            emitter.builder.icmp_signed(">=", length(emitter, items).llvm, I64(count)), faults.UNPACKING
        )
        return items

    return emitter.each(take, sequence)


@by_kind
def as_list(emitter: Emitter, items: Value) -> Value:
    return items if isinstance(items.type, Sequence) else lists.of(emitter, items)


@references.job_code
def first_items(items: Any, count: int) -> Any:
    found = []
    for item in items:
        found.append(item)
        if len(found) == count:
            break
    return found


@by_kind
def contains(emitter: Emitter, sequence: Value, wanted: Value) -> Value:
    builder = emitter.builder
    if tuples.is_tuple(sequence):
        found = (operators.is_equal_item(emitter, item, wanted) for item in tuples.items(emitter, sequence))
        return number(bool, functools.reduce(builder.or_, found, I1(0)))
    if isinstance(sequence.type, Sequence) or loops.is_iterator(sequence.type):
        return number(bool, builder.icmp_signed(">=", lists.place_of(emitter, sequence, wanted), I64(0)))
    if is_object(sequence) or (is_text(sequence.type) and wanted.kind not in INTEGERS):
        whole = strings.wrapped(emitter, sequence)
        return number(bool, whole.type.contains(emitter, whole, wanted))
    if is_text(sequence.type):
        numpy_numbers.require_in_range(emitter, np.uint8, wanted)
    elif isinstance(sequence.type, types.RangeType):
        if is_none(wanted):
            return number(bool, I1(0))
        start, _, step = emitter.parts(sequence.llvm)
        distance = operators.apply(emitter, operator.sub, integers.index(emitter, wanted), number(int, start))
        at, rest = (
            operators.apply(emitter, f, distance, number(int, step))
            for f in (operator.floordiv, operator.mod)
        )
        is_inside = builder.icmp_unsigned("<", at.llvm, length(emitter, sequence).llvm)
        return number(bool, builder.and_(is_inside, builder.icmp_signed("==", rest.llvm, I64(0))))
    elif not (_is_array(sequence) and sequence.type.ndim == 1):
        raise not_for("`in`", sequence)
    is_found = cgutils.alloca_once_value(builder, I1(0))
    with cgutils.for_range(builder, _shape(emitter, sequence)[0]) as loop:
        is_it = operators.holds(emitter, operator.eq, load(emitter, sequence, [loop.index]), wanted)
        builder.store(builder.or_(builder.load(is_found), is_it), is_found)
    return number(bool, builder.load(is_found))


def make_range(emitter: Emitter, *bounds: Value) -> Value:
    given = [integers.index(emitter, bound) for bound in bounds]
    if given[1:]:
        operators.apply(
            emitter, abs, operators.apply(emitter, operator.sub, given[1], given[0])
        )  # It must fit.
    if given[2:]:
        emitter.require(
            operators.truth(emitter, operators.apply(emitter, abs, given[2])).llvm, faults.ZERO_STEP
        )
    return emitter.numba(range, *given)


def make_enumerate(emitter: Emitter, items: Value, start: Value | None = None) -> Value:
    first = integers.index(emitter, start or literal(0))
    last = operators.apply(emitter, operator.add, first, literal(_LONGEST))
    return loops.zipped(emitter, emitter.numba(range, first, last), items)


def make_zip(emitter: Emitter, *sequences: Value) -> Value:
    if not sequences:
        raise Refusal("zip takes at least one sequence")
    return loops.zipped(emitter, *sequences)


@by_kind
def make_reversed(emitter: Emitter, sequence: Value) -> Value:
    if tuples.is_tuple(sequence):
        return loops.start(emitter, tuples.build(emitter, *tuples.items(emitter, sequence)[::-1]))
    if isinstance(sequence.type, types.RangeType):
        start, _, step = (number(int, each) for each in emitter.parts(sequence.llvm))
        before = operators.apply(emitter, operator.sub, start, step)
        span = operators.apply(emitter, operator.mul, length(emitter, sequence), step)
        last = operators.apply(emitter, operator.add, before, span)
        return loops.start(
            emitter, make_range(emitter, last, before, operators.apply(emitter, operator.neg, step))
        )
    if isinstance(sequence.type, lists.List):
        return loops.start(emitter, lists.Backwards(sequence.type).of(emitter, sequence))
    if not (_is_array(sequence) or isinstance(sequence.type, Sequence | strings.Text)):
        raise not_for("reversed", sequence)
    backwards = make_slice(emitter, emitter.none(), emitter.none(), literal(-1))
    return loops.start(emitter, get_item(emitter, sequence, backwards))


def attribute(name: str, emitter: Emitter, holder: Value) -> Value:
    def get(emitter: Emitter, holder: Value) -> Value:
        if is_object(holder):
            return holder.type.attribute(emitter, holder, name)
        if tuples.is_tuple(holder) and name in getattr(holder.type, "fields", ()):
            return tuples.items(emitter, holder)[holder.type.fields.index(name)]
        if _is_array(holder) and name in ("shape", "size", "ndim"):
            shape = _shape(emitter, holder)
            if name == "shape":
                return tuples.build(emitter, *(number(int, size) for size in shape))
            return number(
                int, functools.reduce(emitter.builder.mul, shape) if name == "size" else I64(len(shape))
            )
        if holder.kind is complex and name in ("real", "imag"):
            return number(float, emitter.parts(holder.llvm)[name == "imag"])
        if holder.kind in (int, float) and name in ("real", "imag"):
            return holder if name == "real" else tuples.constant(emitter, holder.kind(0))
        raise Refusal(
            f"{spell(holder.type)} has no `{name}` in job code", faults.NONE_ATTRIBUTE * is_none(holder)
        )

    return emitter.each(get, holder)


def require_unshared(emitter: Emitter, buffer: Value, *others: Value) -> None:
    """A loop reuses its buffer's memory, where Python makes a new one at each turn."""
    builder = emitter.builder
    start = builder.ptrtoint(_address(emitter, buffer, [I64(0)]), I64)
    size = builder.sub(builder.ptrtoint(_address(emitter, buffer, _shape(emitter, buffer)), I64), start)
    for array in (array for other in others for array in arrays_in(emitter, other)):
        offset = builder.sub(builder.ptrtoint(_fields(emitter, array).data, I64), start)
        emitter.forbid(builder.icmp_unsigned("<", offset, size), faults.BUFFER_IN_USE)


def arrays_in(emitter: Emitter, value: Value) -> Iterator[Value]:
    if _is_array(value):
        yield value
    elif isinstance(value.type, types.Optional):
        inner = emitter.context.make_helper(emitter.builder, value.type, value.llvm).data
        yield from arrays_in(emitter, Value(value.type.type, inner))
    elif isinstance(value.type, types.ArrayIterator | types.EnumerateType | types.ZipType):
        model = emitter.context.data_model_manager[value.type]
        for place in range(model.field_count):
            yield from arrays_in(
                emitter, Value(model.get_type(place), model.get(emitter.builder, value.llvm, place))
            )
    elif isinstance(value.type, types.BaseTuple):
        for place, kind in enumerate(value.type):
            yield from arrays_in(emitter, Value(kind, emitter.builder.extract_value(value.llvm, place)))
