"""One device thread's share of a job: it reads pieces as batches, and maps them."""

from collections.abc import Callable

from hadoop_gpu import profiling
from hadoop_gpu.devices.base import Array
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.formats.readers import Parsed
from hadoop_gpu.operators.mapper import Failures, Mapper
from hadoop_gpu.operators.runs import Sink
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.wsp.resident import NeedsText


class Worker:
    def __init__(self, job: BoundJob, mapper: Mapper, sink: Sink, skips: bool, budget: int) -> None:
        self._job, self.mapper, self.sink, self._skips, self._budget = job, mapper, sink, skips, budget
        self.records = self.skipped = 0

    def take_piece(self, piece: Piece, data: Array, keep: Callable[[Parsed], None] | None) -> int:
        """Returns how many records the piece held."""
        profiling.add("batches")
        with profiling.phase("parse", piece.size):
            reader = self._job.reader(piece, data)
            for parsed, numbers in reader.batches(self._budget, self._skips):
                if keep:
                    keep(parsed)
                if failed := self._map(parsed):
                    bad = reader.bad(int(numbers[failed.records[0]]))
                    bad.reason = failed.reason()
                    raise bad
        return reader.count

    def take_resident(self, parsed: Parsed) -> None:
        read = self._job.plan.read
        if read.has_ids or parsed.is_rounded not in (None, read.rounds_integers) or self._map(parsed):
            raise NeedsText

    def finish(self) -> None:
        with profiling.phase("sort"):
            self.mapper.finish()
            self.sink.finish()

    def _map(self, parsed: Parsed) -> Failures | None:
        """Returns the failures, unless they are to be skipped."""
        with profiling.phase("map", parsed.batch.nbytes):
            failed = self.mapper.map(parsed.batch) if len(parsed.batch) else None
        if failed and not self._skips:
            return failed
        rejected = len(failed.records) if failed else 0
        self.records += len(parsed.batch) - rejected
        self.skipped += parsed.unreadable + rejected
        return None
