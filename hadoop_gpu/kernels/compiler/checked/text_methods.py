"""The methods of `str` and `bytes` that search, test and change text, and the builtins that go with them."""

import codecs
import functools
from typing import Any

from numba import types

from hadoop_gpu.kernels import faults, letters, text, unicode
from hadoop_gpu.kernels.compiler.checked import integers, loops, splits, strings, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import (
    Emitter,
    Operation,
    Refusal,
    Value,
    by_kind,
    not_for,
    number,
)
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I64
from hadoop_gpu.kernels.compiler.checked.lookups import Lookup
from hadoop_gpu.kernels.compiler.checked.objects import Object, is_none, no_method
from hadoop_gpu.kernels.compiler.checked.scratch import Scratch
from hadoop_gpu.kernels.compiler.checked.strings import BYTES, STR, Text

_Bound = Value | None


def _sought(emitter: Emitter, value: Value, what: str, part: Value) -> list[Any]:
    """Bytes are also searched for the byte that an integer stands for."""
    if value.type.is_str or not part.kind:
        return value.type.operand(emitter, what, part)  # type: ignore[no-any-return,unused-ignore]
    byte = integers.index(emitter, part).llvm
    emitter.require(emitter.builder.icmp_unsigned("<", byte, I64(256)), faults.RARE_TEXT)
    every = strings.wrapped(emitter, strings.constant(emitter, bytes(range(256))))
    return [emitter.builder.add(emitter.parts(every.llvm)[0], byte), I64(1)]


def _find(
    name: str, emitter: Emitter, value: Value, part: Value, start: _Bound = None, stop: _Bound = None, /
) -> Value:
    builder, address = emitter.builder, emitter.parts(value.llvm)[0]
    search = unicode.search_back if name.startswith("r") else unicode.search
    bounds = value.type.bounds(emitter, value, start, stop)
    (found,) = emitter.kernel(search, address, *bounds, *_sought(emitter, value, f"`{name}`", part))
    if name.endswith("index"):
        emitter.require(builder.icmp_signed(">=", found, I64(0)), faults.NOT_FOUND)
    if value.type.is_str:
        (before,) = emitter.kernel(unicode.characters, address, found)
        found = builder.select(builder.icmp_signed("<", found, I64(0)), found, before)
    return number(int, found)


def _count(
    emitter: Emitter, value: Value, part: Value, start: _Bound = None, stop: _Bound = None, /
) -> Value:
    bounds, sought = value.type.bounds(emitter, value, start, stop), _sought(emitter, value, "`count`", part)
    return number(int, *emitter.kernel(unicode.occurrences, emitter.parts(value.llvm)[0], *bounds, *sought))


def _has_end(
    is_last: bool, emitter: Emitter, value: Value, parts: Value, start: _Bound = None, stop: _Bound = None, /
) -> Value:
    builder, address, found = emitter.builder, emitter.parts(value.llvm)[0], I1(0)
    first, last = value.type.bounds(emitter, value, start, stop)

    def has(emitter: Emitter, each: Value) -> Value:
        part = value.type.operand(emitter, "`endswith`" if is_last else "`startswith`", each)
        latest = builder.sub(last, part[1])
        place = builder.add(address, latest if is_last else first)
        return number(bool, strings.is_at(emitter, builder.icmp_signed("<=", first, latest), place, part))

    for each in tuples.items(emitter, parts) if tuples.is_tuple(parts) else [parts]:
        found = emitter.choose(
            found, lambda: number(bool, I1(1)), functools.partial(emitter.each, has, each)
        ).llvm
    return number(bool, found)


def _without_end(is_last: bool, emitter: Emitter, value: Value, part: Value, /) -> Value:
    builder, (_, size) = emitter.builder, emitter.parts(value.llvm)
    _, part_size = value.type.operand(emitter, "`removesuffix`" if is_last else "`removeprefix`", part)
    cut = builder.select(_has_end(is_last, emitter, value, part).llvm, part_size, I64(0))
    return _part(emitter, value, *((I64(0), builder.sub(size, cut)) if is_last else (cut, size)))


def _part(emitter: Emitter, value: Value, start: Any, stop: Any) -> Value:
    return value.type.result(emitter, emitter.parts(value.llvm)[0], start, stop)  # type: ignore[no-any-return,unused-ignore]


def _strip(ends: str, emitter: Emitter, value: Value, signs: Value | None = None, /) -> Value:
    (address, size), start = emitter.parts(value.llvm), I64(0)
    stripped = [*splits.separator(emitter, value, "`strip`", signs), I64(value.type.is_str)]
    if "right" in ends:
        (size,) = emitter.kernel(unicode.strip_end, address, size, *stripped)
    if "left" in ends:
        (start,) = emitter.kernel(unicode.strip_start, address, size, *stripped)
    return _part(emitter, value, start, size)


def _rewritten(emitter: Emitter, value: Value, kind: Text, function: Any, *given: Any) -> Value:
    """For device code that writes to the scratch space, or returns -1 if the text would stay as it is."""
    builder, (address, size), scratch = emitter.builder, emitter.parts(value.llvm), Scratch.of(emitter)
    (new_size,) = emitter.kernel(function, address, size, *given, *scratch.free(emitter))
    has_changed = builder.icmp_signed(">=", new_size, I64(0))
    target = scratch.take(emitter, builder.select(has_changed, new_size, I64(0)))
    return kind.result(
        emitter,
        builder.select(has_changed, target, address),
        I64(0),
        builder.select(has_changed, new_size, size),
    )


def _only_for(kind: Text, name: str, value: Value) -> None:
    if value.type != kind:
        raise Refusal(f"{value.type} has no method `{name}`")


def _change_case(name: str, emitter: Emitter, value: Value, /) -> Value:
    if name == "casefold":
        _only_for(STR, name, value)
    return _rewritten(emitter, value, value.type, letters.case_changer(name), I64(value.type.is_str))


def _test(name: str, emitter: Emitter, value: Value, /) -> Value:
    if not hasattr(bytes, name):
        _only_for(STR, name, value)
    test = unicode.is_ascii if name == "isascii" else letters.tester(name, value.type.is_str)
    return number(bool, *emitter.kernel(test, *emitter.parts(value.llvm)))


def _replace(emitter: Emitter, value: Value, old: Value, new: Value, count: Value | None = None, /) -> Value:
    words = [word for each in (old, new) for word in value.type.operand(emitter, "`replace`", each)]
    most = integers.index(emitter, count).llvm if count else I64(-1)
    return _rewritten(emitter, value, value.type, unicode.replace, *words, most)


def padded(emitter: Emitter, head: list[Value], value: Value, width: Any, align: str, fill: Value) -> Value:
    """Aligns `head` and the value as a format does. "=" fills between them, and "center" is that method's rule."""
    builder, pieces = emitter.builder, [strings.wrapped(emitter, each) for each in (*head, value)]
    lengths = (each.type.unary(emitter, len, each).llvm for each in pieces)
    length = functools.reduce(builder.add, lengths)
    missing = builder.select(builder.icmp_signed(">", width, length), builder.sub(width, length), I64(0))
    left = {"<": I64(0), ">": missing, "=": missing}.get(align) or builder.lshr(missing, I64(1))
    if align == "center":
        left = builder.add(left, builder.and_(builder.and_(missing, width), I64(1)))
    if align in ("^", "center", "<"):
        pieces.append(strings.repeated(emitter, fill, builder.sub(missing, left)))
    if align != "<":
        pieces.insert(len(head) * (align == "="), strings.repeated(emitter, fill, left))
    return strings.concatenated(emitter, strings.wrapped(emitter, value).type, pieces)


def _justify(align: str, emitter: Emitter, value: Value, width: Value, fill: Value | None = None, /) -> Value:
    kind = value.type
    fill = kind.make(
        emitter,
        *kind.operand(emitter, "padding", fill or strings.constant(emitter, " " if kind.is_str else b" ")),
    )
    emitter.require(
        emitter.builder.icmp_signed("==", kind.unary(emitter, len, fill).llvm, I64(1)), faults.RARE_TEXT
    )
    return padded(emitter, [], value, integers.index(emitter, width).llvm, align, fill)


def _zfill(emitter: Emitter, value: Value, width: Value, /) -> Value:
    plus, minus, zero = (
        strings.constant(emitter, each if value.type.is_str else each.encode()) for each in "+-0"
    )
    sign = emitter.builder.zext(_has_end(False, emitter, value, tuples.build(emitter, plus, minus)).llvm, I64)
    head, rest = (
        _part(emitter, value, I64(0), sign),
        _part(emitter, value, sign, emitter.parts(value.llvm)[1]),
    )
    return padded(emitter, [head], rest, integers.index(emitter, width).llvm, "=", zero)


def _name(value: Value | None, usual: str) -> str:
    if value is not None and not isinstance(value.type, types.StringLiteral):
        raise Refusal("in job code, an encoding and its `errors` must be constants")
    return value.type.literal_value if value else usual


def recoded(emitter: Emitter, value: Value, encoding: str, errors: str) -> Value:
    """Encodes a string, or decodes bytes."""
    try:
        encoding, _ = codecs.lookup(encoding).name, codecs.lookup_error(errors)
    except LookupError as error:
        raise Refusal(str(error)) from None
    if encoding not in text.ENCODINGS:
        raise Refusal(f"job code has the encodings {', '.join(text.ENCODINGS)}, but not {encoding}")
    kind, words = BYTES if value.type.is_str else STR, emitter.parts(value.llvm)
    if (encoding, errors) == ("ascii", "ignore"):
        high = BYTES.operand(emitter, "", strings.constant(emitter, bytes(range(128)) + b"\xff" * 128))
        return _rewritten(emitter, value, kind, unicode.translate_bytes, high[0], I64(0), I64(0), I64(0xFF))
    if (encoding, kind) == ("iso8859-1", STR):
        return _rewritten(emitter, value, kind, unicode.from_latin_1)
    if (encoding, kind) != ("utf-8", BYTES):
        is_certain = errors == "strict" and encoding in ("utf-8", "ascii")
        reason = (
            faults.RARE_TEXT if not is_certain else faults.UNDECODABLE if kind == STR else faults.UNENCODABLE
        )
        (is_valid,) = emitter.kernel(text.is_utf8 if encoding == "utf-8" else unicode.is_ascii, *words)
        emitter.require(is_valid, reason)
    return kind.result(emitter, words[0], I64(0), words[1])


def _recode(
    name: str, emitter: Emitter, value: Value, /, encoding: Value | None = None, errors: Value | None = None
) -> Value:
    _only_for(STR if name == "encode" else BYTES, name, value)
    return recoded(emitter, value, _name(encoding, "utf-8"), _name(errors, "strict"))


class Undecoded(Object):
    """A line on its way to a job that takes `str`. Its words are the address and the size of its bytes."""

    words = 2

    def __init__(self, encoding: str, errors: str) -> None:
        self.encoding, self.errors = encoding, errors
        super().__init__(f"a line in {encoding} ({errors})")

    def as_python(self, emitter: Emitter, value: Value) -> Value:
        return recoded(emitter, Value(BYTES, value.llvm), self.encoding, self.errors)


def _translate(emitter: Emitter, value: Value, table: Value, /, delete: Value | None = None) -> Value:
    if not value.type.is_str:
        address, size = [I64(0), I64(256)] if is_none(table) else BYTES.operand(emitter, "`translate`", table)
        emitter.require(emitter.builder.icmp_signed("==", size, I64(256)), faults.RARE_TEXT)
        deleted = BYTES.operand(emitter, "`translate`", delete) if delete else [I64(0), I64(0)]
        return _rewritten(emitter, value, BYTES, unicode.translate_bytes, address, *deleted, I64(-1))
    if not isinstance(table.type, Lookup) or delete:
        raise Refusal(
            "`translate` takes a table from str.maketrans, with constant arguments, or a global dict"
        )
    builder, scratch = emitter.builder, Scratch.of(emitter)
    start, _ = scratch.free(emitter)

    def put(emitter: Emitter, new: Value) -> None:
        """Each takes the next bytes of the scratch space."""
        if new.kind:
            character(emitter, new)
        elif not is_none(new):
            strings.repeated(emitter, STR.make(emitter, *STR.operand(emitter, "`translate`", new)), I64(1))

    def translate(letter: Value) -> None:
        code = code_of(emitter, letter)
        emitter.each(put, table.type.call_get(emitter, table, code, code))

    loops.for_each(emitter, value, translate)
    return STR.make(emitter, start, builder.sub(scratch.free(emitter)[0], start))


def translated(codes: Any, emitter: Emitter, value: Value) -> Value:
    """`codes` has sorted pairs of a character's code and its new one, which is -1 to delete it."""

    def translate(emitter: Emitter, value: Value) -> Value:
        if not isinstance(strings.wrapped(emitter, value).type, Text):
            raise no_method(value, "translate")
        own = STR.make(emitter, *STR.operand(emitter, "`translate`", value))
        return _rewritten(emitter, own, STR, letters.translator(codes))

    return emitter.each(translate, value)


@by_kind
def code_of(emitter: Emitter, value: Value) -> Value:
    if not isinstance((own := strings.wrapped(emitter, value)).type, Text):
        raise not_for("ord", value)
    return number(int, *emitter.kernel(unicode.only_code, *emitter.parts(own.llvm), I64(own.type.is_str)))


def character(emitter: Emitter, code: Value) -> Value:
    return STR.written(emitter, unicode.put_character, integers.index(emitter, code).llvm)


@by_kind
def integer_in(emitter: Emitter, value: Value, base: Value) -> Value:
    if not isinstance((own := strings.wrapped(emitter, value)).type, Text):
        raise not_for("int, with a base,", value)
    return number(
        int, *emitter.kernel(unicode.integer_in_base, *emitter.parts(own.llvm), integers.index(emitter, base))
    )


METHODS: dict[str, Operation] = {
    **{name: functools.partial(_find, name) for name in ("find", "rfind", "index", "rindex")},
    **{name: functools.partial(_change_case, name) for name in letters.CASES},
    **{name: functools.partial(_test, name) for name in (*letters.TESTS, "isascii")},
    **{name: functools.partial(_recode, name) for name in ("encode", "decode")},
    "count": _count,
    "startswith": functools.partial(_has_end, False),
    "endswith": functools.partial(_has_end, True),
    "removeprefix": functools.partial(_without_end, False),
    "removesuffix": functools.partial(_without_end, True),
    "strip": functools.partial(_strip, "left right"),
    "lstrip": functools.partial(_strip, "left"),
    "rstrip": functools.partial(_strip, "right"),
    "replace": _replace,
    "ljust": functools.partial(_justify, "<"),
    "rjust": functools.partial(_justify, ">"),
    "center": functools.partial(_justify, "center"),
    "zfill": _zfill,
    "translate": _translate,
}
