"""One device thread's share of a job: it reads pieces as batches, and maps them."""

from collections.abc import Callable, Sequence

from hadoop_gpu import profiling
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.formats.readers import Parsed
from hadoop_gpu.operators.chaining import Tally
from hadoop_gpu.operators.mapper import Failures, MapContext
from hadoop_gpu.operators.runs import Sink
from hadoop_gpu.plan.bound import BoundJob, linked
from hadoop_gpu.wsp.resident import NeedsText


class Worker:
    def __init__(
        self,
        job: BoundJob,
        contexts: Sequence[MapContext],
        device: Device,
        sink: Sink,
        skips: bool,
        budget: int,
    ) -> None:
        """There is a context for each step up to the shuffle."""
        (first, context), *later = zip((*job.before, job), contexts, strict=True)
        self._job, self.sink, self._skips, self._budget = job, sink, skips, budget
        reported = Tally()
        links = linked(later, device, keyed := job.keyed(sink, reported.counters), budget, skips)
        self.mapper = first.mapper_class(context, device, links[0] if links else keyed, budget)
        self.tallies = [
            Tally(0, self.mapper.counters, self.mapper.interpreted),
            *(link.tally for link in links),
            reported,
        ]
        self._originals, self.records = dict(job.plan.read.originals), 0

    def take_piece(self, piece: Piece, data: Array, keep: Callable[[Parsed], None] | None) -> int:
        """Returns how many records the piece held."""
        profiling.add("batches")
        name = piece.source.file or piece.source.name
        self.mapper.file_name = self._originals.get(name, name).encode(errors="replace").decode()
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
        self.tallies[0].skipped += parsed.unreadable + rejected
        return None
