"""Reads the tables of a job's lookups."""

from collections.abc import Callable, Mapping
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.typed.sampling import TableSurvey
from hadoop_gpu.kernels.datatypes import BIGINT, Fields
from hadoop_gpu.kernels.language import TableShape
from hadoop_gpu.plan import joins, tables
from hadoop_gpu.plan.job import Job
from hadoop_gpu.plan.plain_steps import projection
from hadoop_gpu.runners.chains.nodes import Node
from hadoop_gpu.runners.chains.running import Stages
from hadoop_gpu.runners.chains.stage import Stage

MOST_LOOKUP_BYTES = 512 << 20


def with_lookups(
    stages: Stages, job: Job, given: Mapping[str, Any], table_of: Callable[[Node], TableSurvey],
    build: Callable[[Node, Fields], Stage],
) -> dict[str, Any]:  # fmt: skip
    """Replaces each node among the parameters with its rows. Only the columns that the job mentions are read."""
    values = dict(given)
    for name, node in given.items():
        if not isinstance(node, Node):
            continue
        columns = table_of(node).columns
        key = [
            joins.column_named(each, columns, f"the lookup {name}")
            for each in job._parameters[name].default._key
        ]
        others = [each for each in tables.mentioned(columns, job._functions, dict(given)) if each not in key]
        fields = tables.fields_of([*key, *others], BIGINT)
        unread = tuple(each.column.name for each in columns if each.column.name not in dict(fields))
        shape = TableShape(fields, tuple(each.column.name for each in key), "lookup", unread, len(key) > 1)
        stage = build(node, fields)
        stage = stages.stored(stage, fields) if stage.shuffled else stage.then(projection(fields))
        limit = max(MOST_LOOKUP_BYTES, stage.runner.settings.broadcast_bytes or 0)
        if not (table := stages.held(stage, shape, limit, f"as the lookup {name}", name)):
            raise Error(
                f"the lookup {name} would take more than {limit >> 20} MiB on the device, which is the limit. "
                "Dataset.join takes tables of any size"
            )
        values[name] = table
    return values
