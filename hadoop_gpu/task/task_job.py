"""The job of one task: a plan that its submitter sent, or else one that the task makes from the job's file."""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import cast

from hadoop_gpu.errors import Error
from hadoop_gpu.operators.job_code import Functions, JobCode
from hadoop_gpu.plan import parameters
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import Job, bind, code_for, functions_for
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.settings import PARAMETER_PREFIX, Settings


class TaskJob:
    def __init__(self, load: Callable[[], Job | Functions], plan: Plan | None = None) -> None:
        """With a plan, `load` gives the job's functions, and only when one must be called or compiled."""
        self._load, self._job = load, None
        if plan is None:
            self._job = cast(Job, load())
            plan = self._job._plan
            if plan.is_typed:
                raise Error(
                    f"{plan.name} reads a Table or emits named fields, whose types are found when it is submitted; "
                    "start it with `hadoop-gpu run`, and --on streaming or --on pipes"
                )
        self.plan = plan

    def parameters_in(self, configuration: Mapping[str, str]) -> dict[str, str]:
        # Streaming's environment cannot be listed by name, so the declared ones are looked up too.
        listed = [
            name.removeprefix(PARAMETER_PREFIX) for name in configuration if name.startswith(PARAMETER_PREFIX)
        ]
        names = [
            name
            for name in (*dict(self.plan.parameters), *listed)
            if PARAMETER_PREFIX + name in configuration
        ]
        return {name: configuration[PARAMETER_PREFIX + name] for name in names}

    def bind(
        self, given: Mapping[str, str], data_names: Sequence[str] | None, settings: Settings
    ) -> BoundJob:
        if self._job:
            return bind(self._job, given, data_names, settings)
        declared = {name: parameters.Parameter(kind) for name, kind in self.plan.parameters}
        return BoundJob(
            self.plan, self._code(self.plan), parameters.bind(self.plan.name, declared, given, None, settings)
        )

    def for_reducer(self, settings: Settings) -> BoundJob:
        """A reducer has no use for the mapper, or for its parameters."""
        step = self.plan.map._replace(is_checked=settings.checked) if self._job else self.plan.map
        plan = self.plan._replace(map=step).for_reducer(settings.shuffle)
        return BoundJob(plan, self._code(plan), {})

    def _code(self, plan: Plan) -> JobCode:
        def functions() -> Functions:
            return functions_for(self._job or cast(Job, SimpleNamespace(_functions=self._load())), plan)

        return code_for(plan, functions)
