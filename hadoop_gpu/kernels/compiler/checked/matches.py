"""A match of a regular expression in job code, and what its methods return."""

import functools
import importlib
import operator
import re
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels import faults, unicode
from hadoop_gpu.kernels.compiler.checked import integers, matcher, pattern_tree, strings, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, literal, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I32, I64
from hadoop_gpu.kernels.compiler.checked.objects import Object, is_none
from hadoop_gpu.kernels.compiler.checked.scanning import TEXT

# A replacement: the numbers of groups, and the text between them.
Template = list[int | str | bytes]


class OfPattern(Object):
    """The base of the types that belong to one pattern."""

    label: str

    def __init__(self, pattern: re.Pattern[Any]) -> None:
        self.pattern, self.text = pattern, strings.STR if isinstance(pattern.pattern, str) else strings.BYTES
        super().__init__(self.label)

    @property
    def key(self) -> Any:
        return self.label, ascii(self.pattern.pattern), self.pattern.flags


class Match(OfPattern):
    """Its words are the text's address and size, and then the first byte and the end of each group, or -1."""

    label, python_class = "a match", re.Match

    def __init__(self, pattern: re.Pattern[Any]) -> None:
        self.words, self._tree = 4 + 2 * pattern.groups, pattern_tree.tree_of(pattern)
        self._certain = {0, *pattern_tree.certain_groups(self._tree)}
        super().__init__(pattern)

    def find(
        self,
        emitter: Emitter,
        mode: str,
        address: Any,
        size: Any,
        start: Any,
        must_advance: Any = I64(0),  # noqa: B008
    ) -> tuple[Any, Value]:
        """Returns whether there is a match, and the match. There is none if the start is past the end."""
        builder, count = emitter.builder, self.words - 2
        if emitter.is_rehearsal:
            return I1(1), emitter.undefined(self)
        emitter.require(builder.icmp_signed("<", size, I64(matcher.LONGEST_TEXT)), faults.BACKTRACKING)
        cells = cgutils.alloca_once_value(builder, ir.ArrayType(I32, count)(None))
        status, spans = (
            cgutils.alloca_once_value(builder, I32(matcher.NOT_FOUND)),
            builder.gep(cells, [I32(0)] * 2),
        )
        with builder.if_then(builder.icmp_signed("<=", start, size), likely=True):
            given = [
                builder.inttoptr(address, TEXT),
                *(builder.trunc(each, I32) for each in (size, start, must_advance)),
            ]
            builder.store(
                builder.call(matcher.matcher(builder.module, self.pattern, mode), [*given, spans]), status
            )
        emitter.forbid(
            builder.icmp_signed("==", builder.load(status), I32(matcher.GAVE_UP)), faults.BACKTRACKING
        )
        words = [builder.sext(builder.load(builder.gep(spans, [I32(at)])), I64) for at in range(count)]
        return builder.icmp_signed("==", builder.load(status), I32(matcher.FOUND)), self.make(
            emitter, address, size, *words
        )

    def bounds(self, emitter: Emitter, value: Value, group: int) -> list[Any]:
        return emitter.parts(value.llvm)[2 + 2 * group : 4 + 2 * group]

    def captured(self, emitter: Emitter, value: Value, group: int) -> Value:
        """It is empty if the group took no part."""
        return self.text.result(emitter, emitter.parts(value.llvm)[0], *self.bounds(emitter, value, group))

    def group(self, emitter: Emitter, value: Value, group: int, default: Value | None = None) -> Value:
        text = self.captured(emitter, value, group)
        if group in self._certain:
            return text
        return emitter.choose(
            self._has(emitter, value, group), lambda: text, lambda: default or emitter.none()
        )

    def named(self, emitter: Emitter, name: Value, groups: dict[Any, int], use: Any, otherwise: Any) -> Value:
        """Calls `use` with the number of the group that has the name, or else `otherwise`."""
        if isinstance(name.type, types.Literal):
            return use(groups[name.type.literal_value]) if name.type.literal_value in groups else otherwise()

        def by_value(emitter: Emitter, name: Value) -> Value:
            if is_none(name):
                return otherwise()
            if name.type == strings.STR:
                keys = {
                    group: strings.constant(emitter, key)
                    for key, group in groups.items()
                    if isinstance(key, str)
                }
                tests = {
                    group: name.type.binary(emitter, operator.eq, name, key).llvm
                    for group, key in keys.items()
                }
            else:
                given = integers.index(emitter, name).llvm
                numbers = [key for key in groups if isinstance(key, int)]
                tests = {group: emitter.builder.icmp_signed("==", given, I64(group)) for group in numbers}
            return emitter.branches(
                [*((test, functools.partial(use, group)) for group, test in tests.items()), (None, otherwise)]
            )

        return emitter.each(by_value, name)

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        return self._with_group(emitter, index, functools.partial(self.group, emitter, value))

    def attribute(self, emitter: Emitter, value: Value, name: str) -> Value:
        if name not in ("lastindex", "lastgroup"):
            return super().attribute(emitter, value, name)
        for node in pattern_tree.nodes_in(self._tree):
            if isinstance(node, pattern_tree.Repeat) and pattern_tree.groups_in(node)[1:]:
                raise Refusal(
                    f"in job code, `{name}` needs a pattern that repeats at most one group at a time"
                )
        names = {group: each for each, group in self.pattern.groupindex.items()}

        def answer(group: int) -> Value:
            if name == "lastindex":
                return number(int, I64(group))
            return strings.constant(emitter, names[group]) if group in names else emitter.none()

        closed = reversed(pattern_tree.groups_in(self._tree))
        cases = [(self._has(emitter, value, group), functools.partial(answer, group)) for group in closed]
        return emitter.branches([*cases, (None, emitter.none)])

    def call_group(self, emitter: Emitter, value: Value, /, *groups: Value) -> Value:
        found = [self.item(emitter, value, each) for each in groups or [literal(0)]]
        return tuples.build(emitter, *found) if found[1:] else found[0]

    def call_groups(self, emitter: Emitter, value: Value, /, default: Value | None = None) -> Value:
        numbers = range(1, self.pattern.groups + 1)
        return tuples.build(emitter, *(self.group(emitter, value, each, default) for each in numbers))

    def call_groupdict(self, emitter: Emitter, value: Value, /) -> Value:
        return Value(NamedGroups(self.pattern), value.llvm)

    def _place(self, emitter: Emitter, value: Value, group: Value | None = None, /, *, side: int) -> Value:
        def place(group: int) -> Value:
            builder, at = emitter.builder, self.bounds(emitter, value, group)[side]
            if self.text.is_str:
                (before,) = emitter.kernel(unicode.characters, emitter.parts(value.llvm)[0], at)
                at = builder.select(builder.icmp_signed("<", at, I64(0)), at, before)
            return number(int, at)

        return self._with_group(emitter, group or literal(0), place)

    call_start = functools.partialmethod(_place, side=0)
    call_end = functools.partialmethod(_place, side=1)

    def call_span(self, emitter: Emitter, value: Value, group: Value | None = None, /) -> Value:
        return tuples.build(emitter, *(self._place(emitter, value, group, side=side) for side in (0, 1)))

    def template(self, source: str | bytes) -> Template:
        if not isinstance(source, type(self.pattern.pattern)):
            raise Refusal("a pattern and its replacement must both be strings, or both be bytes")
        try:
            parsed = importlib.import_module("re._parser").parse_template(source, self.pattern)
        except (re.error, IndexError) as error:
            raise Refusal(f"the replacement is not valid: {error}") from None
        if isinstance(parsed, tuple):  # Python 3.11 lists the groups apart.
            return [dict(parsed[0]).get(place, part) for place, part in enumerate(parsed[1])]
        return parsed  # type: ignore[no-any-return,unused-ignore]

    def expanded(self, emitter: Emitter, value: Value, template: Template) -> list[Value]:
        return [
            self.captured(emitter, value, part) if isinstance(part, int) else strings.constant(emitter, part)
            for part in template
        ]

    def _has(self, emitter: Emitter, value: Value, group: int) -> Any:
        return emitter.builder.icmp_signed(">=", self.bounds(emitter, value, group)[1], I64(0))

    def _with_group(self, emitter: Emitter, name: Value, use: Any) -> Value:
        def missing() -> Value:
            which = getattr(name.type, "literal_value", "of that name")
            raise Refusal(f"the pattern has no group {which}", faults.NO_SUCH_GROUP)

        groups = {group: group for group in range(self.pattern.groups + 1)} | dict(self.pattern.groupindex)
        return self.named(emitter, name, groups, use, missing)


class NamedGroups(OfPattern):
    """What `groupdict` returns. It has the match's words."""

    label = "the result of groupdict()"

    def __init__(self, pattern: re.Pattern[Any]) -> None:
        self._match, self._groups = Match(pattern), dict(pattern.groupindex)
        self.words = self._match.words
        super().__init__(pattern)

    def unary(self, emitter: Emitter, function: Any, value: Value) -> Value:
        return literal(len(self._groups)) if function is len else super().unary(emitter, function, value)

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return I1(bool(self._groups))

    def contains(self, emitter: Emitter, value: Value, wanted: Value) -> Any:
        yes, no = number(bool, I1(1)), number(bool, I1(0))
        return self._match.named(emitter, wanted, self._groups, lambda _: yes, lambda: no).llvm

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        def missing() -> Value:
            which = getattr(index.type, "literal_value", "of that name")
            raise Refusal(f"the pattern has no group {which}", faults.MISSING_KEY)

        return self._match.named(
            emitter, index, self._groups, functools.partial(self._match.group, emitter, value), missing
        )

    def call_get(self, emitter: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
        found = functools.partial(self._match.group, emitter, value)
        return self._match.named(emitter, key, self._groups, found, lambda: default or emitter.none())
