"""Runs each job as a Hadoop job, and puts its output where it is wanted."""

import contextlib
import copy
import re
from collections.abc import Iterator

from hadoop_gpu import storage
from hadoop_gpu.columns.block import Block
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import InputReader, Read
from hadoop_gpu.formats.typed.description import TableSpec
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.runners.base import Counts, Stored
from hadoop_gpu.runners.submit import options, results
from hadoop_gpu.runners.submit.submitter import Submitter
from hadoop_gpu.settings import (
    OF_INPUT,
    Settings,
)
from hadoop_gpu.storage.base import copy_file
from hadoop_gpu.storage.configuration import integer_setting
from hadoop_gpu.storage.java_source import java_file_system
from hadoop_gpu.storage.urls import name_of, split_url
from hadoop_gpu.task import setting_rules, shuffle
from hadoop_gpu.task.probe import SAMPLE
from hadoop_gpu.wsp.executor import Executor, open_executor

# Every task holds it, beside its batches.
_BROADCAST_BYTES = 256 << 20


class HadoopRunner(Submitter):
    def default_reducers(self, plan: Plan) -> int:
        load = self._load(plan)
        usual = options.usual_reducers(self._protocol, load, self.settings, self._on_cluster, usable_cores())
        return integer_setting(
            self.given, "mapreduce.job.reduces", min(usual, 1) if plan.has_one_reducer else usual
        )

    @contextlib.contextmanager
    def reading(self, url: str) -> Iterator[Read]:
        with contextlib.ExitStack() as stack:
            try:
                read = stack.enter_context(super().reading(url))
            except storage.Unreachable:  # Hadoop may have the codec.
                java = java_file_system(url, self.configuration)
                if not (decompressed := stack.enter_context(java.decompressed(url))):
                    raise
                read = decompressed
            yield read

    def blocks(self, job: BoundJob) -> tuple[list[Block], Counts]:
        # However large the input, the keys must come back in one order, and reduced as in a local run.
        reducers = 1 if job.plan.has_one_reducer else max(super().default_reducers(job.plan), 1)
        job = job.writing(is_read_back=True, output=None)
        output, counters = self._submit(
            job, self._new_reports(), None, reducers * (job.plan.order != "input"), self._plain
        )
        parts = results.take_parts(self.file_system, output)
        blocks = [block for part in parts for block in shuffle.read_back(part)]
        return blocks, results.count(self, job, counters)

    def store(self, job: BoundJob, reducers: int, cleaning: contextlib.ExitStack) -> tuple[Stored, Counts]:
        from hadoop_gpu.formats.typed.writing import Output

        reports = self._new_reports()
        cleaning.callback(self._staging.remove_folder, output := f"{reports.folder}.rows")
        _, counters = self._submit(
            job.writing(output=Output("parquet")), reports, output, reducers, self._plain
        )
        later = copy.copy(self)
        later.second, later._first, later._route = None, None, "direct"
        later.configuration = {
            name: value for name, value in self.configuration.items() if name not in OF_INPUT
        }
        later.use_files(
            [file for file in self.file_system(output).list(output) if name_of(file.url).startswith("part-")]
        )
        later.files.sort(key=lambda file: file.url)
        reader = InputReader(later.settings, later.configuration, True, 1, TableSpec())
        files = (reader.arrow_file(reader.open(file.url)) for file in later.files)
        return Stored(later, sum(sum(file.counts) for file in files if file)), results.count(
            self, job, counters
        )

    def broadcast_bytes(self) -> int:
        return min(_BROADCAST_BYTES, self.settings.memory_bytes // 4 or _BROADCAST_BYTES)

    @property
    def settings_here(self) -> Settings:
        # The workers may have a GPU where this machine has none.
        device = "auto" if self.settings.device in ("gpu", "hybrid") else self.settings.device
        return self.settings._replace(device=device, threads=0, gpus=0)

    def executor_here(self, job: BoundJob) -> Executor:
        if self._executor is None:
            self._executor = open_executor(job, self.settings_here, 0)
        return self._executor

    def write(self, job: BoundJob, output: str, reducers: int) -> Counts:
        folder = self.output_folder(output)
        # Hadoop expands `${` in any setting, and a cluster's workers cannot write to this machine.
        is_copied = re.search(r"\$\{|:", split_url(folder.url)[2]) or (
            self._staging.is_remote and storage.local_path(folder.url)
        )
        is_rehearsal = self._staging.rehearsal is not None
        with contextlib.nullcontext(folder.url) if is_rehearsal else folder.writing_parts() as work:
            written, counters = self._submit(
                job, self._new_reports(), None if is_copied else work, reducers, self.given
            )
            if is_copied:
                folder.files.make_folders(work)
                for name, part in results.list_parts(self.file_system, written).items():
                    copy_file(self.file_system, part, f"{work}/{name}")
            return results.count(self, job, counters)

    def probe(self) -> tuple[list[str], str | None]:
        """Runs a task for each line of the input. Returns their reports, and why the job failed if it did."""
        reports, failure = self._new_reports(), None
        with self.file_system(reports.folder).create(f"{reports.folder}/_sample") as file:
            file.write(SAMPLE)
        try:
            self._submit(None, reports, None, 0, self.given)
        except Error as error:
            failure = str(error)
        return reports.read(most=None), failure

    @property
    def _plain(self) -> dict[str, str]:
        """The user's settings, for a job whose output is for the toolkit alone."""
        given = {name: value for name, value in self.given.items() if not setting_rules.shapes_parts(name)}
        return given | {setting_rules.COMPRESS: "false"}
