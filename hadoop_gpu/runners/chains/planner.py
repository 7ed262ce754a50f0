"""Finds the columns of each step of a chain, and then cuts it into stages.

Each stage runs as soon as it is complete, so a join is planned on the real size of a side that has had a shuffle.
"""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.typed.description import UNSEEN
from hadoop_gpu.kernels.datatypes import Field, Fields
from hadoop_gpu.operators.mapper import FIELD_FACT
from hadoop_gpu.operators.named.layout import Grouping
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import bind
from hadoop_gpu.plan.plain_steps import projection, shuffling, without_ties
from hadoop_gpu.plan.steps import Plan, Read
from hadoop_gpu.runners.chains import nodes
from hadoop_gpu.runners.chains.nodes import Joined, Mapped, Node, Sorted
from hadoop_gpu.runners.chains.running import Stages
from hadoop_gpu.runners.chains.stage import Stage
from hadoop_gpu.runners.source import Source

if TYPE_CHECKING:
    from hadoop_gpu.formats.typed.sampling import TableSurvey
    from hadoop_gpu.plan.joins import Join

# A stage hands on only the first rows of a later sort if they are so few that each task can hold them.
_MOST_BEST_ROWS = 1 << 18


class Planner:
    """It serves one attempt. `guess` is the type to try first for a column that has shown only nulls."""

    def __init__(self, last: Node, stages: Stages, guess: str) -> None:
        self._guess, self._copied = guess, nodes.copied_by(last)
        self._stages, self._nodes = stages, nodes.in_order(last)
        self._facts = nodes.source_of(last).runner.facts
        self._uses = Counter(each for node in self._nodes for each in nodes.inputs_of(node))
        self.bound: dict[Mapped, BoundJob] = {}
        self._tables: dict[Node, TableSurvey] = {}
        self._joins: dict[Joined, Join] = {}
        self._shared: dict[Node, Stage] = {}

    def type_all(self) -> None:
        """In order, so that no call nests as deep as the chain is long."""
        for node in self._nodes:
            if isinstance(node, Mapped) and len(nodes.inputs_of(node)) > 1:
                from hadoop_gpu.runners.chains.lookups import with_lookups

                with with_lookups(self._stages, node, self.table, self.stage) as given:
                    self.bound[node] = self._bind(node, given)
            elif isinstance(node, Mapped):
                self.bound[node] = self._bind(node, node.parameters)
            elif not isinstance(node, Source):
                self.table(node)

    @property
    def has_guessed(self) -> bool:
        read = [job.plan.read.table.columns for job in self.bound.values() if job.plan.read.table]
        found = [each.column for table in self._tables.values() for each in table.columns]
        return any(each.origin == UNSEEN for each in itertools.chain(found, *read))

    def table(self, node: Node) -> "TableSurvey":
        """Returns the columns that the node gives."""
        from hadoop_gpu.plan import joins, tables

        if node not in self._tables:
            if isinstance(node, Source):
                found = node.survey()
            elif isinstance(node, Mapped):
                found = tables.survey_of(self.bound[node].plan.rows)
            elif isinstance(node, Joined):
                sides = self.table(node.parent).columns, self.table(node.other).columns
                self._joins[node] = joins.plan_join(*sides, node.by, node.how, node.suffix)
                found = tables.survey_of(())._replace(columns=self._joins[node].columns)
            else:
                found = tables.with_types(self.table(node.parent), self._order_of(node)[1])
            self._tables[node] = found._replace(guess=self._guess)
        return self._tables[node]

    def stage(self, node: Node, needs: Fields) -> Stage:
        """Returns the stage, not yet run, whose rows have at least those of the node's columns."""
        if isinstance(node, Source):
            return self._reading(node, needs)
        if isinstance(node, Sorted):
            return self._sorting(node, needs)
        if isinstance(node, Joined):
            from hadoop_gpu.runners.chains.joining import join

            return join(self._stages, self._joins[node], node, needs, self.stage)
        if node not in self._shared:
            stage = self._mapping(node)
            # Reading the input again costs less than passing it on.
            if self._uses[node] < 2 or (isinstance(node.parent, Source) and not stage.shuffled):
                return stage
            self._shared[node] = self._stages.stored(stage, stage.fields)
        return self._shared[node]

    def _bind(self, node: Mapped, given: Mapping[str, Any]) -> BoundJob:
        job, source, number = node.job, nodes.source_of(node), self._nodes.index(node)
        prefix = f"{FIELD_FACT}{number} "
        facts = {
            name.removeprefix(prefix): type for name, type in self._facts.items() if name.startswith(prefix)
        }
        if isinstance(node.parent, Source):
            bound = source.bind(job, given, facts, self._guess)
        else:
            from hadoop_gpu.plan.tables import for_later_step

            table = for_later_step(job._plan, self.table(node.parent))
            bound = bind(job, given, None, source.runner.settings, table=table, facts=facts)
        step = bound.plan.map
        return bound.with_plan(bound.plan._replace(map=step._replace(number=number * step.learns_fields)))

    def _reading(self, source: Source, needs: Fields) -> Stage:
        survey, types = self.table(source), dict(needs)
        wanted = [each for each in survey.columns if each.column.name in types]
        for each in (each for each in wanted if each.problem):
            raise Error(each.problem)
        # A chain may read one input twice, and take only some of its columns the other time.
        is_copied = source in self._copied and len(wanted) == len(survey.columns)
        columns = tuple(each.column._replace(type=types[each.column.name]) for each in wanted)
        read = Read("table", table=survey.table._replace(columns=columns, is_copied=is_copied))
        return _first_stage(source, read).then(projection(tuple(Field(*each[:2]) for each in columns)))

    def _mapping(self, node: Mapped) -> Stage:
        bound = self.bound[node]
        plan, takes = bound.plan, bound.plan.map.columns or ()
        stage = (
            _first_stage(node.parent, plan.read)
            if isinstance(node.parent, Source)
            else self.stage(node.parent, takes)
        )
        if plan.map.takes_groups:
            return stage.then(bound, f"reduce with {plan.name}")
        if plan.grouping is not None and plan.order == "input":
            return stage.then(bound, f"map with {plan.name}")
        if plan.grouping is not None and not plan.grouping.combined and not nodes.has_set_order(node.parent):
            bound = bound.with_plan(plan._replace(grouping=without_ties(plan.grouping, plan.rows)))
        stage = self._stages.stored(stage, takes) if stage.shuffled else stage
        return stage.shuffling(bound, f"map with {plan.name}", *_shuffle_lines(plan))

    def _order_of(self, node: Sorted) -> tuple[Grouping, Fields]:
        from hadoop_gpu.plan import joins, tables

        columns = self.table(node.parent).columns
        fields = tables.fields_of(
            [joins.column_named(each.field, columns, "the table to sort") for each in node.order], self._guess
        )
        order = (each._replace(field=field.name) for each, field in zip(node.order, fields, strict=True))
        return Grouping(sort=tuple(order), limit=node.limit), fields

    def _sorting(self, node: Sorted, needs: Fields) -> Stage:
        from hadoop_gpu.plan.tables import fields_of

        grouping, own = self._order_of(node)
        # Ties must be broken alike whichever columns a later step reads, so that all of those steps see the same rows.
        has_ties = not nodes.has_set_order(node.parent)
        types = dict(fields_of(self.table(node).columns)) | dict(needs)
        fields = tuple(
            Field(*each) for each in types.items() if has_ties or each[0] in {*dict(needs), *dict(own)}
        )
        stage, grouping = self.stage(node.parent, fields), without_ties(grouping, fields if has_ties else ())
        if stage.shuffled:
            is_few = node.limit is not None and node.limit <= _MOST_BEST_ROWS
            stage = self._stages.stored(stage, fields, grouping if is_few else None)
        line = f"sort by {', '.join(map(str, node.order))}" + f", and keep {node.limit} rows" * (
            node.limit is not None
        )
        stage = stage.shuffling(shuffling(projection(fields, name="the sort"), grouping), line)
        return stage if node.limit is None else replace(stage, rows=min(stage.rows, node.limit))


def _first_stage(source: Source, read: Read) -> Stage:
    rows = source.runner.guess_rows(len(read.table.names) if read.table else 0)
    return Stage(source, source.runner, read, rows, (f"read {source.label}",))


def _shuffle_lines(plan: Plan) -> list[str]:
    if plan.order == "input":
        return []
    if plan.grouping is None:
        return [
            "shuffle by key" + ", and combine" * bool(plan.aggregates),
            *["reduce in Python"] * plan.has_reducer,
        ]
    key, sort = (", ".join(map(str, each)) for each in (plan.grouping.key, plan.grouping.sort))
    parts = (
        [f"shuffle by {key}"] * bool(key)
        + [f"sort by {sort}"] * bool(sort)
        + ["combine"] * bool(plan.aggregates)
    )
    return [", and ".join(parts)]
