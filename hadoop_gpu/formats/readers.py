"""Reads a piece on the device as batches: of lines, or of rows from text or from a binary table."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import ID, RECORD, Batch, Column
from hadoop_gpu.columns.types import FLOAT, INT, Type
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.formats.bad_records import BadRecord, in_text
from hadoop_gpu.formats.pieces import HeldRows, Piece
from hadoop_gpu.formats.records import find_records
from hadoop_gpu.formats.tables import (
    binary,
    dialect,
    ids,
    joining,
    not_data,
    parsing,
    reasons,
    summaries,
    widening,
)
from hadoop_gpu.formats.tables.binary import StoredRows, Texts
from hadoop_gpu.formats.tables.cells import decoded

_SHOWN_NUMBERS, _POINTS_EXAMINED = 100, 200


class Parsed(NamedTuple):
    batch: Batch
    unreadable: int = 0
    # Whether long integers were rounded or left out, if there were any.
    is_rounded: bool | None = None


class Reader(ABC):
    count: int

    @abstractmethod
    def batches(self, budget: int, skips: bool) -> Iterator[tuple[Parsed, range | np.ndarray]]:
        """Gives batches of about that many bytes, each with the numbers of its records in the piece."""

    @abstractmethod
    def bad(self, index: int) -> BadRecord: ...


def kernels(takes_rows: bool, has_ids: bool) -> list[Kernel]:
    of_rows = [
        *parsing.KERNELS,
        *widening.KERNELS,
        *joining.KERNELS,
        *strings.kernels(),
        *ids.KERNELS * has_ids,
    ]
    return [strings.locating_kernel(4), *of_rows * takes_rows]


class Given(Reader):
    """The step that takes these rows has no function, so none of them can be bad."""

    def __init__(self, rows: HeldRows, device: Device) -> None:
        self._batch, self.count = rows.load(device), rows.count

    def batches(self, budget: int, skips: bool) -> Iterator[tuple[Parsed, range]]:
        yield Parsed(self._batch), range(self.count)

    def bad(self, index: int) -> BadRecord:
        raise AssertionError("a projection has failed on a row")


class TextLines(Reader):
    def __init__(
        self,
        piece: Piece,
        text: Array,
        parse: Callable[[Column], Batch] = lambda lines: Batch({RECORD: lines}),
    ) -> None:
        self._piece, self._records, self._parse = piece, find_records(text, piece.source), parse
        self.count = len(self._records)

    def batches(self, budget: int, skips: bool) -> Iterator[tuple[Parsed, range]]:
        yield Parsed(self._parse(strings.within(*self._records.arrays))), range(self.count)

    def bad(self, index: int) -> BadRecord:
        return in_text(self._piece, self._records, index)


class Rows(Reader):
    """Unless it `rounds`, a whole number that float64 cannot hold makes its row a bad one."""

    width: int

    def __init__(self, rounds: bool, has_ids: bool) -> None:
        self._rounds, self._has_ids = rounds, has_ids

    def batches(self, budget: int, skips: bool) -> Iterator[tuple[Parsed, range | np.ndarray]]:
        step = max(budget // (8 * self.width + 1), 1)
        for first in range(0, self.count, step):
            stop, good, unreadable = min(first + step, self.count), None, 0
            rows, states, has_long_integers = self.parse(first, stop)
            if states is not None:
                fatal = states > parsing.BAD if skips else states >= parsing.BAD
                if fatal.any():
                    raise self.bad(first + int(fatal.argmax()), int(states[fatal.argmax()]))
                good, bad = np.flatnonzero(states == parsing.GOOD), np.flatnonzero(states == parsing.BAD)
                if unreadable := len(bad):
                    self.check_skipped(first + bad)
            columns = {RECORD: Column(Type(FLOAT.name, self.width), rows)}
            if self._has_ids and len(rows):
                columns[ID] = self.ids(first, stop, good)
            parsed = Parsed(Batch(columns), unreadable, self._rounds if has_long_integers else None)
            yield parsed, range(first, stop) if good is None else first + good

    def check_skipped(self, records: np.ndarray) -> None:
        """Raises if leaving these out would make others be misread."""

    @abstractmethod
    def parse(self, first: int, stop: int) -> parsing.ParsedRows: ...

    @abstractmethod
    def ids(self, first: int, stop: int, good: np.ndarray | None) -> Column: ...

    @abstractmethod
    def bad(self, index: int, state: int = parsing.BAD) -> BadRecord: ...


class TextRows(Rows):
    def __init__(self, piece: Piece, text: Array, rounds: bool, has_ids: bool) -> None:
        super().__init__(rounds, has_ids)
        self._piece, self._dialect = piece, piece.source.dialect or dialect.NO_COLUMNS
        self._records = joining.table_records(piece, text, self._dialect, self._dialect.choice.columns)
        self._plain = parsing.respelled(self._records, self._dialect)
        self.count, self.width = len(self._records), len(self._dialect.choice.columns)

    def parse(self, first: int, stop: int) -> parsing.ParsedRows:
        def parsed_with(decimal: str) -> parsing.ParsedRows:
            plain, written = self._plain.part(first, stop), self._records.part(first, stop)
            return parsing.parse_rows(plain, self._dialect._replace(decimal=decimal), self._rounds, written)

        if not self._dialect.assumes_point:
            return parsed_with(self._dialect.decimal)
        if (whole := parsed_with("")).states is None:
            return whole
        states = parsing.GOOD if (parsed := parsed_with(".")).states is None else parsed.states
        self._require_decimal_points(
            first + np.flatnonzero((states == parsing.GOOD) & (whole.states != states))
        )
        return parsed

    def _require_decimal_points(self, records: np.ndarray) -> None:
        """Takes the rows that have points. Raises unless one of them shows that those mark decimals."""
        found = (in_text(self._piece, self._records, each) for each in records[:_POINTS_EXAMINED].tolist())
        lines = (decoded(each.text, self._dialect.encoding) for each in found)
        if doubt := reasons.doubtful_point(lines, self._dialect):
            bad = in_text(self._piece, self._records, int(records[0]))
            bad.reason, bad.can_be_skipped = doubt, False
            raise bad

    def check_skipped(self, records: np.ndarray) -> None:
        for record in not_data.unfit_to_skip(self._records, self._dialect, records).tolist():
            raise self.bad(record)
        if self._dialect.choice.names:
            not_data.require_header_order(self._piece, self._records, self._dialect, records)

    def ids(self, first: int, stop: int, good: np.ndarray | None) -> Column:
        records = self._records if self._dialect.choice.id_column is None else self._plain
        return ids.in_text(records.part(first, stop), self._dialect, good)

    def bad(self, index: int, state: int = parsing.BAD) -> BadRecord:
        bad = in_text(self._piece, self._records, index)
        line, bad.can_be_skipped = decoded(bad.text, self._dialect.encoding), state <= parsing.BAD
        if state == parsing.LATE_NUMBER:
            bad.reason = reasons.late_number(line, self._dialect)
        else:
            bad.reason = reasons.explain(line, self._dialect, self._rounds) or bad.reason
            not_data.note_quotes(bad, self._dialect)
        return bad


class BinaryRows(Rows):
    def __init__(self, piece: Piece, packed: StoredRows, data: Array, rounds: bool, has_ids: bool) -> None:
        super().__init__(rounds, has_ids)
        self._source, self._packed, self._data = piece.source, packed, data
        self._layout = data.device.from_host(packed.layout)
        self.count, self.width = packed.rows, len(packed.choice.columns)

    def parse(self, first: int, stop: int) -> parsing.ParsedRows:
        return parsing.keep_good(
            *widening.widen(self._data, self._layout, self.width, first, stop - first, self._rounds)
        )

    def ids(self, first: int, stop: int, good: np.ndarray | None) -> Column:
        device, stored = self._data.device, self._stored_ids
        chosen = np.arange(first, stop) if good is None else first + good
        if not isinstance(stored, Texts):
            numbers = self._packed.first_row + chosen if stored is None else stored[chosen]
            return strings.as_text(Column(INT, device.from_host(numbers)))
        low, high = stored.starts[first], stored.ends[stop - 1]
        starts, ends = (device.from_host(bounds[chosen] - low) for bounds in (stored.starts, stored.ends))
        return strings.within(device.from_host(stored.text[low:high]), starts, ends)

    def bad(self, index: int, state: int = parsing.BAD) -> BadRecord:
        row = widening.widen(self._data, self._layout, self.width, index, 1, True)[0].to_host()[0]
        numbers, labels = row.tolist(), self._packed.choice.labels()
        for place in np.flatnonzero(abs(row) >= binary.LONG).tolist():
            if not self._packed.layout[place, 2] & binary.FLOAT:
                numbers[place] = self._integer(index, place)
        text = ",".join(map(repr, numbers[:_SHOWN_NUMBERS])).encode()
        bad = BadRecord(self._source, index, text, f"row {self._packed.first_row + index} (from 0)")
        mark = self._integer(index, self.width) if len(self._layout) > self.width else 0
        if not np.isfinite(row).all():
            place = int(np.isfinite(row).argmin())
            gap = (
                "NaN, a null or a list of another length" if labels[place].endswith("]") else "NaN or a null"
            )
            held = gap if np.isnan(row[place]) else row[place]
            bad.reason = f"column {labels[place]} holds {held}, not a finite number"
        elif mark == binary.TOTAL_MARK:
            bad.reason = summaries.REASON
        elif mark:
            place = mark - binary.LONG_INTEGER_MARK
            bad.reason = reasons.long_integer(labels[place], f"about {numbers[place]!r}")
        else:
            for place in [place for place, number in enumerate(numbers) if number != float(number)][:1]:
                bad.reason = reasons.long_integer(labels[place], str(numbers[place]))
        return bad

    def _integer(self, index: int, place: int) -> int:
        first, stride, kind = self._packed.layout[place].tolist()
        stored = self._data.part(at := first + index * stride, at + kind % binary.SIGNED).to_host()
        order: Literal["big", "little"] = "big" if kind & binary.BIG_ENDIAN else "little"
        return int.from_bytes(stored.tobytes(), order, signed=bool(kind & binary.SIGNED))

    @functools.cached_property
    def _stored_ids(self) -> np.ndarray | Texts | None:
        return self._packed.ids() if self._packed.ids else None


def peek_names(pieces: Iterable[Piece]) -> tuple[list[str] | None, Iterator[Piece]]:
    """The names of the first piece's columns, and all the pieces."""
    rest = iter(pieces)
    first = list(itertools.islice(rest, 1))
    table = (first[0].packed or first[0].source.dialect) if first else None
    return table.choice.layout().names if table else None, itertools.chain(first, rest)


def rows_of(piece: Piece, data: Array, rounds: bool = True, has_ids: bool = False) -> Reader:
    if piece.source.dialect and piece.source.dialect.json_cells:
        from hadoop_gpu.formats.typed.numeric import JsonRows

        return JsonRows(piece, data, rounds, has_ids)
    if piece.packed:
        return BinaryRows(piece, piece.packed, data, rounds, has_ids)
    return TextRows(piece, data, rounds, has_ids)
