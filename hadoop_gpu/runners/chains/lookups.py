"""Reads the tables of a job's lookups."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from hadoop_gpu.errors import CompileError, Error
from hadoop_gpu.formats.typed.inference import Inferred
from hadoop_gpu.formats.typed.sampling import TableSurvey
from hadoop_gpu.kernels.datatypes import BIGINT, VOID, Fields
from hadoop_gpu.kernels.language import TableShape
from hadoop_gpu.operators.held import HeldTable
from hadoop_gpu.plan import joins, tables
from hadoop_gpu.plan.plain_steps import projection
from hadoop_gpu.runners.chains.nodes import Mapped, Node
from hadoop_gpu.runners.chains.running import Stages
from hadoop_gpu.runners.chains.stage import Stage

MOST_LOOKUP_BYTES = 512 << 20
_OPTIONS = "For a lookup, pass such options as hg.Lookup(..., schema=..., settings={...})"


@contextlib.contextmanager
def with_lookups(
    stages: Stages,
    step: Mapped,
    table_of: Callable[[Node], TableSurvey],
    build: Callable[[Node, Fields], Stage],
) -> Iterator[dict[str, Any]]:
    """Gives the step's parameters with each lookup's rows. Only the columns that the job mentions are read."""
    values, odd = dict(step.parameters), list[tuple[str, Inferred]]()
    for name, node in ((name, each) for name, each in step.parameters.items() if isinstance(each, Node)):
        with _naming(name):
            survey, key_names = table_of(node), step.job._parameters[name].default._key
            key = [joins.column_named(each, survey.columns, f"the lookup {name}") for each in key_names]
            others = [
                each
                for each in tables.mentioned(survey.columns, step.job._functions, values)
                if each not in key
            ]
            # A key that holds only nulls matches nothing, whatever is asked for.
            keys = tables.fields_of(key, VOID)
            fields = (*keys, *tables.fields_of(others, survey.guess or BIGINT))
            unread = tuple(
                each.column.name for each in survey.columns if each.column.name not in dict(fields)
            )
            shape = TableShape(fields, tuple(dict(keys)), "lookup", unread, len(key) > 1)
            read = (*tables.fields_of(key, BIGINT), *fields[len(key) :])
            values[name] = _held(stages, build(node, read), read, shape, name)
        odd += [(name, each) for each in (*key, *others) if each.odd_cell]
    try:
        yield values
    except CompileError as error:
        hints = [
            f"Column {each.column.label} of the lookup {name} is text, as it holds {each.odd_cell[:40]!r}. {_OPTIONS}"
            for name, each in odd
        ]
        raise CompileError("\n".join([str(error), *hints])) from None


def _held(stages: Stages, stage: Stage, fields: Fields, shape: TableShape, name: str) -> HeldTable:
    stage = stages.stored(stage, fields) if stage.shuffled else stage.then(projection(fields))
    limit = max(MOST_LOOKUP_BYTES, stage.runner.settings.broadcast_bytes or 0)
    if not (table := stages.held(stage, shape, limit, f"as the lookup {name}", name)):
        raise Error(
            f"the lookup {name} would take more than {limit >> 20} MiB on the device, which is the limit. "
            "Dataset.join takes tables of any size"
        )
    return table


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    """The flags that a message advises would apply to the job's input."""
    try:
        yield
    except Error as error:
        if re.search(r"--(?!on-bad)\w|-D |the setting", str(error)):
            raise Error(f"in the lookup {name}, {error}. {_OPTIONS}") from None
        raise
