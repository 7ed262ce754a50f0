"""`date`, `datetime` and `timedelta` in job code. Each is a number of microseconds, and an aware time is in UTC."""

import datetime
import operator
from typing import Any

from hadoop_gpu.kernels import datatypes, dates, faults
from hadoop_gpu.kernels.compiler.checked import floats, integers
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, literal, number
from hadoop_gpu.kernels.compiler.checked.kinds import FLOATS, I1, I64, PYTHON_INTEGERS
from hadoop_gpu.kernels.compiler.checked.objects import Object, is_none
from hadoop_gpu.kernels.dates import DAY, HOUR, MINUTE, SECOND

_OF_DATE = ("year", "month", "day")
# The unit of each, and how many of them there are.
_OF_TIME = {"hour": (HOUR, 24), "minute": (MINUTE, 60), "second": (SECOND, 60), "microsecond": (1, SECOND)}
_OF_SPAN = {"days": (DAY, 0), "seconds": (SECOND, DAY // SECOND), "microseconds": (1, SECOND)}
# 1970 began on a Thursday.
_FIRST_WEEKDAY = 3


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
    def __init__(self, name: str, table_type: str) -> None:
        self.table_type = table_type
        super().__init__(name)

    def of(self, emitter: Emitter, *parts: Value) -> Value:
        words = [integers.index(emitter, part).llvm for part in parts]
        return self.make(emitter, *emitter.kernel(dates.checked_moment, *words, *[I64(0)] * (7 - len(words))))

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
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
        micros = _with(emitter, function, _micros(emitter, moment), shift)
        for relation, day in ((operator.ge, dates.FIRST_DAY), (operator.lt, dates.LAST_DAY + 1)):
            emitter.require(
                integers.compare(emitter, relation, micros, literal(day * DAY)), faults.DATE_RANGE
            )
        return self.make(emitter, micros.llvm)

    def attribute(self, emitter: Emitter, value: Value, name: str) -> Value:
        if name in _OF_DATE:
            parts = emitter.kernel(dates.calendar_date, _count(emitter, value, DAY).llvm)
            return number(int, parts[_OF_DATE.index(name)])
        if name in _OF_TIME and self != DATE:
            return _count(emitter, value, *_OF_TIME[name])
        return super().attribute(emitter, value, name)

    def stored(self, emitter: Emitter, value: Value) -> tuple[str, list[Any]]:
        return self.table_type, [_count(emitter, value, DAY if self == DATE else 1).llvm]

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
        if self != AWARE:
            raise Refusal("`timestamp()` needs a time with a zone; subtract datetime(1970, 1, 1) instead")
        return SPAN.call_total_seconds(emitter, value)

    def call_replace(self, emitter: Emitter, value: Value, /, **changes: Value) -> Value:
        names, result = [*_OF_DATE, *([] if self == DATE else _OF_TIME)], self
        if self != DATE and "tzinfo" in changes and is_none(changes["tzinfo"]):
            result, _ = NAIVE, changes.pop("tzinfo")
        for name in changes.keys() - set(names):
            raise Refusal(f"in job code, `replace` of {self} does not take `{name}=`")
        return result.of(
            emitter, *(changes.get(name) or self.attribute(emitter, value, name) for name in names)
        )


SPAN = Span("a timedelta")
DATE, NAIVE = Moment("a date", datatypes.DATE), Moment("a datetime", datatypes.TIMESTAMP)
AWARE = Moment("a datetime with a zone", datatypes.INSTANT)
OF_TABLES = {each.table_type: each for each in (DATE, NAIVE, AWARE)}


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
