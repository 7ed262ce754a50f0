"""How a table's types are stored in columns, and how they are written in a schema."""

import re

from hadoop_gpu.columns.types import BYTES, FLOAT, INT, INT128, Type
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import (
    BIGINT,
    BINARY,
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    STRING,
    TIMESTAMP,
    Field,
    Fields,
)

_NAMES = {
    **{name: name for name in (BOOLEAN, BIGINT, DOUBLE, STRING, BINARY, DATE, TIMESTAMP, INSTANT)},
    **dict.fromkeys(("tinyint", "smallint", "int", "integer", "long"), BIGINT),
    **dict.fromkeys(("float", "real", "double precision"), DOUBLE),
    **dict.fromkeys(("varchar", "char"), STRING),
    "timestamptz": INSTANT,
    "timestamp_ntz": TIMESTAMP,
}
_COLUMN = r"\s*(?:`((?:[^`]|``)+)`|([^\s:,`]++))\s*+:?+\s*+(.+?)\s*"
_HOW = "Write it as in --schema 'id bigint, `Unit price` decimal(10,2), tags array<string>'"


def storage_of(type: str) -> Type:
    """A date is its days from 1970, a time its microseconds, and a decimal its digits without the point."""
    if datatypes.is_viewed(type):
        return BYTES
    return FLOAT if type == datatypes.DOUBLE else INT128 if datatypes.words_of(type) == 2 else INT


def spell_column(name: str, type: str) -> str:
    name = datatypes.label_of(name)
    return f"{name if re.fullmatch(r'[A-Za-z0-9_.]+', name) else '`' + name.replace('`', '``') + '`'} {type}"


def parse_schema(text: str) -> Fields:
    """A struct's members follow it."""
    fields: list[Field] = []
    for column in _at_commas(text):
        if not (found := re.fullmatch(_COLUMN, column, re.DOTALL)):
            raise Error(f"the schema's column {column.strip()!r} needs a name and a type. {_HOW}")
        name = found[2] or found[1].replace("``", "`")
        if members := re.fullmatch(r"struct\s*<(.*)>", found[3], re.IGNORECASE | re.DOTALL):
            inner = [
                each._replace(name=name + datatypes.MEMBER + each.name) for each in parse_schema(members[1])
            ]
            fields += [Field(name, datatypes.STRUCT), *inner]
        else:
            fields.append(Field(name, _parse_type(" ".join(found[3].lower().split()))))
    if len({field.name for field in fields}) < len(fields):
        raise Error(f"the schema names a column twice: {text[:200]!r}")
    return tuple(fields)


def _at_commas(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and backticks."""
    parts, depth = [""], 0
    for token in re.findall(r"`[^`]*`|.", text, re.DOTALL):
        depth += (token in "(<") - (token in ")>")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part for part in parts if part.strip()]


def _parse_type(text: str) -> str:
    if found := re.fullmatch(r"(?:decimal|numeric) ?(?:\( ?(\d{1,3}) ?(?:, ?(\d{1,3}) ?)?\))?", text):
        precision, scale = int(found[1] or 10), int(found[2] or 0)
        if not max(scale, 1) <= precision <= datatypes.MOST_DIGITS:
            raise Error(f"{text} is not a type: a decimal has 1 to 38 digits, and no more places than digits")
        return datatypes.decimal(precision, scale)
    if found := re.fullmatch(r"array ?< ?([^<>]+?) ?>", text):
        return datatypes.array_of(_parse_type(found[1]))
    if type := _NAMES.get(re.sub(r"(?<=char) ?\(\d+\)$", "", text)):
        return type
    known = (
        "boolean, bigint, double, decimal(p,s), string, binary, date, timestamp, timestamptz, array<...> of "
        "one of those, and struct<name:type,...>"
    )
    raise Error(f"{text[:80]!r} is not a type that a Table has; they are {known}. {_HOW}")
