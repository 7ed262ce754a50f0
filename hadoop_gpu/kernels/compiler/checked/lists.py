"""Lists that job code makes, in the scratch space, and what they share with lists that are only read."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.cpython import slicing

from hadoop_gpu.kernels import faults, unicode
from hadoop_gpu.kernels.compiler.checked import integers, loops, operators, strings, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, by_kind, literal, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I64, is_text, spell, types_in
from hadoop_gpu.kernels.compiler.checked.objects import Object, Sequence, no_method, within
from hadoop_gpu.kernels.compiler.checked.scratch import Scratch

_LENGTH, _CAPACITY, _ITEMS = range(3)
# Inference would never end for a list that is put in itself.
_DEEPEST = 4
_ENDED = 2**62
CHANGES = ("append", "extend", "insert", "pop", "remove", "reverse", "clear")
UNCHANGEABLE = "this list cannot be changed in job code; change a copy, made by list(...)"


class Readable(Sequence):
    """Python has a `list` for it."""

    python_class = list

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
        if function is operator.mul and (a.kind or b.kind):
            items, times = (b, a) if a.kind else (a, b)
            whole = new(emitter, _type_for(emitter, [loops.item_type(emitter, items)]))
            with cgutils.for_range(emitter.builder, integers.index(emitter, times).llvm) as loop:
                whole.type.call_extend(emitter, whole, items)
                with emitter.builder.if_then(emitter.builder.not_(whole.type.truth(emitter, whole))):
                    loop.do_break()
            return whole
        if not (isinstance(a.type, Readable) and isinstance(b.type, Readable)):
            return None
        if function is operator.add:
            return of(emitter, a, b)
        if function not in (operator.eq, operator.ne):
            return None
        builder = emitter.builder
        is_equal = cgutils.alloca_once_value(
            builder, builder.icmp_signed("==", _length(emitter, a), _length(emitter, b))
        )

        def compare(pair: Value) -> Any:
            builder.store(same := operators.is_equal_item(emitter, *tuples.items(emitter, pair)), is_equal)
            return builder.not_(same)

        if not (a.type.is_always_empty or b.type.is_always_empty):
            emitter.only_if(
                builder.load(is_equal), lambda: loops.for_each(emitter, loops.zipped(emitter, a, b), compare)
            )
        return number(bool, builder.xor(builder.load(is_equal), I1(function is operator.ne)))

    def call_index(self, emitter: Emitter, value: Value, wanted: Value, /) -> Value:
        return index_of(emitter, value, wanted)

    def call_count(self, emitter: Emitter, value: Value, wanted: Value, /) -> Value:
        return count_of(emitter, value, wanted)

    def call_copy(self, emitter: Emitter, value: Value, /) -> Value:
        return of(emitter, value)


class List(Readable):
    """Its word is the address of its length, its capacity and the address of its items.

    The item's type is None as long as inference has seen nothing put in it.
    """

    is_mutable = True

    def __init__(self, item: Any) -> None:
        self.item_type, self.is_always_empty = item, item is None
        self.inner_types = () if item is None else (item,)
        super().__init__("an empty list" if item is None else f"a list of {spell(item).removeprefix('a ')}")

    @property
    def key(self) -> Any:
        return self.item_type

    def merged(self, context: Any, other: Any) -> Any:
        if not isinstance(other, List):
            return None
        known = [each.item_type for each in (self, other) if each.item_type is not None]
        item = context.unify_types(*known) if known else None
        return List(item) if item is not None or not known else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.merged(context, other) == self else None

    def _word(self, emitter: Emitter, value: Value, place: int) -> Any:
        header = emitter.builder.inttoptr(emitter.parts(value.llvm)[0], I64.as_pointer())
        return emitter.builder.gep(header, [I64(place)])

    def _get(self, emitter: Emitter, value: Value, place: int) -> Any:
        return emitter.builder.load(self._word(emitter, value, place))

    def _layout(self, emitter: Emitter) -> tuple[Any, int]:
        """Returns an item's type in LLVM, and its size in words."""
        if self.item_type is None:
            raise Refusal("nothing is ever put in this list")
        stored = emitter.context.get_value_type(strings.BYTES if is_text(self.item_type) else self.item_type)
        return stored, max(-(-emitter.context.get_abi_sizeof(stored) // 8), 1)

    def _cell(self, emitter: Emitter, value: Value, place: Any) -> Any:
        builder, (stored, words) = emitter.builder, self._layout(emitter)
        address = builder.add(self._get(emitter, value, _ITEMS), builder.mul(place, I64(8 * words)))
        return builder.inttoptr(address, stored.as_pointer())

    def _load(self, emitter: Emitter, value: Value, place: Any) -> Value:
        item = emitter.builder.load(self._cell(emitter, value, place))
        return (
            strings.as_array(emitter, *emitter.parts(item))
            if is_text(self.item_type)
            else Value(self.item_type, item)
        )

    def _storable(self, emitter: Emitter, item: Value) -> Any:
        if _type_for(emitter, [self.item_type, item.type]) != self.item_type:
            raise Refusal(
                f"{self} cannot take {spell(item.type)} here; change a copy, made by list(...)",
                faults.WRONG_TYPE,
            )
        return (
            strings.wrapped(emitter, item) if is_text(self.item_type) else emitter.cast(item, self.item_type)
        ).llvm

    def _move(self, emitter: Emitter, value: Value, source: Any, target: Any) -> None:
        emitter.builder.store(
            emitter.builder.load(self._cell(emitter, value, source)), self._cell(emitter, value, target)
        )

    def walk(self, emitter: Emitter, value: Value, index: Any) -> tuple[Any, Callable[[], Value]]:
        builder, length = emitter.builder, self._get(emitter, value, _LENGTH)

        def found() -> Value:
            emitter.require(builder.icmp_unsigned("<", index, length), faults.INDEX)
            return self._load(emitter, value, index)

        return builder.select(builder.icmp_unsigned("<", index, length), index, length), found

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return emitter.builder.icmp_signed("!=", self._get(emitter, value, _LENGTH), I64(0))

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        is_there = emitter.builder.icmp_unsigned("<", at, self._get(emitter, value, _LENGTH))
        item = emitter.only_if(is_there, lambda: self._load(emitter, value, at))
        return item, is_there, _onward(emitter, at, is_there)

    def set_item(self, emitter: Emitter, value: Value, index: Value, item: Value) -> None:
        if isinstance(index.type, types.SliceType):
            raise Refusal("job code cannot assign to a slice of a list; add slices together with +")
        place = within(emitter, index, self._get(emitter, value, _LENGTH))
        emitter.builder.store(self._storable(emitter, item), self._cell(emitter, value, place))

    def call_append(self, emitter: Emitter, value: Value, item: Value, /) -> None:
        builder, stored, words = emitter.builder, self._storable(emitter, item), I64(self._layout(emitter)[1])
        length, items = self._get(emitter, value, _LENGTH), self._get(emitter, value, _ITEMS)
        with builder.if_then(builder.icmp_signed("==", length, self._get(emitter, value, _CAPACITY))):
            scratch, size = Scratch.of(emitter), builder.mul(length, builder.mul(words, I64(8)))
            # It grows in place if nothing lies after it.
            is_last = builder.icmp_signed("==", builder.add(items, size), scratch.free(emitter)[0])
            capacity = builder.add(length, builder.select(is_last, I64(1), builder.add(length, I64(4))))
            taken = scratch.take_words(emitter, builder.mul(builder.select(is_last, I64(1), capacity), words))
            with builder.if_then(builder.not_(is_last)):
                emitter.kernel(unicode.copy_bytes, taken, items, size)
                builder.store(taken, self._word(emitter, value, _ITEMS))
            builder.store(capacity, self._word(emitter, value, _CAPACITY))
        builder.store(stored, self._cell(emitter, value, length))
        builder.store(builder.add(length, I64(1)), self._word(emitter, value, _LENGTH))

    def call_extend(self, emitter: Emitter, value: Value, items: Value, /) -> None:
        if items.type == self:  # Python takes the items that it had before.
            items = emitter.choose(
                emitter.builder.icmp_signed("==", *emitter.parts(value.llvm), *emitter.parts(items.llvm)),
                lambda: of(emitter, items),
                lambda: items,
            )
        _fill(emitter, value, items)

    def call_insert(self, emitter: Emitter, value: Value, index: Value, item: Value, /) -> None:
        builder, length = emitter.builder, self._get(emitter, value, _LENGTH)
        place, _, _ = bounds(
            emitter, emitter.numba(slice, integers.index(emitter, index), emitter.none()), length
        )
        self.call_append(emitter, value, item)
        with cgutils.for_range(builder, builder.sub(length, place)) as loop:
            target = builder.sub(length, loop.index)
            self._move(emitter, value, builder.sub(target, I64(1)), target)
        builder.store(self._storable(emitter, item), self._cell(emitter, value, place))

    def call_pop(self, emitter: Emitter, value: Value, index: Value | None = None, /) -> Value:
        builder, length = emitter.builder, self._get(emitter, value, _LENGTH)
        place, last = within(emitter, index or literal(-1), length), builder.sub(length, I64(1))
        item = self._load(emitter, value, place)
        with cgutils.for_range(builder, last, place) as loop:
            self._move(emitter, value, builder.add(loop.index, I64(1)), loop.index)
        builder.store(last, self._word(emitter, value, _LENGTH))
        return item

    def call_remove(self, emitter: Emitter, value: Value, item: Value, /) -> None:
        self.call_pop(emitter, value, index_of(emitter, value, item))

    def call_clear(self, emitter: Emitter, value: Value, /) -> None:
        emitter.builder.store(I64(0), self._word(emitter, value, _LENGTH))

    def call_reverse(self, emitter: Emitter, value: Value, /) -> None:
        builder, length = emitter.builder, self._get(emitter, value, _LENGTH)
        self._layout(emitter)
        with cgutils.for_range(builder, builder.lshr(length, I64(1))) as loop:
            other = builder.sub(builder.sub(length, I64(1)), loop.index)
            kept = builder.load(self._cell(emitter, value, other))
            self._move(emitter, value, loop.index, other)
            builder.store(kept, self._cell(emitter, value, loop.index))


class Backwards(Object):
    """What `reversed` makes of a list, which may change meanwhile. Its words are the list's, and its first length."""

    words, is_mutable = 2, True

    def __init__(self, over: List) -> None:
        self.over = over
        super().__init__(f"the reverse of {over}")

    @property
    def key(self) -> Any:
        return self.over

    def merged(self, context: Any, other: Any) -> Any:
        over = self.over.merged(context, other.over) if isinstance(other, Backwards) else None
        return None if over is None else Backwards(over)

    def of(self, emitter: Emitter, items: Value) -> Value:
        return self.make(emitter, *emitter.parts(items.llvm), _length(emitter, items))

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        (header, length), onward = emitter.parts(value.llvm), emitter.builder.add(at, I64(1))
        item, is_there, _ = self.over.step(
            emitter, self.over.make(emitter, header), emitter.builder.sub(length, onward), None
        )
        return item, is_there, _onward(emitter, at, is_there)


def _onward(emitter: Emitter, at: Any, is_there: Any) -> Any:
    """An iterator that has ended gives nothing more, whatever becomes of its list."""
    return emitter.builder.select(is_there, emitter.builder.add(at, I64(1)), I64(_ENDED))


def _length(emitter: Emitter, value: Value) -> Any:
    return value.type.unary(emitter, len, value).llvm


def _type_for(emitter: Emitter, kinds: list[Any]) -> Any:
    """That of the items of a list which holds all those types."""
    known = [kind for kind in kinds if kind is not None]
    held = [each for kind in known for each in types_in(kind)]
    if any(loops.is_iterator(kind) or (isinstance(kind, types.Array) and kind.mutable) for kind in held):
        raise Refusal("a list cannot hold a buffer or an iterator in job code")
    if any(str(kind).count("list") >= _DEEPEST for kind in known):
        raise Refusal(f"lists can be nested only {_DEEPEST} deep in job code")
    plain = [strings.ARRAY if is_text(kind) else kind for kind in known]
    return emitter.unified([Value(kind, None) for kind in plain]) if plain else None


def new(emitter: Emitter, item_type: Any) -> Value:
    builder, kind = emitter.builder, List(_type_for(emitter, [item_type]))
    header = Scratch.of(emitter).take_words(emitter, I64(3))
    made = kind.make(emitter, header)
    for place, word in enumerate([I64(0), I64(0), builder.add(header, I64(24))]):
        builder.store(word, kind._word(emitter, made, place))
    return made


def _fill(emitter: Emitter, whole: Value, items: Value) -> None:
    if loops.item_type(emitter, items) is not None:
        loops.for_each(emitter, items, functools.partial(whole.type.call_append, emitter, whole))


def of(emitter: Emitter, *sequences: Value, item_type: Any = None) -> Value:
    """A new list with the items of each. It can hold `item_type` too."""
    whole = new(
        emitter, _type_for(emitter, [item_type, *(loops.item_type(emitter, each) for each in sequences)])
    )
    for each in sequences:
        _fill(emitter, whole, each)
    return whole


def bounds(emitter: Emitter, part: Value, length: Any) -> tuple[Any, Any, Any]:
    """Returns the start of a slice, its number of items and its step."""
    fields = emitter.context.make_helper(emitter.builder, part.type, part.llvm)
    slicing.fix_slice(emitter.builder, fields, length)
    return fields.start, slicing.get_slice_length(emitter.builder, fields), fields.step


def sliced(emitter: Emitter, sequence: Value, part: Value) -> Value:
    builder, whole = emitter.builder, new(emitter, loops.item_type(emitter, sequence))
    if not whole.type.is_always_empty:
        start, count, step = bounds(emitter, part, _length(emitter, sequence))
        with cgutils.for_range(builder, count) as loop:
            item = sequence.type.walk(emitter, sequence, builder.add(start, builder.mul(loop.index, step)))[
                1
            ]()
            whole.type.call_append(emitter, whole, item)
    return whole


def place_of(emitter: Emitter, sequence: Value, wanted: Value) -> Any:
    """Or -1."""
    builder = emitter.builder
    found, count = (cgutils.alloca_once_value(builder, I64(first)) for first in (-1, 0))

    def look(item: Value) -> Any:
        is_it, place = operators.is_equal_item(emitter, item, wanted), builder.load(count)
        builder.store(builder.select(is_it, place, I64(-1)), found)
        builder.store(builder.add(place, I64(1)), count)
        return is_it

    if loops.item_type(emitter, sequence) is not None:
        loops.for_each(emitter, sequence, look)
    return builder.load(found)


def index_of(emitter: Emitter, sequence: Value, wanted: Value) -> Value:
    place = place_of(emitter, sequence, wanted)
    emitter.require(emitter.builder.icmp_signed(">=", place, I64(0)), faults.NOT_FOUND)
    return number(int, place)


def count_of(emitter: Emitter, sequence: Value, wanted: Value) -> Value:
    builder, count = emitter.builder, cgutils.alloca_once_value(emitter.builder, I64(0))

    def look(item: Value) -> None:
        is_it = builder.zext(operators.is_equal_item(emitter, item, wanted), I64)
        builder.store(builder.add(builder.load(count), is_it), count)

    if loops.item_type(emitter, sequence) is not None:
        loops.for_each(emitter, sequence, look)
    return number(int, builder.load(count))


def in_place(function: Any, emitter: Emitter, a: Value, b: Value) -> Value:
    """For += and *=."""

    def run(emitter: Emitter, a: Value) -> Value:
        if not isinstance(a.type, Readable):
            return operators.apply(emitter, function, a, b)
        if not isinstance(a.type, List):
            raise Refusal(UNCHANGEABLE)
        added = b if function is operator.add else operators.apply(emitter, function, a, b)
        if function is operator.mul:
            a.type.call_clear(emitter, a)
        a.type.call_extend(emitter, a, added)
        return a

    return emitter.each(run, a)


def required(method: str, emitter: Emitter, value: Value) -> None:
    """For a method of lists that is written as job code, which would take other values too."""

    def check(emitter: Emitter, value: Value) -> None:
        if not isinstance(value.type, Sequence):
            raise no_method(value, method)

    emitter.each(check, value)


def no_witness(emitter: Emitter) -> Value:
    """A witness is no list, but has the type of some. `passes` describes it."""
    return List(None).make(emitter, I64(0))


def widened(change: str, emitter: Emitter, witness: Value, holder: Value, *given: Value) -> Value:
    """The witness, with a type that holds what that change puts in the list."""
    added: list[Any] = []

    def note(emitter: Emitter, holder: Value) -> None:
        if isinstance(holder.type, Readable) and given and change in ("append", "insert", "[]="):
            added.append(given[-1].type)
        elif isinstance(holder.type, Readable) and given and change in ("extend", "+="):
            added.append(loops.item_type(emitter, holder if given[-1].type == holder.type else given[-1]))

    emitter.rehearsed(by_kind(note), holder)
    return List(_type_for(emitter, [witness.type.item_type, *added])).make(emitter, I64(0))


@by_kind
def changeable(emitter: Emitter, made: Value, witness: Value) -> Value:
    if not isinstance(made.type, Readable) or made.type == witness.type:
        return made
    return of(emitter, made, item_type=witness.type.item_type)


def widen(context: Any, builder: Any, narrow: Any, wide: Any, llvm: Any) -> Any:
    """The items would have to move, which other references to the list would not see. Only a witness has none."""
    emitter = Emitter(context, builder)
    emitter.require(builder.icmp_signed("==", emitter.parts(llvm)[0], I64(0)), faults.WRONG_TYPE)
    return llvm
