"""The short runs on a sample from which the rates come. Each is a whole command, as a user would run it."""

import dataclasses
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.formats import decoding, signatures
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.runners import profiles
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.profiles import JobProfile
from hadoop_gpu.runners.submit.bundle import PACKAGE
from hadoop_gpu.runners.submit.kernels import compile_kernels
from hadoop_gpu.runners.submit.staging import Staging
from hadoop_gpu.settings import PARAMETER_PREFIX
from hadoop_gpu.storage.streams import peek
from hadoop_gpu.task.job_files import locate
from hadoop_gpu.task.setting_rules import OF_TABLES
from hadoop_gpu.tuning.problem import MB, OVERRIDDEN, Knobs, Problem
from hadoop_gpu.tuning.sample import PARTS, Part, write_sample

_BYTES_PER_CORE, _MOST_BYTES, _LINES_BYTES = 64 * MB, 512 * MB, 160 * MB
# A compressed sample takes so much longer to write and to read.
_SLOWER_COMPRESSED = 4
# With less to shuffle, compression cannot be told from noise.
NOTABLE_SHUFFLE = 4 * MB
_IDLE_JOB = """\
import hadoop_gpu as hg


@hg.batch_mapper(input=hg.Lines(), key=int, value=int, combine="sum")
def idle(batch, out):
    pass
"""


class Trial(NamedTuple):
    name: str
    knobs: Knobs
    size: int
    seconds: float
    profile: JobProfile

    @property
    def task_input(self) -> float:
        return self.size / self.profile.maps.tasks

    @property
    def task_output(self) -> float:
        return self.profile.maps.amount("emit bytes")

    @property
    def shuffled(self) -> float:
        return self.task_output * self.profile.maps.tasks


def part_of(problem: Problem, size: int) -> Problem:
    """The same job on a sample, without the settings that the calibration chooses itself."""
    given = {name: value for name, value in problem.given.items() if name not in OVERRIDDEN}
    return dataclasses.replace(problem, total_bytes=size, files=PARTS, given=given)


def run_command(words: list[str], settings: Mapping[str, str], note: str) -> tuple[float, JobProfile]:
    """Returns the seconds and the profile of `hadoop-gpu run`. `note` is a path that it may write."""
    command = [
        sys.executable,
        # Or the user's files could stand in for Python's own modules.
        *["-P"] * (os.path.dirname(PACKAGE) != os.getcwd()),
        "-m",
        "hadoop_gpu",
        "run",
        "-q",
        *(f"-D{name}={value}" for name, value in settings.items()),
    ]
    began = time.perf_counter()
    with subprocess.Popen(
        [*command, *words],
        env=os.environ | {profiles.FILE_VARIABLE: note},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            log = process.communicate()[1].decode(errors="replace")
        except BaseException:
            process.terminate()  # It then ends its own job, and clears up.
            process.communicate()
            raise
    seconds = time.perf_counter() - began
    if process.returncode:
        raise Error(
            f"the job failed on a sample of the input: {log.strip().removeprefix('hadoop-gpu: ')[-2000:]}"
        )
    with open(note) as file:
        return seconds, JobProfile(*json.load(file)[0])


class Trials:
    def __init__(self, problem: Problem, runner: Runner, bound: BoundJob, staging: Staging) -> None:
        self._problem, self._runner, self._staging = problem, runner, staging
        self._folder, self._bound = staging.make_folder("calibration"), bound
        self._done: list[Trial] = []

    def run_all(self) -> list[Trial]:
        problem, asked = self._problem, self._runner.settings.device
        size = min(_BYTES_PER_CORE * problem.shape.cores, _MOST_BYTES)
        size //= _SLOWER_COMPRESSED if problem.is_compressed else 1
        self._small, self._parts = write_sample(self._runner, self._bound, self._folder, size)
        self._whole = sum(self._parts, Part())
        self._runner.console.say(f"Calibrating on {self._whole.size / 1e6:,.0f} MB of the input")
        # A first run would compile. Even a GPU's job may sample its keys on the CPU.
        compiled = self._runner.settings._replace(device="cpu" if asked == "cpu" else "hybrid")
        why_no_gpu = compile_kernels(self._bound, compiled, not problem.shape.on_yarn)[1]
        first = self._on_device("cpu" if asked == "cpu" or (why_no_gpu and asked != "gpu") else "gpu")
        if first.knobs.device == "gpu" and asked == "auto":
            self._on_device("cpu")
        if problem.host != "local":
            self._hadoops_own(first)
        return self._done

    def _on_device(self, device: str) -> Trial:
        """Returns the run on the whole sample."""
        small = self._run("small", self._small, device)
        device, self._problem = small.knobs.device, self._problem.as_seen_by(small.profile.maps)
        # With room for all of the output, Hadoop's passes over it are not mixed up with the task's phases.
        needed = small.shuffled * self._whole.size / self._small.size * 1.1 / MB
        ladders = self._ladders(device)
        sort_mb = next((mb for mb in ladders["sort_mb"] if mb >= needed), ladders["sort_mb"][-1])
        # The first of these may meet memory that has long been unused, or a kernel that only a larger input needs.
        tries = [self._run("whole", self._whole, device, sort_mb=sort_mb) for _ in range(2)]
        whole, slower = sorted(tries, key=lambda each: each.seconds)
        self._done = [each for each in self._done if each is not slower]
        compress = bool(whole.knobs.reducers) and whole.shuffled > NOTABLE_SHUFFLE
        self._run("again", self._whole, device, sort_mb=sort_mb, compress=compress)
        parts = self._parts[0] if self._problem.host == "local" else self._whole
        changes = {"tasks": len(self._parts), "sort_mb": sort_mb} if self._problem.host != "local" else {}
        self._run("turns", parts, device, batch_bytes=ladders["batch_bytes"][0], **changes)
        return whole

    def _hadoops_own(self, whole: Trial) -> None:
        device, problem, count = whole.knobs.device, self._problem, len(self._parts)
        slots = min(self._ladders(device)["slots"][-1], count)
        reducers = whole.knobs.reducers
        if reducers and not problem.needs_one_reducer:
            reducers = max(min(problem.most_slots("reduce", device), count), 2)
        if slots > 1 or problem.plan.order == "total":
            self._run("crowd", self._whole, device, tasks=count, slots=slots, reducers=reducers)
        if not (problem.is_given("route") or problem.is_compressed or self._only_direct()):
            with open(idle := f"{self._staging.local}/idle.py", "w") as file:
                file.write(_IDLE_JOB)
            self._run("feed", self._whole, "cpu", idle, route="blocks", reducers=0)
            # LocalJobRunner's tasks share a JVM, which takes so long to warm up.
            warm_bytes = 0 if problem.shape.on_yarn else _LINES_BYTES
            some = sum(self._parts[: max(warm_bytes // self._parts[0].size, 1)], Part())
            self._run("feed", some, "cpu", idle, route="lines", reducers=0)

    def _only_direct(self) -> bool:
        runner, url = self._runner, self._small.urls[0]
        with runner.reading(url) as read:
            top = peek(read)[0]
        encoding = decoding.to_convert_from(url, top, runner.settings)
        is_text = signatures.form_of(top) == signatures.TEXT and decoding.can_be_split(encoding, b"")
        return bool(runner.settings.record_delimiter) or not is_text

    def _ladders(self, device: str) -> dict[str, list[Any]]:
        problem = part_of(self._problem, self._whole.size)
        defaults = problem.defaults([device], device)
        return problem.ladders(defaults, defaults.route, device)

    def _run(self, name: str, part: Part, device: str, job: str | None = None, **changes: Any) -> Trial:
        problem = part_of(self._problem, part.size)
        defaults = problem.defaults([device], device)
        alone = {"tasks": 1, "slots": 1, "reducers": min(defaults.reducers, 1), "compress": False}
        if self._problem.is_map_only:
            alone["reducers"] = 0
        knobs = defaults._replace(**alone | changes)
        settings = dict(problem.given) | problem.settings(knobs, defaults)
        if problem.host != "local":
            largest = max(each.size for each in self._parts) if knobs.tasks > 1 else part.size
            settings |= {
                problem.name_of("tasks"): str(largest),
                problem.name_of("reducers"): str(knobs.reducers),
            }
        if job:
            settings = {
                name: value
                for name, value in settings.items()
                if not name.startswith(PARAMETER_PREFIX) and name not in OF_TABLES
            }
        else:
            settings |= self._arrays()
        if job or not problem.is_given("device"):
            settings[problem.name_of("device")] = problem.spell(knobs, "device")
        output = f"{self._folder}/output"
        self._runner.console.progress(f"Calibrating, run {len(self._done) + 1}")
        words = [
            "--on",
            problem.host,
            "-o",
            output,
            "--",
            job or ":".join(filter(None, locate(problem.job))),
            *part.urls,
        ]
        seconds, profile = run_command(words, settings, f"{self._staging.local}/profile.json")
        self._runner.file_system(output).delete(output)
        # Under `auto` a cluster's tasks may have found no GPU.
        knobs = knobs._replace(
            device="gpu" if profile.maps.amount("gpus") else "cpu", tasks=profile.maps.tasks
        )
        self._done.append(Trial(name, knobs, part.size, seconds, profile))
        return self._done[-1]

    def _arrays(self) -> dict[str, str]:
        """Those that no setting names a file for."""
        found = {}
        for name, value in self._bound.parameters.items():
            if isinstance(value, np.ndarray) and PARAMETER_PREFIX + name not in self._problem.given:
                np.save(path := f"{self._staging.local}/{name}.npy", value)
                found[PARAMETER_PREFIX + name] = path
        return found
