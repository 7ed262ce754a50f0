"""Says which columns the kernels can decode, and how each one's values become its type's cells."""

import json
from typing import Any

import pyarrow as pa

from hadoop_gpu.columns import arrow
from hadoop_gpu.formats.parquet import layout
from hadoop_gpu.formats.typed.description import DECLARED, UNSEEN, ColumnSpec
from hadoop_gpu.kernels import datatypes, dates
from hadoop_gpu.kernels.datatypes import BIGINT, BINARY, BOOLEAN, DATE, DOUBLE, INSTANT, STRING, TIMESTAMP

_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}
_UNITS = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_LEAST, _MOST = -(2**63), 2**63 - 1


def conversion(stored: Any, kind: Any, column: ColumnSpec) -> list[int] | None:
    """Takes a column's description in the file and its Arrow type. Returns its row in the table of columns."""
    if column.origin == UNSEEN or stored.max_repetition_level or stored.max_definition_level > 1:
        return None
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if isinstance(kind, pa.BaseExtensionType) or not (fields := _fields(stored, kind, column)):
        return None
    row = [0] * layout.COLUMN_FIELDS
    usual = {
        layout.WIDTH: _WIDTHS.get(stored.physical_type, 0),
        layout.WORDS: datatypes.words_of(column.type),
        layout.IS_OPTIONAL: stored.max_definition_level,
        layout.LOWEST: _LEAST,
        layout.HIGHEST: _MOST,
        layout.FACTOR: 1,
    }
    for field, value in (usual | fields).items():
        row[field] = value
    return row


def _fields(stored: Any, kind: Any, column: ColumnSpec) -> dict[int, int] | None:
    own, physical = arrow.table_type(kind), stored.physical_type
    if physical == "BYTE_ARRAY" and {own, column.type} <= {STRING, BINARY}:
        fits = own == column.type or column.origin == DECLARED
        return {layout.FORM: layout.TEXT if column.type == STRING else layout.BYTES} if fits else None
    if datatypes.is_decimal(own) and datatypes.is_decimal(column.type):
        return _decimal(stored, own, column.type)
    if own == DATE and column.type in (DATE, TIMESTAMP) and physical == "INT32":
        factor = 1 if column.type == DATE else dates.DAY
        return _between(layout.SIGNED, dates.FIRST_DAY, dates.LAST_DAY) | {layout.FACTOR: factor}
    if own != column.type:
        return None
    if own in (TIMESTAMP, INSTANT):
        return _time(stored, kind.unit, column.origin == DECLARED)
    if own == BIGINT and physical in ("INT32", "INT64"):
        if pa.types.is_signed_integer(kind):
            return _between(layout.SIGNED, -(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1)
        return _between(
            layout.UNSIGNED if physical == "INT32" else layout.SIGNED, 0, min(2**kind.bit_width - 1, _MOST)
        )
    forms = {
        (DOUBLE, "FLOAT"): layout.FLOAT32,
        (DOUBLE, "DOUBLE"): layout.SIGNED,
        (BOOLEAN, "BOOLEAN"): layout.BIT,
    }
    return {layout.FORM: forms[own, physical]} if (own, physical) in forms else None


def _between(form: int, lowest: int, highest: int) -> dict[int, int]:
    return {layout.FORM: form, layout.LOWEST: lowest, layout.HIGHEST: highest}


def _decimal(stored: Any, own: str, wanted: str) -> dict[int, int] | None:
    (precision, scale), (room, wanted_scale) = datatypes.digits_of(own), datatypes.digits_of(wanted)
    if not (scale == wanted_scale == stored.scale and precision <= room):
        return None
    if stored.physical_type in ("INT32", "INT64"):
        fields = {layout.FORM: layout.SIGNED}
    elif stored.physical_type == "FIXED_LEN_BYTE_ARRAY" and 1 <= stored.length <= 16:
        fields = {layout.FORM: layout.BIG_ENDIAN, layout.WIDTH: stored.length}
    else:
        return None
    if precision > datatypes.DIGITS_IN_WORD:
        return fields | {layout.IS_WIDE: 1} if own == wanted else None
    return fields | {layout.LOWEST: 1 - 10**precision, layout.HIGHEST: 10**precision - 1}


def _time(stored: Any, unit: str, may_cut: bool) -> dict[int, int] | None:
    first, last = dates.FIRST_DAY * dates.DAY, (dates.LAST_DAY + 1) * dates.DAY - 1
    if stored.physical_type == "INT96" and unit == "us":
        return _between(layout.INT96, first, last) | {layout.WIDTH: 12}
    if stored.physical_type != "INT64" or json.loads(stored.logical_type.to_json()).get(
        "timeUnit", ""
    ) != _UNITS.get(unit):
        return None
    if unit == "ns":
        return {layout.FORM: layout.CUT_NANOSECONDS if may_cut else layout.NANOSECONDS}
    factor = 1000 if unit == "ms" else 1
    return _between(layout.SIGNED, first // factor, last // factor) | {layout.FACTOR: factor}
