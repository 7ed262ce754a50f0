"""Writes steps for operands, and lets Python itself work out whatever is constant."""

import datetime
import decimal
import functools
import itertools
import math
import operator
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.kernels import interpreted, language, references
from hadoop_gpu.kernels.compiler.checked import (
    decimals,
    library,
    moments,
    operators,
    sequences,
    steps,
    strings,
    tuples,
)
from hadoop_gpu.kernels.compiler.checked.steps import Block, Constant, Line, Operand, Step
from hadoop_gpu.kernels.compiler.messages import LocatedError

_FOLDED_CALLS = {
    *(abs, bool, complex, divmod, float, int, len, max, min, ord, round, slice, sum, np.finfo, np.iinfo),
    *(operator.getitem, operator.contains, operator.neg, operator.pos, operator.invert, operator.not_),
    *operators.SYMBOLS,
    *library.CONSTRUCTORS,
    *(datetime.date.fromisoformat, datetime.datetime.fromisoformat, datetime.timezone),
    *filter(callable, vars(math).values()),
}
_PLAIN = (
    type(None),
    int,
    float,
    complex,
    str,
    bytes,
    tuple,
    frozenset,
    slice,
    type,
    *library.CONSTRUCTORS,
    datetime.tzinfo,
)
# Which operands' high bits cannot reach the result's low ones.
_PASSES_MASK: dict[Any, tuple[int, ...]] = {
    **dict.fromkeys(
        (operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor), (0, 1)
    ),
    **dict.fromkeys((operator.lshift, operator.pow, operator.neg, operator.invert), (0,)),
}
_MASKS: dict[Any, tuple[int, ...]] = {
    operator.and_: (0, 1),
    **{kind: (0,) for kind in library.CASTS if issubclass(kind, np.integer)},
}


class Method(NamedTuple):
    holder: Operand
    name: str


class Nested(NamedTuple):
    function: Any
    defaults: list[Operand]


class Name(NamedTuple):
    """A string that an operation gets as a part of its type."""

    text: str


def as_name(operand: Operand) -> Operand:
    return (
        Constant(Name(operand.value))
        if isinstance(operand, Constant) and type(operand.value) is str
        else operand
    )


class Writer:
    def __init__(self) -> None:
        self.blocks: steps.Blocks = {}
        self.makes_buffer, self._numbers = False, itertools.count()
        # Where the next step goes, and which of the job's lines it comes from.
        self.block = self.blocks[self.new_block()]
        self.line: Line | None = None

    def finish(self) -> steps.Blocks:
        blocks = {label: self.blocks[label] for label in sorted(steps.reachable(self.blocks, (0,)))}
        steps.mark_masked(blocks)
        for label, step, live in steps.needed_after(blocks, lambda step, _: step.operands):
            block = blocks[label]
            if step.operation is language.buffer and label in steps.reachable(blocks, block.successors):
                operands: list[Operand] = [step.target, *sorted(live - {step.target})]
                check = Step(self.new_variable(), sequences.require_unshared, operands, step.line)
                block.steps.insert(block.steps.index(step) + 1, check)
        return blocks

    def refuse(self, reason: str) -> Exception:
        return LocatedError(f"Refused: {reason}", self.line)

    def new_block(self) -> int:
        self.blocks[label := next(self._numbers)] = Block()
        return label

    def new_variable(self) -> str:
        return f"value {next(self._numbers)}"

    def step(self, operation: Any, *operands: Operand, target: str = "", **details: Any) -> str:
        if not details.get("is_primitive"):
            operands = tuple(map(self.at_run_time, operands))
        step = Step(target or self.new_variable(), operation, list(operands), self.line, **details)
        self.block.steps.append(step)
        return step.target

    def copy(self, operand: Operand, target: str = "") -> str:
        return self.step(None, operand, target=target, passes_mask=(0,))

    def at_run_time(self, operand: Operand) -> Operand:
        """Leaves only the constants that Numba types as job code does."""
        if isinstance(operand, str):
            return operand
        value = operand.value
        if isinstance(value, bytes):
            return Constant(np.frombuffer(value, np.uint8))
        if isinstance(value, Name):
            return Constant(value.text)
        if type(value) is str:
            return self.step(
                functools.partial(strings.wrapped, kind=strings.STR), Constant(self._encoded(value))
            )
        if type(value) in library.CONSTRUCTORS:
            module: Any = decimals if type(value) is decimal.Decimal else moments
            return self.step(lambda emitter: module.constant(emitter, value))
        if value is None or type(value) in (bool, np.ndarray) or (type(value) is int and abs(value) < 2**63):
            return operand
        if isinstance(value, int | float | complex | np.number | np.bool_):
            return self.step(lambda emitter: tuples.constant(emitter, value))
        if isinstance(value, slice):
            return self.step(sequences.make_slice, *map(Constant, (value.start, value.stop, value.step)))
        if isinstance(value, tuple) and not isinstance(value, Method | Nested):
            return self.pack([Constant(item) for item in value], type(value))
        what = f"`{operand.name}`" if operand.name else f"a {type(value).__name__}"
        if callable(value) or isinstance(value, Method | Nested):
            raise self.refuse(f"{what} can only be called, or given to a helper, in job code")
        raise self.refuse(f"{what} is not available in job code")

    def _encoded(self, text: str) -> bytes:
        try:
            return text.encode()
        except UnicodeError:
            raise self.refuse(f"the string {text!a} has a lone surrogate") from None

    def pack(self, items: list[Operand], kind: type = tuple) -> str:
        if name := references.special_method(kind):
            raise self.refuse(f"{kind.__name__} defines {name}, which compiled code would not call")
        return self.step(
            functools.partial(tuples.build, record_class=None if kind is tuple else kind), *items
        )

    def build_tuple(self, items: list[Operand]) -> Operand:
        values = [item.value for item in items if isinstance(item, Constant)]
        return Constant(tuple(values)) if len(values) == len(items) else self.pack(items)

    def unpack(self, sequence: Operand, count: int) -> Operand:
        if (
            isinstance(sequence, Constant)
            and isinstance(sequence.value, tuple)
            and len(sequence.value) == count
        ):
            return sequence
        return self.step(functools.partial(sequences.unpack, count), sequence)

    def attribute(self, holder: Operand, name: str, is_called: bool) -> Operand:
        value = holder.value if isinstance(holder, Constant) else None
        is_namespace = isinstance(value, ModuleType | np.iinfo | np.finfo) or references.is_library(
            type(value)
        )
        is_number = isinstance(value, int | float | complex | np.generic)
        is_value = (
            value is None
            or is_number
            or isinstance(value, (str, bytes, np.ndarray, type, *library.CONSTRUCTORS))
        )
        is_of_dates = isinstance(value, type) and value.__module__ == "datetime"
        if name in getattr(type(value), "_fields", ()) or is_of_dates or (is_namespace and not is_value):
            found = references.member(value, name)
            if found is references.MISSING:
                raise self.refuse(f"`{getattr(holder, 'name', '')}.{name}` is not available in job code")
            return Constant(found, f"{getattr(holder, 'name', '')}.{name}")
        if is_called:
            return Constant(Method(self.copy(holder), name), name)
        return self.step(functools.partial(sequences.attribute, name), holder)

    def held(self, operand: Operand) -> Operand:
        return operand if isinstance(operand, Constant) else self.copy(operand)

    def apply(self, function: Any, operands: list[Operand]) -> Operand:
        function = references.plain_function(function)
        if (constant := folded(function, operands)) is not None:
            return constant
        last = operands[-1].value if operands and isinstance(operands[-1], Constant) else None
        if function is operator.mod and type(last) is int and 0 < last <= 2**64 and not last & (last - 1):
            return self.step(operators.low_bits, *operands, Constant(last - 1), masks=(0,))
        if function is operator.getitem and isinstance(last, slice):
            return self.step(functools.partial(sequences.get_constant_slice, last), *operands)
        if function is operator.getitem and type(last) is str:
            return self.step(sequences.get_named, operands[0], as_name(operands[1]), operands[1])
        if function is operator.getitem:
            operands = [as_table(operands[0]), operands[1]]
        elif function is operator.contains and isinstance(operands[0], Constant):
            members = operands[0].value
            operands = [
                Constant(tuple(members)) if isinstance(members, frozenset) else operands[0],
                operands[1],
            ]
        operation = (
            operators.for_operator(function)
            if function in operators.SYMBOLS
            else library.OPERATIONS[function]
        )
        return self.step(
            operation, *operands, masks=_MASKS.get(function, ()), passes_mask=_PASSES_MASK.get(function, ())
        )

    def buffer(self, length: Operand, dtype: Operand = Constant(np.uint8)) -> str:  # noqa: B008
        kind = np.dtype(np.dtype(dtype.value).name).type if isinstance(dtype, Constant) else None
        if kind not in (*library.CASTS, np.bool_):
            raise self.refuse(
                "a buffer's dtype must be a constant: bool, or a NumPy integer, float32 or float64"
            )
        self.makes_buffer = True
        return self.step(language.buffer, self.at_run_time(length), Constant(kind), is_primitive=True)


def as_table(operand: Operand) -> Operand:
    """A constant tuple of one kind of number is read from an array, so that no thread has to build it."""
    value = operand.value if isinstance(operand, Constant) else None
    if type(value) is not tuple or len(value) < 8:
        return operand
    kinds = set(map(type, value))
    if kinds == {int} and min(value) >= 0 and 2**63 <= max(value) < 2**64:
        return Constant(np.array(value, np.uint64))
    is_plain = kinds == {float} or (kinds == {int} and max(map(abs, value)) < 2**63)
    return Constant(np.array(value)) if is_plain else operand


def folded(function: Any, operands: list[Operand], named: Mapping[str, Operand] = {}) -> Constant | None:
    values = [operand.value for operand in (*operands, *named.values()) if isinstance(operand, Constant)]
    if len(values) < len(operands) + len(named) or (named and function not in library.CONSTRUCTORS):
        return None
    if function in (operator.is_, operator.is_not) and any(value is None for value in values):
        return Constant(function(*values))
    if function is len and values and isinstance(values[0], np.ndarray):
        values = [range(len(values[0]))]
    elif function not in _FOLDED_CALLS or not all(_is_plain(value, function) for value in values):
        return None
    if function in (operator.pow, operator.lshift) and isinstance(values[1], int) and values[1] > 4096:
        return None
    try:
        with interpreted.decimal_context():
            return Constant(
                function(*values[: len(operands)], **dict(zip(named, values[len(operands) :], strict=True)))
            )
    except Exception:  # It raises for each record that gets there.
        return None


def _is_plain(value: Any, function: Any) -> bool:
    if isinstance(value, tuple) and function not in (operator.getitem, len):
        return all(_is_plain(item, function) for item in value)
    return isinstance(value, _PLAIN) and not isinstance(value, np.generic)
