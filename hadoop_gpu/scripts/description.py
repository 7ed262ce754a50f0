"""What a plan says about a job's Streaming scripts, and how Streaming's settings become that."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from hadoop_gpu.errors import Error

# The columns of totals among which some value is not an integer: all values as floats, and whether any was one.
REAL, HAS_FRACTION = "real", "has fraction"
# The names of the facts with which a job starts again.
FRACTIONS, OPEN_LINE = "fractions", "open line"
# A compiled script that writes to both emits each text with one of these.
STANDARD_OUTPUT, STANDARD_ERROR = 1, 2
PARTITIONER, _COMPARATOR = "mapred.partitioner.class", "mapreduce.job.output.key.comparator.class"
_SORTING, _SHARING = (f"mapreduce.partition.key{role}.options" for role in ("comparator", "partitioner"))
_SHARING_FIELDS, _FIELD_MARK = "num.key.fields.for.partition", "mapreduce.map.output.key.field.separator"
_TO_REDUCER, _TO_FILE = "stream.reduce.input.field.separator", "mapreduce.output.textoutputformat.separator"
_CUTS = {
    side: (f"stream.{side}.output.field.separator", f"stream.num.{side}.output.key.fields")
    for side in ("map", "reduce")
}
# Those that the toolkit carries out itself, so that Hadoop must not see them.
KEY_SETTINGS = (
    PARTITIONER, _COMPARATOR, _SORTING, _SHARING, _SHARING_FIELDS, _FIELD_MARK, _TO_REDUCER, _TO_FILE,
    *_CUTS["map"], *_CUTS["reduce"],
)  # fmt: skip
_KEY_OPTION = r"-k\s*([1-9]\d{0,8})(?:\.([1-9]\d{0,8}))?([nr]*)(?:,(\d{1,9})(?:\.(\d{1,9}))?([nr]*))?"


class Span(NamedTuple):
    """One `-k` option. Fields and bytes count from 1, and an end of 0 is the end of the key or of the field."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    is_numeric: bool = False
    is_reversed: bool = False


class Cut(NamedTuple):
    """A line's key ends at this separator, once it has come so many times."""

    separator: str = "\t"
    fields: int = 1


class KeyFields(NamedTuple):
    of_mapper: Cut = Cut()
    of_reducer: Cut = Cut()
    # With no spans, the whole key decides.
    sorting: tuple[Span, ...] = ()
    sharing: tuple[Span, ...] = ()
    # The byte between the fields that the spans count.
    field_mark: int = ord("\t")
    # What stands between a key and its value.
    to_reducer: str = "\t"
    to_file: str = "\t"


class Script(NamedTuple):
    mapper: tuple[str, ...]
    reducer: tuple[str, ...] = ()
    combine: str = ""
    keys: KeyFields = KeyFields()
    # The name and the submitter's path of each file in the scripts' working folder.
    files: tuple[tuple[str, str], ...] = ()
    folder: str = "."
    environment: tuple[tuple[str, str], ...] = ()
    # Whether the user has chosen the splits. If not, a mapper that runs as it is gets a block of a file at a time.
    has_own_splits: bool = False
    has_fractions: bool = False
    # In a hand-written command, what the mapper prints goes to Hadoop untouched.
    is_verbatim: bool = False


def label_of(words: tuple[str, ...]) -> str:
    return next((os.path.basename(word) for word in words[:2] if word.endswith(".py")), " ".join(words))


def script_of(found: Any) -> Script:
    """Takes what JSON makes of one."""
    script = Script(*found)
    of_mapper, of_reducer, sorting, sharing, *marks = script.keys
    spans = (tuple(map(Span._make, each)) for each in (sorting, sharing))
    return script._replace(keys=KeyFields(Cut(*of_mapper), Cut(*of_reducer), *spans, *marks))  # type: ignore[arg-type]


def key_fields(given: Mapping[str, str]) -> KeyFields:
    """A comparator's or a partitioner's options count whether or not its class is named."""
    given = {name: value for name, value in given.items() if value}  # Hadoop forgets an empty setting.
    _require_class(given, _COMPARATOR, "KeyFieldBasedComparator", "Text$Comparator")
    _require_class(given, PARTITIONER, "KeyFieldBasedPartitioner", "HashPartitioner")
    if len(mark := os.fsencode(given.get(_FIELD_MARK, "\t"))) != 1:
        raise Error(
            f"{_FIELD_MARK} is {given[_FIELD_MARK]!r}, but must be one byte; in bash, a TAB is $'\\t'"
        )
    sharing = _spans(given, _SHARING)
    if _SHARING_FIELDS in given:
        sharing = (Span(last_field=_count(given, _SHARING_FIELDS)),)
    if (partitioner := given.get(PARTITIONER, "")).endswith("HashPartitioner"):
        sharing = ()
    elif partitioner:
        sharing = sharing or (Span(),)
    of_mapper, of_reducer = (
        Cut(given.get(name, "\t"), _count(given, count)) for name, count in _CUTS.values()
    )
    marks = given.get(_TO_REDUCER, "\t"), given.get(_TO_FILE, "\t")
    return KeyFields(of_mapper, of_reducer, _spans(given, _SORTING), sharing, mark[0], *marks)


def _require_class(given: Mapping[str, str], name: str, *known: str) -> None:
    if name in given and given[name].rpartition(".")[2] not in known:
        raise Error(f"{name} is {given[name]}, but the device can only act as {' or '.join(known)}")


def _count(given: Mapping[str, str], name: str) -> int:
    if not re.fullmatch(r"\s*[1-9]\d{0,8}\s*", text := given.get(name, "1"), re.ASCII):
        raise Error(f"{name} is {text!r}, but must be a whole number from 1 up")
    return int(text)


def _spans(given: Mapping[str, str], name: str) -> tuple[Span, ...]:
    text = given.get(name, "")
    switches = re.sub(_KEY_OPTION, " ", text, flags=re.ASCII).split()
    if not set(switches) <= {"-n", "-r", "-nr"}:
        raise Error(f"{name} is {text!r}, but must be options such as -k1,1 -k2.3,2nr, -n, -r or -nr")
    spans, usual = [], "".join(switches)
    for first, byte, some, last, end, more in re.findall(_KEY_OPTION, text, re.ASCII):
        letters = some + more or usual
        spans.append(
            Span(int(first), int(byte or 1), int(last or 0), int(end or 0), "n" in letters, "r" in letters)
        )
    return tuple(spans) or (Span(is_numeric="n" in usual, is_reversed="r" in usual),) * bool(usual)
