"""A stage: the steps that run together, with at most one shuffle among them. Under Hadoop it is one job."""

from dataclasses import dataclass, replace
from typing import Any

from hadoop_gpu.columns.block import ROW_OVERHEAD
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import Fields
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.steps import Read
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.source import Source

_USUAL_TEXT_BYTES = 24


@dataclass(frozen=True)
class Stage:
    # The one whose settings it has, and which learns from what the stage finds in the files.
    source: Source
    runner: Runner
    read: Read
    # A guess, unless an earlier stage has counted them.
    rows: int
    # What it does, for a person.
    lines: tuple[str, ...]
    # The steps before the one whose rows are shuffled, that one, and those after it.
    before: tuple[BoundJob, ...] = ()
    shuffled: BoundJob | None = None
    after: tuple[BoundJob, ...] = ()
    # The other side of a join through the shuffle.
    second: "Stage | None" = None
    # How many rows it reads, if an earlier stage has given them.
    passed: int = 0

    @property
    def fields(self) -> Fields:
        return (*self.before, *filter(None, [self.shuffled]), *self.after)[-1].plan.rows

    def weight(self, fields: Fields) -> int:
        """What those columns of its rows take on a device."""
        sizes = (
            8 * datatypes.words_of(type) + _USUAL_TEXT_BYTES * datatypes.is_viewed(type) for _, type in fields
        )
        return self.rows * (ROW_OVERHEAD + sum(sizes))

    def then(self, step: BoundJob, *lines: str) -> "Stage":
        steps: Any = {"after": (*self.after, step)} if self.shuffled else {"before": (*self.before, step)}
        return replace(self, lines=(*self.lines, *lines), **steps)

    def shuffling(self, step: BoundJob, *lines: str) -> "Stage":
        assert not self.shuffled
        return replace(self, lines=(*self.lines, *lines), shuffled=step)

    def job(self) -> BoundJob:
        before, main = (self.before, self.shuffled) if self.shuffled else (self.before[:-1], self.before[-1])
        is_exact = all(each.plan.is_exact for each in (*before, main, *self.after))
        job = main._replace(
            plan=main.plan._replace(read=self.read, is_exact=is_exact), before=before, after=self.after
        )
        return job.writing(fields=self.fields if self.after else None)
