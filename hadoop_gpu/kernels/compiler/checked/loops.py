"""Iterators. Their state lies in cells on the stack, so a copy of one goes on from the same place."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Value, by_kind, not_for, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I64, types_in
from hadoop_gpu.kernels.compiler.checked.objects import Object, is_object


class Loop(Object):
    """Its words are the addresses of its place and its count, and then the object's."""

    has_cells = True

    def __init__(self, over: Object) -> None:
        self.over, self.words, self.inner_types = over, 2 + over.words, (over,)
        super().__init__(f"a loop over {over}")

    @property
    def key(self) -> Any:
        return self.name, self.over.key

    def merged(self, context: Any, other: Any) -> Any:
        """The type of a list widens as inference goes on."""
        is_of_lists = isinstance(other, Loop) and self.over.is_mutable and other.over.is_mutable
        over = self.over.merged(context, other.over) if is_of_lists else None
        return None if over is None else Loop(over)


class Zip(NamedTuple):
    """Iterators that go on together. It is a record of the toolkit's, so that job code cannot index it."""

    iterators: Any


def is_iterator(kind: Any) -> bool:
    return isinstance(kind, types.IteratorType | Loop) or getattr(kind, "instance_class", None) is Zip


def require_no_iterator(emitter: Emitter, *carried: Value) -> None:
    """For what one turn of a loop has made and the next reads. An iterator's cells would serve the next one too."""
    if any(is_iterator(kind) for each in carried for kind in types_in(each.type)):
        emitter.require(I1(0), faults.USED_ITERATOR)


def is_numbas(value: Value) -> bool:
    return isinstance(value.type, types.Array | types.RangeType) or (
        tuples.is_tuple(value) and len(value.type) > 0
    )


@by_kind
def iterable(emitter: Emitter, value: Value) -> Value:
    """Numba loops over a tuple only if its items have one type."""
    if tuples.is_tuple(value) and len(value.type):
        items = tuples.items(emitter, value)
        kind = emitter.unified(items)
        return tuples.build(emitter, *(emitter.cast(item, kind) for item in items))
    if is_numbas(value) or is_object(value) or is_iterator(value.type):
        return value
    raise not_for("a loop", value)


@by_kind
def start(emitter: Emitter, sequence: Value) -> Value:
    if is_iterator(sequence.type):
        return sequence
    if not is_object(sequence):
        return emitter.numba("getiter", iterable(emitter, sequence))
    cells = [cgutils.alloca_once_value(emitter.builder, I64(0)) for _ in range(2)]
    addresses = [emitter.builder.ptrtoint(cell, I64) for cell in cells]
    return Loop(sequence.type).make(emitter, *addresses, *emitter.parts(sequence.llvm))


def zipped(emitter: Emitter, *sequences: Value) -> Value:
    iterators = tuples.build(emitter, *(start(emitter, each) for each in sequences))
    return tuples.build(emitter, iterators, record_class=Zip)


@by_kind
def advance(emitter: Emitter, iterator: Value) -> Value:
    """Gives a tuple of the next item, and of whether there is one."""
    builder, kind = emitter.builder, iterator.type
    if isinstance(kind, Loop):
        words = emitter.parts(iterator.llvm)
        place, counter = (builder.inttoptr(address, I64.as_pointer()) for address in words[:2])
        count = builder.load(counter)
        item, is_there, onward = kind.over.step(
            emitter, kind.over.make(emitter, *words[2:]), builder.load(place), count
        )
        builder.store(onward, place)
        builder.store(builder.add(count, I64(1)), counter)
        return tuples.build(emitter, item, number(bool, is_there))
    if not is_iterator(kind):
        raise not_for("next", iterator)
    if isinstance(kind, types.BaseTuple):
        return _advance_together(emitter, tuples.items(emitter, tuples.parts(emitter, iterator)[0]))

    def by_numba() -> Value:
        pair = emitter.numba("iternext", iterator)
        parts = emitter.context.make_helper(builder, pair.type, pair.llvm)
        item = tuples.as_python(emitter, Value(pair.type.first_type, parts.first))
        return tuples.build(emitter, item, number(bool, parts.second))

    if not isinstance(kind, types.RangeIteratorType):
        return by_numba()
    state = emitter.context.make_helper(builder, kind, iterator.llvm)

    def by_one() -> Value:
        """LLVM sees the bounds of this counter, unlike those of Numba's, and drops the checks that they settle."""
        item = builder.load(state.iter)
        builder.store(builder.add(item, I64(1), flags=["nsw"]), state.iter)
        return tuples.build(
            emitter, number(int, item), number(bool, builder.icmp_signed("<", item, state.stop))
        )

    return emitter.choose(builder.icmp_signed("==", state.step, I64(1)), by_one, by_numba)


def _advance_together(emitter: Emitter, iterators: list[Value]) -> Value:
    """Those after the first that has ended are left as they are."""
    items, is_there = [], I1(1)
    for iterator in iterators:
        pair = emitter.only_if(is_there, lambda: advance(emitter, iterator))  # noqa: B023
        items.append(next_item(emitter, pair))
        is_there = has_next(emitter, pair).llvm
    return tuples.build(emitter, tuples.build(emitter, *items), number(bool, is_there))


def next_item(emitter: Emitter, pair: Value) -> Value:
    return tuples.items(emitter, pair)[0]


def has_next(emitter: Emitter, pair: Value) -> Value:
    return tuples.items(emitter, pair)[1]


def for_each(emitter: Emitter, sequence: Value, body: Callable[[Value], Any]) -> None:
    """Writes a loop. If the body returns a condition, the loop ends once that holds."""
    builder = emitter.builder
    if tuples.is_tuple(sequence) and not len(sequence.type):
        return
    items = start(emitter, sequence)
    head, inside, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    pair = advance(emitter, items)
    builder.cbranch(has_next(emitter, pair).llvm, inside, after)
    builder.position_at_end(inside)
    is_over = body(next_item(emitter, pair))
    builder.cbranch(I1(0) if is_over is None or isinstance(is_over, Value) else is_over, after, head)
    builder.position_at_end(after)


def item_type(emitter: Emitter, sequence: Value) -> Any:
    """Or None, if it can have no item."""
    if (tuples.is_tuple(sequence) and not len(sequence.type)) or getattr(
        sequence.type, "is_always_empty", False
    ):
        return None
    return emitter.rehearsed(lambda e, one: next_item(e, advance(e, start(e, one))), sequence)
