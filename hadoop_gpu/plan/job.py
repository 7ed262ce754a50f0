"""A job as it was declared, and the planning of one run of it."""

import contextlib
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

from hadoop_gpu.columns.batch import Column
from hadoop_gpu.devices import building
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import cache
from hadoop_gpu.kernels.references import checked, fingerprint, tables_of
from hadoop_gpu.kernels.snapshots import frozen
from hadoop_gpu.operators.job_code import Functions, JobCode, frozen_step
from hadoop_gpu.plan import job_globals, parameters
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.exactness import is_exact
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.settings import Settings

if TYPE_CHECKING:
    from hadoop_gpu.formats.typed.sampling import TableSurvey


class Job:
    """A mapper with its declarations. It is made by a decorator, and has nothing public."""

    _reducer: "Reducer | None" = None

    def __init__(self, plan: Plan, functions: Functions) -> None:
        self._functions, self._original = functions, self
        self._parameters = parameters.declared(functions.map, 2 + plan.map.takes_groups)
        self.__doc__ = functions.map.__doc__
        kinds = {name: each.kind for name, each in self._parameters.items()}
        if plan.map.kind == "compiled" and "Path" in kinds.values():
            raise Error(f"{plan.name}: compiled code cannot open a Path; use an array, or a batch mapper")
        of_file = [name for name, kind in kinds.items() if kind == "FileName"]
        if len(of_file) > (not plan.map.takes_groups):
            raise Error(f"{plan.name}: only a mapper can have a FileName, and only one; emit it as a field")
        step = plan.map._replace(file_parameter="".join(of_file))
        self._plan = plan._replace(map=step, parameters=tuple(kinds.items()))
        # Nothing runs between the loading of a job's file, or of a shipped job, and its use.
        is_loaded = functions.map.__globals__.get("__name__", "").startswith("hadoop_gpu")
        self._declared_globals = {} if is_loaded else job_globals.record(functions)


class Reducer(Job):
    """A compiled function for each key, which is planned as a step whose records are groups."""

    def for_mapper(self, plan: Plan) -> "Reducer":
        assert plan.grouping
        own, counters = copy.copy(self), tuple(dict.fromkeys([*plan.map.counters, *self._plan.map.counters]))
        own._plan = self._plan._replace(
            map=self._plan.map._replace(key_columns=plan.grouping.key, counters=counters)
        )
        return own


def bind(
    job: Job,
    given: Mapping[str, Any],
    data_names: Sequence[str] | None = None,
    settings: Settings = Settings(),  # noqa: B008
    *,
    table: "TableSurvey | None" = None,
    facts: Mapping[str, str] = {},
) -> BoundJob:
    """Plans one run, with the job's globals as they are now.

    `data_names` are those of the columns of `Rows`, and `facts` the types that earlier attempts at this run have seen
    in its fields.
    """
    plan = job._plan
    has_lookups = "Lookup" in dict(plan.parameters).values()
    step = plan.map._replace(
        is_checked=settings.checked or plan.is_typed or has_lookups or bool(plan.map.file_parameter)
    )
    is_shipped = job._functions.map.__globals__.get("__name__", "").startswith("hadoop_gpu.jobs.")
    if step.decoding or (is_shipped and plan.read.format == "lines"):  # Numba has no methods for text.
        step = step._replace(is_checked=True)
    read = plan.read._replace(rounds_integers=plan.read.rounds_integers or settings.round_integers)
    values = parameters.bind(
        plan.name, job._parameters, given, data_names, settings._replace(round_integers=read.rounds_integers)
    )
    if (step.kind, settings.device) == ("compiled", "python"):
        step = step._replace(kind="interpreted")
    if step.kind == "uncompiled":
        step = step._replace(processes=1 if settings.device == "python" else settings.threads)
    plan = plan._replace(read=read, map=step, is_exact=is_exact(plan, job._functions, values))
    if plan.is_typed:
        from hadoop_gpu.plan.tables import complete

        plan = _surveyed(functools.partial(complete, plan, job._functions, values, table, facts), settings)
    functions = functions_for(job._functions, plan)
    if tables := tables_of(functions.map):
        kinds = (*plan.parameters, *((name, "Lookup") for name in tables))
        plan = plan._replace(parameters=kinds, map=plan.map._replace(is_checked=True))
    bound = BoundJob(plan, code_for(plan, lambda: functions), values | tables, job._original)
    if plan.is_typed and step.kind == "compiled":
        # A job keeps the first kernels that it is asked for, and a chain may yet change its plan. So a twin is asked.
        twin = bound._replace(code=code_for(plan, lambda: functions))
        building.order_early(functools.partial(twin.likely_kernels, settings))
    return bound


def _surveyed(complete: Callable[[], Plan], settings: Settings) -> Plan:
    """A job that the compiler has not surveyed has no kernel either, so builders start up meanwhile."""
    with contextlib.suppress(cache.Missing), cache.only_reading():
        return complete()
    building.start_early(settings.device)
    with building.shown():
        return complete()


def code_for(plan: Plan, load: Callable[[], Functions]) -> JobCode:
    def describe_key(keys: Column, row: int) -> str:
        from hadoop_gpu.operators.named import finishing

        return finishing.describe_key(plan.layout, keys, row)

    def why_no_fork() -> str:
        from hadoop_gpu.operators.forks import gpu_library
        from hadoop_gpu.plan.used_values import uses_resource

        if library := gpu_library():
            return f"{library} cannot be used in a forked process"
        is_shared = uses_resource(code.functions.map, code.functions.map)
        return (
            "it uses a global that processes cannot share, such as an open file or a random generator"
            * is_shared
        )

    code = JobCode(plan.name, load, plan.kernels)
    code.why_no_fork = why_no_fork
    if plan.grouping is not None:
        code.describe_key = describe_key
    return code


def functions_for(declared: Functions, plan: Plan) -> Functions:
    """Those that are compiled are snapshots, which later changes to their globals cannot reach."""
    function, combine, reduce = declared
    if type(combine) is tuple:
        combine = tuple((name, _snapshot(each, plan.map.is_checked)) for name, each in combine)
    return Functions(
        _snapshot(function, plan.map.is_checked, frozen_step) if plan.map.kind == "compiled" else function,
        _snapshot(combine, plan.map.is_checked) if isinstance(combine, FunctionType) else combine,
        reduce,
    )


def _snapshot(
    function: FunctionType, is_checked: bool, freeze: Callable[[Any], FunctionType] = frozen
) -> FunctionType:
    """The same code and globals give the same snapshot, and so the same loaded kernel."""
    snapshot = freeze(function)
    if tables_of(snapshot):  # Their contents are no part of the fingerprint.
        return checked(snapshot)  # type: ignore[no-any-return,unused-ignore]
    slot = _slot_for(function, is_checked, fingerprint(snapshot))
    if not slot:
        slot.append(checked(snapshot) if is_checked else snapshot)
    return slot[0]


@functools.lru_cache(maxsize=64)
def _slot_for(*version: Any) -> list[FunctionType]:
    """Returns the same list for the same version of a function, in which the caller keeps its snapshot."""
    return []
