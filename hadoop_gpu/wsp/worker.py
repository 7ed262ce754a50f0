"""One device thread's share of a job: it turns pieces into batches and maps them."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.errors import BadRecordError
from hadoop_gpu.wsp import dialect, rows
from hadoop_gpu.wsp.pieces import Piece
from hadoop_gpu.wsp.records import Records, find_records

_SHOWN_BYTES = 200


class Batch(NamedTuple):
    data: Records | Array
    unreadable: int = 0


class Resident:
    """Parsed batches that stay on the device for the next job, if all of them fit."""

    def __init__(self, budget: int) -> None:
        self._batches: list[tuple[int, Batch]] = []
        self.complete = False
        self._room = budget
        self._lock = threading.Lock()

    @property
    def fits(self) -> bool:
        return self._room >= 0

    def in_order(self) -> list[Batch]:
        return [batch for _, batch in sorted(self._batches, key=lambda entry: entry[0])]

    def keep(self, piece_number: int, batch: Batch) -> None:
        arrays = [batch.data] if isinstance(batch.data, Array) else batch.data
        with self._lock:
            self._room -= sum(array.nbytes for array in arrays)
            if self.fits:
                self._batches.append((piece_number, batch))
            else:
                self._batches.clear()


class BadRecord(Exception):
    """The engine words it, once it knows how many records came before this piece."""

    def __init__(self, piece: Piece, records: Records, index: int) -> None:
        self.source, self.index, self.reason = piece.source, index, ""
        start, end = records.starts.item(index), records.ends.item(index)
        self.text = records.text.part(start, end).to_host().tobytes()
        self.offset = None if piece.offset is None else piece.offset + start
        if piece.source.keyed:
            before = records.text.part(max(start - 24, 0), start).to_host().tobytes()
            self.offset = int(before.rpartition(b"\n")[2])

    def worded(self, earlier_records: int) -> BadRecordError:
        number = self.source.lines_skipped + earlier_records + self.index + 1
        place = f"record {number}" if self.offset is None else f"byte {self.offset}"
        shown = repr(self.text[:_SHOWN_BYTES].decode(errors="replace")) + "..." * (
            len(self.text) > _SHOWN_BYTES
        )
        return BadRecordError(
            f"bad record in {self.source.name} at {place}: {self.reason}: {shown} "
            "(--on-bad-record skip leaves such records out)"
        )


class NeedsText(Exception):
    """A resident record is bad, and only the input can say where it came from."""


class Worker:
    """`mapper.map(batch)` returns the records on which the job raised, and `explain` says what it raised."""

    def __init__(
        self, mapper: Any, takes_rows: bool, explain: Callable[[Any], str], skip: bool, budget: int
    ) -> None:
        self._mapper, self._takes_rows, self._explain = mapper, takes_rows, explain
        self._skip, self._budget = skip, budget
        self.records = self.skipped = 0

    def take_piece(self, piece: Piece, text: Array, keep: Callable[[Batch], None] | None) -> int:
        """Returns how many lines the piece held."""
        records = find_records(text, piece.source)
        if not self._takes_rows:
            failed = self._map(Batch(records), keep)
            if failed is not None:
                bad = BadRecord(piece, records, failed)
                bad.reason = self._explain(bad.text)
                raise bad
            return len(records)
        layout = piece.source.dialect or rows.NO_COLUMNS
        step = max(self._budget // (8 * len(layout.columns) + 1), 1)
        for first in range(0, len(records), step):
            values, states = rows.parse_rows(records.part(first, min(first + step, len(records))), layout)
            unreadable = np.empty(0) if states is None else np.flatnonzero(states == rows.BAD)
            if len(unreadable) and not self._skip:
                bad = BadRecord(piece, records, first + int(unreadable[0]))
                bad.reason = (
                    dialect.explain(bad.text.decode(errors="replace"), layout) or "it is not a row of numbers"
                )
                raise bad
            failed = self._map(Batch(values, len(unreadable)), keep)
            if failed is not None:
                line = failed if states is None else int(np.flatnonzero(states == rows.GOOD)[failed])
                bad = BadRecord(piece, records, first + line)
                bad.reason = self._explain(values.part(failed, failed + 1).to_host()[0])
                raise bad
        return len(records)

    def take_resident(self, batch: Batch) -> None:
        if self._map(batch, None) is not None:
            raise NeedsText

    def _map(self, batch: Batch, keep: Callable[[Batch], None] | None) -> int | None:
        """Returns the first record that fails the job, if any."""
        if keep:
            keep(batch)
        failed = self._mapper.map(batch.data) if len(batch.data) else None
        if failed is not None and not self._skip:
            return int(failed[0])
        rejected = 0 if failed is None else len(failed)
        self.records += len(batch.data) - rejected
        self.skipped += batch.unreadable + rejected
        return None
