"""Reads a function's bytecode into blocks of instructions that are the same for every version of Python."""

import dis
import functools
import itertools
import operator
import sys
from collections import Counter
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

# It stands on the stack beside a function that is not a method.
NULL = object()
# Later versions leave that to an instruction at the loop's end.
NEXT_DROPS_ITERATOR = sys.version_info < (3, 12)
_OPERATORS: dict[str, Any] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "<<": operator.lshift, ">>": operator.rshift, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "<": operator.lt, "<=": operator.le, "==": operator.eq,
    "!=": operator.ne, ">": operator.gt, ">=": operator.ge, "[]": operator.getitem,
}  # fmt: skip
_IGNORED = "NOP RESUME PRECALL EXTENDED_ARG MAKE_CELL COPY_FREE_VARS NOT_TAKEN KW_NAMES"
_RENAMED = {
    "LOAD_CONST LOAD_SMALL_INT": "constant",
    "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_DEREF LOAD_CLOSURE": "load",
    "STORE_FAST STORE_DEREF": "store",
    "DELETE_FAST DELETE_DEREF": "delete",
    "LOAD_FAST_AND_CLEAR": "shadow",
    "LOAD_METHOD": "method",
    "JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT": "jump",
    "FOR_ITER": "next",
    "POP_TOP POP_ITER POP_EXCEPT": "drop",
    "RETURN_VALUE": "return",
    "YIELD_VALUE": "yield",
    "RAISE_VARARGS": "raise",
    "GET_ITER": "iterate",
    "UNPACK_SEQUENCE": "unpack",
    "STORE_SUBSCR": "set_item",
    "PUSH_EXC_INFO": "handle",
    "CHECK_EXC_MATCH": "matches",
}
_NAMES = {old: new for names, new in _RENAMED.items() for old in names.split()}
_FUNCTIONS: dict[str, tuple[Any, int]] = {
    "UNARY_NOT": (operator.not_, 1),
    "UNARY_NEGATIVE": (operator.neg, 1),
    "UNARY_INVERT": (operator.invert, 1),
    "UNARY_POSITIVE": (operator.pos, 1),
    "TO_BOOL": (bool, 1),
    "BINARY_SUBSCR": (operator.getitem, 2),
}
_FUNCTION_PARTS = {8: "closure", 4: "annotations", 2: "keyword defaults", 1: "defaults"}
_LAST = ("jump", "return", "raise", "reraise")
_JUMPS = ("jump", "branch", "next")


class Handler(NamedTuple):
    offset: int
    # How much of the stack it keeps, and whether it gets one more item below the exception.
    depth: int
    has_place: bool


class Instruction(NamedTuple):
    name: str
    argument: Any
    offset: int
    line: int
    handler: Handler | None

    @property
    def target(self) -> int | None:
        return (
            None if self.name not in _JUMPS else self.argument[0] if self.name == "branch" else self.argument
        )


class Body:
    """A block's label is its offset. It ends with a jump, a return or a raise."""

    def __init__(self, code: CodeType) -> None:
        instructions = _read(code)
        self.blocks = _cut(instructions)
        successors = {label: _successors(block) for label, block in self.blocks.items()}
        self.order = _forward_order(successors)
        places = {label: place for place, label in enumerate(self.order)}
        self.loops = {
            other for label in self.order for other in successors[label] if places[other] <= places[label]
        }
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + (code.co_flags >> 2 & 1)]
        stores = Counter([*parameters, *(each.argument for each in instructions if each.name == "store")])
        self.assigned_once = {name for name in stores if stores[name] == 1} - set(_shared_stores(code))
        self.deleted = {each.argument for each in instructions if each.name == "delete"}


def _read(code: CodeType) -> list[Instruction]:
    listed, found, line = list(dis.get_instructions(code)), list[Instruction](), code.co_firstlineno
    handlers, keywords = _handlers(code, listed), ()
    for each in listed:
        line = (each.positions and each.positions.lineno) or line
        if each.opname == "KW_NAMES":
            keywords = code.co_consts[each.arg or 0]
        parts = list(_simplified(each))
        if each.opname == "CALL":
            parts, keywords = [("constant", keywords), ("call", each.arg)], ()
        if each.opname == "MAKE_FUNCTION":
            _drop_closure(found)
        found += [Instruction(*part, each.offset, line, handlers.get(each.offset)) for part in parts]
    return found


def _drop_closure(found: list[Instruction]) -> None:
    """A nested function finds its outer variables by name, so the tuple of them is never made."""
    places = (at for at in reversed(range(len(found))) if found[at].name != "nothing")
    if count := len(found[next(places)].argument.co_freevars):
        whole, *cells = itertools.islice(places, count + 1)
        found[whole] = found[whole]._replace(name="constant", argument=None)
        for at in cells:
            found[at] = found[at]._replace(name="nothing")


def _simplified(given: dis.Instruction) -> Iterator[tuple[str, Any]]:
    """It gives at least one, so that every offset can be jumped to."""
    name, number, value = given.opname, given.arg or 0, given.argval
    name = given.argrepr if name == "CALL_INTRINSIC_1" else name
    name = name.removeprefix("INTRINSIC_").replace("_FORWARD_IF", "_IF").replace("_BACKWARD_IF", "_IF")
    match name:
        case _ if name in _IGNORED.split():
            yield "nothing", None
        case _ if name in _NAMES:
            yield _NAMES[name], value
        case _ if name in _FUNCTIONS:
            yield "apply", _FUNCTIONS[name]
        case _ if name.count("FAST") == 2:
            first, second, _ = name.split("_FAST")
            yield first.lower(), value[0]
            yield second.rpartition("_")[2].lower(), value[1]
        case "PUSH_NULL" | "RETURN_GENERATOR":
            yield "constant", NULL
        case "LOAD_ASSERTION_ERROR":
            yield "constant", AssertionError
        case "LOAD_COMMON_CONSTANT":
            yield "constant", (AssertionError, NotImplementedError, tuple, all, any)[number]
        case "RETURN_CONST":
            yield from [("constant", value), ("return", None)]
        case "LOAD_GLOBAL":
            both = [("global", value), *[("constant", NULL)] * (number & 1)]
            yield from both if sys.version_info >= (3, 13) else reversed(both)
        case "LOAD_ATTR":
            yield "method" if sys.version_info >= (3, 12) and number & 1 else "attribute", value
        case "BINARY_OP" if given.argrepr == "+=":
            yield "apply", (operator.iadd, 2)
        case "BINARY_OP" if given.argrepr == "*=":
            yield "apply", (operator.imul, 2)
        case "BINARY_OP" if given.argrepr.removesuffix("=") in _OPERATORS:
            yield "apply", (_OPERATORS[given.argrepr.removesuffix("=")], 2)
        case "COMPARE_OP":
            yield "apply", (_OPERATORS[value], 2)
            yield from [("apply", (bool, 1))] * given.argrepr.startswith("bool")
        case "IS_OP":
            yield "apply", (operator.is_not if number else operator.is_, 2)
        case "CONTAINS_OP":
            yield from [
                ("swap", 2),
                ("apply", (operator.contains, 2)),
                *[("apply", (operator.not_, 1))] * number,
            ]
        case "BUILD_SLICE":
            yield "apply", (slice, number)
        case "BINARY_SLICE":
            yield from [("apply", (slice, 2)), ("apply", (operator.getitem, 2))]
        case "STORE_SLICE":
            yield from [("apply", (slice, 2)), ("set_item", None)]
        case "POP_JUMP_IF_TRUE" | "POP_JUMP_IF_FALSE":
            yield "branch", (value, name.endswith("TRUE"), False)
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            yield from [("copy", 1), ("branch", (value, "TRUE" in name, True))]
        case "POP_JUMP_IF_NONE" | "POP_JUMP_IF_NOT_NONE":
            yield from [("constant", None), ("apply", (operator.is_, 2))]
            yield "branch", (value, "NOT" not in name, False)
        case "END_FOR":
            yield "drop" if sys.version_info < (3, 13) else "nothing", None
        case "CALL_KW":
            yield "call", number
        case "CALL_FUNCTION_EX":
            yield from [("constant", NULL)] * (sys.version_info < (3, 14) and not number & 1)
            yield "call_spread", None
        case "MAKE_FUNCTION":
            yield "make_function", None
            yield from [("set_function_part", part) for bit, part in _FUNCTION_PARTS.items() if number & bit]
        case "SET_FUNCTION_ATTRIBUTE":
            yield "set_function_part", _FUNCTION_PARTS.get(number, "annotations")
        case "CONVERT_VALUE":
            yield "convert", number
        case "FORMAT_VALUE":
            yield from [("constant", "")] * (not number & 4)
            yield from [("swap", 2), ("convert", number & 3), ("swap", 2), ("format", None)]
        case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
            yield from [*[("constant", "")] * (name == "FORMAT_SIMPLE"), ("format", None)]
        case _:
            yield name.lower(), number


def _handlers(code: CodeType, listed: list[dis.Instruction]) -> dict[int, Handler]:
    """Passes over those that only tidy up and raise again, such as a comprehension's."""
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]

    def at(offset: int) -> Handler | None:
        return next((of_entry(each) for each in entries if each.start <= offset < each.end), None)

    @functools.cache
    def of_entry(entry: Any) -> Handler | None:
        rest = [each for each in listed if each.offset >= entry.target]
        if rest[0].opname == "PUSH_EXC_INFO":
            return Handler(entry.target, entry.depth, entry.lasti)
        return at(next(each.offset for each in rest if each.opname == "RERAISE"))

    return {each.offset: handler for each in listed if (handler := at(each.offset))}


def _cut(instructions: list[Instruction]) -> dict[int, list[Instruction]]:
    starts = {each.target for each in instructions} | {
        each.handler.offset for each in instructions if each.handler
    }
    block = list[Instruction]()
    blocks = {0: block}
    for offset, group in itertools.groupby(instructions, lambda each: each.offset):
        if block and (offset in starts or block[-1].name in (*_LAST, *_JUMPS)):
            if block[-1].name not in _LAST:
                block.append(block[-1]._replace(name="jump", argument=offset))
            block = blocks[offset] = []
        block += group
    return blocks


def _successors(block: list[Instruction]) -> set[int]:
    handlers = {each.handler.offset for each in block if each.handler}
    return handlers | {each.target for each in block if each.target is not None}


def _forward_order(successors: dict[int, set[int]]) -> list[int]:
    """Each block comes after all that lead to it, except round a loop."""
    finished, seen, path = [], {0}, [0]
    while path:
        if onward := successors[path[-1]] - seen:
            seen.add(max(onward))
            path.append(max(onward))
        else:
            finished.append(path.pop())
    return finished[::-1]


def _shared_stores(code: CodeType) -> Iterator[str]:
    """The variables that nested functions assign through `nonlocal`."""
    for step in dis.get_instructions(code):
        if step.opname == "STORE_DEREF" and step.argval in code.co_freevars:
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _shared_stores(step.argval)
