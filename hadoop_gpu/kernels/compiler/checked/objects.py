"""The base of job code's values that are neither numbers, tuples nor arrays, such as text, dates and rows.

A value is a few 64-bit words. Its Numba type says what Python's operators, attributes and methods do with it.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.extending import models, register_model

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import integers
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, not_for, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I64, either, spell

CANNOT_ALLOCATE = (
    "job code cannot allocate or change arrays, sets or dicts; use a list, hg.buffer, or a global dict or set"
)
UNKNOWN_LENGTH = "a tuple's length must be known when the job is compiled; use a list"
UNORDERED = "job code cannot loop over a set or a dict; loop over a global list, such as list(TABLE.items())"


class Object(types.Type):
    """A method of job code's named `x` is one named `call_x` here, which takes the emitter and the value first."""

    words = 1
    # Whether a value may point into the scratch space, and whether job code can change it.
    uses_scratch, is_mutable = True, False
    # Whether a value points to cells in the frame of the function that made it.
    has_cells = False
    inner_types: tuple[Any, ...] = ()

    def __init_subclass__(cls) -> None:
        register_model(cls)(_Model)

    @property
    def mangling_args(self) -> Any:
        """Types that differ only in their columns have one name, and must not give a function one symbol."""
        return type(self).__name__, (hashlib.sha256(repr(self.key).encode()).hexdigest()[:16],)

    def unify(self, context: Any, other: Any) -> Any:
        return either(context, self, other)

    def merged(self, context: Any, other: Any) -> Any:
        """The type that holds both without a tag, if there is one."""
        return None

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

    def contains(self, emitter: Emitter, value: Value, wanted: Value) -> Any:
        raise not_for("`in`", value)

    def spelled(self, emitter: Emitter, value: Value, how: str) -> Value:
        """What `str`, `repr` or `ascii` gives, for "s", "r" or "a"."""
        raise Refusal(f"job code cannot make text of {spell(self)}; format its parts, or emit it as a field")

    def formatted(self, emitter: Emitter, value: Value, specification: str) -> Value:
        raise Refusal(f"job code cannot format {spell(self)} as {specification!r}")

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
    words_if_empty: tuple[int, ...] = ()

    def merged(self, context: Any, other: Any) -> Any:
        is_empty = isinstance(other, Sequence) and other.is_always_empty and not other.is_mutable
        return self if is_empty and self.words_if_empty else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return self.merged(context, other) and Conversion.safe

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
        emitter.require(builder.icmp_signed(">=", place, I64(0)), faults.INDEX)
        reached, found = self.walk(emitter, value, place)
        emitter.require(builder.icmp_signed("==", reached, place), faults.INDEX)
        return found()


def widen_empty(context: Any, builder: Any, empty: Sequence, wider: Sequence, llvm: Any) -> Any:
    return Emitter(context, builder).pack(*map(I64, wider.words_if_empty))


def within(emitter: Emitter, index: Value, size: Any) -> Any:
    """The index counted from the start."""
    builder, given = emitter.builder, integers.index(emitter, index).llvm
    place = builder.select(builder.icmp_signed("<", given, I64(0)), builder.add(given, size), given)
    emitter.require(builder.icmp_unsigned("<", place, size), faults.INDEX)
    return place


def no_method(holder: Value, name: str) -> Refusal:
    reason = faults.NONE_ATTRIBUTE if is_none(holder) else faults.WRONG_TYPE
    return Refusal(f"{spell(holder.type)} has no method `{name}` in job code", reason)


def is_object(value: Value) -> bool:
    return isinstance(value.type, Object)


def is_none(value: Value | None) -> bool:
    return value is None or value.type == types.none
