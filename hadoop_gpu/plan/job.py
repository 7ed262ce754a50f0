"""A job as it was declared, and the planning of one run of it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

from hadoop_gpu.kernels.references import checked, fingerprint
from hadoop_gpu.kernels.snapshots import frozen
from hadoop_gpu.operators.job_code import Functions, JobCode
from hadoop_gpu.plan import job_globals, parameters
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.exactness import is_exact
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.settings import Settings

if TYPE_CHECKING:
    from hadoop_gpu.formats.typed.sampling import TableSurvey


class Job:
    """A mapper with its declarations. It is made by a decorator, and has nothing public."""

    def __init__(self, plan: Plan, functions: Functions) -> None:
        self._functions = functions
        self._parameters = parameters.declared(functions.map)
        self.__doc__ = functions.map.__doc__
        self._plan = plan._replace(
            parameters=tuple((name, each.kind) for name, each in self._parameters.items())
        )
        # Nothing runs between the loading of a job's file, or of a shipped job, and its use.
        is_loaded = functions.map.__globals__.get("__name__", "").startswith("hadoop_gpu")
        self._declared_globals = {} if is_loaded else job_globals.record(functions)


def bind(
    job: Job,
    given: Mapping[str, Any],
    data_names: Sequence[str] | None = None,
    settings: Settings = Settings(),  # noqa: B008
    *,
    table: "TableSurvey | None" = None,
    facts: Mapping[str, str] = {},
    is_read_back: bool = False,
) -> BoundJob:
    """Plans one run, with the job's globals as they are now.

    `data_names` are those of the columns of `Rows`, and `facts` are what earlier attempts at this run have learnt.
    """
    plan = job._plan._replace(write=job._plan.write._replace(is_read_back=is_read_back))
    step = plan.map._replace(is_checked=settings.checked or plan.is_typed)
    read = plan.read._replace(rounds_integers=plan.read.rounds_integers or settings.round_integers)
    values = parameters.bind(
        plan.name, job._parameters, given, data_names, settings._replace(round_integers=read.rounds_integers)
    )
    if (step.kind, settings.device) == ("compiled", "python"):
        step = step._replace(kind="interpreted")
    plan = plan._replace(read=read, map=step, is_exact=is_exact(plan, job._functions, values))
    if plan.is_typed:
        from hadoop_gpu.plan.tables import complete

        plan = complete(plan, job._functions, values, table, settings, facts)
    functions = functions_for(job, plan)
    return BoundJob(plan, code_for(plan, lambda: functions), values, job)


def code_for(plan: Plan, load: Callable[[], Functions]) -> JobCode:
    code = JobCode(plan.name, load, plan.kernels)
    if plan.grouping is not None:
        from hadoop_gpu.operators.named.finishing import describe_key

        code.describe_key = functools.partial(describe_key, plan.layout)
    return code


def functions_for(job: Job, plan: Plan) -> Functions:
    """Those that are compiled are snapshots, which later changes to their globals cannot reach."""
    function, combine, reduce = job._functions
    if type(combine) is tuple:
        combine = tuple((name, _snapshot(each, plan.map.is_checked)) for name, each in combine)
    return Functions(
        _snapshot(function, plan.map.is_checked) if plan.map.kind == "compiled" else function,
        _snapshot(combine, plan.map.is_checked) if isinstance(combine, FunctionType) else combine,
        reduce,
    )


def _snapshot(function: FunctionType, is_checked: bool) -> FunctionType:
    """The same code and globals give the same snapshot, and so the same loaded kernel."""
    snapshot = frozen(function)
    slot = _slot_for(function, is_checked, fingerprint(snapshot))
    if not slot:
        slot.append(checked(snapshot) if is_checked else snapshot)
    return slot[0]


@functools.lru_cache(maxsize=64)
def _slot_for(*version: Any) -> list[FunctionType]:
    """Returns the same list for the same version of a function, in which the caller keeps its snapshot."""
    return []
