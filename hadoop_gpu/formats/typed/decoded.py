"""Decodes the wanted columns of a Parquet, ORC or Avro file on the host, into buffers that a device can take."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from hadoop_gpu.columns import arrow
from hadoop_gpu.devices.base import Reader
from hadoop_gpu.errors import Error, StartAgain
from hadoop_gpu.formats.pieces import Decoded, Piece, Source
from hadoop_gpu.formats.tables import binary
from hadoop_gpu.formats.tables.arrow_files import ArrowFile
from hadoop_gpu.formats.typed import misfits
from hadoop_gpu.formats.typed.description import DECLARED, UNSEEN, ColumnSpec, TableSpec
from hadoop_gpu.kernels import datatypes, dates
from hadoop_gpu.kernels.datatypes import DATE, INSTANT, MEMBER, STRUCT, TIMESTAMP, VOID

_MOST_BATCH_BYTES, _USUAL_VALUE_BYTES = 32 << 20, 16


def types_in(file: ArrowFile) -> list[tuple[str, str]]:
    """Lists its columns and their structs' members. A type that a table cannot hold is ""."""

    def inside(name: str, kind: Any) -> Iterator[tuple[str, str]]:
        yield name, arrow.table_type(kind)
        for member in kind if pa.types.is_struct(kind) else ():
            yield from inside(name + MEMBER + member.name, member.type)

    return [each for field in file.schema for each in inside(field.name, field.type)]


def pieces_of(file: ArrowFile, group: int, table: TableSpec, size: int) -> Iterator[Piece]:
    names = [name for name, _ in types_in(file)]
    misfits.require_known(file.name, types_in(file), table)
    places = {
        column: misfits.place_in(file.name, column.name, names, table.names) for column in table.columns
    }
    wanted = {column: names[place] for column, place in places.items() if place is not None}
    if table.names and not any(datatypes.places_of(name, table.names) for name in names):
        raise Error(f"{file.name} has none of the table's columns: {', '.join(table.names[:30])}")
    outermost = list(dict.fromkeys(name.partition(MEMBER)[0] for name in wanted.values()))
    rows, done = max(min(size, _MOST_BATCH_BYTES) // (_USUAL_VALUE_BYTES * max(len(wanted), 1)), 1), 0
    for batch in file.batches(rows, [group], outermost):
        arrays = {
            name: values for each in outermost for name, values in arrow.flattened(batch.column(each), each)
        }
        parts = [each for column, name in wanted.items() for each in _buffers(file, arrays[name], column)]
        lengths = [part.nbytes + -part.nbytes % 8 for part in parts]
        starts = np.cumsum([0, *lengths]).tolist()
        bounds = tuple((start, start + part.nbytes) for start, part in zip(starts, parts, strict=False))
        place = file.place_of(group, done)
        read = binary.joined([*lengths, 8], [*map(_reader_of, parts), _reader_of(np.zeros(0, np.uint8))])
        decoded = Decoded(len(batch), tuple(column.name for column in wanted), bounds, place)
        yield Piece(Source(file.name), None, starts[-1] + 8, read, decoded=decoded)
        done += len(batch)


def _reader_of(part: np.ndarray) -> Reader:
    """Past the array's end it leaves the bytes as they are."""
    whole = part.reshape(-1).view(np.uint8)

    def read(at: int, view: memoryview) -> None:
        some = whole[at : at + len(view)]
        np.frombuffer(view, np.uint8)[: len(some)] = some

    return read


def _buffers(file: ArrowFile, array: Any, column: ColumnSpec) -> list[np.ndarray]:
    own, label = arrow.table_type(array.type), f"{file.name}: column {column.label}"
    if array.null_count == len(array):
        return arrow.buffers_of(pa.nulls(len(array), arrow.arrow_type(column.type)), column.type)
    if own == column.type == STRUCT:
        return [
            arrow.buffers_of(array.is_valid(), datatypes.BOOLEAN)[1].astype(np.uint8),
            np.zeros(len(array), np.int64),
        ]
    wider = own and datatypes.common_type(VOID if column.origin == UNSEEN else column.type, own)
    wider = TIMESTAMP if (own, column.type) == (DATE, TIMESTAMP) else wider
    if column.origin != DECLARED and (wider != column.type or column.origin == UNSEEN):
        message = (
            f"{label} is {array.type}, but {column.type} in other files; choose one type, as with "
            f"{column.flag_for(datatypes.STRING)}"
        )
        raise StartAgain(message, {misfits.type_fact(column.name, own): file.name})
    try:
        array = arrow.spelled_uuids(array) if arrow.is_uuid(array.type) else array
        array = array.storage if isinstance(array, pa.ExtensionArray) else array
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        cuts_nanoseconds = column.origin == DECLARED and own == column.type and TIMESTAMP in own
        array = array.cast(arrow.arrow_type(column.type), safe=not cuts_nanoseconds)
        array.validate(full=datatypes.STRING in column.type)
    except pa.ArrowException as error:
        choices = {
            datatypes.BIGINT: "decimal(20,0)",
            datatypes.STRING: datatypes.BINARY,
            TIMESTAMP: TIMESTAMP,
            INSTANT: "timestamptz",
        }
        remedy = column.flag_for(
            choices.get(own, datatypes.STRING) if own == column.type else datatypes.STRING
        )
        effect = " to cut it to microseconds" * (own == column.type and TIMESTAMP in own)
        raise Error(f"{label} does not fit {column.type} ({error}); pass {remedy}{effect}") from None
    parts = arrow.buffers_of(array, column.type)
    if (item := datatypes.item_of(column.type) or column.type) in (DATE, TIMESTAMP, INSTANT):
        valid, values = parts[-2], parts[-1].reshape(-1)
        values, unit = values[valid != 0] if len(valid) else values, 1 if item == DATE else dates.DAY
        if (
            len(values)
            and not dates.FIRST_DAY <= values.min() // unit <= values.max() // unit <= dates.LAST_DAY
        ):
            raise Error(
                f"{label} has a date outside Python's years 1 to 9999; to read its number, pass "
                f"{column.flag_for(datatypes.BIGINT)}"
            )
    return parts
