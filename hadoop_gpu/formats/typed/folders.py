"""Folders named `key=value`, which give each of their rows a column."""

import operator
import re
from collections.abc import Callable, Sequence

from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.datatypes import folded
from hadoop_gpu.storage import FileStatus

NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_ESCAPED_BY_HIVE = re.compile(r"""[\0-\x1f\x7f"#%'*/:=?\\{[\]^]""")
_RELATIONS: dict[str, Callable[[object, object], bool]] = {
    "!=": operator.ne, "<=": operator.le, ">=": operator.ge, "=": operator.eq, "<": operator.lt, ">": operator.gt,  # type: ignore[dict-item]
}  # fmt: skip
_CONDITION = re.compile(r"\s*([^=!<>]+?)\s*(!=|<=|>=|=|<|>)=?\s*(.*?)\s*", re.DOTALL)
_NUMBER = re.compile(r"[-+]?[0-9]{1,40}(\.[0-9]{1,40})?")


def unescaped(text: str) -> str:
    """Reads both Hive's escapes and those of URLs."""
    raw = re.sub(
        rb"%([0-9A-Fa-f]{2})", lambda code: bytes([int(code[1], 16)]), text.encode(errors="surrogateescape")
    )
    return raw.decode(errors="surrogateescape")


def segments_of(path: str) -> list[str]:
    return [segment for segment in path.split("/")[:-1] if "=" in segment[1:]]


def values_in(path: str) -> dict[str, str | None]:
    """Of folders with the same key, the innermost counts."""
    pairs = (segment.split("=", 1) for segment in segments_of(path))
    return {unescaped(key): None if value == NULL_VALUE else unescaped(value) for key, value in pairs}


def segment(key: str, value: str | None) -> str:
    def escaped(text: str) -> str:
        return _ESCAPED_BY_HIVE.sub(lambda sign: f"%{ord(sign[0]):02X}", text)

    # Readers pass over a folder whose name starts with one of these.
    name = re.sub("^[_.]", lambda sign: f"%{ord(sign[0]):02X}", escaped(key))
    return f"{name}={NULL_VALUE if value is None else '%5F' + value[1:] if value == NULL_VALUE else escaped(value)}"


def select(files: Sequence[FileStatus], conditions: str) -> list[FileStatus]:
    """Keeps the files whose folders meet all the conditions, such as `year>=2020,region=EU|US`."""
    kept = [(file, {folded(key): value for key, value in values_in(file.url).items()}) for file in files]
    keys = {key for _, values in kept for key in values}
    for condition in conditions.split(","):
        if not (found := _CONDITION.fullmatch(condition)):
            raise Error(f"--partitions takes conditions such as 'year>=2020,region=EU|US', not {condition!r}")
        if (key := folded(found[1])) not in keys:
            raise Error(
                f"the input has no folders named {found[1]}=...; its keys are: {', '.join(sorted(keys)) or 'none'}"
            )
        wanted = [None if each == NULL_VALUE else unescaped(each) for each in found[3].split("|")]
        join = all if found[2] == "!=" else any
        kept = [
            (file, values)
            for file, values in kept
            if join(_holds(values.get(key), found[2], each) for each in wanted)
        ]
    if not kept:
        raise Error(f"no partition of the input meets --partitions {conditions!r}")
    return [file for file, _ in kept]


def _holds(value: str | None, relation: str, wanted: str | None) -> bool:
    if value is None or wanted is None:
        return relation in ("=", "!=") and _RELATIONS[relation](value, wanted)
    if _NUMBER.fullmatch(value) and _NUMBER.fullmatch(wanted):
        from decimal import Decimal

        return _RELATIONS[relation](Decimal(value), Decimal(wanted))
    return _RELATIONS[relation](value, wanted)
