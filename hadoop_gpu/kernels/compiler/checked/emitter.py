"""What operations are written with: typed LLVM values, checks that end the record, and branches on kinds."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils, registry

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked.kinds import (
    I1,
    I8,
    I32,
    I64,
    PYTHON_INTEGERS,
    STORAGE,
    Long,
    Number,
    kinds_of,
    number_type,
    spell,
)
from hadoop_gpu.kernels.compiler.messages import refusal


class Refusal(Exception):
    """An operation does not take these types. If a variable only sometimes has them, those records are bad ones."""


class Value(NamedTuple):
    type: Any
    llvm: Any

    @property
    def kind(self) -> Any:
        """Its kind of number, if it has exactly one."""
        kinds = kinds_of(self.type)
        return kinds[0] if len(kinds) == 1 else None

    @property
    def literal(self) -> int | None:
        return self.type.literal_value if isinstance(self.type, types.IntegerLiteral) else None


def number(kind: type, llvm: Any) -> Value:
    return Value(number_type([kind]), llvm)


def literal(value: int) -> Value:
    return Value(types.IntegerLiteral(value), I64(value))


def not_for(what: str, *values: Value) -> Refusal:
    return Refusal(f"{what} does not take {' and '.join(spell(value.type) for value in values)}")


# It takes an emitter and values, and returns a value. One that gives no value returns None.
Operation = Callable[..., Value | None]


class Emitter:
    """Writes one operation's code.

    `place` is the entry for its line in the kernel's table. `is_masked` says that only the low 64 bits of its result
    are used. A rehearsal runs the operation to learn its result's type, and throws the code away.
    """

    def __init__(self, context: Any, builder: Any, place: int = 0, is_masked: bool = False) -> None:
        self.context, self.builder, self.place, self.is_masked = context, builder, place, is_masked
        self.typing, self.is_rehearsal = context.typing_context, False
        self.is_gpu = builder.module.triple.startswith("nvptx")

    def require(self, condition: Any, reason: int) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            self.builder.ret(I32(self.place * faults.PLACE + reason))

    def forbid(self, condition: Any, reason: int) -> None:
        self.require(self.builder.not_(condition), reason)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments
        )

    def pack(self, *parts: Any) -> Any:
        return cgutils.make_anonymous_struct(self.builder, parts)

    def parts(self, aggregate: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, aggregate, len(aggregate.type.elements))

    def undefined(self, numba_type: Any) -> Value:
        return Value(numba_type, ir.Constant(self.context.get_value_type(numba_type), ir.Undefined))

    def none(self) -> Value:
        return Value(types.none, self.context.get_dummy_value())

    def cast(self, value: Value, wider: Any) -> Value:
        if self.is_rehearsal:
            return self.undefined(wider)
        return Value(wider, self.context.cast(self.builder, value.llvm, value.type, wider))

    def unified(self, values: Sequence[Value]) -> Any:
        found = self.typing.unify_types(*(types.unliteral(value.type) for value in values))
        if found is None:
            raise Refusal(
                f"one variable cannot hold {' and '.join(dict.fromkeys(spell(v.type) for v in values))}"
            )
        return found

    def numba(self, function: Any, *values: Value) -> Value:
        """Numba's own version of a function. The caller has made sure that it agrees with Python's."""
        known = function if isinstance(function, str) else self.typing.resolve_value_type(function)
        signature = self.typing.resolve_function_type(known, [types.unliteral(v.type) for v in values], {})
        if signature is None:
            raise not_for("a loop" if isinstance(function, str) else function.__name__, *values)
        if self.is_rehearsal:
            return self.undefined(signature.return_type)
        arguments = [self.cast(*each).llvm for each in zip(values, signature.args, strict=True)]
        return Value(
            signature.return_type, self.context.get_function(known, signature)(self.builder, arguments)
        )

    def choose(self, condition: Any, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        return self.branches([(condition, then), (None, otherwise)])

    def branches(self, cases: Sequence[tuple[Any, Callable[[], Value | None]]]) -> Value:
        """The value of the first case whose condition holds. The last case needs no condition."""
        builder, ends, refusals = self.builder, [], []
        for place, (condition, case) in enumerate(cases):
            rest = builder.append_basic_block()
            if place < len(cases) - 1:
                builder.cbranch(condition, taken := builder.append_basic_block(), rest)
                builder.position_at_end(taken)
            try:
                ends.append((case() or self.none(), builder.block))
            except Refusal as error:
                refusals.append(error)
                reason = (
                    faults.NONE
                    if str(error).endswith("None") or "None and" in str(error)
                    else faults.WRONG_TYPE
                )
                builder.ret(I32(self.place * faults.PLACE + reason))
            builder.position_at_end(rest)
        if not ends:
            raise refusals[-1]
        result = self.unified([value for value, _ in ends])
        joined = builder.phi(self.context.get_value_type(result))
        for value, block in ends:
            builder.position_at_end(block)
            joined.add_incoming(self.cast(value, result).llvm, builder.block)
            builder.branch(rest)
        builder.position_at_end(rest)
        return Value(result, joined)

    def each(self, operation: Operation, *values: Value) -> Value:
        """Runs the operation on whichever kinds the values have at run time. It sees one kind at a time."""
        for place, value in enumerate(values):
            if cases := self._cases(value):
                before, after = values[:place], values[place + 1 :]
                return self.branches(
                    [
                        (test, functools.partial(self.each, operation, *before, one, *after))
                        for test, one in cases
                    ]
                )
        return operation(self, *values) or self.none()

    def _cases(self, value: Value) -> list[tuple[Any, Value]]:
        if isinstance(value.type, types.Optional):
            optional = self.context.make_helper(self.builder, value.type, value.llvm)
            return [
                (self.builder.not_(optional.valid), self.none()),
                (None, Value(value.type.type, optional.data)),
            ]
        if len(kinds := kinds_of(value.type)) < 2:
            return []
        tag, *parts = self.parts(value.llvm)
        return [
            (self.builder.icmp_signed("==", tag, I8(place)), number(kind, part))
            for place, (kind, part) in enumerate(zip(kinds, parts, strict=True))
        ]


def by_kind(operation: Operation) -> Callable[..., Value]:
    """Makes an operation on single kinds take variables that hold several, or None."""
    return functools.wraps(operation)(lambda emitter, *values: emitter.each(operation, *values))


def widen(context: Any, builder: Any, narrow: Any, wide: Number, llvm: Any) -> Any:
    """The cast by which Numba joins the kinds that reach one variable."""

    def put(emitter: Emitter, value: Value) -> Value:
        kind, part = value.kind, value.llvm
        if kind not in wide.kinds:
            if kind is bool:
                part = builder.zext(part, I64)
            kind = next(kind for kind in wide.kinds if kind in PYTHON_INTEGERS)
            if kind is Long:
                part = emitter.pack(part, builder.icmp_signed("<", part, I64(0)), I1(0))
        if len(wide.kinds) == 1:
            return Value(wide, part)
        parts = (part if other is kind else STORAGE[other](None) for other in wide.kinds)
        return Value(wide, emitter.pack(I8(wide.kinds.index(kind)), *parts))

    return Emitter(context, builder).each(put, Value(narrow, llvm)).llvm


def lowering(
    typing: Any, operation: Operation, operands: Sequence[Any], place: int = 0, is_masked: bool = False
) -> tuple[Any, Callable[..., Any]]:
    """The type of the operation's result, and a function of (context, builder, values) that writes its code."""

    def run(emitter: Emitter, values: Sequence[Any]) -> Value:
        return operation(emitter, *map(Value, operands, values)) or emitter.none()

    scratch = ir.IRBuilder(
        ir.Function(ir.Module(), ir.FunctionType(I32, []), "rehearsal").append_basic_block()
    )
    rehearsal = Emitter(registry.cpu_target.target_context, scratch, place, is_masked)
    rehearsal.typing, rehearsal.is_rehearsal = typing, True
    try:
        result = run(rehearsal, [rehearsal.undefined(operand).llvm for operand in operands]).type
    except Refusal as error:
        raise refusal(str(error)) from None
    return (
        result,
        lambda context, builder, values: run(Emitter(context, builder, place, is_masked), values).llvm,
    )
