"""Makes text of values, as `str`, `repr`, `format` and `%` do. The specifications are known when compiling."""

import re
from typing import Any, NamedTuple

import numpy as np
from numba import types

from hadoop_gpu.kernels import digits, faults, letters
from hadoop_gpu.kernels.compiler.checked import (
    floats,
    integers,
    lists,
    loops,
    splits,
    strings,
    text_methods,
    tuples,
)
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, literal
from hadoop_gpu.kernels.compiler.checked.kinds import F64, FLOATS, I64, INTEGERS, NUMPY_KINDS, is_text, spell
from hadoop_gpu.kernels.compiler.checked.objects import is_none, is_object
from hadoop_gpu.kernels.compiler.checked.strings import BYTES, STR, Text

_SPECIFICATION = re.compile(
    r"(?:(.)?([<>=^]))?([-+ ]?)(#?)(0?)(\d*)([,_]?)(?:\.(\d+))?([bcdeEfFgGosxX%]?)", re.S | re.A
)
_BITS_IN_DIGIT = {"b": 1, "o": 3, "x": 4, "X": 4, "d": 0, "": 0}
_FAR = 1000


class Style(NamedTuple):
    """A parsed specification."""

    fill: str = " "
    align: str = ""
    sign: str = ""
    has_prefix: bool = False
    width: int = 0
    separator: str = ""
    precision: int | None = None
    kind: str = ""
    is_zero_padded: bool = False


def _choice(emitter: Emitter, condition: Any, then: str, otherwise: str) -> Value:
    return Value(
        STR,
        emitter.builder.select(
            condition, *(strings.constant(emitter, each).llvm for each in (then, otherwise))
        ),
    )


def spelled(how: str, emitter: Emitter, value: Value) -> Value:
    """What `str`, `repr` or `ascii` gives, for "s", "r" or "a"."""
    if emitter.has_cases(value) and "spelled" not in vars(type(value.type)):
        return emitter.each(lambda emitter, one: spelled(how, emitter, one), value)
    if is_none(value):
        return strings.constant(emitter, "None")
    if value.kind in NUMPY_KINDS and how != "s":
        raise Refusal(f"job code has no repr of {spell(value.type)}; convert it with int or float")
    if value.kind in (bool, np.bool_):
        return _choice(emitter, value.llvm, "True", "False")
    if value.kind in (*INTEGERS, float, np.float64):
        return _number(emitter, value, Style())
    if value.type == STR and how == "s":
        return value
    if isinstance((own := strings.wrapped(emitter, value)).type, Text):
        return STR.written(emitter, letters.quoter(own.type.is_str, how == "a"), *emitter.parts(own.llvm))
    inner = "a" if how == "a" else "r"
    if type(value.type) in (types.Tuple, types.UniTuple):
        items = [spelled(inner, emitter, each) for each in tuples.items(emitter, value)]
        pieces = [each for item in items for each in (strings.constant(emitter, ", "), item)][1:]
        ends = strings.constant(emitter, "("), strings.constant(emitter, ",)" if len(items) == 1 else ")")
        return strings.concatenated(emitter, STR, [ends[0], *pieces, ends[1]])
    if isinstance(value.type, lists.Readable):
        return _list(inner, emitter, value)
    if is_object(value):
        return value.type.spelled(emitter, value, how)  # type: ignore[no-any-return,unused-ignore]
    raise Refusal(f"job code cannot make text of {spell(value.type)}; format its parts")


def _list(how: str, emitter: Emitter, value: Value) -> Value:
    items, constant = lists.new(emitter, STR), lambda text: strings.constant(emitter, text)
    if loops.item_type(emitter, value) is not None:
        loops.for_each(
            emitter, value, lambda item: items.type.call_append(emitter, items, spelled(how, emitter, item))
        )
    return strings.concatenated(
        emitter, STR, [constant("["), splits.join(emitter, constant(", "), items), constant("]")]
    )


def formatted(specification: str, emitter: Emitter, value: Value) -> Value:
    """What `format` gives."""
    if not specification:
        return spelled("s", emitter, value)
    if emitter.has_cases(value):
        return emitter.each(lambda emitter, one: formatted(specification, emitter, one), value)
    if is_object(value) and value.type != STR:
        return value.type.formatted(emitter, value, specification)  # type: ignore[no-any-return,unused-ignore]
    sample = (
        ""
        if value.type == STR
        else 0
        if value.kind in INTEGERS
        else 0.0
        if value.kind in (float, np.float64)
        else None
    )
    try:
        format(sample, specification)
    except (TypeError, ValueError):
        raise Refusal(f"{specification!r} is not a format for {spell(value.type)}") from None
    if not (match := _SPECIFICATION.fullmatch(specification)):
        raise Refusal(f"the format {specification!r} is not available in job code")
    fill, align, sign, prefix, zero, width, separator, precision, kind = match.groups()
    align = align or ("<" if value.type == STR else "=" if zero else ">")
    style = Style(
        fill or zero or " ", align, sign.strip("-"), bool(prefix), int(width or 0), separator,
        int(precision) if precision else None, kind,
    )  # fmt: skip
    return styled(emitter, value, style)


def styled(emitter: Emitter, value: Value, style: Style) -> Value:
    """It takes text or a number."""
    if style.kind == "c" and value.kind:
        value = text_methods.character(emitter, value)
    if value.kind:
        return _number(emitter, value, style)
    own = strings.wrapped(emitter, value)
    if style.precision is not None:
        _, end = own.type.bounds(emitter, own, None, literal(style.precision))
        own = own.type.make(emitter, emitter.parts(own.llvm)[0], end)
    return _padded(emitter, [], own, style)


def _padded(emitter: Emitter, head: list[Value], body: Value, style: Style) -> Value:
    if not style.width:
        return strings.concatenated(emitter, body.type, [*head, body])
    fill = strings.constant(emitter, style.fill if body.type == STR else style.fill.encode())
    return text_methods.padded(emitter, head, body, I64(style.width), style.align, fill)


def _number(emitter: Emitter, value: Value, style: Style) -> Value:
    is_integer = value.kind in INTEGERS and style.kind in _BITS_IN_DIGIT
    if (style.separator and (style.fill, style.align) == ("0", "=")) or (style.has_prefix and not is_integer):
        raise Refusal("job code cannot format a number with both zeros and separators, or a float with #")
    is_negative, body = _integer(emitter, value, style) if is_integer else _float(emitter, value, style)
    prefix = f"0{style.kind}" if style.has_prefix and _BITS_IN_DIGIT[style.kind] else ""
    sign = _choice(emitter, is_negative, f"-{prefix}", f"{style.sign}{prefix}")
    if style.width:
        return _padded(emitter, [sign], body, style)
    has_sign = emitter.builder.icmp_signed("!=", emitter.parts(sign.llvm)[1], I64(0))
    return emitter.choose(has_sign, lambda: strings.concatenated(emitter, STR, [sign, body]), lambda: body)


def _integer(emitter: Emitter, value: Value, style: Style) -> tuple[Any, Value]:
    is_negative, size = integers.sign_and_size(emitter, value)
    form = (
        _BITS_IN_DIGIT[style.kind],
        ord("A" if style.kind == "X" else "a"),
        style.precision or 1,
        0,
        ord(style.separator or "\0"),
    )
    return is_negative, STR.written(emitter, digits.put_digits, size, *map(I64, form))


def _float(emitter: Emitter, value: Value, style: Style) -> tuple[Any, Value]:
    builder, x, kind = emitter.builder, floats.real(emitter, value).llvm, style.kind.lower()
    if kind == "%":
        x = builder.fmul(x, F64(100.0))
    bits, is_nan = builder.bitcast(x, I64), floats.is_nan(emitter, x)
    size, precision = builder.and_(bits, I64(2**63 - 1)), 6 if style.precision is None else style.precision

    def finite() -> Value:
        # The bounds are those of the exponents that are written without an "e".
        if kind in ("f", "%"):
            rounded = [*emitter.kernel(digits.scaled, size, I64(precision)), I64(-precision)]
            bounds = -_FAR, _FAR
        elif not kind and style.precision is None:
            rounded, bounds = emitter.kernel(digits.shortest_or_zero, size), (-4, 16)
        else:
            count = precision + 1 if kind == "e" else max(precision, 1)
            rounded = emitter.kernel(digits.significant, size, I64(count))
            bounds = (_FAR, _FAR) if kind == "e" else (-4, count - (not kind))
        form = (
            *bounds,
            kind in ("g", ""),
            not kind,
            ord(style.separator or "\0"),
            ord("E" if style.kind.isupper() else "e"),
        )
        return STR.written(emitter, digits.put_float, *rounded, *(I64(int(each)) for each in form))

    names = ("NAN", "INF") if style.kind.isupper() else ("nan", "inf")
    body = emitter.choose(floats.is_finite(emitter, x), finite, lambda: _choice(emitter, is_nan, *names))
    if kind == "%":
        body = strings.concatenated(emitter, STR, [body, strings.constant(emitter, "%")])
    return builder.and_(builder.icmp_signed("<", bits, I64(0)), builder.not_(is_nan)), body


def percent_field(style: Style, text: Text, emitter: Emitter, value: Value) -> Value:
    """One conversion of the % operator."""
    kind = style.kind

    def as_text(made: Value) -> Value:
        return text.make(emitter, *emitter.parts(strings.wrapped(emitter, made).llvm))

    def convert(emitter: Emitter, value: Value) -> Value:
        if kind in "sb" and text == BYTES:
            own = BYTES.operand(
                emitter, f"%{kind}", strings.as_bytes(emitter, value) if is_text(value.type) else value
            )
            return styled(emitter, BYTES.make(emitter, *own), style)
        if kind == "c":
            if value.type == STR == text:
                value = text_methods.code_of(emitter, value)
            if text == BYTES:
                emitter.require(
                    emitter.builder.icmp_unsigned("<", integers.index(emitter, value).llvm, I64(128)),
                    faults.RARE_TEXT,
                )
            return styled(emitter, integers.index(emitter, value), style._replace(precision=None))
        if value.kind not in (*INTEGERS, *FLOATS) or (kind in "oxX" and value.kind in FLOATS):
            raise Refusal(f"%{kind} does not take {spell(value.type)}")
        if kind == "d" and value.kind in FLOATS:
            value = floats.to_integer(emitter, floats.real(emitter, value).llvm)
        return styled(emitter, value, style._replace(fill="0", align="=") if style.is_zero_padded else style)

    if kind in "ra" or (kind, text) == ("s", STR):
        return as_text(styled(emitter, spelled(kind if text == STR else "a", emitter, value), style))
    return emitter.each(lambda emitter, one: as_text(convert(emitter, one)), value)
