"""The `re` module in job code. A pattern is known when compiling, and is a part of its value's type."""

import functools
import operator
import re
from collections.abc import Callable
from typing import Any

from numba.core import cgutils

from hadoop_gpu.kernels import faults, references, unicode
from hadoop_gpu.kernels.compiler.checked import integers, lists, loops, rewrites, strings, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, by_kind, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I64, is_text, spell
from hadoop_gpu.kernels.compiler.checked.known import Method, Nested, as_name, is_a, value_of
from hadoop_gpu.kernels.compiler.checked.matches import Match, OfPattern
from hadoop_gpu.kernels.compiler.checked.objects import no_method
from hadoop_gpu.kernels.compiler.checked.rewrites import Calling
from hadoop_gpu.kernels.compiler.checked.scratch import Scratch
from hadoop_gpu.kernels.compiler.checked.steps import Constant, Operand
from hadoop_gpu.kernels.compiler.checked.writer import Writer

_ZERO = Constant(0)
_NOT_KNOWN = (
    "a pattern and its flags must be known when the job is compiled; write them as literals, or make a global of "
    "re.compile(...)"
)


class Pattern(OfPattern):
    label, python_class, uses_scratch = "a pattern", re.Pattern, False

    def subject(
        self, emitter: Emitter, value: Value, pos: Value | None = None, endpos: Value | None = None
    ) -> list[Any]:
        """Returns the text's address, and where a search ends and starts."""
        builder, text = emitter.builder, strings.wrapped(emitter, value)
        if is_text(value.type) and value.type.mutable:
            raise Refusal("a pattern cannot be matched against a buffer in job code")
        if text.type != self.text:
            hint = '; write the pattern as rb"...", or read lines with hg.Lines(encoding="utf-8")'
            wanted = "a string" if self.text.is_str else "bytes"
            raise Refusal(
                f"this pattern takes {wanted}, not {spell(value.type)}{hint * (text.type == strings.BYTES)}"
            )
        address, size = emitter.parts(text.llvm)

        def offset(index: Value | None, usual: Any) -> Any:
            if index is None:
                return usual
            given = integers.index(emitter, index).llvm
            given = builder.select(builder.icmp_signed("<", given, I64(0)), I64(0), given)
            (at,) = emitter.kernel(unicode.offset_of, address, size, given, I64(self.text.is_str))
            return builder.select(builder.icmp_signed("<", at, size), at, size)

        end, start = offset(endpos, size), offset(pos, I64(0))
        emitter.require(builder.icmp_signed("<=", start, end), faults.RARE_TEXT)
        return [address, end, start]

    def _first(
        self, emitter: Emitter, value: Value, /, string: Value, pos: Value | None = None, endpos: Value | None = None,
        *, mode: str,
    ) -> Value:  # fmt: skip
        is_found, match = Match(self.pattern).find(emitter, mode, *self.subject(emitter, string, pos, endpos))
        return emitter.choose(is_found, lambda: match, emitter.none)

    call_match = functools.partialmethod(_first, mode="match")
    call_search = functools.partialmethod(_first, mode="search")
    call_fullmatch = functools.partialmethod(_first, mode="fullmatch")

    def call_findall(
        self,
        emitter: Emitter,
        value: Value,
        /,
        string: Value,
        pos: Value | None = None,
        endpos: Value | None = None,
    ) -> Value:
        return _Found(self.pattern).make(emitter, *self.subject(emitter, string, pos, endpos))

    def call_finditer(
        self,
        emitter: Emitter,
        value: Value,
        /,
        string: Value,
        pos: Value | None = None,
        endpos: Value | None = None,
    ) -> Value:
        return loops.start(
            emitter, _Matches(self.pattern).make(emitter, *self.subject(emitter, string, pos, endpos))
        )

    def call_split(
        self, emitter: Emitter, value: Value, /, string: Value, maxsplit: Value | None = None
    ) -> Value:
        most = integers.index(emitter, maxsplit).llvm if maxsplit else I64(0)
        return _Pieces(self.pattern).make(emitter, *self.subject(emitter, string), most)


def _at_run_time(writer: Writer, pattern: re.Pattern[Any]) -> Operand:
    return writer.step(lambda emitter: Pattern(pattern).make(emitter, I64(0)), is_pure=True)


rewrites.OF_CONSTANTS[re.Pattern] = _at_run_time


class _Matches(OfPattern):
    """Its words are those of `Pattern.subject`.

    A loop's place is twice its distance from the start, plus one after an empty match.
    """

    label, words = "the matches of a pattern", 3

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        builder, (address, size, first, *_), kind = (
            emitter.builder,
            emitter.parts(value.llvm),
            Match(self.pattern),
        )
        start = builder.add(first, builder.lshr(at, I64(1)))
        is_found, match = kind.find(emitter, "next", address, size, start, builder.and_(at, I64(1)))
        start, end = kind.bounds(emitter, match, 0)
        distance = builder.select(is_found, builder.sub(end, first), builder.add(size, I64(1)))
        is_empty = builder.zext(builder.icmp_signed("==", start, end), I64)
        return match, is_found, builder.or_(builder.shl(distance, I64(1)), is_empty)


class _Listed(_Matches, lists.Readable):
    """Its items are found when they are asked for, and take no room."""

    def walk(self, emitter: Emitter, value: Value, index: Any) -> tuple[Any, Callable[[], Value]]:
        builder, kind = emitter.builder, loops.item_type(emitter, value)
        passed = cgutils.alloca_once_value(builder, I64(0))
        is_found = cgutils.alloca_once_value(builder, I1(0))
        last = cgutils.alloca_once(builder, emitter.context.get_value_type(kind))

        def visit(item: Value) -> Any:
            builder.store(item.llvm, last)
            builder.store(is_it := builder.icmp_signed("==", builder.load(passed), index), is_found)
            builder.store(builder.add(builder.load(passed), builder.zext(builder.not_(is_it), I64)), passed)
            return is_it

        def found() -> Value:
            emitter.require(builder.load(is_found), faults.INDEX)
            return Value(kind, builder.load(last))

        loops.for_each(emitter, value, visit)
        return builder.load(passed), found


class _Found(_Listed):
    label, words_if_empty = "the result of findall", (0, 0, 1)

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        match, is_found, onward = super().step(emitter, value, at, count)
        texts = [
            match.type.captured(emitter, match, each) for each in range(1, self.pattern.groups + 1) or [0]
        ]
        return tuples.build(emitter, *texts) if texts[1:] else texts[0], is_found, onward


class _Pieces(_Listed):
    """Its last word is how many cuts it may make, or 0. The place stays at a match until all its groups are given."""

    label, words, words_if_empty = "the result of a pattern's split", 4, (0, -1, 0, 0)

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        builder, (address, size, _, most), groups = (
            emitter.builder,
            emitter.parts(value.llvm),
            self.pattern.groups,
        )
        cuts, group = builder.udiv(count, I64(groups + 1)), builder.urem(count, I64(groups + 1))
        start, past_end = builder.lshr(at, I64(1)), builder.shl(builder.add(size, I64(1)), I64(1))
        searched = builder.select(_allows(emitter, most, cuts), at, past_end)
        match, is_found, onward = super().step(emitter, value, searched, count)
        end = builder.select(is_found, match.type.bounds(emitter, match, 0)[0], size)
        cases = [
            (
                builder.icmp_signed("==", group, I64(each)),
                functools.partial(match.type.group, emitter, match, each),
            )
            for each in range(1, groups + 1)
        ]
        item = emitter.branches([*cases, (None, lambda: self.text.result(emitter, address, start, end))])
        stays = builder.and_(is_found, builder.icmp_signed("<", group, I64(groups)))
        return item, builder.icmp_signed("<=", start, size), builder.select(stays, at, onward)


def _allows(emitter: Emitter, most: Any, done: Any) -> Any:
    builder = emitter.builder
    return builder.or_(builder.icmp_signed("==", most, I64(0)), builder.icmp_signed("<", done, most))


def _replaced(
    source: Any, emitter: Emitter, pattern: Value, repl: Value, string: Value, most: Value
) -> Value:
    """Gives the new text and the number of replacements. `source` is the replacement, if it is a constant."""
    if not isinstance(pattern.type, Pattern):
        raise no_method(pattern, "sub")
    builder, own, scratch, kind = (
        emitter.builder,
        pattern.type,
        Scratch.of(emitter),
        Match(pattern.type.pattern),
    )
    address, size, _ = subject = own.subject(emitter, string)
    if source is None:
        repl = strings.wrapped(emitter, repl)  # This may take room, so it comes before the result does.
        backslash = own.text.operand(
            emitter, "", strings.constant(emitter, "\\" if own.text.is_str else b"\\")
        )
        given = own.text.operand(emitter, "`sub`", repl)
        (escape,) = emitter.kernel(unicode.search, given[0], I64(0), given[1], *backslash)
        emitter.require(builder.icmp_signed("<", escape, I64(0)), faults.RARE_TEXT)
    target, limit = scratch.free(emitter)[0], integers.index(emitter, most).llvm
    copied, count = (cgutils.alloca_once_value(builder, I64(0)) for _ in range(2))

    def append(end: Any, *texts: Value) -> None:
        for text in (own.text.result(emitter, address, builder.load(copied), end), *texts):
            start, length = emitter.parts(strings.wrapped(emitter, text).llvm)
            emitter.kernel(unicode.copy_bytes, scratch.take(emitter, length), start, length)

    def replace(match: Value) -> None:
        with builder.if_then(_allows(emitter, limit, builder.load(count))):
            start, end = kind.bounds(emitter, match, 0)
            append(
                start, *([repl] if source is None else kind.expanded(emitter, match, kind.template(source)))
            )
            builder.store(end, copied)
            builder.store(builder.add(builder.load(count), I64(1)), count)

    def changed() -> Value:
        append(size)
        return own.text.result(emitter, target, I64(0), builder.sub(scratch.free(emitter)[0], target))

    loops.for_each(emitter, _Matches(own.pattern).make(emitter, *subject), replace)
    has_changed = builder.icmp_signed("!=", builder.load(count), I64(0))
    text = emitter.choose(has_changed, changed, lambda: own.text.result(emitter, address, I64(0), size))
    return tuples.build(emitter, text, number(int, builder.load(count)))


@references.job_code
def _replaced_by_calls(pattern: Any, function: Any, string: Any, most: int) -> tuple[Any, int]:
    parts, copied, count = [string[:0]], 0, 0
    for match in pattern.finditer(string):
        if most and count >= most:
            break
        parts.append(string[copied : match.start()])
        if (part := function(match)) is not None:
            parts.append(part)
        copied, count = match.end(), count + 1
    parts.append(string[copied:])
    return string[:0].join(parts), count


@rewrites.method("sub", "subn")
def _sub(
    calling: Calling, name: str, pattern: Operand, /, repl: Operand, string: Operand, count: Operand = _ZERO
) -> Operand | None:
    if callable(value_of(repl)) or is_a(repl, Nested):
        both = calling.call(_replaced_by_calls, pattern, repl, string, count)
    else:
        operation = functools.partial(_replaced, value_of(repl) if is_a(repl, str, bytes) else None)
        both = calling.writer.step(by_kind(operation), pattern, repl, string, count)
    return both if name == "subn" else calling.writer.apply(operator.getitem, [both, _ZERO])


@rewrites.function(re.compile)
def _compile(calling: Calling, pattern: Operand, flags: Operand = _ZERO) -> Operand:
    if isinstance(pattern, str) and flags == _ZERO:
        return calling.writer.step(by_kind(_require_compiled), pattern)
    if not (isinstance(pattern, Constant) and isinstance(flags, Constant)):
        raise calling.writer.refuse(_NOT_KNOWN)
    try:
        return Constant(re.compile(pattern.value, flags.value), "the pattern")
    except (re.error, TypeError, ValueError, OverflowError) as error:
        raise calling.writer.refuse(f"the pattern is not valid: {error}") from None


def _require_compiled(emitter: Emitter, pattern: Value) -> Value:
    if not isinstance(pattern.type, Pattern):
        raise Refusal(_NOT_KNOWN)
    return pattern


def _call_method(calling: Calling, name: str, pattern: Operand, flags: Operand, *given: Operand) -> Operand:
    return calling.call(Constant(Method(_compile(calling, pattern, flags), name), name), *given)


def _searching(
    name: str, calling: Calling, pattern: Operand, string: Operand, flags: Operand = _ZERO
) -> Operand:
    return _call_method(calling, name, pattern, flags, string)


def _substituting(
    name: str, calling: Calling, pattern: Operand, repl: Operand, string: Operand, count: Operand = _ZERO,
    flags: Operand = _ZERO,
) -> Operand:  # fmt: skip
    return _call_method(calling, name, pattern, flags, repl, string, count)


@rewrites.function(re.split)
def _split(
    calling: Calling, pattern: Operand, string: Operand, maxsplit: Operand = _ZERO, flags: Operand = _ZERO
) -> Operand:
    return _call_method(calling, "split", pattern, flags, string, maxsplit)


@rewrites.function(re.escape)
def _escape(calling: Calling, pattern: Operand) -> Operand:
    if not is_a(pattern, str, bytes):
        raise calling.writer.refuse(_NOT_KNOWN)
    return Constant(re.escape(value_of(pattern)))


@rewrites.method("group", "start", "end", "span")
def _of_group(calling: Calling, name: str, holder: Operand, /, *groups: Operand) -> Operand | None:
    """A group's name picks its code when compiling."""
    if not any(is_a(each, str) for each in groups):
        return None
    return calling.call(Constant(Method(holder, name), name), *map(as_name, groups))


for _name in ("match", "search", "fullmatch", "findall", "finditer"):
    rewrites.function(getattr(re, _name))(functools.partial(_searching, _name))
for _name in ("sub", "subn"):
    rewrites.function(getattr(re, _name))(functools.partial(_substituting, _name))
