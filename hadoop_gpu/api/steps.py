"""Checks the arguments of a Dataset's steps, and makes nodes of them."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from hadoop_gpu.api import sources
from hadoop_gpu.api.named_jobs import are_names, names_in, order_of
from hadoop_gpu.errors import Error
from hadoop_gpu.plan.job import Job, Reducer
from hadoop_gpu.runners.chains.nodes import Joined, Mapped, Node, Sorted, source_of


def require_job(job: object) -> None:
    if isinstance(job, Reducer):
        raise Error(
            f"{job._plan.name} is a reducer; give it to a mapper as reduce={job._plan.name}, and run that"
        )
    if not isinstance(job, Job):
        raise Error(f"{job!r} is not a job; decorate it with @hg.mapper or @hg.batch_mapper")


def mapped(node: Node, job: Job, parameters: Mapping[str, Any]) -> Node:
    """A compiled reducer is a step of its own. A parameter goes to each function that has one of its name."""
    require_job(job)
    source, jobs = source_of(node), [job, *filter(None, [job._reducer])]
    known = dict.fromkeys(name for each in jobs for name in each._parameters)
    for name in (name for name in parameters if name not in known):
        raise Error(f"{job._plan.name} has no parameter {name!r}; it takes: {', '.join(known) or 'none'}")
    for each in jobs:
        given = {
            name: value
            for name, value in {**source.parameters, **parameters}.items()
            if name in each._parameters
        }
        for name, value in given.items():
            kind, default = each._parameters[name]
            if kind == "Lookup" and not isinstance(value, Node):
                try:
                    given[name] = sources.open_lookup(value, default._settings, source.runner)
                except Error as error:
                    raise Error(f"the lookup {name}: {error}") from None
            elif kind == "Lookup" and default._settings:
                raise Error(
                    f"the lookup {name} has a schema or settings for reading files, so it cannot be a Dataset"
                )
            elif kind != "Lookup" and isinstance(value, Node):
                raise Error(f"parameter {name} of {job._plan.name} must be of type {kind}, not a Dataset")
        node = Mapped(node, each, given)
    return node


def joined(node: Node, other: Node, by: Any, how: str, suffix: str) -> Node:
    pairs = (
        dict(by)
        if isinstance(by, Mapping)
        else {name: name for name in names_in(by)}
        if are_names(by)
        else {}
    )
    if not pairs or not are_names([*pairs, *pairs.values()]):
        raise Error("`by` must be a column's name, a list of names, or a dict of left names to right ones")
    if how not in ("inner", "left"):
        raise Error(f"`how` must be 'inner' or 'left', not {how!r}")
    if not isinstance(suffix, str):
        raise Error(f"`suffix` must be text, not {suffix!r}")
    return Joined(node, other, pairs, how, suffix)


def sorted_by(node: Node, by: Sequence[Any], limit: Any) -> Node:
    if not all(map(are_names, by)) or not (names := [name for each in by for name in names_in(each)]):
        raise Error('sort takes names of columns, as in sort("-revenue", "name", limit=10)')
    if limit is not None and (not hasattr(limit, "__index__") or limit < 0):
        raise Error(f"`limit` must be a whole number from 0 up, not {limit!r}")
    return Sorted(node, order_of(names), None if limit is None else operator.index(limit))
