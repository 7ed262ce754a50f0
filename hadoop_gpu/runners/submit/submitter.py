"""Submits one Hadoop job over a runner's files: its sizes, its bundle and its command."""

import base64
import functools
import itertools
import os
import shutil
import sys
import time
import weakref
from collections.abc import Mapping, Sequence
from typing import Self

from hadoop_gpu import profiling, storage
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.formats.tables import quoting
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.runners import survey
from hadoop_gpu.runners.base import DryRun, Input, Runner
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.runners.profiles import SHUFFLED_BYTES, JobProfile
from hadoop_gpu.runners.site import open_site
from hadoop_gpu.runners.submit import bundle, commands, options, shuffling
from hadoop_gpu.runners.submit.client import Client, Command, Counters
from hadoop_gpu.runners.submit.environment import stage_environment
from hadoop_gpu.runners.submit.inputs import Inputs
from hadoop_gpu.runners.submit.kernels import compile_kernels
from hadoop_gpu.runners.submit.reports import Reports
from hadoop_gpu.runners.submit.staging import Staging
from hadoop_gpu.settings import (
    ENCODED_DELIMITER,
    ENCODINGS,
    FILES_ARE_WHOLE,
    FIRST_FILE_COLUMNS,
    NAMES,
    PARAMETER_PREFIX,
    RECORD_DELIMITER,
    TASK_BYTES,
)
from hadoop_gpu.storage.configuration import final_names
from hadoop_gpu.storage.urls import display_name, name_of, split_url
from hadoop_gpu.task import setting_rules

_TASK_COUNTERS = "org.apache.hadoop.mapreduce.TaskCounter"


class Submitter(Runner):
    # Beside a second input, the runner that has only its own files.
    _first: Runner | None = None

    def __init__(
        self,
        protocol: str,
        inputs: Sequence[str],
        given: Mapping[str, str],
        console: Console,
        output: str | None = None,
    ) -> None:
        self.hadoop, self._protocol = find_hadoop(), protocol
        self._site, self._final = open_site(self.hadoop.conf_dir), final_names(self.hadoop.conf_dir)
        super().__init__(inputs, self._site, given, console, output)
        for name, value in given.items():
            if name in self._final and value != self._site[name]:
                console.warn(
                    f"tasks will ignore -D {name}, which the site has made final as {self._site[name]}"
                )
        self._on_cluster = not options.is_local(self.configuration)
        self._route = "direct" if self.settings.route == "auto" else self.settings.route
        self._staging = Staging(self.file_system, self.configuration, self._on_cluster, self.settings.staging)
        self._remove = weakref.finalize(self, self._staging.remove)
        self._inputs = Inputs(self._staging, console)
        self._numbers, self._said = itertools.count(1), set[str]()
        self._profiles: list[JobProfile] = []
        # The runners of later stages are copies, which share it.
        self._environment = functools.cache(
            functools.partial(
                stage_environment, self.settings.environment, self.configuration, self._staging, console
            )
        )

    def follow_input(self) -> bool:
        if has_changed := super().follow_input():
            self._inputs.forget_copies()
        return has_changed

    def profiles(self) -> list[JobProfile]:
        return self._profiles

    def rehearse(self) -> None:
        self._staging.rehearsal = []

    def beside(self, second: Input) -> Self:
        both = super().beside(second)
        both._first, both.files = self, [*self.files, *second.runner.files]
        both.total_bytes += second.runner.total_bytes
        both._route = "blocks" if self._route == "lines" else self._route
        return both

    def can_read_with(self, other: Runner) -> bool:
        """Java cuts all of a job's text into records alike, and has one set of Hadoop's settings."""
        one, another = (
            (each.settings.record_delimiter, each.settings.quotes == quoting.MULTI_LINE)
            for each in (self, other)
        )
        return one == another and _for_hadoop(other.given).items() <= _for_hadoop(self.given).items()

    def close(self) -> None:
        self._remove()

    def _new_reports(self) -> Reports:
        return Reports(self.file_system, self._staging.make_folder(f"job-{next(self._numbers)}"))

    def _submit(
        self,
        job: BoundJob | None,
        reports: Reports,
        output: str | None,
        reducers: int,
        given: Mapping[str, str],
    ) -> tuple[str, Counters]:
        """Returns the output's url and the counters. `given` stands for the user's settings."""
        folder = os.path.join(self._staging.local, name_of(reports.folder))
        plan = job.plan if job else None
        sizing = self._sizing(plan)
        own = {"hadoop_gpu.threads": str(self.settings.threads or sizing.threads)}
        if self._protocol == "streaming" and not self._on_cluster:
            sizing.options.update(options.reduce_locally(reducers, usable_cores()))
        if job:
            job, settings, chosen = shuffling.arrange(self, self._protocol, job, reducers, sizing, given)
            own |= settings
            sizing.options.update(chosen)
        self._write_bundle(folder, job, own, reports.folder)
        output = output or f"{reports.folder}.output"
        command = self._command(folder, plan, reports.folder, output, reducers, sizing, given)
        if self._staging.rehearsal is not None:
            raise DryRun("\n".join([*self._staging.rehearsal, str(command)]))
        client = Client(self.hadoop, _for_hadoop(self.given), self.console, self._on_cluster)
        began = time.time()
        try:
            if not client.run(command, reports.is_hopeless):
                raise reports.failure(client.cause(), self._inputs.originals)
        except BaseException:
            self._staging.remove_job_files(client.job_folder)
            raise
        counters = client.counters
        shuffled = {SHUFFLED_BYTES: counters.get(_TASK_COUNTERS, {}).get("MAP_OUTPUT_MATERIALIZED_BYTES", 0)}
        self._profiles.append(
            JobProfile(counters.get(profiling.COUNTER_GROUP, {}) | shuffled, began, time.time())
        )
        shutil.rmtree(folder, ignore_errors=True)
        return output, counters

    def _load(self, plan: Plan | None) -> options.Load:
        is_compressed = any(storage.codec_of(file.url) for file in self.files)
        return options.Load(plan, self._route, self.total_bytes, is_compressed)

    def _sizing(self, plan: Plan | None) -> options.TaskSizing:
        if not self._on_cluster:
            load = self._load(plan)
            sizing = options.plan_locally(self._protocol, load, self.settings, self.given, usable_cores())
            if self._leaves_java_idle(load):
                return sizing._replace(java_options=(options.QUICK_START,))
            return shuffling.hold_in_memory(sizing, load, shuffling.heap_to_hold(plan, self.total_bytes))
        if self.settings.device != "cpu" and options.checks_virtual_memory(self.configuration):
            self._warn_once(
                "YARN's check of virtual memory is on, and will kill any task that uses CUDA; "
                "an administrator must set yarn.nodemanager.vmem-check-enabled=false"
            )
        return options.plan_on_yarn(self._route, self.settings, self._site, self.given, self._final)

    def _leaves_java_idle(self, load: options.Load) -> bool:
        """Whether the tasks are sure to read for themselves, and to hand over only totals, or combined blocks."""
        is_read_directly = load.route == "direct" and not load.is_compressed
        has_pairs = (
            load.is_uncombined
            or self.settings.shuffle == "text"
            or setting_rules.needs_single_pairs(self.given)
        )
        is_busy = has_pairs and load.plan and not load.plan.shuffles_totals
        return is_read_directly and not is_busy and all(storage.local_path(file.url) for file in self.files)

    def _write_bundle(self, folder: str, job: BoundJob | None, own: dict[str, str], reports: str) -> None:
        second = self.second and self.second.job
        kernels, why_no_gpu = compile_kernels(job, self.settings, not self._on_cluster, second)
        if why_no_gpu and job:
            self._warn_once(f"no GPU kernels go with the job: {why_no_gpu}", is_news=self._on_cluster)
        inputs = [Input(self._first or self, job), *filter(None, [self.second])] if job else []
        settings = [_task_settings(*each) | own for each in inputs] or [_task_settings(self, None) | own]
        pythons = [self.settings.python] if self.settings.python else [sys.executable, "python3"]
        if self.settings.environment:
            pythons = [f"./{bundle.ENVIRONMENT}/bin/python"]
        bundle.write_toolkit(f"{folder}/files", pythons, display_name(reports))
        bundle.write_job(
            f"{folder}/files/{bundle.JOB}.zip", list(map(self._placed, inputs)), settings, kernels
        )

    def _placed(self, given: Input) -> BoundJob:
        """Tells the job where its files lie for the tasks."""
        runner, job = given
        urls = {file.url: self._inputs.in_reach(file.url) for file in runner.files}
        names = tuple((display_name(copy), display_name(url)) for url, copy in urls.items() if copy != url)
        read = job.plan.read._replace(
            originals=names if job.steps[0].plan.map.file_parameter else (),
            paths=tuple(split_url(url)[2] for url in urls.values()) if self.second else (),
        )
        return job.with_plan(job.plan._replace(read=read))

    def _command(
        self,
        folder: str,
        plan: Plan | None,
        reports: str,
        output: str,
        reducers: int,
        sizing: options.TaskSizing,
        given: Mapping[str, str],
    ) -> Command:
        archives = [f"file:{folder}/files/{bundle.JOB}.zip#{bundle.JOB}"]
        if self.settings.environment:
            archives.append(f"{self._environment()}#{bundle.ENVIRONMENT}")
        defaults = {"mapreduce.job.name": f"hadoop-gpu {plan.name if plan else 'doctor'}"} | sizing.options
        defaults |= self.split_settings(sizing.task_bytes)
        defaults[TASK_BYTES] = str(self.task_bytes(sizing.task_bytes))
        defaults["hadoop_gpu._input.order"] = "true"
        if not all(storage.local_path(file.url) for file in self.files):
            # The usual stream of Hadoop 3.5 reads further ahead than a task's heap holds, and then hangs.
            defaults["fs.s3a.input.stream.type"] = "classic"
        if self.settings.quotes == quoting.MULTI_LINE:
            defaults[FILES_ARE_WHOLE] = "true"
        defaults |= setting_rules.overrides_of_site(self.configuration)
        if delimiter := self.settings.record_delimiter:
            defaults[ENCODED_DELIMITER] = base64.b64encode(delimiter).decode()
        if self._on_cluster:
            defaults |= options.maps_first(self.configuration | defaults | self.given)
        else:
            defaults["mapreduce.cluster.local.dir"] = f"{folder}/local"
            defaults["mapreduce.jobtracker.staging.root.dir"] = f"{folder}/staging"
        input_format = options.INPUT_FORMATS[self._route] if plan else "hadoop_gpu.ProbeSplits"
        given = _for_hadoop(given) | {"mapreduce.job.reduces": str(reducers)}
        texts = [output, *given.values(), *(file.url for file in self.files)]
        submission = commands.Submission(
            folder,
            self._inputs.patterns(self.files),
            output,
            reducers,
            input_format,
            archives,
            defaults,
            given,
            needs_utf8=not all(map(str.isascii, texts)) or bool(self.settings.partition_by),
            java_options=sizing.java_options,
        )
        if self._protocol == "streaming":
            return commands.streaming_command(self.hadoop, submission)
        program = f"file:{folder}/files/{bundle.LAUNCHER}"
        if self._staging.is_remote and self._on_cluster:
            program = self._staging.upload(program, f"{reports}/_program")
        return commands.pipes_command(self.hadoop, submission, program, not self._on_cluster)

    def _warn_once(self, message: str, is_news: bool = True) -> None:
        if message not in self._said:
            self._said.add(message)
            (self.console.warn if is_news else self.console.say)(message)


def _task_settings(runner: Runner, job: BoundJob | None) -> dict[str, str]:
    settings = {
        name: runner.configuration[name]
        for name in (*NAMES, RECORD_DELIMITER)
        if name in runner.configuration
    }
    settings[FIRST_FILE_COLUMNS] = runner.settings.first_file_columns
    settings[ENCODINGS] = survey.shipped_encodings(runner, job.plan) if job else ""
    return settings


def _for_hadoop(given: Mapping[str, str]) -> dict[str, str]:
    """The toolkit's own settings travel in a file, where Hadoop cannot expand or cut them."""
    return {
        name: value
        for name, value in given.items()
        if name not in (*NAMES, RECORD_DELIMITER) and not name.startswith(PARAMETER_PREFIX)
    }
