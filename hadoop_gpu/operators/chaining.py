"""Hands one step's rows to the next, within a stage."""

from collections import Counter
from dataclasses import dataclass, field

from hadoop_gpu.columns.batch import Batch, Column
from hadoop_gpu.columns.types import INT
from hadoop_gpu.errors import BadRecordError
from hadoop_gpu.operators.groups import Groups
from hadoop_gpu.operators.mapper import Failures, Mapper, MapStep


@dataclass
class Tally:
    skipped: int = 0
    counters: Counter[str] = field(default_factory=Counter)
    # The records that compiled code left to the interpreter, by cause.
    interpreted: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.skipped += other.skipped
        self.counters.update(other.counters)
        self.interpreted.update(other.interpreted)


class Link:
    """A sink that gives its rows to a mapper. They are in no file, so a bad one is named by its values."""

    def __init__(self, name: str, step: MapStep, mapper: Mapper, skips: bool) -> None:
        self._name, self._step, self._mapper, self._skips = name, step, mapper, skips
        self.tally = Tally(0, mapper.counters, mapper.interpreted)

    def add(self, batch: Batch) -> None:
        rows = self._taken(batch.rows if isinstance(batch, Groups) else batch)
        records = Groups(batch.bounds, rows) if isinstance(batch, Groups) else rows
        if not len(records) or not (failed := self._mapper.map(records)):
            return
        if not self._skips:
            raise self._bad(records, failed)
        if isinstance(records, Groups):
            first, after = records.bounds.cells.to_host()[failed.records].T
            self.tally.skipped += int((after - first).sum())
        else:
            self.tally.skipped += len(failed.records)

    def _taken(self, rows: Batch) -> Batch:
        columns = {each.name: rows[each.name] for each in self._step.columns or ()}
        return Batch(columns or {"": Column.empty(rows.device, INT, len(rows))})

    def _bad(self, records: Batch, failed: Failures) -> BadRecordError:
        from hadoop_gpu.operators.python_rows import describe_row

        at, shown = int(failed.records[0]), self._step.columns or ()
        if isinstance(records, Groups):
            key = tuple(each for each in shown if each.name in (self._step.key_columns or ()))
            which, what = describe_row(records.rows_of(at, at + 1), key) or "all of them", "keys' rows"
        else:
            which, what = describe_row(records.part(at, at + 1), shown), "records"
        return BadRecordError(
            f"bad record in the rows that {self._name} takes: {failed.reason()}: {which} "
            f"(--on-bad-record skip leaves such {what} out)"
        )
