"""Runs each job as a Hadoop job."""

import functools
import itertools
import os
import re
import shutil
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.errors import BadRecordError, Error
from hadoop_gpu.runners.base import DryRun, Runner, Summary
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.runners.submit import bundle, commands, options
from hadoop_gpu.runners.submit.client import Command, read_counters, run_client
from hadoop_gpu.runners.submit.diagnosis import probable_cause
from hadoop_gpu.runners.submit.java_files import JavaFileSystem
from hadoop_gpu.runners.submit.kernels import compile_kernels
from hadoop_gpu.runners.submit.staging import Staging, copy_file, read_file
from hadoop_gpu.storage.urls import name_of, split_url
from hadoop_gpu.task.failure import PERMANENT
from hadoop_gpu.task.host import COUNTER_GROUP, JOB_COUNTER_GROUP
from hadoop_gpu.wsp import text, totals
from hadoop_gpu.wsp.engine import combiner_of
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pieces import display_name, read_head
from hadoop_gpu.wsp.settings import NAMES, PARAMETER_PREFIX, RECORD_DELIMITER

# Past this many files, Hadoop is given the folders and globs to list for itself.
_MAX_NAMED_INPUTS = 300


class HadoopRunner(Runner):
    def __init__(
        self, protocol: str, inputs: Sequence[str], given: Mapping[str, str], console: Console
    ) -> None:
        self.hadoop, self._protocol, self._paths = find_hadoop(), protocol, inputs
        self._java_files = JavaFileSystem(self.hadoop, _for_hadoop(given))
        self._unreachable: set[tuple[str, ...]] = set()
        site = storage.load_configuration(self.hadoop.conf_dir) if self.hadoop.conf_dir else {}
        super().__init__(inputs, site, given, console)
        self._on_cluster = not options.is_local(self.configuration)
        self._staging = Staging(self.file_system, self.configuration, self._on_cluster, self.settings.staging)
        self._remove = weakref.finalize(self, self._staging.remove)
        self._numbers, self._said = itertools.count(1), set[str]()
        self._uploaded: dict[str, str] = {}

    def rehearse(self) -> None:
        self._staging.rehearsal = []

    def file_system(self, url: str) -> storage.FileSystem:
        if split_url(url)[:2] not in self._unreachable:
            try:
                return super().file_system(url)
            except storage.Unreachable:
                self._unreachable.add(split_url(url)[:2])
        return self._java_files

    def head(self, url: str) -> bytes:
        try:
            return super().head(url)
        except storage.Unreachable:
            with self._java_files.decompressed(url) as stream:
                data, whole = read_head(url, stream.read, self.settings)
            return data[:whole]

    def collect(self, job: Job, parameters: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, Summary]:
        output, summary = self._submit(job, parameters, None, self.default_reducers())
        combiner = combiner_of(job)
        parts = [text.parse_pairs(combiner, job._is_vector, *pairs) for pairs in self._read_output(output)]
        merged = totals.merge([totals.empty(combiner), *parts])
        return merged.keys, merged.values(), summary

    def write(self, job: Job, parameters: dict[str, Any], output: str, reducers: int) -> Summary:
        url = self.check_is_new(output)
        # Hadoop expands `${` in any setting, and a cluster's workers cannot write to this machine.
        if not re.search(r"\$\{|:", split_url(url)[2]) and not (
            self._staging.is_remote and storage.local_path(url)
        ):
            return self._submit(job, parameters, url, reducers)[1]
        with self.new_output(output):
            staged, summary = self._submit(job, parameters, None, reducers)
            for part in self._parts(staged):
                copy_file(self.file_system, part, f"{url}/{name_of(part)}")
        return summary

    def check_workers(self) -> list[bytes]:
        """Runs a task for each split that reports on its machine."""
        output, _ = self._submit(None, {}, None, 0)
        return [value for _, values in self._read_output(output) for value in values]

    def close(self) -> None:
        self._remove()

    def _submit(
        self, job: Job | None, parameters: dict[str, Any], output: str | None, reducers: int
    ) -> tuple[str, Summary]:
        name = f"job-{next(self._numbers)}"
        folder = os.path.join(self._staging.local, name)
        os.makedirs(os.path.join(folder, "files"))
        plan = self._plan()
        self._write_bundle(folder, job, parameters, plan.threads)
        reports = self._staging.make_folder(name)
        output = output or f"{reports}.output"
        command = self._command(folder, job, reports, output, reducers, plan)
        if self._staging.rehearsal is not None:
            raise DryRun("\n".join([*self._staging.rehearsal, str(command)]))

        def is_hopeless() -> bool:
            return any(report.startswith(PERMANENT) for report in self._read_reports(reports))

        ended = run_client(self.hadoop, command, self.console, is_hopeless, self._on_cluster)
        if not ended.succeeded:
            raise self._failure(reports, ended.log)
        shutil.rmtree(folder, ignore_errors=True)
        return output, self._summarise(job, read_counters(ended.log))

    @property
    def _route(self) -> str:
        return "direct" if self.settings.route == "auto" else self.settings.route

    def _plan(self) -> options.Plan:
        if not self._on_cluster:
            java_reads = self._route != "direct" or any(storage.codec_of(file.url) for file in self.files)
            return options.plan_locally(self._protocol, self._route, self.total_bytes, java_reads)
        if self.settings.device != "cpu" and options.checks_virtual_memory(self.configuration):
            self._warn_once(
                "YARN's check of virtual memory is on, and will kill any task that uses CUDA; "
                "an administrator must set yarn.nodemanager.vmem-check-enabled=false"
            )
        return options.plan_on_yarn(self._route, self.settings, self.configuration, self.given)

    def _write_bundle(self, folder: str, job: Job | None, parameters: dict[str, Any], threads: int) -> None:
        kernels, why_no_gpu = (
            compile_kernels(job, parameters, self.settings, not self._on_cluster) if job else ({}, None)
        )
        if why_no_gpu:
            self._warn_once(f"no GPU kernels go with the job: {why_no_gpu}", is_news=self._on_cluster)
        settings = {
            name: self.configuration[name]
            for name in (*NAMES, RECORD_DELIMITER)
            if name in self.configuration
        }
        settings["hadoop_gpu.threads"] = str(self.settings.threads or threads)
        settings["hadoop_gpu.first.file.columns"] = self.settings.first_file_columns
        bundle.write_job(
            os.path.join(folder, "files", f"{bundle.JOB}.zip"), job, parameters, settings, kernels
        )
        shutil.copyfile(bundle.toolkit_zip(), os.path.join(folder, "files", bundle.TOOLKIT))
        shutil.copy(bundle.INPUT_FORMAT_JAR, os.path.join(folder, "files"))

    def _command(
        self, folder: str, job: Job | None, reports: str, output: str, reducers: int, plan: options.Plan
    ) -> Command:
        pythons = [self.settings.python] if self.settings.python else [sys.executable, "python3"]
        archives = [f"file:{folder}/files/{bundle.JOB}.zip#{bundle.JOB}"]
        if self.settings.environment:
            pythons = [f"./{bundle.ENVIRONMENT}/bin/python"]
            archives.append(f"{self._environment}#{bundle.ENVIRONMENT}")
        launcher = os.path.join(folder, "files", bundle.LAUNCHER)
        with open(launcher, "wb", opener=lambda path, flags: os.open(path, flags, 0o755)) as file:
            file.write(bundle.launcher(pythons, display_name(reports)))
        defaults = {"mapreduce.job.name": f"hadoop-gpu {job._name if job else 'doctor'}"} | plan.options
        defaults |= self.split_settings(plan.task_bytes)
        defaults["hadoop_gpu.task.bytes"] = str(self.settings.split_bytes or plan.task_bytes)
        if not self._on_cluster:
            defaults["mapreduce.cluster.local.dir"] = f"{folder}/local"
            defaults["mapreduce.jobtracker.staging.root.dir"] = f"{folder}/staging"
        input_format = options.INPUT_FORMATS[self._route]
        given = _for_hadoop(self.given) | {"mapreduce.job.reduces": str(reducers)}
        submission = commands.Submission(
            folder, self._inputs, output, reducers, input_format, archives, defaults, given
        )
        if self._protocol == "streaming":
            return commands.streaming_command(self.hadoop, submission)
        program = f"file:{launcher}"
        if self._staging.is_remote and self._on_cluster:
            program = self._staging.upload(program, f"{reports}/_program")
        return commands.pipes_command(self.hadoop, submission, program, not self._on_cluster)

    @functools.cached_property
    def _inputs(self) -> list[str]:
        urls = [file.url for file in self.files]
        if self._on_cluster and self._staging.is_remote and any(map(storage.local_path, urls)):
            folder = self._staging.make_folder("input")
            self.console.say(f"Copying the local input to {folder}")
            for number, url in enumerate(filter(storage.local_path, urls)):
                target = f"{folder}/{number:06}-" + re.sub(r"[^\w.-]", "_", name_of(url), flags=re.ASCII)
                self._uploaded[self._staging.upload(url, target)] = display_name(url)
            return [folder, *(storage.escape_input(url) for url in urls if not storage.local_path(url))]
        if len(urls) <= _MAX_NAMED_INPUTS:
            return list(map(storage.escape_input, urls))
        paths = [storage.qualify(path, self.configuration) for path in self._paths]
        return [storage.escape_input(url) if self.file_system(url).status(url) else url for url in paths]

    @functools.cached_property
    def _environment(self) -> str:
        """The archive's url. A cluster gets it once, and its nodes keep it unpacked from pass to pass."""
        chosen = self.settings.environment
        suffix = (
            ".tar.gz"
            if chosen == "pack"
            else next((s for s in (".tar.gz", ".tgz", ".tar", ".zip") if chosen.endswith(s)), None)
        )
        if suffix is None:
            raise Error(
                f"--env takes `pack`, or an archive ending in .tar.gz, .tgz, .tar or .zip, not {chosen}"
            )
        path = os.path.join(self._staging.local, "environment" + suffix)
        if chosen == "pack":
            self.console.say(f"Packing {sys.prefix}")
            bundle.pack_environment(path)
        else:
            url = storage.qualify(chosen, self.configuration)
            if not self.file_system(url).status(url):
                raise Error(f"the environment {chosen} does not exist")
            if not storage.local_path(url):
                return url
            os.symlink(display_name(url), path)
        if not self._staging.is_remote:
            return f"file:{path}"
        return self._staging.upload(
            f"file:{path}", f"{self._staging.make_folder('environment')}/environment{suffix}"
        )

    def _parts(self, folder: str) -> list[str]:
        return [
            file.url
            for file in self.file_system(folder).list(folder)
            if name_of(file.url).startswith("part-")
        ]

    def _read_output(self, folder: str) -> Iterator[tuple[list[bytes], list[bytes]]]:
        for url in self._parts(folder):
            pairs = [line.partition(b"\t") for line in read_file(self.file_system, url).splitlines()]
            yield [pair[0] for pair in pairs], [pair[2] for pair in pairs]
        self.file_system(folder).delete(folder)

    def _read_reports(self, folder: str) -> list[str]:
        files = [
            file
            for file in self.file_system(folder).list(folder)
            if file.size and not name_of(file.url).startswith(("_", "."))
        ]
        whole = [file.url for file in files if not file.url.endswith((".draft", "._COPYING_"))]
        return [read_file(self.file_system, url).decode(errors="replace") for url in whole[:20]]

    def _failure(self, reports: str, log: list[str]) -> Error:
        # A task that only lost its parent knows less than the parent does.
        found = [
            r for r in self._read_reports(reports) if not re.search(r": Hadoop (has gone|aborted|closed)", r)
        ]
        if not found:
            return Error(f"the Hadoop job failed: {probable_cause(log)}")
        report = min(found, key=lambda report: not report.startswith(PERMANENT))
        for uploaded, original in self._uploaded.items():
            report = report.replace(uploaded, original)
        kind = BadRecordError if ": bad record in " in report else Error
        return kind(f"a task failed {report.removeprefix(PERMANENT).rstrip()}")

    def _summarise(self, job: Job | None, groups: dict[str, dict[str, int]]) -> Summary:
        own, counted = groups.get(COUNTER_GROUP, {}), groups.get(JOB_COUNTER_GROUP, {})
        if job and not own:
            raise Error(
                "the job ended, but Hadoop's client printed no counters; is its history server running?"
            )
        by_device = {
            kind: own[f"records on {kind}"] for kind in ("gpu", "cpu") if f"records on {kind}" in own
        }
        if job:
            notes = [f"{name}: {own[name]:,}" for name in sorted(own) if own[name]]
            self.console.say(f"Hadoop job done; {', '.join(notes)}")
        counters = {name: counted.get(name, 0) for name in (job._counters if job else ())}
        return Summary(sum(by_device.values()), own.get("records skipped", 0), counters, "+".join(by_device))

    def _warn_once(self, message: str, is_news: bool = True) -> None:
        if message not in self._said:
            self._said.add(message)
            (self.console.warn if is_news else self.console.say)(message)


def _for_hadoop(given: Mapping[str, str]) -> dict[str, str]:
    """The toolkit's own settings travel in a file, where Hadoop cannot expand or cut them."""
    return {
        name: value
        for name, value in given.items()
        if name not in NAMES and not name.startswith(PARAMETER_PREFIX)
    }
