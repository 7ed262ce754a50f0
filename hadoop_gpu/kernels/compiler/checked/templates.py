"""The calls and the operator that format text, whose templates are read when compiling."""

import functools
import operator
import re
import string
from typing import Any

from hadoop_gpu.kernels.compiler.checked import formatting, rewrites, strings, text_methods, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, by_kind
from hadoop_gpu.kernels.compiler.checked.formatting import Style
from hadoop_gpu.kernels.compiler.checked.known import Keywords, is_a, value_of
from hadoop_gpu.kernels.compiler.checked.rewrites import Calling
from hadoop_gpu.kernels.compiler.checked.steps import Constant, Operand

_CONVERSION = re.compile(r"%(?:\(([^()]*)\))?([-+ #0]*)(\d*)(?:\.(\d*))?[hlL]?(.?)", re.S | re.A)
_CONVERTERS = {"s": str, "r": repr, "a": ascii}


def _spell(how: str, calling: Calling, value: Operand, /) -> Operand:
    if isinstance(error := value_of(value), BaseException):
        raise calling.writer.refuse(f"job code cannot make text of a {type(error).__name__}")
    return calling.writer.step(functools.partial(formatting.spelled, how), value)


rewrites.function(repr)(functools.partial(_spell, "r"))
rewrites.function(ascii)(functools.partial(_spell, "a"))


@rewrites.function(str)
def _str(calling: Calling, object: Operand = Constant(""), *coding: Operand, **named: Operand) -> Operand:
    if coding or named:
        return calling.call(bytes.decode, object, *coding, **named)
    return _spell("s", calling, object)


@rewrites.function(bytes)
def _bytes(calling: Calling, source: Operand = Constant(b""), *coding: Operand, **named: Operand) -> Operand:
    if coding or named:
        return calling.call(str.encode, source, *coding, **named)
    return calling.writer.step(strings.as_bytes, source)


@rewrites.function(format)
def _format(calling: Calling, value: Operand, specification: Operand = Constant(""), /) -> Operand:
    if not is_a(specification, str):
        raise calling.writer.refuse(
            "in job code, a format specification must be a constant; pad to a varying width with ljust, rjust or zfill"
        )
    return calling.writer.step(functools.partial(formatting.formatted, value_of(specification)), value)


def _in_base(kind: str, calling: Calling, value: Operand, /) -> Operand:
    return _format(calling, calling.call(operator.index, value), Constant(f"#{kind}"))


for _function, _kind in ((hex, "x"), (oct, "o"), (bin, "b")):
    rewrites.function(_function)(functools.partial(_in_base, _kind))


@rewrites.method("format")
def _format_method(
    calling: Calling, _: str, template: Operand, /, *given: Operand, **named: Operand
) -> Operand:
    """What follows a star comes under the name "*"."""
    writer, automatic, is_numbered = calling.writer, iter(range(1 << 30)), set[bool]()
    if not is_a(template, str):
        raise writer.refuse("in job code, `format` needs a constant string; use an f-string")

    def argument(field: str) -> Operand:
        name, rest = re.fullmatch(r"([^.[]*)(.*)", field, re.S).groups()  # type: ignore[union-attr]
        if not name or name.isdecimal():
            is_numbered.add(bool(name))
            place = int(name) if name else next(automatic)
            found = given[place] if place < len(given) else None
            if found is None and "*" in named:
                found = calling.call(operator.getitem, named["*"], Constant(place - len(given)))
        else:
            found = named.get(name)
        if found is None or len(is_numbered) > 1 or not re.fullmatch(r"(\.\w+|\[[^]]+])*", rest):
            raise writer.refuse(f"`format` is given nothing for the field {{{field}}}")
        for attribute, key in re.findall(r"\.(\w+)|\[([^]]+)]", rest):
            index = Constant(int(key) if key.isdecimal() else key)
            found = (
                writer.attribute(found, attribute, False)
                if attribute
                else calling.call(operator.getitem, found, index)
            )
        return found

    def filled(text: str) -> Operand:
        pieces: list[Operand] = []
        for literal, field, specification, conversion in string.Formatter().parse(text):
            pieces += [Constant(literal)] * bool(literal)
            if field is not None:
                value = argument(field)
                value = calling.call(_CONVERTERS[conversion], value) if conversion else value
                pieces.append(calling.call(format, value, filled(specification or "")))
        return writer.concatenated(pieces)

    try:
        return filled(value_of(template))
    except (ValueError, KeyError) as error:
        raise writer.refuse(f"the format string is not valid: {error}") from None


@rewrites.function(operator.mod)
def _percent(calling: Calling, template: Operand, given: Operand) -> Operand | None:
    if not is_a(template, str, bytes):
        return None
    is_str = is_a(template, str)
    pieces: list[Any] = []
    text, keys, end = value_of(template) if is_str else value_of(template).decode("latin-1"), list[Any](), 0
    for match in _CONVERSION.finditer(text):
        key, flags, width, precision, kind = match.groups()
        pieces, end = [*pieces, text[end : match.start()] + "%" * (match[0] == "%%")], match.end()
        if match[0] == "%%":
            continue
        if not kind or kind not in "diuoxXeEfFgGcrsa" + "b" * (not is_str):
            raise calling.writer.refuse(f"the conversion {match[0]!r} is not available in job code")
        style = Style(
            " ", "<" if "-" in flags else ">", "+" if "+" in flags else " " * (" " in flags), "#" in flags,
            int(width or 0), "", None if precision is None else int(precision or 0), "d" if kind in "iu" else kind,
            "0" in flags and "-" not in flags,
        )  # fmt: skip
        pieces, keys = [*pieces, style], [*keys, key if is_str or key is None else key.encode("latin-1")]
    if any(key is not None for key in keys):
        if not is_a(given, Keywords) or not set(keys) <= set(value_of(given).items):
            raise calling.writer.refuse(
                "in job code, %(name)s needs a dict that is written out, with each name"
            )
        given = calling.writer.build_tuple([value_of(given).items[key] for key in keys])
    pieces = [
        each if is_str or isinstance(each, Style) else each.encode("latin-1")
        for each in (*pieces, text[end:])
    ]
    kind = strings.STR if is_str else strings.BYTES
    return calling.writer.step(by_kind(functools.partial(_fill, kind, pieces)), given)


def _fill(kind: strings.Text, pieces: list[Any], emitter: Emitter, given: Value) -> Value:
    values = tuples.items(emitter, given) if tuples.is_tuple(given) else [given]
    if len(values) != (count := sum(isinstance(each, Style) for each in pieces)):
        raise Refusal(f"the format takes {count} values, but is given {len(values)}")
    made = [
        formatting.percent_field(each, kind, emitter, values.pop(0))
        if isinstance(each, Style)
        else strings.constant(emitter, each)
        for each in [each for each in pieces if each] or pieces
    ]
    return strings.concatenated(emitter, kind, made)


@rewrites.method("translate")
def _translate(
    calling: Calling, _: str, text: Operand, table: Operand, /, *rest: Operand, **named: Operand
) -> Operand | None:
    if rest or named or not is_a(table, dict):
        return None
    codes = {
        old: -1 if new in (None, "") else ord(new) if isinstance(new, str) and len(new) == 1 else new
        for old, new in value_of(table).items()
    }
    if not all(type(new) is int for new in codes.values()):
        raise calling.writer.refuse(
            "in job code, `translate` maps a character to one character; use `replace`"
        )
    return calling.writer.step(functools.partial(text_methods.translated, tuple(sorted(codes.items()))), text)
