"""Runs the stages of one attempt at a chain, and keeps what they pass on and count."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from hadoop_gpu.errors import SECOND_FACT, Error, StartAgain, TooLarge
from hadoop_gpu.formats.typed.description import DECLARED, ColumnSpec, TableSpec
from hadoop_gpu.kernels.datatypes import Field, Fields
from hadoop_gpu.kernels.language import TableShape
from hadoop_gpu.operators.held import HeldTable
from hadoop_gpu.operators.mapper import FIELD_FACT
from hadoop_gpu.operators.named.layout import Grouping
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.steps import Read
from hadoop_gpu.runners.base import Counts, Input, Runner
from hadoop_gpu.runners.chains.stage import Stage
from hadoop_gpu.runners.local import LocalRunner
from hadoop_gpu.storage import Unreachable
from hadoop_gpu.storage.urls import split_url
from hadoop_gpu.wsp.executor import Executor

_Result = TypeVar("_Result")


class PlanAgain(Exception):
    """A runner has learnt something that the plan must take into account."""


class Stages(contextlib.ExitStack):
    """Leaving it removes what the stages have passed on. With `is_dry` they are only described."""

    def __init__(self, lead: Runner, is_dry: bool) -> None:
        super().__init__()
        self._lead, self.is_dry = lead, is_dry
        self._executor: Executor | None = None
        self._counts: list[Counts] = []
        self.descriptions: list[list[str]] = []

    @property
    def counts(self) -> Counts:
        if len(self._counts) == 1:
            return self._counts[0]
        counters = Counter[str]()
        for each in self._counts:
            counters.update(each.counters)
        devices = [kind for kind in ("gpu", "cpu") if any(kind in each.device for each in self._counts)]
        records, skipped, interpreted = (sum(each[at] for each in self._counts) for at in (0, 1, 4))  # type: ignore[misc]
        return Counts(records, skipped, dict(counters), "+".join(devices), interpreted)

    def run(
        self, stage: Stage, job: BoundJob, last_line: str, call: Callable[[Runner], tuple[_Result, Counts]]
    ) -> _Result | None:
        """Returns None in a dry run."""
        result = None
        if not self.is_dry:
            runner = self._with_devices(stage.runner, job)
            if stage.second:
                runner = runner.beside(Input(stage.second.runner, stage.second.job()))
            with self._learning(stage):
                result, counts = call(runner)
            # Rows that an earlier stage has passed on are no records of the input.
            passed = sum(each.passed for each in (stage, stage.second) if each)
            self._counts.append(counts._replace(records=counts.records - passed))
        where = "in this process" if isinstance(stage.runner, LocalRunner) else "a Hadoop job"
        self.descriptions.append([f"Stage {len(self.descriptions) + 1}, {where}", *stage.lines, last_line])
        return result

    def stored(self, stage: Stage, fields: Fields, best: Grouping | None = None) -> Stage:
        """Runs the stage, and returns one that reads those of its fields. `best` says which rows it will keep."""
        from hadoop_gpu.plan.joins import as_stored
        from hadoop_gpu.plan.plain_steps import projection

        # In a file, names and types are plain, whatever the user's are.
        plain = {Field(f"c{number}", as_stored(type)): name for number, (name, type) in enumerate(fields)}
        stage = stage.then(projection(fields, plain, "a stage"))
        if best:
            order = tuple(
                each._replace(field=f"c{list(plain.values()).index(each.field)}") for each in best.sort
            )
            best = best._replace(sort=order)
        job, columns = stage.job().writing(best=best), stage.fields
        kept = self.run(
            stage, job, "pass the rows on", lambda runner: runner.store(job, reducers_for(runner, job), self)
        )
        runner, rows = kept or (stage.runner, stage.rows)
        table = TableSpec(tuple(ColumnSpec(*each, DECLARED) for each in columns), tuple(dict(columns)))
        back = projection(columns, {field: own.name for field, own in zip(fields, plain, strict=True)})
        line = f"read the rows of stage {len(self.descriptions)}"
        return Stage(stage.source, runner, Read("table", table=table), rows, (line,), (back,), passed=rows)

    def held(
        self, stage: Stage, shape: TableShape, limit: int, purpose: str, name: str = ""
    ) -> HeldTable | None:
        """Runs a stage that has no shuffle in this process. Returns None if its rows weigh more than the limit."""
        job = stage.job()
        from hadoop_gpu.runners.held import Follower

        runner = (
            stage.runner
            if isinstance(stage.runner, LocalRunner)
            else Follower(stage.runner, stage.runner.files)
        )
        try:
            parts = self.run(
                replace(stage, runner=runner),
                job,
                f"hold the rows {purpose}",
                lambda _: runner.hold(job, limit),
            )
        except TooLarge:
            return None
        except Unreachable:  # Only Hadoop has its codec.
            if name:
                raise
            return None
        return HeldTable(shape, parts.in_memory() if parts else [], name)

    def broadcast_bytes(self, stage: Stage) -> int:
        given = stage.runner.settings.broadcast_bytes
        return self._with_devices(stage.runner, stage.job()).broadcast_bytes() if given is None else given

    def _with_devices(self, runner: Runner, job: BoundJob) -> Runner:
        """Stages share devices, so that rows can stay on one."""
        if isinstance(runner, LocalRunner):
            runner.borrow(self._executor)
            self._executor = runner.executor_here(job)
        return runner

    @contextlib.contextmanager
    def _learning(self, stage: Stage) -> Iterator[None]:
        try:
            yield
        except StartAgain as error:
            shares: dict[Runner, dict[str, str]] = {}
            for name, value in error.facts.items():
                own = name.removeprefix(SECOND_FACT)
                reader = stage.second if stage.second and own != name else stage
                shares.setdefault(self._lead if own.startswith(FIELD_FACT) else reader.source.runner, {})[
                    own
                ] = value
            if not sum(runner.learn(facts) for runner, facts in shares.items()):
                raise
            raise PlanAgain from None


def reducers_for(runner: Runner, job: BoundJob) -> int:
    if job.plan.order == "input":
        return 0
    if not (reducers := runner.default_reducers(job.plan)):
        raise Error(f"{job.plan.name} needs a shuffle, so mapreduce.job.reduces cannot be 0")
    return 1 if job.plan.has_one_reducer else reducers


def shares_a_job(one: Stage, other: Stage) -> bool:
    """Whether one job can read both, as it tells their splits apart by the files' paths."""
    if isinstance(one.runner, LocalRunner):
        return True
    paths = [{split_url(file.url)[2] for file in each.runner.files} for each in (one, other)]
    return paths[0].isdisjoint(paths[1]) and one.runner.can_read_with(other.runner)
