"""Reads a piece on the device as batches of a table's typed columns."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence

import numpy as np

from hadoop_gpu.columns import arrays, buffers, lists, strings
from hadoop_gpu.columns.batch import Batch, Column
from hadoop_gpu.columns.block import Stored, download_column, upload_column
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.columns.types import BYTES, INT
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.errors import Error, StartAgain
from hadoop_gpu.formats.bad_records import BadRecord, in_text
from hadoop_gpu.formats.parquet.layout import Declined
from hadoop_gpu.formats.pieces import Decoded, Piece
from hadoop_gpu.formats.readers import Parsed, Reader
from hadoop_gpu.formats.tables import dialect, joining, not_data
from hadoop_gpu.formats.tables.cells import decoded
from hadoop_gpu.formats.tables.spellings import has_two_readings
from hadoop_gpu.formats.typed import conversion, delimited_cells, folders, json_cells, misfits
from hadoop_gpu.formats.typed.conversion import Misfits
from hadoop_gpu.formats.typed.description import (
    CELLS_FACT,
    DECLARED,
    DELIMITED,
    FOLDER,
    HIVE,
    JSON,
    PAGES,
    UNSEEN,
    ColumnSpec,
    TableSpec,
)
from hadoop_gpu.formats.typed.located import BARE, BLANK, GOOD, MALFORMED, MISFIT, NOT_DATA, Located, Table
from hadoop_gpu.kernels import datatypes

# What a cell takes while it is read.
_CELL_BYTES = 36
PART = re.compile(r"\bpart-\d{5}[^/]*$")
_MOST_REPORTED_CELLS, _LONGEST_REPORTED = 200, 400


def kernels(table: TableSpec, device_kind: str = "cpu") -> list[Kernel]:
    own = [kernel for column in table.columns for kernel in conversion.kernels(column)]
    of_text: dict[str, list[Kernel]] = {
        JSON: [json_cells.locate],
        DELIMITED: [delimited_cells.locate, *joining.KERNELS, not_data.mark_copies],
    }
    found = [kernel for kind in table.formats for kernel in of_text.get(kind, [])]
    has_text = bool(found) or any(FOLDER in dict(column.spellings) for column in table.columns)
    if PAGES in table.formats:
        from hadoop_gpu.formats.parquet import decoding

        found += decoding.kernels(device_kind)
    has_lists = any(datatypes.item_of(column.type) for column in table.columns)
    return [*found, *own * has_text, *lists.KERNELS * has_lists, *strings.kernels(), *arrays.VALIDITY_KERNELS]


def reader_of(piece: Piece, data: Array, table: TableSpec) -> Reader:
    return _Decoded(piece, data, table) if piece.decoded else TextTable(piece, data, table)


def _as_batch(piece: Piece, device: Device, table: TableSpec, found: dict[str, Column], count: int) -> Batch:
    """Adds the columns that the file lacks: from the names of its folders, or else as nulls."""
    values = folders.values_in(piece.source.name)
    for column in (column for column in table.columns if column.name not in found):
        places = datatypes.places_of(column.name, list(values))
        if (value := list(values.values())[places[-1]] if places else None) is not None:
            found[column.name] = _from_folder(piece, device, column, value).take(
                device.zeros(count, np.int32)
            )
        else:
            cells = device.zeros((count, datatypes.words_of(column.type)), np.int64)
            found[column.name] = Column(storage_of(column.type), cells, (), device.zeros(count, np.uint8))
    # A job that only counts rows reads no column, and a batch must have one.
    return Batch(
        {each.name: found[each.name] for each in table.columns} or {"": Column.empty(device, INT, count)}
    )


def _from_folder(piece: Piece, device: Device, column: ColumnSpec, value: str) -> Column:
    text = upload_column(device, [Stored.of_bytes([value.encode(errors="surrogateescape")])])
    cells, notes = (
        Located(text.owners[0], text.cells, device.from_host(np.array([BARE], np.uint8))),
        device.zeros(2, np.int64),
    )
    converted = conversion.convert(cells, column, FOLDER, Misfits(device.zeros(1, np.int32), 1, notes))
    if notes.item(0):
        raise Error(
            f"{piece.source.name}: in the name of its folder, {misfits.reason(column, value, FOLDER)}"
        )
    converted.valid = converted.valid if notes.item(1) else None
    return converted


class _Decoded(Reader):
    def __init__(self, piece: Piece, data: Array, table: TableSpec) -> None:
        assert piece.decoded
        self._piece, self._data, self._table, self._rows = piece, data, table, piece.decoded
        self.count = self._rows.count

    def batches(self, budget: int, skips: bool) -> Iterator[tuple[Parsed, range]]:
        for found, rows in self._columns(budget):
            self._latest = _as_batch(self._piece, self._data.device, self._table, found, len(rows)), rows
            yield Parsed(self._latest[0]), rows

    def _columns(self, budget: int) -> Iterator[tuple[dict[str, Column], range]]:
        ready, done = self._assembled(self._rows, self._data), 0
        if not self._rows.pages:
            yield ready, range(self.count)
            return
        with contextlib.suppress(Declined):
            for found, rows in self._rows.pages.decode(self._data, self.count, budget):
                yield found | {name: each.part(rows.start, rows.stop) for name, each in ready.items()}, rows
                done = rows.stop
            return
        for piece in self._rows.pages.by_pyarrow(range(done, self.count)):
            assert piece.decoded
            data = self._data.device.loaded(piece.read, piece.size)
            yield self._assembled(piece.decoded, data), range(done, done + piece.decoded.count)
            done += piece.decoded.count

    def _assembled(self, rows: Decoded, data: Array) -> dict[str, Column]:
        parts = itertools.starmap(data.part, rows.buffers)
        types = {column.name: column.type for column in self._table.columns}
        found = {name: buffers.assemble(parts, types[name]) for name in rows.names}
        for column in found.values():  # Emitted text is not copied if it lies in the batch's one owner.
            column.owners = tuple(data if each.owner is data.owner else each for each in column.owners)
        return found

    def bad(self, index: int) -> BadRecord:
        """Takes a row of the latest batch."""
        from hadoop_gpu.columns.arrow import to_python

        batch, rows = self._latest
        row = batch.part(index - rows.start, index - rows.start + 1)
        shown = [
            (each, to_python(row[each.name], each.type)[0])
            for each in self._table.columns
            if each.type != datatypes.STRUCT
        ]
        text = ", ".join(f"{each.label}={value}" for each, value in shown)
        return BadRecord(self._piece.source, index, text.encode(), self._rows.place(index))


class TextTable(Reader):
    def __init__(self, piece: Piece, text: Array, table: TableSpec) -> None:
        self._piece, self._table, self._dialect = piece, table, piece.source.dialect or dialect.NO_COLUMNS
        self.records = joining.table_records(piece, text, self._dialect)
        self.count, self._source = len(self.records), self._dialect.delimiter
        in_folders = list(folders.values_in(piece.source.name))
        if self._source == JSON:
            self._own = [
                each
                for each in table.columns
                if each.name in table.names or not datatypes.places_of(each.name, in_folders)
            ]
        else:
            names = self._dialect.choice.names or table.names[: table.width]
            misfits.require_known(piece.source.name, ((name, datatypes.VOID) for name in names), table)
            self._cells = {
                each.name: misfits.place_in(piece.source.name, each.name, names, table.names)
                for each in table.columns
            }
            self._own = [each for each in table.columns if self._cells[each.name] is not None]

    def batches(self, budget: int, skips: bool) -> Iterator[tuple[Parsed, range | np.ndarray]]:
        device, step = (
            self.records.text.device,
            max(budget // (_CELL_BYTES * max(len(self._table.columns), 1)), 1),
        )
        for first in range(0, self.count, step):
            count = min(step, self.count - first)
            states, notes = device.zeros(count, np.int32), device.zeros(MISFIT + len(self._own), np.int64)
            located = self._locate(first, count, states, notes)
            found = {
                column.name: conversion.convert(cells, column, self._source, Misfits(states, state, notes))
                for state, (column, cells) in enumerate(zip(self._own, located, strict=True), MISFIT)
            }
            has_others, *has_nulls = notes.to_host().tolist()
            for column, is_nullable in zip(found.values(), has_nulls[MISFIT - 1 :], strict=True):
                column.valid = column.valid if is_nullable else None
            batch = _as_batch(self._piece, device, self._table, found, count)
            if not has_others:
                yield Parsed(batch), range(first, first + count)
                continue
            good, unreadable = self._sort_out(first, states.to_host(), located, skips)
            yield Parsed(batch.take(device.from_host(good)), unreadable), first + good

    def bad(self, index: int) -> BadRecord:
        return in_text(self._piece, self.records, index)

    def _locate(self, first: int, count: int, states: Array, notes: Array) -> list[Located]:
        records = self.records.part(first, first + count)
        text, starts, ends = records.arrays
        device, form, cells = text.device, self._dialect, Table.of_nulls(text, len(self._own), count)
        given = text, text.address, starts, ends, count
        if self._source == JSON:
            keys, names = map(
                device.from_host, json_cells.key_table([each[:2] for each in self._own], self._table.names)
            )
            wanted = keys, len(self._own), names, self._table.is_copied
            device.launch(json_cells.locate, count, *given, *wanted, *cells, states, notes)
        else:
            not_data.mark(records, form, states, NOT_DATA, notes)
            places = np.full(max(form.choice.cells, 1), -1, np.int32)
            places[[self._cells[each.name] or 0 for each in self._own]] = range(len(self._own))
            # A spreadsheet leaves rows of empty cells, but in the parts that a job has written they are data.
            keeps_empty_rows = self._table.keeps_empty_rows or bool(PART.search(self._piece.source.name))
            switches = (
                form.is_padded * delimited_cells.IS_PADDED
                | keeps_empty_rows * delimited_cells.KEEPS_EMPTY_ROWS
            )
            switches |= (form.delimiter == HIVE and form.quotes == "text") * delimited_cells.IS_HIVES
            signs = ord(form.delimiter), form.quote, form.escape, switches
            device.launch(
                delimited_cells.locate,
                count,
                *given,
                device.from_host(places),
                form.choice.cells,
                *signs,
                *cells,
                states,
                notes,
            )
        return [cells.column(text, place, count) for place in range(len(self._own))]

    def _sort_out(
        self, first: int, states: np.ndarray, located: Sequence[Located], skips: bool
    ) -> tuple[np.ndarray, int]:
        """Returns the good rows, and how many are skipped. It raises for a row that cannot be."""
        for place in np.unique(states[states >= MISFIT] - MISFIT).tolist():
            self._ask_for_wider_type(
                first, np.flatnonzero(states == MISFIT + place), self._own[place], located[place]
            )
        if self._source == JSON and self._table.is_copied:
            self._ask_for_new_keys(first + np.flatnonzero(states == MALFORMED))
        bad = np.flatnonzero(states > BLANK)
        suspects = (
            bad[:1]
            if not skips
            else not_data.unfit_to_skip(self.records, self._dialect, first + bad[states[bad] == MALFORMED])
            - first
        )
        for row in suspects.tolist():
            if (place := int(states[row]) - MISFIT) >= 0:
                raise self._misfit(first, row, self._own[place], located[place])
            raise self._not_a_row(first + row, int(states[row]))
        if skips and self._dialect.choice.names:
            not_data.require_header_order(self._piece, self.records, self._dialect, first + bad)
        return np.flatnonzero(states == GOOD), len(bad)

    def _ask_for_new_keys(self, rows: np.ndarray) -> None:
        lines = (decoded(self.bad(row).text, "") for row in rows.tolist())
        found = filter(None, (misfits.facts_of_new_keys(line, self._table) for line in lines))
        if facts := {
            name: value
            for own in itertools.islice(found, _MOST_REPORTED_CELLS)
            for name, value in own.items()
        }:
            raise StartAgain(f"{self._piece.source.name} has keys that the samples lacked", facts)

    def _ask_for_wider_type(self, first: int, rows: np.ndarray, column: ColumnSpec, cells: Located) -> None:
        """Starts the job again if an integer column has met a fraction, or a column of nulls its first values."""
        device, item = cells.text.device, datatypes.item_of(column.type)
        if column.origin == DECLARED or (
            column.origin != UNSEEN and (item or column.type) != datatypes.BIGINT
        ):
            return
        facts = {}
        if column.origin != UNSEEN:
            wider = column._replace(
                type=column.type.replace(datatypes.BIGINT, datatypes.DOUBLE),
                spellings=tuple((mark, each._replace(is_dressed=False)) for mark, each in column.spellings),
            )
            found = Misfits(states := device.zeros(len(rows), np.int32), 1, device.zeros(2, np.int64))
            conversion.convert(cells.take(rows), wider, self._source, found)
            if not len(rows := rows[states.to_host() == GOOD]):
                return
            facts[misfits.type_fact(column.name, wider.type)] = self._piece.source.name
        some = cells.take(rows[:_MOST_REPORTED_CELLS])
        texts = download_column(Column(BYTES, some.views, (cells.text,))).to_numpy()
        affix = column.spelling(self._source).affix  # Conversion has taken it off.
        shown = [
            (decoded(text[:_LONGEST_REPORTED], "") + affix, mark != BARE)
            for text, mark in zip(texts, some.marks.to_host().tolist(), strict=True)
        ]
        # Inference decides whether the point of `1.234` marks decimals, as it would have in a sample.
        if not facts or (self._source == ";" and all(has_two_readings(text.strip()) for text, _ in shown)):
            facts[CELLS_FACT + json.dumps([column.name, self._source, column.type])] = json.dumps(shown)
        bad = self._misfit(first, int(rows[0]), column, cells)
        bad.facts = facts
        raise bad

    def _misfit(self, first: int, row: int, column: ColumnSpec, cells: Located) -> BadRecord:
        bad = self.bad(first + row)
        address, size = cells.views.part(row, row + 1).to_host()[0].tolist()
        self._piece.read(address - self.records.text.address, memoryview(cell := bytearray(size)))
        bad.reason = misfits.reason(column, decoded(bytes(cell), ""), self._source)
        return bad

    def _not_a_row(self, index: int, state: int) -> BadRecord:
        bad = self.bad(index)
        line = decoded(bad.text, "")
        if state == NOT_DATA:
            bad.reason = next(each.reason for each in self._dialect.not_data if each.matches(line))
        elif self._source == JSON:
            bad.reason = misfits.not_json(line)
        else:
            found, wanted = len(self._dialect.split(line)), self._dialect.choice.cells
            bad.reason = (
                f"expected {wanted} cells but found {found}"
                if found != wanted
                else "its quotes do not enclose whole cells"
            )
            not_data.note_quotes(bad, self._dialect)
        return bad
