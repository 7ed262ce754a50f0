"""The base of job code's values that are neither numbers, tuples nor arrays, such as text, dates and rows.

A value is a few 64-bit words. Its Numba type says what Python's operators, attributes and methods do with it.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import models, register_model

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import integers, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, not_for, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I64, spell

CANNOT_ALLOCATE = (
    "job code cannot allocate arrays, lists, sets or dicts, or format strings; use a tuple or hg.buffer"
)


class Object(types.Type):
    """A method of job code's named `x` is one named `call_x` here, which takes the emitter and the value first."""

    words = 1

    def __init_subclass__(cls) -> None:
        register_model(cls)(_Model)

    @property
    def mangling_args(self) -> Any:
        """Types that differ only in their columns have one name, and must not give a function one symbol."""
        return type(self).__name__, (hashlib.sha256(repr(self.key).encode()).hexdigest()[:16],)

    def make(self, emitter: Emitter, *words: Any) -> Value:
        return Value(self, emitter.pack(*words))

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
        """One of the operands has this type. None means that it does not know the other."""
        return None

    def unary(self, emitter: Emitter, function: Any, value: Value) -> Value:
        """For -, +, `abs`, `int`, `float` and `len`."""
        raise not_for(function.__name__, value)

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return I1(1)

    def attribute(self, emitter: Emitter, value: Value, name: str) -> Value:
        raise Refusal(f"{spell(self)} has no `{name}` in job code")

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        raise not_for("indexing", value)

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        """For a loop that has had `count` items: the one at `at`, whether there is one, and where the next is."""
        raise not_for("a loop", value)

    def stored(self, emitter: Emitter, value: Value) -> tuple[str, list[Any]]:
        """Returns its type in a table, and its words there."""
        raise Refusal(f"{spell(self)} cannot be emitted")


class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Object) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([I64] * kind.words))


class Sequence(Object):
    """Its items are found by walking."""

    # Whether it is the type of `[]`, which one variable may hold beside any other sequence.
    is_always_empty = False
    words_if_empty: tuple[int, ...]

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, Sequence) and other.is_always_empty else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return self.unify(context, other) and Conversion.safe

    def call_append(self, *_: Any) -> Value:
        raise Refusal(CANNOT_ALLOCATE)

    call_extend = call_append

    def walk(self, emitter: Emitter, value: Value, index: Any) -> tuple[Any, Callable[[], Value]]:
        """Returns the index and what gives that item. If there are too few, it returns their number first."""
        raise NotImplementedError

    def unary(self, emitter: Emitter, function: Any, value: Value) -> Value:
        if function is len:
            return number(int, self.walk(emitter, value, I64(-1))[0])
        return super().unary(emitter, function, value)

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return self.step(emitter, value, I64(0), I64(0))[1]

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        builder, given = emitter.builder, integers.index(emitter, index)
        place = emitter.choose(
            builder.icmp_signed("<", given.llvm, I64(0)),
            lambda: number(int, builder.add(given.llvm, self.unary(emitter, len, value).llvm)),
            lambda: given,
        ).llvm
        reached, found = self.walk(emitter, value, place)
        emitter.require(builder.icmp_signed("==", reached, place), faults.INDEX)
        return found()


def widen_empty(context: Any, builder: Any, empty: Sequence, wider: Sequence, llvm: Any) -> Any:
    return Emitter(context, builder).pack(*map(I64, wider.words_if_empty))


class Loop(Object):
    """Its words are the addresses of its place and its count, its first number, and then the object's."""

    def __init__(self, over: Object, is_numbered: bool) -> None:
        self.over, self.is_numbered, self.words = over, is_numbered, 3 + over.words
        super().__init__(f"a {'numbered ' * is_numbered}loop over {over}")

    @property
    def key(self) -> Any:
        return self.name, self.over.key

    @staticmethod
    def start(emitter: Emitter, value: Value, first: Any = None) -> Value:
        if isinstance(value.type, Loop):
            if first is None:
                return value
            if value.type.is_numbered:
                raise not_for("enumerate", value)
            # It goes on from the same place, and counts from here.
            place, counter, _, *words = emitter.parts(value.llvm)
            count = emitter.builder.load(emitter.builder.inttoptr(counter, I64.as_pointer()))
            return Loop(value.type.over, True).make(
                emitter, place, counter, emitter.builder.sub(first, count), *words
            )
        cells = [cgutils.alloca_once_value(emitter.builder, I64(0)) for _ in range(2)]
        addresses = [emitter.builder.ptrtoint(cell, I64) for cell in cells]
        words = [*addresses, I64(0) if first is None else first, *emitter.parts(value.llvm)]
        return Loop(value.type, first is not None).make(emitter, *words)

    def advance(self, emitter: Emitter, loop: Value) -> Value:
        builder, (*addresses, first), words = (
            emitter.builder,
            emitter.parts(loop.llvm)[:3],
            emitter.parts(loop.llvm)[3:],
        )
        place, counter = (builder.inttoptr(address, I64.as_pointer()) for address in addresses)
        count = builder.load(counter)
        item, is_there, onward = self.over.step(
            emitter, self.over.make(emitter, *words), builder.load(place), count
        )
        builder.store(onward, place)
        builder.store(builder.add(count, I64(1)), counter)
        if self.is_numbered:
            item = tuples.build(emitter, number(int, builder.add(first, count)), item)
        pair = emitter.context.make_helper(builder, kind := types.Pair(item.type, types.boolean))
        pair.first, pair.second = item.llvm, is_there
        return Value(kind, pair._getvalue())


def is_object(value: Value) -> bool:
    return isinstance(value.type, Object)


def is_none(value: Value | None) -> bool:
    return value is None or value.type == types.none
