"""Makes pieces of a Parquet, ORC or Avro file. What the device cannot decode, the host does, into buffers for it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hadoop_gpu.columns import arrow
from hadoop_gpu.devices.base import memory_reader
from hadoop_gpu.errors import Error, StartAgain
from hadoop_gpu.formats.pieces import Decoded, Piece, Source, in_memory
from hadoop_gpu.formats.tables import binary
from hadoop_gpu.formats.tables.arrow_files import ArrowFile, ParquetFile
from hadoop_gpu.formats.typed import misfits
from hadoop_gpu.formats.typed.description import DECLARED, PAGES, UNSEEN, ColumnSpec, TableSpec
from hadoop_gpu.kernels import datatypes, dates
from hadoop_gpu.kernels.datatypes import DATE, INSTANT, MEMBER, STRUCT, TIMESTAMP, VOID
from hadoop_gpu.storage import Split

_MOST_BATCH_BYTES, _USUAL_VALUE_BYTES = 32 << 20, 16
_ALL_ROWS = range(1 << 62)


def types_in(file: ArrowFile) -> list[tuple[str, str]]:
    """Lists its columns and their structs' members. A type that a table cannot hold is ""."""

    def inside(name: str, kind: Any) -> Iterator[tuple[str, str]]:
        yield name, arrow.table_type(kind)
        for member in kind if pa.types.is_struct(kind) else ():
            yield from inside(name + MEMBER + member.name, member.type)

    return [each for field in file.schema for each in inside(field.name, field.type)]


class Wanted(NamedTuple):
    """The columns that a job takes from one file."""

    file: ArrowFile
    table: TableSpec
    # The file's name for each one that it has.
    names: dict[ColumnSpec, str]
    # About how many bytes a piece should have.
    size: int

    def without(self, columns: Collection[ColumnSpec]) -> "Wanted":
        return self._replace(names={each: name for each, name in self.names.items() if each not in columns})

    def pieces(self, groups: Sequence[int], rows: range = _ALL_ROWS, step: int = 0) -> Iterator[Piece]:
        """Takes consecutive groups, and gives those of their rows, up to `step` at a time."""
        outermost = list(dict.fromkeys(name.partition(MEMBER)[0] for name in self.names.values()))
        step = step or max(
            min(self.size, _MOST_BATCH_BYTES) // (_USUAL_VALUE_BYTES * max(len(self.names), 1)), 1
        )
        done = 0
        for batch in self.file.batches(step, groups, outermost):
            first, stop = max(done, rows.start), min(done + len(batch), rows.stop)
            if first < stop:
                yield self._piece(
                    batch.slice(first - done, stop - first), outermost, self.file.place_of(groups[0], first)
                )
            if (done := done + len(batch)) >= rows.stop:
                return

    def _piece(self, batch: Any, outermost: list[str], place: Callable[[int], str]) -> Piece:
        arrays = {
            name: values for each in outermost for name, values in arrow.flattened(batch.column(each), each)
        }
        parts = [
            each for column, name in self.names.items() for each in _buffers(self.file, arrays[name], column)
        ]
        lengths = [part.nbytes + -part.nbytes % 8 for part in parts]
        starts = np.cumsum([0, *lengths]).tolist()
        bounds = tuple((start, start + part.nbytes) for start, part in zip(starts, parts, strict=False))
        read = binary.joined(
            [*lengths, 8], [*map(memory_reader, parts), memory_reader(np.zeros(0, np.uint8))]
        )
        decoded = Decoded(len(batch), tuple(column.name for column in self.names), bounds, place)
        return Piece(Source(self.file.name), None, starts[-1] + 8, read, decoded=decoded)


def pieces_of(file: ArrowFile, split: Split, table: TableSpec, size: int) -> Iterator[Piece]:
    if not (groups := file.owned(split.start, split.length)):
        return
    wanted = Wanted(file, table, _names_in(file, table), size)
    if PAGES in table.formats and isinstance(file, ParquetFile):
        from hadoop_gpu.formats.parquet import planning

        yield from planning.pieces_of(wanted, groups)
    else:
        yield from (later(file, wanted.pieces([group])) for group in groups)


def later(file: ArrowFile, pieces: Iterator[Piece], held_bytes: int = 0) -> Piece:
    """Stands for pieces that a host thread will make, while it holds so many bytes."""
    return in_memory(Source(file.name), None, b"")._replace(size=held_bytes, pending=pieces)


def _names_in(file: ArrowFile, table: TableSpec) -> dict[ColumnSpec, str]:
    misfits.require_known(file.name, types := types_in(file), table)
    names = [name for name, _ in types]
    places = {
        column: misfits.place_in(file.name, column.name, names, table.names) for column in table.columns
    }
    if table.names and not any(datatypes.places_of(name, table.names) for name in names):
        raise Error(f"{file.name} has none of the table's columns: {', '.join(table.names[:30])}")
    return {column: names[place] for column, place in places.items() if place is not None}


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
