"""What operations are written with: typed LLVM values, checks that end the record, and branches on kinds."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils, registry

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.callees import Callee, Linking
from hadoop_gpu.kernels.compiler.checked.kinds import (
    I1,
    I8,
    I32,
    I64,
    STORAGE,
    Either,
    Long,
    Number,
    either,
    kinds_of,
    number_type,
    place_among,
    spell,
)
from hadoop_gpu.kernels.compiler.messages import refusal


class Refusal(Exception):
    """An operation does not take these types. If a variable only sometimes has them, those records are bad ones."""

    def __init__(self, text: str, reason: int = 0) -> None:
        super().__init__(text)
        self.reason = reason or (faults.NONE if re.search(r"\bNone\b", text) else faults.WRONG_TYPE)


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


class Callees(Protocol):
    """The program that an operation is a part of."""

    # What its code has been seen to do with a table. Each emitted field comes with its place, its name and its type.
    columns_read: set[str]
    fields_emitted: list[tuple[int, str, str]]
    linking: Linking

    def callee(
        self, typing: Any, function: Any, parameters: tuple[str, ...], given: tuple[Any, ...]
    ) -> Callee:
        """The function, compiled for these parameters and their types."""


class Emitter:
    """Writes one operation's code.

    `place` is the entry for its line in the kernel's table. `is_masked` says that only the low 64 bits of its result
    are used. A rehearsal runs the operation to learn its result's type, and throws the code away.
    """

    callees: Callees
    # Whether the operation is seeing one case of an `Either`.
    is_varied = False
    # Inside `try`: the block at which the operation ends, with the status in `fault_cell`.
    _caught_at: Any = None

    def __init__(self, context: Any, builder: Any, place: int = 0, is_masked: bool = False) -> None:
        self.context, self.builder, self.place, self.is_masked = context, builder, place, is_masked
        self.typing, self.is_rehearsal = context.typing_context, False
        self.is_gpu = builder.module.triple.startswith("nvptx")

    @property
    def is_guarded(self) -> bool:
        return self._caught_at is not None

    def require(self, condition: Any, reason: int) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            self.stop(reason)

    def stop(self, reason: int) -> None:
        """Ends the block with a fault."""
        if self._caught_at and reason in faults.EXACT:
            self._catch(I32(self.place * faults.PLACE + reason))
            return
        is_in_doubt = self._caught_at and reason not in faults.FOR_INTERPRETER
        self.builder.ret(I32(self.place * faults.PLACE + (faults.IN_TRY if is_in_doubt else reason)))

    def _catch(self, status: Any) -> None:
        self._failed.append(self.builder.block)
        self.builder.store(status, self.fault_cell)
        self.builder.branch(self._caught_at)

    def _pass_on(self, status: Any) -> None:
        """As `stop`, for a status that is known only at run time."""
        builder = self.builder
        if self._caught_at:
            with builder.if_then(self.is_among(status, faults.EXACT)):
                self._catch(status)
            in_doubt = I32(self.place * faults.PLACE + faults.IN_TRY)
            status = builder.select(self.is_among(status, faults.FOR_INTERPRETER), status, in_doubt)
        builder.ret(status)

    def is_among(self, status: Any, reasons: Iterable[int]) -> Any:
        builder, mask = self.builder, sum(1 << reason - faults.RAISED for reason in reasons)
        bit = builder.sub(builder.zext(builder.and_(status, I32(faults.PLACE - 1)), I64), I64(faults.RAISED))
        is_set = builder.trunc(builder.lshr(I64(mask), builder.and_(bit, I64(63))), I1)
        return builder.and_(is_set, builder.icmp_unsigned("<", bit, I64(64)))

    @property
    def fault_cell(self) -> Any:
        known = vars(self.builder.function)
        return known.get("fault") or known.setdefault("fault", cgutils.alloca_once(self.builder, I32))

    def guarded(self, operation: "Operation", *values: Value) -> Value:
        """Runs an operation inside `try`. Its result means nothing if it leaves a status in `fault_cell`."""
        builder, self._caught_at = self.builder, self.builder.append_basic_block()
        self._failed: list[Any] = []
        builder.store(I32(0), self.fault_cell)
        result = operation(self, *values) or self.none()
        finished = builder.block
        builder.branch(self._caught_at)
        builder.position_at_end(self._caught_at)
        joined = builder.phi(result.llvm.type)
        joined.add_incoming(result.llvm, finished)
        for block in self._failed:
            joined.add_incoming(result.llvm.type(None), block)
        return Value(result.type, joined)

    def forbid(self, condition: Any, reason: int) -> None:
        self.require(self.builder.not_(condition), reason)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments
        )

    def call_compiled(self, function: Any, given: Sequence[Value], parameters: tuple[str, ...] = ()) -> Value:
        """A fault that comes back without a line gets this call's."""
        kinds = tuple(types.unliteral(value.type) if kinds_of(value.type) else value.type for value in given)
        callee = self.callees.callee(self.typing, function, parameters, kinds)
        builder, signature = self.builder, callee.signature
        if self.is_rehearsal:
            return self.undefined(signature.return_type)
        arguments = [self.cast(*each).llvm for each in zip(given, signature.args, strict=True)]
        status, result = self.callees.linking.call(self.context, builder, callee, arguments)
        if hasattr(function, "is_large"):  # A GPU's compiler would inline it all the same.
            status.code.attributes.add("noinline")
        with cgutils.if_unlikely(builder, status.is_error):
            has_no_line = builder.icmp_unsigned("<", status.code, I32(faults.PLACE))
            self._pass_on(
                builder.add(status.code, builder.select(has_no_line, I32(self.place * faults.PLACE), I32(0)))
            )
        return Value(signature.return_type, result)

    def kernel(self, function: Any, *given: Any) -> list[Any]:
        """Calls the toolkit's device code with values or bare 64-bit integers. Its results come as a list."""
        values = [each if isinstance(each, Value) else number(int, each) for each in given]
        kind, result = self.call_compiled(function, values)
        return (
            cgutils.unpack_tuple(self.builder, result, len(kind))
            if isinstance(kind, types.BaseTuple)
            else [result]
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
        kinds = [types.unliteral(value.type) for value in values]
        if (found := self.typing.unify_types(*kinds)) is not None:
            return found
        # Numba itself has no type for tuples of different lengths, or for bytes beside a number.
        present = [each.type if isinstance(each, types.Optional) else each for each in kinds]
        found = either(self.typing, *(each for each in present if each != types.none))
        if found is None:
            names = " and ".join(dict.fromkeys(map(spell, kinds)))
            if all(isinstance(each, types.BaseTuple | Either) for each in present):
                names = "tuples of so many lengths or shapes; use a list"
            raise Refusal(f"one variable cannot hold {names}", faults.WRONG_TYPE)
        return found if present == kinds and types.none not in kinds else types.Optional(found)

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

    def rehearsed(self, operation: "Operation", *values: Value) -> Any:
        """The type of the operation's result. No code is written."""
        return _rehearse(self.typing, operation, [value.type for value in values], self.callees).type

    def only_if(self, condition: Any, then: Callable[[], Value | None]) -> Value:
        """If the condition does not hold, the value is all zeros."""
        builder = self.builder
        before, inside, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(condition, inside, after)
        builder.position_at_end(inside)
        value = then() or self.none()
        inside = builder.block
        builder.branch(after)
        builder.position_at_end(after)
        joined = builder.phi(value.llvm.type)
        joined.add_incoming(value.llvm, inside)
        joined.add_incoming(value.llvm.type(None), before)
        return Value(value.type, joined)

    def choose(self, condition: Any, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        return self.branches([(condition, then), (None, otherwise)])

    def branches(
        self, cases: Sequence[tuple[Any, Callable[[], Value | None]]], needs_last: bool = False
    ) -> Value:
        """The value of the first case whose condition holds. The last case needs no condition.

        A case that is refused makes its records bad ones, unless all are refused, or the last is and must not be.
        """
        builder, ends, refusals = self.builder, [], []
        for place, (condition, case) in enumerate(cases):
            rest = builder.append_basic_block()
            if place < len(cases) - 1:
                builder.cbranch(condition, taken := builder.append_basic_block(), rest)
                builder.position_at_end(taken)
            first, count = builder.block, len(builder.function.blocks)
            try:
                ends.append((case() or self.none(), builder.block))
            except Refusal as error:
                if needs_last and place == len(cases) - 1:
                    for _, block in ends:
                        ir.IRBuilder(block).ret(I32(self.place * faults.PLACE + faults.WRONG_TYPE))
                    ends = []
                refusals.append(error)
                # A case that is refused inside a loop or a branch leaves blocks open.
                open_blocks = [
                    each for each in (first, *builder.function.blocks[count:]) if not each.is_terminated
                ]
                for block in open_blocks:
                    builder.position_at_end(block)
                    self.stop(faults.WRONG_TYPE if open_blocks[1:] else error.reason)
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
                self.is_varied |= isinstance(value.type, Either) or hasattr(value.type, "cases")
                return self.branches(
                    [
                        (test, functools.partial(self.each, operation, *before, one, *after))
                        for test, one in cases
                    ],
                    needs_last=isinstance(value.type, types.Optional),
                )
        return operation(self, *values) or self.none()

    def has_cases(self, value: Value) -> bool:
        kind = value.type
        return isinstance(kind, types.Optional | Either) or hasattr(kind, "cases") or len(kinds_of(kind)) > 1

    def _cases(self, value: Value) -> list[tuple[Any, Value]]:
        if isinstance(value.type, types.Optional):
            optional = self.context.make_helper(self.builder, value.type, value.llvm)
            return [
                (self.builder.not_(optional.valid), self.none()),
                (None, Value(value.type.type, optional.data)),
            ]
        if hasattr(value.type, "cases"):
            return value.type.cases(self, value)  # type: ignore[no-any-return,unused-ignore]
        members = getattr(value.type, "choices", None) or [
            number_type([kind]) for kind in kinds_of(value.type)
        ]
        if len(members) < 2:
            return []
        tag, *parts = self.parts(value.llvm)
        return [
            (self.builder.icmp_signed("==", tag, I8(place)), Value(kind, part))
            for place, (kind, part) in enumerate(zip(members, parts, strict=True))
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
            kind = next(kind for kind in wide.kinds if kind in (int, Long))
            if kind is Long:
                part = emitter.pack(part, builder.icmp_signed("<", part, I64(0)), I1(0))
        if len(wide.kinds) == 1:
            return Value(wide, part)
        parts = (part if other is kind else STORAGE[other](None) for other in wide.kinds)
        return Value(wide, emitter.pack(I8(wide.kinds.index(kind)), *parts))

    return Emitter(context, builder).each(put, Value(narrow, llvm)).llvm


def widen_to_either(context: Any, builder: Any, narrow: Any, wide: Either, llvm: Any) -> Any:
    def put(emitter: Emitter, value: Value) -> Value:
        place = place_among(emitter.typing, wide.choices, types.unliteral(value.type))
        assert place is not None
        part, whole = emitter.cast(value, wide.choices[place]).llvm, context.get_value_type(wide)(None)
        return Value(wide, builder.insert_value(builder.insert_value(whole, I8(place), 0), part, place + 1))

    emitter, value = Emitter(context, builder), Value(narrow, llvm)
    if not isinstance(narrow, Either):
        return put(emitter, value).llvm
    return emitter.branches(
        [(test, functools.partial(put, emitter, one)) for test, one in emitter._cases(value)]
    ).llvm


def _rehearse(
    typing: Any,
    operation: Operation,
    operands: Sequence[Any],
    callees: Any,
    place: int = 0,
    is_masked: bool = False,
    truths: Mapping[int, bool] = {},
) -> Value:
    scratch = ir.IRBuilder(
        ir.Function(ir.Module(), ir.FunctionType(I32, []), "rehearsal").append_basic_block()
    )
    rehearsal = Emitter(_rehearsing_context(), scratch, place, is_masked)
    rehearsal.typing, rehearsal.is_rehearsal, rehearsal.callees = typing, True, callees
    values = [
        Value(kind, I1(truths[at])) if at in truths else rehearsal.undefined(kind)
        for at, kind in enumerate(operands)
    ]
    return operation(rehearsal, *values) or rehearsal.none()


def known_truth(
    typing: Any, operation: Operation, operands: Sequence[Any], truths: Mapping[int, bool], callees: Any
) -> bool | None:
    """The boolean that the operation always gives, if any. `truths` has those of its operands, by their places."""
    result = _rehearse(typing, operation, operands, callees, truths=truths)
    constant = getattr(result.llvm, "constant", None)
    return bool(constant) if kinds_of(result.type) == (bool,) and isinstance(constant, int) else None


@functools.cache
def _rehearsing_context() -> Any:
    """It lowers nothing of Numba's, so it need not load all that when a GPU's kernel is compiled."""
    return registry.cpu_target.target_context.subtarget(refresh=lambda: None)


def lowering(
    typing: Any,
    operation: Operation,
    operands: Sequence[Any],
    place: int = 0,
    is_masked: bool = False,
    callees: Any = None,
) -> tuple[Any, Callable[..., Any]]:
    """The type of the operation's result, and a function of (context, builder, values) that writes its code."""

    def run(emitter: Emitter, values: Sequence[Any]) -> Value:
        emitter.callees = callees
        return operation(emitter, *map(Value, operands, values)) or emitter.none()

    try:
        result = _rehearse(typing, operation, operands, callees, place, is_masked).type
    except Refusal as error:
        raise refusal(str(error)) from None
    return (
        result,
        lambda context, builder, values: run(Emitter(context, builder, place, is_masked), values).llvm,
    )
