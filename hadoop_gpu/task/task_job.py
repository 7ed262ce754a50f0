"""The job of one task: the stage that its submitter sent, or else one that the task plans from the job's file."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hadoop_gpu.operators.held import HeldTable
from hadoop_gpu.operators.job_code import Functions
from hadoop_gpu.plan import parameters
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import Job, bind, code_for, functions_for
from hadoop_gpu.plan.steps import Plan, from_json
from hadoop_gpu.settings import PARAMETER_PREFIX, Settings

if TYPE_CHECKING:
    from hadoop_gpu.scripts.description import Script

_SCRIPT_FOLDER = "hadoop-gpu-scripts"


class OwnJob:
    """For a hand-written command."""

    second = None

    def __init__(self, job: Job) -> None:
        self.job, self.plan = job, job._plan
        # Whether only a runner can settle its types.
        self.needs_planning = self.plan.is_typed or "Lookup" in dict(self.plan.parameters).values()

    def needs_names(self, configuration: Mapping[str, str]) -> bool:
        """Whether a parameter is a table whose columns must be matched with the input's."""
        return self.plan.takes_rows and parameters.has_text_table(
            dict(self.plan.parameters), self._given(configuration)
        )

    def for_mapper(
        self, configuration: Mapping[str, str], settings: Settings, data_names: Sequence[str] | None = None
    ) -> BoundJob:
        return bind(self.job, self._given(configuration), data_names, settings)

    def for_reducer(self, settings: Settings) -> BoundJob:
        """A reducer has no use for the mapper, or for its parameters."""
        step = self.plan.map._replace(is_checked=settings.checked)
        plan = self.plan._replace(map=step).for_reducer(settings.shuffle)
        return BoundJob(plan, code_for(plan, lambda: functions_for(self.job._functions, plan)), {})

    def _given(self, configuration: Mapping[str, str]) -> dict[str, str]:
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


class SentJob:
    """Takes what `runners/submit/bundle.py` wrote. A step's code is loaded only when it must be called or compiled."""

    needs_planning = False

    def __init__(self, sent: Mapping[str, Any]) -> None:
        self._sent, self.plan = sent, from_json(sent["plan"])
        if self.plan.script:
            self.plan = self.plan._replace(script=_with_files(self.plan.script, sent["job"]))
        # The other side of a join, and the settings by which it is read.
        self.second = (SentJob(sent["second"]), sent["second"]["settings"]) if "second" in sent else None

    def needs_names(self, configuration: Mapping[str, str]) -> bool:
        return False

    def for_mapper(
        self, configuration: Mapping[str, str], settings: Settings, data_names: Sequence[str] | None = None
    ) -> BoundJob:
        # Where there is a shuffle, the steps after it are the reducers'.
        after = self._steps("after", settings) if self.plan.order == "input" else ()
        return _step(self._sent, self.plan, settings)._replace(
            before=self._steps("before", settings), after=after
        )

    def for_reducer(self, settings: Settings) -> BoundJob:
        plan = self.plan.for_reducer(settings.shuffle)._replace(parameters=())
        return _step(self._sent, plan, settings)._replace(after=self._steps("after", settings))

    def _steps(self, place: str, settings: Settings) -> tuple[BoundJob, ...]:
        return tuple(_step(each, from_json(each["plan"]), settings) for each in self._sent[place])


TaskJob = OwnJob | SentJob


def _with_files(script: "Script", files: str) -> "Script":
    """Links the files that came with the job into a folder, which the tasks of LocalJobRunner share."""
    os.makedirs(_SCRIPT_FOLDER, exist_ok=True)
    for name, _ in script.files:
        with contextlib.suppress(FileExistsError):
            os.symlink(os.path.abspath(os.path.join(files, name)), os.path.join(_SCRIPT_FOLDER, name))
    return script._replace(folder=os.path.abspath(_SCRIPT_FOLDER))


def _step(sent: Mapping[str, Any], plan: Plan, settings: Settings) -> BoundJob:
    def functions() -> Functions:
        if plan.script:
            from hadoop_gpu.task.script_jobs import translated

            return functions_for(Functions(translated(plan.script).function), plan)
        from hadoop_gpu.task.shipped_jobs import load_shipped

        return functions_for(load_shipped(sent["job"]), plan)

    if plan.map.kind == "uncompiled" and plan.map.processes != 1:
        plan = plan._replace(map=plan.map._replace(processes=settings.threads))
    declared = {name: parameters.Parameter(kind) for name, kind in plan.parameters}
    given = {
        name: (HeldTable.read if kind == "Lookup" else str)(sent["parameters"][name])
        for name, kind in plan.parameters
    }
    return BoundJob(
        plan, code_for(plan, functions), parameters.bind(plan.name, declared, given, None, settings)
    )
