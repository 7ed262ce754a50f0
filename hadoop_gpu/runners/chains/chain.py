"""Runs a whole chain, and plans it again for as long as a stage disproves a guess."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TypeVar

from hadoop_gpu import storage
from hadoop_gpu.columns.block import Block
from hadoop_gpu.devices import driver
from hadoop_gpu.errors import BadRecordError, Error
from hadoop_gpu.kernels.datatypes import STRUCT, Field
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.plain_steps import projection
from hadoop_gpu.plan.steps import Plan, with_output
from hadoop_gpu.runners.base import Counts
from hadoop_gpu.runners.chains import nodes
from hadoop_gpu.runners.chains.nodes import Mapped, Node
from hadoop_gpu.runners.chains.planner import Planner
from hadoop_gpu.runners.chains.running import PlanAgain, Stages, reducers_for
from hadoop_gpu.runners.chains.stage import Stage
from hadoop_gpu.runners.local import LocalRunner
from hadoop_gpu.runners.source import Source
from hadoop_gpu.settings import FORMATS, Settings, read_settings
from hadoop_gpu.task import setting_rules

_Result = TypeVar("_Result")
_OF_TABLES = projection((), name="the Dataset").plan


class Chain:
    def __init__(self, last: Node) -> None:
        self._last, self._nodes, self._source = last, nodes.in_order(last), nodes.source_of(last)
        # The jobs whose fields' types are known only from what they emit, and which have had all their input.
        self._settled: set[Node] = set()

    def last_job(self) -> BoundJob:
        """Runs all but the last stage, and returns that as it would be written. It keeps what has been learnt."""
        self.check_settings(None)
        settings = self._source.runner.settings
        return self._planned(lambda _, stage: with_output_of(stage, settings), False)[0]

    def blocks(self) -> tuple[Plan, list[Block], Counts]:
        def finish(stages: Stages, stage: Stage) -> tuple[Plan, list[Block]]:
            job = stage.job()
            return job.plan, stages.run(stage, job, "", lambda runner: runner.blocks(job)) or []

        self.check_settings(None)
        (plan, blocks), stages = self._afresh(finish)
        return plan, blocks, stages.counts

    def write(self, output: str, choices: Mapping[str, str] = {}, reducers: int | None = None) -> Counts:
        """`choices` are settings for the output alone."""
        return self._written(output, choices, reducers, False).counts

    def explain(self, output: str | None = None, reducers: int | None = None) -> str:
        """With an output, it refuses what `write` would refuse before it runs."""

        def give(stages: Stages, stage: Stage) -> None:
            stages.run(stage, stage.job(), "give the result", lambda runner: runner.blocks(stage.job()))

        if output is None:
            self.check_settings(None)
            stages = self._afresh(give, True)[1]
        else:
            stages = self._written(output, {}, reducers, True)
        return "\n".join(
            f"{title}:\n" + "\n".join(f"  {line}" for line in lines) for title, *lines in stages.descriptions
        )

    def _written(self, output: str, choices: Mapping[str, str], reducers: int | None, is_dry: bool) -> Stages:
        def finish(stages: Stages, stage: Stage) -> None:
            settings = read_settings(self._source.runner.configuration | dict(choices))
            named = os.path.splitext(output.rstrip("/"))[1][1:].lower()
            if not settings.format and named in FORMATS:
                settings = settings._replace(format=named)
            job = with_output_of(stage, settings)
            count = reducers_for(stage.runner, job) if reducers is None else reducers
            stages.run(
                stage, job, f"write to {output}", lambda runner: (None, runner.write(job, output, count))
            )

        self.check_settings(choices)
        self._source.runner.output_folder(output).require_absent()
        if reducers is not None:
            self.check_reducers(reducers)
        return self._afresh(finish, is_dry)[1]

    def schema(self) -> dict[str, str]:
        return {each.label: each.type for each in self._afresh(lambda _, stage: stage.fields, True)[0]}

    def check_settings(self, choices: Mapping[str, str] | None) -> None:
        """Takes None if no files are to be written."""
        jobs = [node.job for node in self._nodes if isinstance(node, Mapped)]
        for source in (node for node in self._nodes if isinstance(node, Source)):
            plan, writes = self._first_plan(source), choices is not None and source is self._source
            if writes:
                plan = (self._last.job._plan if isinstance(self._last, Mapped) else _OF_TABLES)._replace(
                    read=plan.read
                )
            use = setting_rules.Use(plan, source.host != "local", writes)
            setting_rules.check(source.runner.given | dict(choices or {} if writes else {}), use)
            known = [name for job in jobs for name in job._parameters]
            for name in (name for name in source.parameters if name not in known):
                raise Error(
                    f"{self._first_plan(source).name} has no parameter {name!r}; it takes: {', '.join(known) or 'none'}"
                )

    def check_reducers(self, reducers: int) -> None:
        """For a chain of one job."""
        plan = self._first_plan(self._source)
        if reducers < 0:
            raise Error(f"mapreduce.job.reduces must be a whole number from 0 up, not {reducers}")
        if reducers and plan.order == "input":
            raise Error(f"{plan.name} keeps the input's order, so it can have no reducers")
        if reducers > 1 and plan.has_one_reducer:
            raise Error(f"{plan.name} has no key and gives one row, so it can have only one reducer")
        has_reducer = isinstance(self._last, Mapped) and self._last.job._plan.map.takes_groups
        if not reducers and (has_reducer or (plan.grouping and plan.grouping.sort)):
            raise Error(f"{plan.name} needs a shuffle, so mapreduce.job.reduces cannot be 0")

    def _first_plan(self, source: Source) -> Plan:
        readers = (
            node.job._plan for node in self._nodes if isinstance(node, Mapped) and node.parent is source
        )
        return next(readers, _OF_TABLES)

    def _afresh(
        self, finish: Callable[[Stages, Stage], _Result], is_dry: bool = False
    ) -> tuple[_Result, Stages]:
        runners = [node.runner for node in self._nodes if isinstance(node, Source)]
        for runner in runners:
            runner.facts = {}
        # The context opens while the tables are sampled. An HDFS client may change the environment, which it must not.
        is_local = all(storage.local_path(file.url) for runner in runners for file in runner.files)
        if (
            is_local
            and not is_dry
            and any(isinstance(each, LocalRunner) and each.wants_a_gpu for each in runners)
        ):
            driver.begin_opening()
        return self._planned(finish, is_dry)

    def _planned(self, finish: Callable[[Stages, Stage], _Result], is_dry: bool) -> tuple[_Result, Stages]:
        guess, failures = "", list[Error]()
        while True:
            with contextlib.suppress(PlanAgain), Stages(self._source.runner, is_dry) as stages:
                planner = Planner(self._last, stages, guess)
                try:
                    planner.type_all()
                except BadRecordError:
                    raise
                except Error as error:
                    self._learn_fields(planner, stages)
                    guess = _next_guess(planner, failures := [*failures, error])
                    continue
                return finish(stages, self._last_stage(planner)), stages

    def _learn_fields(self, planner: Planner, stages: Stages) -> None:
        """A step may have failed only because an earlier one has yet to show what it emits."""
        learning = (node for node, job in planner.bound.items() if job.plan.map.learns_fields)
        if not (unsure := [node for node in learning if node not in self._settled]):
            return
        if stages.is_dry:
            raise Error(
                f"only running {unsure[-1].job._plan.name} can tell what it gives the later steps"
            ) from None
        stage = planner.stage(unsure[-1], ())
        stages.stored(stage, stage.fields)
        self._settled.add(unsure[-1])
        raise PlanAgain from None

    def _last_stage(self, planner: Planner) -> Stage:
        if isinstance(self._last, Mapped):
            return planner.stage(self._last, ())
        from hadoop_gpu.plan.tables import fields_of

        fields = fields_of(planner.table(self._last).columns)
        # A struct's members become columns of their own.
        if not (plain := [each for each in fields if each.type != STRUCT]):
            raise Error(f"{self._source.label} has no columns")
        for label, count in Counter(each.label for each in plain).most_common(1):
            if count > 1:
                raise Error(
                    f"a column and a struct's member are both named {label!r}; let a job give them other names"
                )
        stage, picks = (
            planner.stage(self._last, fields),
            {Field(each.label, each.type): each.name for each in plain},
        )
        return stage if stage.fields == tuple(picks) else stage.then(projection(fields, picks))


def _next_guess(planner: Planner, failures: list[Error]) -> str:
    """Steps may disagree only because a column with no values was given the wrong type. Raises if none is left."""
    if planner.has_guessed:
        from hadoop_gpu.plan.tables import GUESSES

        if len(failures) <= len(GUESSES):
            return GUESSES[len(failures) - 1]
    raise failures[0] from None


def with_output_of(stage: Stage, settings: Settings) -> BoundJob:
    job = stage.job()
    return job.with_plan(with_output(job.plan, settings))
