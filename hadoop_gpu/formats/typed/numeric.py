"""Reads JSON lines for `Rows` and K-means: as a table's typed columns, whose numbers are then put side by side."""

import itertools
import json
import math
from collections import Counter

import numpy as np

from hadoop_gpu.columns import lists, strings
from hadoop_gpu.columns.batch import ID, RECORD, Batch, Column
from hadoop_gpu.columns.types import FLOAT, Type
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.formats.bad_records import BadRecord
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.formats.readers import Parsed, Reader
from hadoop_gpu.formats.tables import columns, dialect
from hadoop_gpu.formats.typed import reading
from hadoop_gpu.formats.typed.description import DECLARED, INFERRED, JSON, ColumnSpec, TableSpec
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import DOUBLE, MEMBER, STRING, STRUCT
from hadoop_gpu.kernels.language import Bytes, Float64s, Int64s, first_thread, thread_count
from hadoop_gpu.settings import Settings

_SAMPLE_ROWS = 100


def detect(name: str, head: bytes, settings: Settings) -> dialect.Dialect:
    """Each item of a list counts as a column. `json_cells` has each column's key, and its list's length or 0."""
    lengths, texts = dict[str, Counter[int]](), Counter[str]()

    def note(key: str, value: object) -> None:
        if isinstance(value, dict):
            for member, inner in value.items():
                note(key + MEMBER * bool(key) + member, inner)
        elif value is not None:
            items = value if isinstance(value, list) else [value]
            lengths.setdefault(key, Counter())[len(items) * isinstance(value, list)] += 1
            texts[key] += (
                1
                if not items or any(type(item) not in (int, float) for item in items if item is not None)
                else -1
            )

    for line in itertools.islice(dialect.lines_of(head, 0, settings._replace(quotes="text")), _SAMPLE_ROWS):
        try:
            note("", json.loads(line.text))
        except (ValueError, RecursionError):
            continue
    usual = {key: found.most_common(1)[0][0] * (texts[key] <= 0) for key, found in lengths.items()}
    cells = [(key, length, item) for key, length in usual.items() for item in range(length or 1)]
    names = tuple(datatypes.label_of(key) + f"[{item}]" * bool(length) for key, length, item in cells)
    numeric = [place for place, (key, _, _) in enumerate(cells) if texts[key] <= 0]
    choice = columns.choose(name, settings, names, len(names), numeric)
    return dialect.NO_COLUMNS._replace(delimiter=JSON, quotes="text", choice=choice, json_cells=tuple(cells))


def kernels() -> list[Kernel]:
    wanted = tuple(ColumnSpec("", type, INFERRED) for type in (STRUCT, STRING, datatypes.array_of(DOUBLE)))
    return [*reading.kernels(TableSpec(wanted, (), formats=(JSON,))), _place, _find_gaps]


class JsonRows(Reader):
    def __init__(self, piece: Piece, text: Array, rounds: bool, has_ids: bool) -> None:
        assert piece.source.dialect
        self._choice, cells = piece.source.dialect.choice, piece.source.dialect.json_cells
        self._cells, self._has_ids = [cells[column] for column in self._choice.columns], has_ids
        self._id = None if self._choice.id_column is None or not has_ids else cells[self._choice.id_column][0]
        types = {key: datatypes.array_of(DOUBLE) if length else DOUBLE for key, length, _ in self._cells}
        types |= {} if self._id is None else {self._id: STRING}
        structs = {
            MEMBER.join(key.split(MEMBER)[:depth]): STRUCT
            for key in types
            for depth in range(1, key.count(MEMBER) + 1)
        }
        wanted = tuple(
            ColumnSpec(key, type, DECLARED if rounds else INFERRED) for key, type in (structs | types).items()
        )
        self._table = reading.TextTable(
            piece, text, TableSpec(wanted, (*structs, *dict.fromkeys(key for key, _, _ in cells)))
        )
        self.count, self._rounds = self._table.count, rounds

    def batches(self, budget: int, skips: bool) -> "itertools.starmap[tuple[Parsed, np.ndarray]]":
        def as_rows(parsed: Parsed, numbers: range | np.ndarray) -> tuple[Parsed, np.ndarray]:
            rows, numbers = self._side_by_side(parsed.batch), np.asarray(numbers)
            device, is_bad = rows.device, rows.device.zeros(len(rows), np.uint8)
            device.launch(_find_gaps, len(rows), rows.cells, len(rows), len(self._cells), is_bad)
            good = np.flatnonzero(is_bad.to_host() == 0)
            if len(good) < len(rows) and not skips:
                bad = self.bad(int(numbers[is_bad.to_host().argmax()]))
                bad.reason = "a chosen value is missing, null, not finite, or a list of another length"
                raise bad
            found = {RECORD: rows}
            if self._has_ids:
                lines = strings.within(*self._table.records.arrays).take(device.from_host(numbers))
                found[ID] = (
                    lines
                    if self._id is None
                    else Column(lines.type, parsed.batch[self._id].cells, lines.owners)
                )
            batch = Batch(found).take(device.from_host(good)) if len(good) < len(rows) else Batch(found)
            return Parsed(batch, parsed.unreadable + len(rows) - len(good), self._rounds), numbers[good]

        return itertools.starmap(as_rows, self._table.batches(budget, skips))

    def bad(self, index: int) -> BadRecord:
        return self._table.bad(index)

    def _side_by_side(self, batch: Batch) -> Column:
        device, count, width = batch.device, len(batch), len(self._cells)
        rows = Column.empty(device, Type(FLOAT.name, width), count)
        for (key, length), places in itertools.groupby(range(width), lambda place: self._cells[place][:2]):
            picks = np.array([(place, self._cells[place][2]) for place in places])
            values, offsets = lists.items_of(batch[key], DOUBLE) if length else (batch[key], 0)
            given = values.cells, values.valid or 0, values.valid is not None, offsets, length, count
            device.launch(_place, count, *given, device.from_host(picks), len(picks), rows.cells, width)
        return rows


def _place(
    values: Float64s, valid: Bytes, has_nulls: int, offsets: Int64s, length: int, count: int, picks: Int64s,
    picked: int, rows: Float64s, width: int,
) -> None:  # fmt: skip
    for row in range(first_thread(), count, thread_count()):
        fits = length == 0 or offsets[row + 1] - offsets[row] == length
        for pick in range(picked):
            item = offsets[row] + picks[2 * pick + 1] if length else row
            rows[row * width + picks[2 * pick]] = (
                values[item] if fits and (not has_nulls or valid[item]) else math.nan
            )


def _find_gaps(rows: Float64s, count: int, width: int, is_bad: Bytes) -> None:
    for row in range(first_thread(), count, thread_count()):
        for column in range(width):
            if not abs(rows[row * width + column]) < math.inf:
                is_bad[row] = 1
