"""`date`, `datetime` and `timedelta` in job code. Each is a number of microseconds.

An aware time is in UTC, unless it carries its zone's offset, as one from `strptime` does.
"""

import datetime
import functools
import operator
from typing import Any

from hadoop_gpu.kernels import datatypes, dates, faults
from hadoop_gpu.kernels.compiler.checked import floats, integers, rewrites, time_formats
from hadoop_gpu.kernels.compiler.checked.emitter import (
    Emitter,
    Refusal,
    Value,
    by_kind,
    literal,
    number,
)
from hadoop_gpu.kernels.compiler.checked.kinds import F64, FLOATS, I1, I64, PYTHON_INTEGERS, spell
from hadoop_gpu.kernels.compiler.checked.known import Method, is_a, value_of
from hadoop_gpu.kernels.compiler.checked.objects import Object, is_none, no_method
from hadoop_gpu.kernels.compiler.checked.steps import Constant, Operand
from hadoop_gpu.kernels.dates import DAY, HOUR, MINUTE, SECOND

_OF_DATE = ("year", "month", "day")
# The unit of each, and how many of them there are.
_OF_TIME = {"hour": (HOUR, 24), "minute": (MINUTE, 60), "second": (SECOND, 60), "microsecond": (1, SECOND)}
_OF_SPAN = {"days": (DAY, 0), "seconds": (SECOND, DAY // SECOND), "microseconds": (1, SECOND)}
# 1970 began on a Thursday.
_FIRST_WEEKDAY = 3
_ISO_DATE = f"{time_formats.FULL_YEAR}-%m-%d"
_ISO_TIMES = {
    "auto": f"%T{time_formats.FRACTION_IF_ANY}",
    "hours": "%H",
    "minutes": "%R",
    "seconds": "%T",
    "microseconds": "%T.%f",
}


def _micros(emitter: Emitter, value: Value) -> Value:
    return number(int, emitter.parts(value.llvm)[0])


def _with(emitter: Emitter, function: Any, a: Value, b: Value | int) -> Value:
    return integers.binary(emitter, function, a, literal(b) if isinstance(b, int) else b)


def _count(emitter: Emitter, value: Value, unit: int, most: int = 0, first: int = 0) -> Value:
    units = _with(
        emitter, operator.add, _with(emitter, operator.floordiv, _micros(emitter, value), unit), first
    )
    return _with(emitter, operator.mod, units, most) if most else units


class Span(Object):
    uses_scratch = False

    def of(self, emitter: Emitter, micros: Value) -> Value:
        return self.make(emitter, integers.narrow(emitter, micros))

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
        if a.type != b.type:
            span, other = (a, b) if a.type == self else (b, a)
            is_scaled = function is operator.mul or (function is operator.floordiv and span is a)
            if is_scaled and other.kind in PYTHON_INTEGERS:
                return self.of(emitter, _with(emitter, function, _micros(emitter, span), other))
            return None
        x, y = _micros(emitter, a), _micros(emitter, b)
        if function in integers.COMPARISONS:
            return number(bool, integers.compare(emitter, function, x, y))
        if function in (operator.add, operator.sub, operator.mod):
            return self.of(emitter, _with(emitter, function, x, y))
        return _with(emitter, function, x, y) if function in (operator.truediv, operator.floordiv) else None

    def unary(self, emitter: Emitter, function: Any, value: Value) -> Value:
        if function not in (abs, operator.neg, operator.pos):
            return super().unary(emitter, function, value)
        micros = _micros(emitter, value)
        is_negated = (
            integers.compare(emitter, operator.lt, micros, literal(0))
            if function is abs
            else I1(function(1) < 0)
        )
        return emitter.choose(
            is_negated, lambda: self.of(emitter, _with(emitter, operator.mul, micros, -1)), lambda: value
        )

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return integers.compare(emitter, operator.ne, _micros(emitter, value), literal(0))

    def attribute(self, emitter: Emitter, value: Value, name: str) -> Value:
        return (
            _count(emitter, value, *_OF_SPAN[name])
            if name in _OF_SPAN
            else super().attribute(emitter, value, name)
        )

    def stored(self, emitter: Emitter, value: Value) -> tuple[str, list[Any]]:
        raise Refusal("a table has no type for a timedelta; emit its `days` or its `total_seconds()`")

    def call_total_seconds(self, emitter: Emitter, value: Value) -> Value:
        return _with(emitter, operator.truediv, _micros(emitter, value), SECOND)


class Moment(Object):
    uses_scratch = False

    def __init__(self, name: str, table_type: str, words: int = 1) -> None:
        self.table_type, self.words = table_type, words
        super().__init__(name)

    def of(self, emitter: Emitter, *parts: Value) -> Value:
        words = [integers.index(emitter, part).llvm for part in parts]
        return self.make(emitter, *emitter.kernel(dates.checked_moment, *words, *[I64(0)] * (7 - len(words))))

    def offset(self, emitter: Emitter, value: Value) -> Any:
        """That of its zone, in microseconds, or None."""
        return I64(0) if self == AWARE else emitter.parts(value.llvm)[1] if self == ZONED else None

    def showing(self, emitter: Emitter, value: Value, micros: Value) -> Value:
        """The moment in the same zone whose clock shows that."""
        for relation, day in ((operator.ge, dates.FIRST_DAY), (operator.lt, dates.LAST_DAY + 1)):
            emitter.require(
                integers.compare(emitter, relation, micros, literal(day * DAY)), faults.DATE_RANGE
            )
        return self.make(emitter, micros.llvm, *emitter.parts(value.llvm)[1:])

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
        if {a.type, b.type} <= {AWARE, ZONED}:
            a, b = _in_utc(emitter, a), _in_utc(emitter, b)
        if a.type == b.type and function in integers.COMPARISONS:
            return number(bool, integers.compare(emitter, function, _micros(emitter, a), _micros(emitter, b)))
        if a.type == b.type and function is operator.sub:
            return SPAN.of(emitter, _with(emitter, function, _micros(emitter, a), _micros(emitter, b)))
        moment, span = (b, a) if function is operator.add and a.type == SPAN else (a, b)
        if (moment.type, span.type) != (self, SPAN) or function not in (operator.add, operator.sub):
            return None
        shift = (
            _with(emitter, operator.mul, _count(emitter, span, DAY), DAY)
            if self == DATE
            else _micros(emitter, span)
        )
        return self.showing(emitter, moment, _with(emitter, function, _micros(emitter, moment), shift))

    def attribute(self, emitter: Emitter, value: Value, name: str) -> Value:
        if name in _OF_DATE:
            parts = emitter.kernel(dates.calendar_date, _count(emitter, value, DAY).llvm)
            return number(int, parts[_OF_DATE.index(name)])
        if name in _OF_TIME and self != DATE:
            return _count(emitter, value, *_OF_TIME[name])
        return super().attribute(emitter, value, name)

    def stored(self, emitter: Emitter, value: Value) -> tuple[str, list[Any]]:
        if self == ZONED:
            return AWARE.stored(emitter, _in_zone(datetime.UTC, emitter, value))
        return self.table_type, [_count(emitter, value, DAY if self == DATE else 1).llvm]

    def spelled(self, emitter: Emitter, value: Value, how: str) -> Value:
        if how != "s":
            raise Refusal(f"in job code, {self} has no repr; use str() or strftime")
        return self.in_iso_form(emitter, value, " ")

    def formatted(self, emitter: Emitter, value: Value, spec: str) -> Value:
        if "\0" in spec:
            raise Refusal("in job code, a format cannot have a NUL character")
        return self._written(emitter, value, spec)

    def in_iso_form(self, emitter: Emitter, value: Value, /, sep: str = "T", timespec: str = "auto") -> Value:
        if self == DATE:
            if (sep, timespec) not in (("T", "auto"), (" ", "auto")):
                raise Refusal("`isoformat` of a date takes no arguments")
            return self._written(emitter, value, _ISO_DATE)
        if len(sep) != 1 or timespec not in _ISO_TIMES:
            raise Refusal(
                f"in job code, `sep` is one character, and `timespec` one of {', '.join(_ISO_TIMES)}"
            )
        time = _ISO_TIMES[timespec] + time_formats.ZONE_WITH_COLON
        return self._written(emitter, value, _ISO_DATE + sep.replace("%", "%%") + time)

    def _written(self, emitter: Emitter, value: Value, format: str) -> Value:
        return time_formats.written(
            emitter, _micros(emitter, value).llvm, self.offset(emitter, value), format
        )

    def call_utcoffset(self, emitter: Emitter, value: Value) -> Value:
        if self == DATE:
            raise Refusal("a date has no method `utcoffset`")
        return emitter.none() if self == NAIVE else SPAN.make(emitter, self.offset(emitter, value))

    def call_weekday(self, emitter: Emitter, value: Value) -> Value:
        return _count(emitter, value, DAY, 7, _FIRST_WEEKDAY)

    def call_isoweekday(self, emitter: Emitter, value: Value) -> Value:
        return _with(emitter, operator.add, self.call_weekday(emitter, value), 1)

    def call_toordinal(self, emitter: Emitter, value: Value) -> Value:
        return _count(emitter, value, DAY, 0, 1 - dates.FIRST_DAY)

    def call_date(self, emitter: Emitter, value: Value) -> Value:
        if self == DATE:
            raise Refusal("it is a date already, which has no method `date`")
        return DATE.make(emitter, _with(emitter, operator.mul, _count(emitter, value, DAY), DAY).llvm)

    def call_timestamp(self, emitter: Emitter, value: Value) -> Value:
        if self not in (AWARE, ZONED):
            raise Refusal("`timestamp()` needs a time with a zone; subtract datetime(1970, 1, 1) instead")
        return SPAN.call_total_seconds(emitter, _in_utc(emitter, value))

    def call_replace(self, emitter: Emitter, value: Value, /, **changes: Value) -> Value:
        names, result = [*_OF_DATE, *([] if self == DATE else _OF_TIME)], self
        if self != DATE and "tzinfo" in changes and is_none(changes["tzinfo"]):
            result, _ = NAIVE, changes.pop("tzinfo")
        for name in changes.keys() - set(names):
            raise Refusal(f"in job code, `replace` of {self} does not take `{name}=`")
        clock = NAIVE.of(
            emitter, *(changes.get(name) or self.attribute(emitter, value, name) for name in names)
        )
        return result.make(emitter, *emitter.parts(clock.llvm), *emitter.parts(value.llvm)[1 : result.words])


SPAN = Span("a timedelta")
DATE, NAIVE = Moment("a date", datatypes.DATE), Moment("a datetime", datatypes.TIMESTAMP)
AWARE = Moment("a datetime with a zone", datatypes.INSTANT)
# Its words are the time on its own clock, and its zone's offset.
ZONED = Moment("a datetime with an offset", datatypes.INSTANT, words=2)
OF_TABLES = {each.table_type: each for each in (DATE, NAIVE, AWARE)}


def _in_utc(emitter: Emitter, value: Value) -> Value:
    """It may lie just outside Python's range."""
    return AWARE.make(
        emitter, emitter.builder.sub(_micros(emitter, value).llvm, value.type.offset(emitter, value))
    )


def _placed(zone: datetime.timezone, emitter: Emitter, clock: Value) -> Value:
    """Keeps what the clock shows, and gives it that zone."""
    if clock.type not in (NAIVE, AWARE, ZONED):
        raise Refusal(f"{spell(clock.type)} cannot be given a time zone", faults.WRONG_TYPE)
    offset, micros = zone.utcoffset(None) // datetime.timedelta(microseconds=1), _micros(emitter, clock).llvm
    if offset % MINUTE:
        raise Refusal("in job code, a zone's offset must be a whole number of minutes")
    return AWARE.make(emitter, micros) if zone is datetime.UTC else ZONED.make(emitter, micros, I64(offset))


def _in_zone(zone: datetime.timezone, emitter: Emitter, value: Value) -> Value:
    if value.type not in (AWARE, ZONED):
        raise Refusal("`astimezone` needs a time with a zone; give it one with .replace(tzinfo=timezone.utc)")
    micros = _micros(emitter, utc := _in_utc(emitter, value))
    placed = _placed(zone, emitter, AWARE.showing(emitter, utc, micros))
    shifted = _with(emitter, operator.add, micros, number(int, placed.type.offset(emitter, placed)))
    return placed.type.showing(emitter, placed, shifted)


def constant(emitter: Emitter, value: Any) -> Value:
    kind: Object = SPAN
    if isinstance(value, datetime.datetime):
        if value.tzinfo not in (None, datetime.UTC):
            raise Refusal(
                "a time with a zone must be in UTC in job code; convert it with .astimezone(timezone.utc)"
            )
        kind, value = (
            AWARE if value.tzinfo else NAIVE,
            value.replace(tzinfo=None) - datetime.datetime(1970, 1, 1),
        )
    elif isinstance(value, datetime.date):
        kind, value = DATE, value - datetime.date(1970, 1, 1)
    micros = value // datetime.timedelta(microseconds=1)
    emitter.require(I1(abs(micros) < 2**63), faults.LONG_INTEGER)
    return kind.make(emitter, I64(micros if abs(micros) < 2**63 else 0))


def _date(emitter: Emitter, year: Value, month: Value, day: Value) -> Value:
    return DATE.of(emitter, year, month, day)


def _datetime(
    emitter: Emitter, year: Value, month: Value, day: Value, hour: Value | None = None, minute: Value | None = None,
    second: Value | None = None, microsecond: Value | None = None,
) -> Value:  # fmt: skip
    return NAIVE.of(
        emitter, year, month, day, *(each or literal(0) for each in (hour, minute, second, microsecond))
    )


def _timedelta(
    emitter: Emitter, days: Value | None = None, seconds: Value | None = None, microseconds: Value | None = None,
    milliseconds: Value | None = None, minutes: Value | None = None, hours: Value | None = None,
    weeks: Value | None = None,
) -> Value:  # fmt: skip
    total = literal(0)
    amounts = days, seconds, microseconds, milliseconds, minutes, hours, weeks
    for amount, unit in zip(amounts, (DAY, SECOND, 1, 1000, MINUTE, HOUR, 7 * DAY), strict=True):
        if amount and amount.kind in FLOATS:  # Python has rules of its own for rounding fractions.
            x = floats.real(emitter, amount).llvm
            emitter.require(
                floats.holds(emitter, floats.c_function(emitter, "trunc", x), "==", x), faults.ROUNDING
            )
            amount = floats.to_integer(emitter, x)
        if amount:
            total = _with(
                emitter,
                operator.add,
                total,
                _with(emitter, operator.mul, integers.index(emitter, amount), unit),
            )
    return SPAN.of(emitter, total)


CONSTRUCTORS: dict[Any, Any] = {
    datetime.date: _date,
    datetime.datetime: _datetime,
    datetime.timedelta: _timedelta,
}


def _known(calling: rewrites.Calling, what: str, operand: Operand, kind: type = str) -> Any:
    if not is_a(operand, kind):
        example = "a literal or a global" if kind is str else "timezone.utc, or a global with a fixed offset"
        raise calling.writer.refuse(f"{what} must be known when the job is compiled; use {example}")
    return value_of(operand)


@rewrites.function(datetime.datetime.strptime)
def _strptime(calling: rewrites.Calling, text: Operand, format: Operand, /) -> Operand:
    known = _known(calling, "the format of `strptime`", format)

    def parse(emitter: Emitter, text: Value) -> Value:
        micros, offset = time_formats.parsed(emitter, text, known)
        return NAIVE.make(emitter, micros) if offset is None else ZONED.make(emitter, micros, offset)

    return calling.writer.step(by_kind(parse), text)


def _from_iso(has_time: bool, calling: rewrites.Calling, text: Operand, /) -> Operand:
    def parse(emitter: Emitter, text: Value) -> Value:
        micros, offset, has_zone = time_formats.from_iso(emitter, text, has_time)
        if not has_time:
            return DATE.make(emitter, micros)
        return emitter.choose(
            has_zone, lambda: ZONED.make(emitter, micros, offset), lambda: NAIVE.make(emitter, micros)
        )

    return calling.writer.step(by_kind(parse), text)


rewrites.function(datetime.date.fromisoformat)(functools.partial(_from_iso, False))
rewrites.function(datetime.datetime.fromisoformat)(functools.partial(_from_iso, True))


@rewrites.method("strftime", "isoformat")
def _to_text(
    calling: rewrites.Calling, name: str, holder: Operand, /, *given: Operand, **named: Operand
) -> Operand:
    known = functools.partial(_known, calling, f"an argument of `{name}`")
    names = ["format"] if name == "strftime" else ["sep", "timespec"]
    options = dict(zip(names, map(known, given), strict=False)) | {
        key: known(each) for key, each in named.items()
    }
    if (
        len(options) != len(given) + len(named)
        or options.keys() - names
        or (name == "strftime" and not options)
    ):
        raise calling.writer.refuse(f"`{name}` takes {' and '.join(names)}")

    def write(emitter: Emitter, value: Value) -> Value:
        if not isinstance(value.type, Moment):
            raise no_method(value, name)
        if name == "strftime":
            return value.type.formatted(emitter, value, options["format"])
        return value.type.in_iso_form(emitter, value, **options)

    return calling.writer.step(by_kind(write), holder)


@rewrites.method("astimezone")
def _astimezone(calling: rewrites.Calling, name: str, holder: Operand, /, tz: Operand = "") -> Operand:
    zone = _known(calling, "a time zone", tz, datetime.timezone)
    return calling.writer.step(by_kind(functools.partial(_in_zone, zone)), holder)


@rewrites.method("replace")
def _replace(
    calling: rewrites.Calling, name: str, holder: Operand, /, *given: Operand, **named: Operand
) -> Operand | None:
    if not is_a(zone := named.pop("tzinfo", None), datetime.timezone):
        return None
    clock = calling.call(Constant(Method(holder, name), name), *given, **named) if given or named else holder
    return calling.writer.step(by_kind(functools.partial(_placed, value_of(zone))), clock)


@rewrites.function(datetime.date.strftime)
def _strftime(calling: rewrites.Calling, moment: Operand, /, format: Operand) -> Operand:
    return _to_text(calling, "strftime", moment, format)


@by_kind
def _since_1970(emitter: Emitter, seconds: Value) -> Value:
    builder, fraction = emitter.builder, literal(0)
    if seconds.kind in FLOATS:
        x = floats.real(emitter, seconds).llvm
        seconds = floats.to_integer(emitter, whole := floats.c_function(emitter, "trunc", x))
        micros = floats.c_function(emitter, "rint", builder.fmul(builder.fsub(x, whole), F64(SECOND)))
        fraction = number(int, builder.fptosi(micros, I64))
    total = _with(
        emitter,
        operator.add,
        _with(emitter, operator.mul, integers.index(emitter, seconds), SECOND),
        fraction,
    )
    moment = AWARE.make(emitter, integers.narrow(emitter, total))
    return AWARE.showing(emitter, moment, _micros(emitter, moment))


@rewrites.function(datetime.datetime.fromtimestamp)
def _fromtimestamp(calling: rewrites.Calling, timestamp: Operand, tz: Operand = "") -> Operand:
    return _astimezone(calling, "", calling.writer.step(_since_1970, timestamp), tz)


@rewrites.function(datetime.datetime.utcfromtimestamp)
def _utcfromtimestamp(calling: rewrites.Calling, timestamp: Operand, /) -> Operand:
    return calling.writer.step(
        lambda emitter, seconds: Value(NAIVE, _since_1970(emitter, seconds).llvm), timestamp
    )
