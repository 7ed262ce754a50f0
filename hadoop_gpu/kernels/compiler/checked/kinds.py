"""The types of job code's numbers.

Python's `int` is Numba's int64. Every other number is a `Number`, and so is a variable that
holds different kinds at different times: it then carries a tag, so that an integer is never rounded into a float.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.extending import models, register_model

I1, I8, I32, I64, I128 = map(ir.IntType, (1, 8, 32, 64, 128))
F32, F64 = ir.FloatType(), ir.DoubleType()
# Inference would never end for a tuple that a loop makes longer or deeper.
_MOST_TUPLES, _DEEPEST = 8, 6


class Long:
    """A Python integer of a magnitude below 2**64, as a 64-bit hash is.

    Its parts are its low 64 bits, whether it is negative, and whether its higher bits are lost, in which case only a
    mask can use it. LLVM's own 128-bit integers are avoided, as a subtraction of them lost its sign on an H100.
    """


PYTHON_INTEGERS = (bool, int, Long)
NUMPY_INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
NUMPY_FLOATS = (np.float32, np.float64)
NUMPY_KINDS = (np.bool_, *NUMPY_INTEGERS, *NUMPY_FLOATS)
INTEGERS, FLOATS = (*PYTHON_INTEGERS, *NUMPY_INTEGERS), (float, *NUMPY_FLOATS)
STORAGE: dict[Any, Any] = {
    bool: I1,
    int: I64,
    Long: ir.LiteralStructType([I64, I1, I1]),
    float: F64,
    complex: ir.LiteralStructType([F64, F64]),
    np.bool_: I1,
    **dict.fromkeys(NUMPY_INTEGERS, I64),
    np.float32: F32,
    np.float64: F64,
}


class Number(types.Type):
    def __init__(self, kinds: tuple[type, ...]) -> None:
        self.kinds = kinds
        names = (
            "long int" if kind is Long else "np." * (kind in NUMPY_KINDS) + kind.__name__ for kind in kinds
        )
        super().__init__(" or ".join(names))

    def unify(self, context: Any, other: Any) -> Any:
        return number_type(self.kinds + kinds_of(other)) if kinds_of(other) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.unify(context, other) == self else None


@register_model(Number)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, number: Number) -> None:
        parts = [STORAGE[kind] for kind in number.kinds]
        super().__init__(manager, number, ir.LiteralStructType([I8, *parts]) if parts[1:] else parts[0])


class Either(types.Type):
    """A variable that holds values of several types, which are not all numbers. It carries a tag too."""

    def __init__(self, members: tuple[Any, ...]) -> None:
        self.choices = members
        super().__init__(" or ".join(map(spell, members)))

    @property
    def key(self) -> Any:
        return self.choices

    @property
    def mangling_args(self) -> Any:
        return "Either", self.choices

    def unify(self, context: Any, other: Any) -> Any:
        return either(context, self, other)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.unify(context, other) == self else None


@register_model(Either)
class _EitherModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Either) -> None:
        parts = [manager.lookup(member).get_value_type() for member in kind.choices]
        super().__init__(manager, kind, ir.LiteralStructType([I8, *parts]))


def either(context: Any, *kinds: Any) -> Any:
    """The type that holds all of them, or None if one cannot be a member."""
    members: list[Any] = []
    for kind in (types.unliteral(each) for given in kinds for each in getattr(given, "choices", [given])):
        if not (kinds_of(kind) or hasattr(kind, "words") or isinstance(kind, types.BaseTuple | types.Array)):
            return None
        place = place_among(context, members, kind)
        members.append(kind if place is None else _merged(context, members.pop(place), kind))
    if (
        sum(isinstance(each, types.BaseTuple) for each in members) > _MOST_TUPLES
        or _depth(members) > _DEEPEST
    ):
        return None
    members.sort(key=lambda each: (str(each), repr(each.key)))
    return Either(tuple(members)) if members[1:] else members[0]


def place_among(context: Any, members: Iterable[Any], kind: Any) -> int | None:
    """That of the member which has one type with the kind, with no tag to tell them apart."""
    return next((at for at, each in enumerate(members) if _merged(context, each, kind) is not None), None)


def _merged(context: Any, a: Any, b: Any) -> Any:
    objects = [(one, other) for one, other in ((a, b), (b, a)) if hasattr(one, "merged")]
    if a == b or not objects:
        return context.unify_pairs(a, b)
    return next((each for one, other in objects if (each := one.merged(context, other)) is not None), None)


class _Unsettled(types.Opaque):
    """The result of an operation that does not take its operands' types, as far as they are known."""

    def unify(self, context: Any, other: Any) -> Any:
        """With None it gives what Numba gives for the two in the other order."""
        return types.Optional(self) if other == types.none else other


register_model(_Unsettled)(models.OpaqueModel)
UNSETTLED = _Unsettled("unsettled")


def kinds_of(numba_type: Any) -> tuple[type, ...]:
    """Empty for anything but a number of job code's."""
    if isinstance(numba_type, Number):
        return numba_type.kinds
    if isinstance(numba_type, types.Boolean):
        return (bool,)
    return (int,) if types.unliteral(numba_type) == types.int64 else ()


def number_type(kinds: Iterable[type]) -> Any:
    """A `Long` stands for an `int` too. Numba's own boolean is not used, as it would turn True into 1."""
    wanted = set(kinds)
    wanted -= {int} if Long in wanted else set()
    if wanted == {int}:
        return types.int64
    return Number(tuple(kind for kind in STORAGE if kind in wanted))


def types_in(kind: Any) -> Iterator[Any]:
    """The type itself, and those of all that its values may hold."""
    yield kind
    for each in _inner_types(kind):
        yield from types_in(each)


def _inner_types(kind: Any) -> Iterable[Any]:
    if isinstance(kind, types.Optional):
        return [kind.type]
    if isinstance(kind, types.IteratorType):
        return [kind.yield_type]
    if isinstance(kind, Either):
        return kind.choices
    return kind if isinstance(kind, types.BaseTuple) else getattr(kind, "inner_types", ())  # type: ignore[no-any-return,unused-ignore]


def _depth(kinds: Iterable[Any]) -> int:
    return max((isinstance(each, types.BaseTuple) + _depth(_inner_types(each)) for each in kinds), default=0)


def spell(numba_type: Any) -> str:
    """The type, as a message names it."""
    if kinds_of(numba_type):
        return str(Number(kinds_of(numba_type)))
    if isinstance(numba_type, types.StringLiteral | types.UnicodeType):
        return "a string"
    if isinstance(numba_type, types.Optional):
        return spell(numba_type.type)
    if is_text(numba_type):
        return "bytes"
    if isinstance(numba_type, types.BaseNamedTuple):
        name = numba_type.instance_class.__name__
        return {
            "Output": "`out`",
            "NamedOutput": "`out`",
            "Zip": "an iterator",
            "Cased": "the result of hg.lower or hg.upper",
        }.get(name, name)
    names = {types.Array: "an array", types.BaseTuple: "a tuple", types.NoneType: "None"}
    names |= {types.RangeType: "a range", types.IteratorType: "an iterator", types.SliceType: "a slice"}
    return next((name for kind, name in names.items() if isinstance(numba_type, kind)), str(numba_type))


def is_text(numba_type: Any) -> bool:
    return isinstance(numba_type, types.Array) and (numba_type.ndim, numba_type.dtype) == (1, types.uint8)
