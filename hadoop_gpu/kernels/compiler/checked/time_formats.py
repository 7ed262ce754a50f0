"""`strptime` and `strftime` with constant formats, in the C locale.

A time is given by its microseconds since 1970 on its own clock, and by its zone's offset in microseconds, or None.
"""

import functools
import importlib
import operator
import re
from typing import Any

from numba.core import cgutils

from hadoop_gpu.kernels import dates, faults
from hadoop_gpu.kernels.compiler.checked import integers, strings
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, literal, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I8, I32, I64, spell
from hadoop_gpu.kernels.compiler.checked.matches import Match
from hadoop_gpu.kernels.compiler.checked.scanning import TEXT
from hadoop_gpu.kernels.compiler.checked.scratch import Scratch
from hadoop_gpu.kernels.dates import DAY, HOUR, MINUTE, SECOND

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
_READ = set("YymBbdjHIpMSfzZaAwu")
_SHORTHANDS = {
    "c": "%a %b %e %H:%M:%S %Y", "x": "%m/%d/%y", "D": "%m/%d/%y", "F": "%Y-%m-%d", "X": "%H:%M:%S", "T": "%H:%M:%S",
    "R": "%H:%M", "r": "%I:%M:%S %p", "h": "%b", "n": "\n", "t": "\t",
}  # fmt: skip
# How many digits each directive writes, and what it puts in place of leading zeros.
_NUMBERS = {
    **dict.fromkeys("ymdHIMSUWVgC", (2, "0")), **dict.fromkeys("ekl", (2, " ")), **dict.fromkeys("YG", (4, "0")),
    **dict.fromkeys("wu", (1, "0")), "j": (3, "0"), "f": (6, "0"),
}  # fmt: skip
_NAMES = {
    "B": _MONTHS, "b": [each[:3] for each in _MONTHS], "A": _WEEKDAYS, "a": [each[:3] for each in _WEEKDAYS],
    "p": ["AM", "PM"], "P": ["am", "pm"],
}  # fmt: skip
_ISO_DATE = r"(?P<Y>\d{4})-(?P<m>\d\d)-(?P<d>\d\d)"
_ISO_TIME = r"(?:[T ](?P<H>[01]\d|2[0-3]):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?(?P<z>Z|[-+]\d\d:?[0-5]\d)?)?"
# The forms of ISO 8601 also have these, which no user's format can name.
FULL_YEAR, FRACTION_IF_ANY, ZONE_WITH_COLON = "%\0Y", "%\0f", "%\0z"


@functools.cache
def _pattern_of(format: str) -> re.Pattern[str]:
    """It is Python's own for the format, without the names of this machine's zones."""
    directives = importlib.import_module("_strptime").TimeRE()
    if directives.locale_time.f_month[1:] != [each.lower() for each in _MONTHS]:
        raise Refusal("job code reads times only in the C locale; do not call locale.setlocale")
    directives["Z"] = "(?P<Z>utc|gmt)"
    try:
        pattern = directives.compile(format)
    except (KeyError, IndexError, ValueError, re.error):
        raise Refusal(
            f"strptime does not take {format!r}, which has an unknown or repeated directive"
        ) from None
    for name in sorted(pattern.groupindex.keys() - _READ):
        raise Refusal(
            f"in job code, strptime does not take %{name}; read the number with int() and add a timedelta"
        )
    if {"j", "d"} <= pattern.groupindex.keys():
        raise Refusal("in job code, strptime takes %j or %d, but not both")
    return pattern  # type: ignore[no-any-return,unused-ignore]


def parsed(emitter: Emitter, text: Value, format: str) -> tuple[Any, Any]:
    pattern = _pattern_of(format)
    reason = faults.RARE_TEXT if "Z" in pattern.groupindex else faults.NOT_A_TIME
    micros, zone = _read(emitter, "`strptime`", text, pattern, reason)
    return micros, zone and zone.offset()


def from_iso(emitter: Emitter, text: Value, has_time: bool) -> tuple[Any, Any, Any]:
    """It also returns whether the text has a zone. Python takes over for the rarer forms of ISO 8601."""
    pattern = re.compile(_ISO_DATE + _ISO_TIME * has_time, re.ASCII)
    micros, zone = _read(emitter, "`fromisoformat`", text, pattern, faults.RARE_TEXT)
    if not zone:
        return micros, None, I1(0)
    return micros, zone.offset(), emitter.builder.icmp_signed("!=", zone.size, I64(0))


def _read(
    emitter: Emitter, what: str, text: Value, pattern: re.Pattern[str], reason: int
) -> tuple[Any, "_Field | None"]:
    """The pattern's groups are named for directives. Returns the time and its zone."""
    builder, kind = emitter.builder, Match(pattern)
    if text.type != strings.STR:
        raise Refusal(f"{what} takes a string, not {spell(text.type)}")
    address, size = emitter.parts(text.llvm)
    is_found, match = kind.find(emitter, "match", address, size, I64(0))
    is_whole = builder.and_(is_found, builder.icmp_signed("==", kind.bounds(emitter, match, 0)[1], size))
    emitter.require(is_whole, reason)
    found = {
        name: _Field(emitter, kind.captured(emitter, match, group))
        for name, group in kind.pattern.groupindex.items()
    }
    parts = dict(zip("YmdHMSf", map(I64, (1900, 1, 1, 0, 0, 0, 0)), strict=True))
    for name, field in found.items():
        if name in parts:
            parts[name] = field.digits(I64(6) if name == "f" else field.size)
        elif name == "y":
            year = field.digits(field.size)
            parts["Y"] = builder.add(
                year, builder.select(builder.icmp_signed("<", year, I64(69)), I64(2000), I64(1900))
            )
        elif name in "Bb":
            parts["m"] = builder.add(field.place_among(_NAMES["b"]), I64(1))
        elif name == "I":
            half = found["p"].place_among(_NAMES["p"]) if "p" in found else I64(0)
            parts["H"] = builder.add(
                builder.urem(field.digits(field.size), I64(12)), builder.mul(half, I64(12))
            )
    if "j" in found:
        parts["m"] = I64(1)
    (micros,) = emitter.kernel(dates.checked_moment, *parts.values())
    if "j" in found:
        days = builder.sub(found["j"].digits(found["j"].size), I64(1))
        micros = builder.add(micros, builder.mul(days, I64(DAY)))
        emitter.require(
            builder.icmp_signed("<", micros, I64((dates.LAST_DAY + 1) * DAY)), faults.NO_SUCH_DATE
        )
    return micros, found.get("z")


class _Field:
    """The text that one directive has matched. Other digits and letters than ASCII's are left to Python."""

    def __init__(self, emitter: Emitter, text: Value) -> None:
        self._emitter, self._builder, (self._address, self.size) = (
            emitter,
            emitter.builder,
            emitter.parts(text.llvm),
        )
        with cgutils.for_range(self._builder, self.size) as loop:
            emitter.require(
                self._builder.icmp_signed("<", self._byte(loop.index), I64(128)), faults.RARE_TEXT
            )

    def _byte(self, at: Any) -> Any:
        builder = self._builder
        return builder.zext(builder.load(builder.gep(builder.inttoptr(self._address, TEXT), [at])), I64)

    def digits(self, stop: Any, start: Any = None) -> Any:
        """A space counts as a zero, and so does what lies past the end."""
        builder = self._builder
        total = cgutils.alloca_once_value(builder, I64(0))
        with cgutils.for_range(builder, stop, start) as loop:
            builder.store(builder.mul(builder.load(total), I64(10)), total)
            with builder.if_then(builder.icmp_signed("<", loop.index, self.size)):
                builder.store(
                    builder.add(builder.load(total), builder.and_(self._byte(loop.index), I64(15))), total
                )
        return builder.load(total)

    def place_among(self, names: list[str]) -> Any:
        builder, letters, place = self._builder, I64(0), I64(0)
        for at in range(len(names[0])):
            letters = builder.or_(builder.shl(letters, I64(8)), builder.or_(self._byte(I64(at)), I64(32)))
        for at, name in enumerate(names):
            is_it = builder.icmp_signed("==", letters, I64(int.from_bytes(name.lower().encode())))
            place = builder.select(is_it, I64(at), place)
        return place

    def offset(self) -> Any:
        emitter, builder = self._emitter, self._builder

        def signed() -> Value:
            """It is +HHMM or +HH:MM."""
            emitter.require(
                builder.icmp_unsigned("<", builder.sub(self.size, I64(5)), I64(2)), faults.RARE_TEXT
            )
            hours, minutes = (
                self.digits(I64(3), I64(1)),
                self.digits(self.size, builder.sub(self.size, I64(2))),
            )
            emitter.require(builder.icmp_signed("<", hours, I64(24)), faults.NO_SUCH_DATE)
            unit = builder.select(
                builder.icmp_signed("==", self._byte(I64(0)), I64(ord("-"))), I64(-MINUTE), I64(MINUTE)
            )
            return number(int, builder.mul(builder.add(builder.mul(hours, I64(60)), minutes), unit))

        return emitter.choose(builder.icmp_signed("<=", self.size, I64(1)), lambda: literal(0), signed).llvm


def written(emitter: Emitter, micros: Any, offset: Any, format: str) -> Value:
    expanded = re.sub("%(.)", lambda found: _SHORTHANDS.get(found[1], found[0]), format)
    writer = _Writer(emitter, micros, offset)
    for flag, letter, plain in re.findall("%([-\0]?)(.?)|([^%]+)", expanded, re.DOTALL):
        writer.directive(flag, letter) if not plain else writer.plain(plain)
    return writer.result()


class _Writer:
    def __init__(self, emitter: Emitter, micros: Any, offset: Any) -> None:
        self._emitter, self._builder, self._offset = emitter, emitter.builder, offset
        self._days, self._time = (
            integers.binary(emitter, each, number(int, micros), literal(DAY)).llvm
            for each in (operator.floordiv, operator.mod)
        )
        self._scratch = Scratch.of(emitter)
        self._start = self._scratch.free(emitter)[0]

    def result(self) -> Value:
        size = self._builder.sub(self._scratch.free(self._emitter)[0], self._start)
        return strings.STR.make(self._emitter, self._start, size)

    def plain(self, text: str) -> None:
        self._put([I8(byte) for byte in text.encode()])

    def directive(self, flag: str, letter: str) -> None:
        builder = self._builder
        if letter == "f" and flag == "\0":
            with builder.if_then(builder.icmp_signed("!=", self._number("f"), I64(0))):
                self.plain(".")
                self.directive("", "f")
        elif letter in _NUMBERS and flag + letter != "-f":
            if letter in "YGC" and flag != "\0":  # C libraries differ on how they pad an early year.
                year = self._number("G" if letter == "G" else "Y")
                self._emitter.require(builder.icmp_signed(">=", year, I64(1000)), faults.RARE_TEXT)
            width, padding = _NUMBERS[letter]
            self._digits(self._number(letter), width, "" if flag == "-" else padding)
        elif letter in _NAMES and not flag:
            self._name(_NAMES[letter], self._number(letter))
        elif letter == "z" and flag != "-":
            self._zone(":" * bool(flag))
        elif letter == "%" and not flag:
            self.plain("%")
        elif letter == "Z" and not flag and self._offset is None:
            pass
        elif letter == "Z" and not flag and getattr(self._offset, "constant", None) == 0:
            self.plain("UTC")
        else:
            raise Refusal(
                f"in job code, strftime does not take %{flag}{letter} here; write that part with an f-string"
            )

    def _put(self, parts: list[Any], size: Any = None) -> None:
        """Of those bytes, it keeps the first `size`."""
        builder = self._builder
        address, room = self._scratch.free(self._emitter)
        self._emitter.require(builder.icmp_signed(">=", room, I64(len(parts))), faults.LONG_TEXT)
        for at, byte in enumerate(parts):
            builder.store(byte, builder.gep(builder.inttoptr(address, TEXT), [I32(at)]))
        builder.store(
            builder.add(builder.load(self._scratch.used), size or I64(len(parts))), self._scratch.used
        )

    def _digits(self, value: Any, width: int, padding: str = "0") -> None:
        builder, digits = self._builder, []
        for power in reversed(range(width)):
            leading = builder.udiv(builder.trunc(value, I32), I32(10**power))
            digit = builder.trunc(builder.add(builder.urem(leading, I32(10)), I32(ord("0"))), I8)
            is_shown = builder.icmp_signed("!=", leading, I32(0)) if power and padding != "0" else I1(1)
            if padding:
                digits.append(builder.select(is_shown, digit, I8(ord(padding))))
            else:
                self._put([digit], builder.zext(is_shown, I64))
        self._put(digits)

    def _name(self, names: list[str], place: Any) -> None:
        builder, width = self._builder, max(map(len, names))
        rows = "".join(chr(len(name)) + name.ljust(width) for name in names)
        table = builder.inttoptr(self._emitter.parts(strings.constant(self._emitter, rows).llvm)[0], TEXT)
        row = builder.gep(table, [builder.mul(place, I64(width + 1))])
        size, *letters = (builder.load(builder.gep(row, [I32(at)])) for at in range(width + 1))
        self._put(letters, builder.zext(size, I64))

    def _zone(self, separator: str) -> None:
        if self._offset is not None:
            builder = self._builder
            is_behind = builder.icmp_signed("<", self._offset, I64(0))
            self._put([builder.select(is_behind, I8(ord("-")), I8(ord("+")))])
            size = builder.select(is_behind, builder.neg(self._offset), self._offset)
            self._digits(self._part(size, HOUR, 24), 2)
            self.plain(separator)
            self._digits(self._part(size, MINUTE, 60), 2)

    def _part(self, value: Any, unit: int, count: int, first: int = 0) -> Any:
        builder = self._builder
        return builder.urem(builder.add(builder.udiv(value, I64(unit)), I64(first)), I64(count))

    @functools.cached_property
    def _date(self) -> list[Any]:
        return self._emitter.kernel(dates.calendar_date, self._days)

    def _days_into_year(self, days: Any, year: Any) -> Any:
        return self._builder.sub(days, self._emitter.kernel(dates.days_of, year, I64(1), I64(1))[0])

    def _number(self, letter: str) -> Any:
        """For a name, its place in the list."""
        builder, time, part = self._builder, self._time, self._part
        # Python's first day is a Monday.
        weekday = part(self._days, 1, 7, -dates.FIRST_DAY)
        match letter:
            case "Y" | "m" | "d" | "e":
                return self._date["Ymd".index(letter.replace("e", "d"))]
            case "y" | "C":
                return part(self._date[0], 100 if letter == "C" else 1, 100)
            case "B" | "b":
                return builder.sub(self._date[1], I64(1))
            case "A" | "a" | "u":
                return builder.add(weekday, I64(int(letter == "u")))
            case "w":
                return part(weekday, 1, 7, 1)
            case "I" | "l":
                return builder.add(part(time, HOUR, 12, 11), I64(1))
            case "j":
                return builder.add(self._days_into_year(self._days, self._date[0]), I64(1))
            case "U" | "W":
                start = builder.sub(self._number("j"), self._number("w") if letter == "U" else weekday)
                return builder.udiv(builder.add(start, I64(6)), I64(7))
            case "G" | "g" | "V":  # An ISO week belongs to the year of its Thursday.
                thursday = builder.add(builder.sub(self._days, weekday), I64(3))
                year = self._emitter.kernel(dates.calendar_date, thursday)[0]
                if letter == "V":
                    return part(self._days_into_year(thursday, year), 7, 100, 1)
                return year if letter == "G" else part(year, 1, 100)
        units = {"H": (HOUR, 24), "k": (HOUR, 24), "M": (MINUTE, 60), "S": (SECOND, 60), "f": (1, SECOND)}
        return part(time, *units.get(letter, (12 * HOUR, 2)))
