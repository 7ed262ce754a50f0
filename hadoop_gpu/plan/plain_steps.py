"""The steps that have no function of the user's: projections, sorts and joins."""

from collections.abc import Mapping, Sequence
from typing import Any

from hadoop_gpu.columns.types import BYTES
from hadoop_gpu.kernels.datatypes import BIGINT, DOUBLE, Field, Fields
from hadoop_gpu.operators.job_code import Functions
from hadoop_gpu.operators.mapper import MapStep, Wiring
from hadoop_gpu.operators.named.layout import Grouping, Order
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import code_for
from hadoop_gpu.plan.steps import Plan, Read, Write

# For each field, what `Wiring.sources` has.
Picks = Mapping[Field, str | int | None]


def plain_step(
    name: str, kind: str, columns: Fields, picks: Picks, parameters: Mapping[str, Any] = {}, **details: Any
) -> BoundJob:
    """`details` are those of `Wiring`, and `key_columns`."""
    key_columns = details.pop("key_columns", None)
    wiring = Wiring(tuple(picks.values()), **details)
    step = MapStep(
        kind, BYTES, BYTES, None, columns=columns, fields=tuple(picks), key_columns=key_columns, wiring=wiring
    )
    kinds = tuple((each, "Lookup") for each in parameters)
    plan = Plan(name, Read("table"), step, (), "input", False, Write(), kinds, grouping=Grouping())
    return BoundJob(plan, code_for(plan, lambda: Functions(None)), dict(parameters))


def projection(columns: Fields, picks: Picks | None = None, name: str = "the job") -> BoundJob:
    """Without `picks` it keeps the columns as they are. A batch must have a column, so it may add one."""
    picks = {each: each.name for each in columns} if picks is None else picks
    taken = tuple(each for each in columns if each.name in picks.values())
    return plain_step(name, "projection", taken, picks or {Field("", BIGINT): 0})


def shuffling(job: BoundJob, grouping: Grouping) -> BoundJob:
    return job.with_plan(job.plan._replace(grouping=grouping, order="key" if grouping.key else "total"))


def without_ties(grouping: Grouping, fields: Sequence[Field]) -> Grouping:
    """For rows that come in no set order. Only rows that are equal in every field can then change places."""
    named = {*grouping.key, *(each.field for each in grouping.sort)}
    others = [Order(each.name) for each in fields if each.name not in named]
    signs = [Order(each.name, is_of_sign=True) for each in fields if each.type == DOUBLE]
    return grouping._replace(sort=(*grouping.sort, *others, *signs))
