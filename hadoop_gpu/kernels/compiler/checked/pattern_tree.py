"""A regular expression as a tree, with what can be known of it before any text is seen.

Python parses the pattern, and Python's own engine is asked which characters each class accepts under its flags.
"""

import functools
import importlib
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.kernels.compiler.checked.emitter import Refusal

_parser: Any = importlib.import_module("re._parser")
_compiler: Any = importlib.import_module("re._compiler")
CODE_POINTS, _FIRST_PLANE = 0x110000, 0x10000
# No text that compiled code searches is as long as this count.
UNBOUNDED = 2**30
# A set of characters is an integer with a bit for each, and one more for the end of the text.
END = 1 << CODE_POINTS
ANYTHING = 2 * END - 1


@dataclass(frozen=True)
class Chars:
    """One character. Each range has its first code, and the one after its last."""

    ranges: tuple[tuple[int, int], ...]

    @functools.cached_property
    def members(self) -> int:
        flags = np.zeros(self.ranges[-1][1] if self.ranges else 0, bool)
        for start, stop in self.ranges:
            flags[start:stop] = True
        return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


@dataclass(frozen=True)
class Series:
    items: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    items: tuple["Node", ...]


@dataclass(frozen=True)
class Group:
    body: "Node"
    number: int


@dataclass(frozen=True)
class Repeat:
    body: "Node"
    least: int
    most: int
    is_lazy: bool


@dataclass(frozen=True)
class Atomic:
    body: "Node"


@dataclass(frozen=True)
class Look:
    body: "Node"
    # How many characters back it starts.
    behind: int
    is_negated: bool


@dataclass(frozen=True)
class Anchor:
    # One of "text start", "line start", "text end", "last line end" and "line end".
    place: str


@dataclass(frozen=True)
class Boundary:
    word: Chars
    is_negated: bool


@dataclass(frozen=True)
class Reference:
    number: int
    ignores_case: bool


@dataclass(frozen=True)
class Conditional:
    # What must follow if the group has matched, and what if it has not.
    items: tuple["Node", "Node"]
    number: int


Node = Chars | Series | Choice | Group | Repeat | Atomic | Look | Anchor | Boundary | Reference | Conditional
NOTHING = Series(())


class Onward(NamedTuple):
    """What is known of the rest of a pattern, from some place in it."""

    # The characters at which it may match.
    first: int
    # Whether it matches whatever the text.
    is_sure: bool


@functools.cache
def tree_of(pattern: re.Pattern[Any]) -> Node:
    parsed = _parser.parse(pattern.pattern, pattern.flags)
    return _Reader(isinstance(pattern.pattern, str)).series(parsed, pattern.flags)


class _Reader:
    def __init__(self, is_str: bool) -> None:
        self._is_str, self._closed = is_str, set[int]()

    def series(self, parsed: Any, flags: int) -> Node:
        if flags & re.LOCALE:
            raise Refusal("re.LOCALE depends on the machine; leave it out, or use a pattern of `str`")
        items = [self._node(code, details, flags) for code, details in parsed or ()]
        return items[0] if len(items) == 1 else Series(tuple(items))

    def _node(self, code: Any, details: Any, flags: int) -> Node:
        match code.name:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                return _chars(code, tuple(details) if code.name == "IN" else details, flags, self._is_str)
            case "BRANCH":
                return Choice(tuple(self.series(each, flags) for each in details[1]))
            case "SUBPATTERN":
                number, added, removed, inner = details
                body = self.series(inner, _compiler._combine_flags(flags, added, removed))
                self._closed.add(number)
                return Group(body, number) if number else body
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return _repeat(code.name, self.series(details[2], flags), *details[:2])
            case "ATOMIC_GROUP":
                return Atomic(self.series(details, flags))
            case "ASSERT" | "ASSERT_NOT":
                body, behind = self.series(details[1], flags), details[1].getwidth()[0] * (details[0] < 0)
                if code.name == "ASSERT_NOT":
                    _forbid_groups(body, "a negative lookahead or lookbehind")
                return Look(body, min(behind, UNBOUNDED), code.name == "ASSERT_NOT")
            case "AT":
                return self._anchor(details.name, flags)
            case "GROUPREF":
                return Reference(details, bool(flags & re.IGNORECASE))
            case "GROUPREF_EXISTS" if details[0] in self._closed:
                return Conditional(
                    (self.series(details[1], flags), self.series(details[2], flags)), details[0]
                )
            case "GROUPREF_EXISTS":
                raise Refusal(f"in job code, the condition (?({details[0]})...) must come after its group")
            case "FAILURE":
                return Chars(())
        raise Refusal(f"the pattern has a part ({code.name}) that is not available in job code")

    def _anchor(self, name: str, flags: int) -> Node:
        if name.endswith("BOUNDARY"):
            word = _chars(_parser.IN, ((_parser.CATEGORY, _parser.CATEGORY_WORD),), flags, self._is_str)
            return Boundary(word, name == "AT_NON_BOUNDARY")
        if name in ("AT_BEGINNING", "AT_END") and flags & re.MULTILINE:
            return Anchor("line end" if name == "AT_END" else "line start")
        return Anchor({"AT_END": "last line end", "AT_END_STRING": "text end"}.get(name, "text start"))


def _repeat(kind: str, body: Node, least: int, most: int) -> Node:
    least, most, is_lazy = min(least, UNBOUNDED), min(most, UNBOUNDED), kind == "MIN_REPEAT"
    if kind == "POSSESSIVE_REPEAT":
        _forbid_groups(body, "a possessive repeat")
        return Atomic(_repeat("MAX_REPEAT", body if isinstance(body, Chars) else Atomic(body), least, most))
    if (least, most) == (0, 1) and not isinstance(body, Chars):
        return Choice((NOTHING, body) if is_lazy else (body, NOTHING))
    return Repeat(body, least, most, is_lazy)


def _forbid_groups(body: Node, where: str) -> None:
    """Versions of Python differ on what these hold afterwards."""
    if groups_in(body):
        raise Refusal(f"in job code, a group inside {where} cannot capture; write it as (?:...)")


@functools.cache
def _chars(code: Any, details: Any, flags: int, is_str: bool) -> Chars:
    if code.name == "LITERAL" and not flags & re.IGNORECASE:
        return Chars(((details, details + 1),))
    # A letter's other case is in its own plane.
    count = _FIRST_PLANE if code.name == "LITERAL" and details < _FIRST_PLANE else CODE_POINTS
    state = _parser.State()
    state.flags = flags
    one = _parser.SubPattern(state, [(code, details)])
    runs = _compiler.compile(_parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, one))]))
    return Chars(
        tuple(run.span() for run in runs.finditer(_alphabet(count) if is_str else bytes(range(256))))
    )


@functools.cache
def _alphabet(count: int) -> str:
    return np.arange(count, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def nodes_in(node: Node) -> Iterator[Node]:
    """Each comes after those inside it."""
    for inner in [node.body] if hasattr(node, "body") else getattr(node, "items", ()):
        yield from nodes_in(inner)
    yield node


def groups_in(node: Node) -> list[int]:
    """In the order in which they close."""
    return [each.number for each in nodes_in(node) if isinstance(each, Group)]


def certain_groups(node: Node) -> set[int]:
    """The groups that take part in every match."""
    match node:
        case Group(body, number):
            return {number, *certain_groups(body)}
        case Series(items):
            return set().union(*map(certain_groups, items))
        case Atomic(body) | Look(body) | Repeat(body) if getattr(node, "least", 1):
            return certain_groups(body)
    return set()


def may_be_empty(node: Node) -> bool:
    match node:
        case Chars():
            return False
        case Series(items):
            return all(map(may_be_empty, items))
        case Choice(items) | Conditional(items):
            return any(map(may_be_empty, items))
        case Group(body) | Atomic(body) | Repeat(body) if getattr(node, "least", 1):
            return may_be_empty(body)
    return True


def leading(node: Node) -> Node:
    """The part with which every match starts."""
    match node:
        case Group(first) | Series((first, *_)):
            return leading(first)
    return node


def before(node: Node, onward: Onward) -> Onward:
    """What is known of the node and the rest together."""
    match node:
        case Chars():
            return Onward(node.members, False)
        case Series(items):
            return functools.reduce(lambda rest, item: before(item, rest), reversed(items), onward)
        case Choice(items) | Conditional(items):
            firsts, sure = zip(*(before(item, onward) for item in items), strict=True)
            return Onward(functools.reduce(operator.or_, firsts), any(sure) and isinstance(node, Choice))
        case Group(body) | Atomic(body):
            return before(body, onward)
        case Repeat(body, least):
            own = before(body, Onward(ANYTHING, False)).first
            return Onward(own, False) if least else Onward(own | onward.first, onward.is_sure)
        case Anchor(place) if place.endswith("end"):
            return Onward(onward.first & (END if place == "text end" else END | 1 << ord("\n")), False)
        case Reference():
            return Onward(ANYTHING, False)
    return Onward(onward.first, False)
