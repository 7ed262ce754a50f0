"""Writes steps for operands, and lets Python itself work out whatever is constant."""

import datetime
import decimal
import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping
from types import MethodDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import types

from hadoop_gpu.kernels import faults, interpreted, language, references
from hadoop_gpu.kernels.compiler.checked import (
    constant_lists,
    decimals,
    exceptions,
    known,
    library,
    lists,
    moments,
    operators,
    rewrites,
    rows,
    scratch,
    sequences,
    steps,
    strings,
    tuples,
)
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Operation, Value
from hadoop_gpu.kernels.compiler.checked.known import (
    Display,
    Generator,
    Keywords,
    Method,
    Name,
    as_name,
    is_a,
    value_of,
)
from hadoop_gpu.kernels.compiler.checked.objects import CANNOT_ALLOCATE, Object
from hadoop_gpu.kernels.compiler.checked.steps import Block, Constant, Line, Operand, Step
from hadoop_gpu.kernels.compiler.messages import LocatedError

_FOLDED_CALLS = {
    *(abs, bool, complex, divmod, float, int, len, max, min, ord, round, slice, sum, np.finfo, np.iinfo),
    *(operator.getitem, operator.contains, operator.neg, operator.pos, operator.invert, operator.not_),
    *(
        str,
        repr,
        ascii,
        format,
        chr,
        hex,
        oct,
        bin,
        str.maketrans,
        bytes.maketrans,
        operator.iadd,
        operator.imul,
    ),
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
    **dict.fromkeys((operator.iadd, operator.imul), (0, 1)),
    **dict.fromkeys((operator.lshift, operator.pow, operator.neg, operator.invert), (0,)),
}
_MASKS: dict[Any, tuple[int, ...]] = {
    operator.and_: (0, 1),
    **{kind: (0,) for kind in library.CASTS if issubclass(kind, np.integer)},
}


_CHANGES = {operator.iadd: "+=", operator.imul: "*=", operator.setitem: "[]="}
_BOUND_METHOD = type("BoundMethod", (Object,), {})("a method")


class Edge(NamedTuple):
    """The end of a block that has yet to be joined to what follows it."""

    block: Block
    stack: list[Operand]
    assigned: frozenset[str]


class Writer:
    def __init__(self) -> None:
        self.blocks: steps.Blocks = {}
        self.makes_buffer, self.new_number = False, itertools.count().__next__
        # Where the next step goes, which of the job's lines it comes from, and the variables that surely have a value.
        entry, self.block = self.new_block(), self.new_block()
        entry.successors = (self.block.label,)
        self.line: Line | None = None
        self.assigned: frozenset[str] = frozenset()
        # Inside `try`, it joins the current block to the `except` that gets an exception.
        self.handler: Callable[[Operand], None] | None = None
        # The class that each `raise` statement raises.
        self.raised: list[type] = []
        self._attributes: dict[str, tuple[Step, Method]] = {}
        self._slices: set[str] = set()
        self._packed: dict[str, list[Operand]] = {}

    def refuse(self, reason: str) -> Exception:
        return LocatedError(f"Refused: {reason}", self.line)

    def new_block(self) -> Block:
        block = Block(self.new_number())
        self.blocks[block.label] = block
        return block

    def new_variable(self) -> str:
        return f"value {self.new_number()}"

    def step(self, operation: Any, *operands: Operand, target: str = "", **details: Any) -> str:
        if not details.get("is_primitive"):
            operands = tuple(map(self.at_run_time, operands))
        step = Step(target or self.new_variable(), operation, list(operands), self.line, **details)
        self.block.steps.append(step)
        if self.handler and not (step.is_pure or step.is_primitive):
            step.is_guarded, caught = True, self.new_variable()
            self.block.steps.append(Step(caught, exceptions.latest, [], self.line))
            self.block, onward = self.branch(caught, exceptions.has_occurred)
            self.handler(caught)
            self.block = onward
        return step.target

    def copy(self, operand: Operand, target: str = "") -> str:
        return self.step(None, operand, target=target, passes_mask=(0,), is_pure=True)

    def new_list(self, operand: Operand) -> Operand:
        """Marks a value that no variable refers to yet, so that it can become a real list if the job changes it."""
        return (
            operand
            if isinstance(operand, Constant)
            else self.step(None, operand, passes_mask=(0,), is_pure=True, makes_list=True)
        )

    def edge(self, stack: list[Operand]) -> Edge:
        return Edge(self.block, list(stack), self.assigned)

    def join(self, edges: list[Edge]) -> list[Operand]:
        """Goes on after all of them, and returns their common stack."""
        stack = [
            first if all(_is_same(first, other) for other in others) else self.new_variable()
            for first, *others in zip(*(edge.stack for edge in edges), strict=True)
        ]
        handler, self.handler, ends = self.handler, None, []
        for edge in edges:
            self.block = edge.block
            for own, common in zip(edge.stack, stack, strict=True):
                if isinstance(common, str) and not _is_same(own, common):
                    self.copy(own, common)
            ends.append(self.block)
        self.block, self.handler = self.new_block(), handler
        for block in ends:
            block.successors = (self.block.label,)
        if edges:
            self.assigned = frozenset.intersection(*(edge.assigned for edge in edges))
        return stack

    def truth_of(self, operand: Operand) -> bool | None:
        """If it is known."""
        if is_a(operand, Keywords, Display, references.GlobalList):
            return bool(value_of(operand).items)
        return None if isinstance(operand, str) or is_a(operand, np.ndarray) else bool(operand.value)

    def branch(self, operand: Operand, test: Operation = operators.truth) -> tuple[Block, Block]:
        """Returns the blocks that follow if it is true, and if it is false."""
        operand = self.step(test, operand) if test is operators.truth and self.handler else operand
        condition = self.step(functools.partial(_as_condition, test), operand, is_pure=True)
        taken, other = self.new_block(), self.new_block()
        self.block.condition, self.block.successors = condition, (taken.label, other.label)
        return taken, other

    def switch(self, number: Operand, labels: list[int]) -> int:
        """Returns the label of a block that jumps to the one at that place."""
        kept, handler = self.block, self.handler
        first = self.block = self.new_block()
        self.handler = None
        for place, label in enumerate(labels[:-1]):
            taken, self.block = self.branch(self.apply(operator.eq, [number, Constant(place)]))
            taken.successors = (label,)
        self.block.successors, self.block, self.handler = (labels[-1],), kept, handler
        return first.label

    def begin_loop(self) -> int:
        """Returns the label at which each turn starts."""
        mark = self.step(scratch.mark, is_pure=True)
        self.join([self.edge([])])
        self.block.steps.append(Step(self.new_variable(), scratch.release, [mark], self.line))
        return self.block.label

    def throw(self, operand: Operand) -> None:
        if isinstance(operand, Constant):
            kind = operand.value if isinstance(operand.value, type) else type(operand.value)
            if not issubclass(kind, BaseException):
                raise self.refuse("`raise` needs an exception, such as ValueError('the reason')")
            text = kind.__name__ if kind is operand.value else f"{kind.__name__}: {operand.value}"
            self.raised.append(kind)
            operation = functools.partial(exceptions.raised, len(self.raised))
            caught = self.step(operation, raised=text.removesuffix(": "), is_pure=True)
        else:
            caught = self.step(exceptions.checked, operand, is_pure=True)
        if self.handler:
            self.handler(caught)
        else:
            self.step(exceptions.end_record, caught)

    def made(self, operand: Operand) -> Operand:
        """Makes the list or the tuple, if it is one that is being written out."""
        if not is_a(operand, Display):
            return operand
        display: Display = value_of(operand)
        runs: list[Operand] = []
        for has_star, group in itertools.groupby(display.items, operator.itemgetter(1)):
            items = [item for item, _ in group]
            runs += items if has_star else [self.build_tuple(items)]
        if display.kind is tuple:
            return functools.reduce(lambda a, b: self.apply(operator.add, [a, b]), [Constant(()), *runs])
        return self.new_list(self.step(lists.of if runs else rows.empty_list, *runs))

    def fixed(self, operand: Operand) -> Operand:
        """As `made`, for a list that is only read, and only here. A tuple takes no room."""
        if is_a(operand, references.GlobalList) and value_of(operand).items:
            return Constant(value_of(operand).items)
        items = value_of(operand).plain if is_a(operand, Display) else None
        return self.build_tuple(items) if items else self.made(operand)

    def concatenated(self, pieces: list[Operand]) -> Operand:
        """They are strings."""
        if all(isinstance(each, Constant) for each in pieces):
            return Constant("".join(map(value_of, pieces)))
        return self.step(lambda emitter, *values: strings.concatenated(emitter, strings.STR, values), *pieces)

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
            return self.step(functools.partial(strings.constant, text=self._encodable(value)), is_pure=True)
        if isinstance(value, references.GlobalList):
            return self.step(functools.partial(constant_lists.constant, value.items), is_pure=True)
        if is_a(operand, Display):
            return self.at_run_time(self.made(operand))
        if type(value) in rewrites.OF_CONSTANTS and (made := rewrites.OF_CONSTANTS[type(value)](self, value)):
            return made
        if type(value) in library.CONSTRUCTORS:
            module: Any = decimals if type(value) is decimal.Decimal else moments
            return self.step(lambda emitter: module.constant(emitter, value))
        if value is None or type(value) is np.ndarray or (type(value) is int and abs(value) < 2**63):
            return operand
        if isinstance(value, int | float | complex | np.number | np.bool_):
            return self.step(lambda emitter: tuples.constant(emitter, value), is_pure=True)
        if isinstance(value, slice):
            return self.step(sequences.make_slice, *map(Constant, (value.start, value.stop, value.step)))
        if isinstance(value, tuple) and not isinstance(value, known.KINDS):
            return self.pack([Constant(item) for item in value], type(value))
        what = f"`{operand.name}`" if operand.name else f"a {type(value).__name__}"
        if isinstance(value, Generator):
            raise self.refuse("here job code needs a list, not a generator; wrap it in list(...)")
        if isinstance(value, Keywords):
            raise self.refuse("a dict that is written out has only `[...]`, `get` and `in` in job code")
        if isinstance(value, dict | frozenset):
            raise self.refuse(CANNOT_ALLOCATE)
        if callable(value) or isinstance(value, known.KINDS):
            raise self.refuse(f"{what} can only be called, or given to a helper, in job code")
        raise self.refuse(f"{what} is not available in job code")

    def _encodable(self, text: str) -> str:
        try:
            text.encode()
        except UnicodeError:
            raise self.refuse(f"the string {text!a} has a lone surrogate") from None
        return text

    def pack(self, items: list[Operand], kind: type = tuple) -> str:
        if name := references.special_method(kind):
            raise self.refuse(f"{kind.__name__} defines {name}, which compiled code would not call")
        build = functools.partial(tuples.build, record_class=None if kind is tuple else kind)
        self._packed[packed := self.step(build, *items, is_pure=True)] = list(map(self.held, items))
        return packed

    def items_of(self, operand: Operand) -> list[Operand]:
        """Those of a tuple that has just been made."""
        return self._packed[operand] if isinstance(operand, str) else list(map(Constant, operand.value))

    def build_tuple(self, items: list[Operand]) -> Operand:
        values = [item.value for item in items if isinstance(item, Constant)]
        return Constant(tuple(values)) if len(values) == len(items) else self.pack(items)

    def unpack(self, sequence: Operand, count: int, reason: int = faults.UNPACKING) -> list[Operand]:
        value = value_of(sequence)
        is_constant = isinstance(value, tuple) and not isinstance(value, known.KINDS)
        # Taking the items themselves lets `passes` follow a list, as in `found, count = [], 0`.
        is_known = sequence in self._packed if isinstance(sequence, str) else is_constant
        if is_known and len(items := self.items_of(sequence)) == count:
            return items
        taken = self.step(functools.partial(sequences.unpack, count, reason), sequence)
        return [self.step(sequences.get_item, taken, Constant(at), is_pure=True) for at in range(count)]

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
        is_class = isinstance(value, type) and (value.__module__ == "datetime" or value in (str, bytes))
        is_field = name in getattr(type(value), "_fields", ()) and not isinstance(value, known.KINDS)
        if is_field or is_class or (is_namespace and not is_value and not _is_object(value)):
            found = references.member(value, name)
            if found is references.MISSING:
                raise self.refuse(f"`{getattr(holder, 'name', '')}.{name}` is not available in job code")
            return Constant(found, f"{getattr(holder, 'name', '')}.{name}")
        method = Method(self.held(holder), name)
        if is_called or (
            is_a(holder, str, bytes, Keywords) or (_is_object(value) and callable(getattr(value, name, None)))
        ):
            return Constant(method, name)
        block = self.block
        target = self.step(functools.partial(sequences.attribute, name), method.holder)
        self._attributes[target] = (
            next(step for step in reversed(block.steps) if step.target == target),
            method,
        )
        return target

    def pass_attribute(self, operand: Operand, variable: str, is_assigned_once: bool) -> None:
        if is_assigned_once and isinstance(operand, str) and operand in self._attributes:
            self._attributes[variable] = self._attributes[operand]

    def as_method(self, callee: Operand) -> Operand:
        """An attribute turns out to be a method when it is called, as in `emit = out.emit`."""
        if not (isinstance(callee, str) and callee in self._attributes):
            return callee
        step, method = self._attributes[callee]
        step.operation = lambda emitter, holder: emitter.undefined(_BOUND_METHOD)
        return Constant(method, method.name)

    def held(self, operand: Operand) -> Operand:
        """The value that it has now, even if it is a variable of the job's that is assigned later."""
        return self.copy(operand) if isinstance(operand, str) and "." in operand else operand

    def apply(self, function: Any, operands: list[Operand]) -> Operand:
        function = references.plain_function(function)
        if (
            function is operator.getitem
            and is_a(operands[0], references.GlobalList)
            and is_a(operands[1], int)
        ):
            operands = [self.fixed(operands[0]), operands[1]]
        if (constant := folded(function, operands)) is not None:
            return constant
        last = operands[-1].value if operands and isinstance(operands[-1], Constant) else None
        if function is operator.mod and type(last) is int and 0 < last <= 2**64 and not last & (last - 1):
            return self.step(operators.low_bits, *operands, Constant(last - 1), masks=(0,))
        if function is operator.getitem and isinstance(last, slice):
            return self.new_list(self.step(functools.partial(sequences.get_constant_slice, last), *operands))
        if function is operator.getitem and type(last) is str:
            return self.step(sequences.get_named, operands[0], as_name(operands[1]), operands[1])
        if function is operator.getitem and not (
            isinstance(operands[1], str) and operands[1] in self._slices
        ):
            whole = self.fixed(operands[0]) if is_a(operands[0], references.GlobalList) else operands[0]
            table, index = as_table(whole), operands[1]
            # A slice of the table would not be a tuple.
            operands = [table, index if table is whole else self.apply(operator.index, [index])]
        elif function is operator.contains and is_a(operands[0], tuple, frozenset):
            members = tuple(value_of(operands[0]))
            is_text = all(isinstance(each, str | bytes) for each in members)
            operands = [as_table(Constant(members)) if is_text else Constant(members), operands[1]]
        is_of_numbers = any(is_a(each, int, float) for each in operands)
        result = self.step(
            library.OPERATIONS[function], *operands, masks=_MASKS.get(function, ()),
            passes_mask=_PASSES_MASK.get(function, ()),
            changes="" if function is operator.iadd and is_of_numbers else _CHANGES.get(function, ""),
        )  # fmt: skip
        if function is slice:
            self._slices.add(result)
        is_slice = (
            function is operator.getitem and isinstance(operands[1], str) and operands[1] in self._slices
        )
        may_be_list = is_slice or function is operator.mul or (function is operator.add and not is_of_numbers)
        return self.new_list(result) if may_be_list else result

    def buffer(self, length: Operand, dtype: Operand = Constant(np.uint8)) -> str:
        kind = np.dtype(np.dtype(dtype.value).name).type if isinstance(dtype, Constant) else None
        if kind not in (*library.CASTS, np.bool_):
            raise self.refuse(
                "a buffer's dtype must be a constant: bool, or a NumPy integer, float32 or float64"
            )
        self.makes_buffer = True
        return self.step(language.buffer, self.at_run_time(length), Constant(kind), is_primitive=True)


def _is_object(value: Any) -> bool:
    """Whether it is a library's object with methods that are rewritten, such as a regular expression."""
    return type(value).__module__ == "re" and not isinstance(value, int)


def _is_same(a: Operand, b: Operand) -> bool:
    return a is b or (isinstance(a, str) and a == b)


def _as_condition(test: Operation, emitter: Emitter, value: Value) -> Value:
    found = test(emitter, value)
    assert found
    return Value(types.boolean, found.llvm)


def as_table(operand: Operand) -> Operand:
    """A constant tuple of one kind of number or text is read from memory, so that no thread has to build it."""
    value = operand.value if isinstance(operand, Constant) else None
    if type(value) is not tuple or len(value) < 8:
        return operand
    kinds = set(map(type, value))
    if kinds <= {str, bytes} and constant_lists.fits(value):
        return Constant(references.GlobalList(list(value)))
    if kinds == {int} and min(value) >= 0 and 2**63 <= max(value) < 2**64:
        return Constant(np.array(value, np.uint64))
    is_plain = kinds == {float} or (kinds == {int} and max(map(abs, value)) < 2**63)
    return Constant(np.array(value)) if is_plain else operand


def folded(function: Any, operands: list[Operand], named: Mapping[str, Operand] = {}) -> Constant | None:
    is_method = isinstance(function, MethodDescriptorType) and function.__objclass__ in (str, bytes)
    is_method = is_method and not function.__name__.startswith(("split", "rsplit"))
    values = [operand.value for operand in (*operands, *named.values()) if isinstance(operand, Constant)]
    if len(values) < len(operands) + len(named) or (
        named and function not in library.CONSTRUCTORS and not is_method
    ):
        return None
    if function in (operator.is_, operator.is_not) and (
        any(value is None for value in values) or all(map(callable, values))
    ):
        return Constant(function(*values))
    if function is len and values and isinstance(values[0], references.GlobalList):
        values = [values[0].items]
    if function is len and values and isinstance(values[0], np.ndarray):
        values = [range(len(values[0]))]
    elif not (is_method or function in _FOLDED_CALLS) or not all(
        _is_plain(value, function) for value in values
    ):
        return None
    if function in (operator.pow, operator.lshift) and isinstance(values[1], int) and values[1] > 4096:
        return None
    if (
        function in (operator.mul, operator.imul)
        and any(type(each) is int and each > 4096 for each in values)
        and any(isinstance(each, str | bytes | tuple) for each in values)
    ):
        return None
    try:
        with interpreted.decimal_context():
            return Constant(
                function(*values[: len(operands)], **dict(zip(named, values[len(operands) :], strict=True)))
            )
    except Exception:  # It raises for each record that gets there.
        return None


def _is_plain(value: Any, function: Any) -> bool:
    if isinstance(value, known.KINDS):
        return False
    if isinstance(value, tuple) and function not in (operator.getitem, len):
        return all(_is_plain(item, function) for item in value)
    return isinstance(value, _PLAIN) and not isinstance(value, np.generic)
