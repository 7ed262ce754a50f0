"""The model for a job: from a calibration, or from a recent one that the cache has kept."""

import contextlib
import hashlib
import json
import mmap
import os
import time
from typing import Any

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.devices.cpu import host_free_bytes
from hadoop_gpu.errors import Error
from hadoop_gpu.folders import cache_folder
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import Job
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.profiles import JobProfile
from hadoop_gpu.runners.submit import bundle, options
from hadoop_gpu.runners.submit.runner import HadoopRunner
from hadoop_gpu.runners.submit.staging import Staging
from hadoop_gpu.storage.local import replace_file
from hadoop_gpu.task.job_files import locate
from hadoop_gpu.tuning import fitting, shape
from hadoop_gpu.tuning.fitting import Memory
from hadoop_gpu.tuning.model import Model
from hadoop_gpu.tuning.problem import MB, Knobs, Problem
from hadoop_gpu.tuning.trials import Trial, Trials, part_of

_KEPT_SECONDS = 24 * 3600
# Linux reports free pages to a hypervisor every two seconds.
_SECONDS_UNTIL_GIVEN_BACK = 3


def calibrate(runner: Runner, host: str, job: Job, bound: BoundJob, afresh: bool) -> Model:
    if runner.settings.device == "python":
        raise Error("--device python is for a debugger, and cannot be tuned")
    problem = _problem(runner, host, job, bound)
    path = os.path.join(cache_folder("calibrations"), f"{_key(problem, runner, bound)}.json")
    found = None if afresh else _load(path)
    if found:
        runner.console.say("Using a calibration from the last day; --recalibrate repeats it")
    else:
        found = _measure(problem, runner, bound), _memory_seconds(problem.heap_held_mb > 0)
        with contextlib.suppress(OSError):
            replace_file(path, json.dumps(found).encode())
    return model_from(problem, *found)


def model_from(problem: Problem, trials: list[Trial], memory: Memory) -> Model:
    problem = problem.as_seen_by(trials[0].profile.maps)
    return Model(problem, fitting.fit(problem, trials, memory))


def _problem(runner: Runner, host: str, job: Job, bound: BoundJob) -> Problem:
    found = shape.this_machine()
    if isinstance(runner, HadoopRunner) and not options.is_local(runner.configuration):
        found = shape.ask_yarn(runner.hadoop, runner.given)
    urls = [file.url for file in runner.files if file.size]
    return Problem(
        job,
        bound.plan,
        host,
        found,
        runner.total_bytes,
        len(urls),
        any(map(storage.codec_of, urls)),
        found.on_yarn and any(map(storage.local_path, urls)),
        runner.configuration,
        runner.given,
    )


def _measure(problem: Problem, runner: Runner, bound: BoundJob) -> list[Trial]:
    """The sample and the outputs lie on the input's own kind of storage."""
    is_remote = not all(storage.local_path(file.url) for file in runner.files)
    staging = Staging(
        runner.file_system, runner.configuration, is_remote, runner.settings.staging * is_remote
    )
    try:
        return Trials(problem, runner, bound, staging).run_all()
    finally:
        staging.remove()


def _memory_seconds(in_huge_pages: bool) -> Memory:
    def fillings(advice: int, size: int) -> np.ndarray:
        """The seconds for a byte, in two fillings of each sixteenth of a new mapping."""
        times = np.zeros((2, 16))
        with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
            with contextlib.suppress(OSError):
                memory.madvise(advice)
            for filling, part in np.ndindex(times.shape):
                began = time.perf_counter()
                np.frombuffer(memory, np.uint8).reshape(16, -1)[part].fill(1)
                times[filling, part] = (time.perf_counter() - began) * 16 / size
        return times

    # Only large free pages are given back, and those that are not yet gone are handed out first.
    time.sleep(_SECONDS_UNTIL_GIVEN_BACK)
    size = min(1024 * MB, max(host_free_bytes() // 4 // MB, 16) * MB)
    unused = np.quantile(fillings(mmap.MADV_HUGEPAGE, size)[0], 0.75)
    reused = np.median(fillings(mmap.MADV_HUGEPAGE, size // 4)[0])
    new, again = np.median(
        fillings(mmap.MADV_HUGEPAGE if in_huge_pages else mmap.MADV_NORMAL, size // 4), axis=1
    )
    return Memory(float(new), float(again), float(new + unused - reused))


def _key(problem: Problem, runner: Runner, bound: BoundJob) -> str:
    """All that the rates depend on. The tuner's own settings are not among it."""
    path, name = locate(problem.job)
    code = b""
    if path:
        with open(path, "rb") as file:
            code = file.read()
    machine = os.uname().nodename, problem.shape, os.environ.get("CUDA_VISIBLE_DEVICES")
    # Of arrays and lookups, only the shapes count.
    values = [getattr(value, "shape", value) for step in bound.steps for value in step.parameters.values()]
    given = {**part_of(problem, 0).given, "is map-only": str(problem.is_map_only)}
    site = {name: value for name, value in problem.site.items() if name not in problem.given}
    facts = (
        bundle.toolkit_zip(),
        code,
        name,
        values,
        problem.host,
        machine,
        runner.files,
        sorted((site | dict(given)).items()),
    )
    return hashlib.sha256(repr(facts).encode(errors="backslashreplace")).hexdigest()[:24]


def _load(path: str) -> tuple[list[Trial], Memory] | None:
    try:
        if time.time() - os.path.getmtime(path) < _KEPT_SECONDS:
            with open(path) as file:
                return read_trials(json.load(file))
    except (OSError, ValueError, TypeError):
        pass
    return None


def read_trials(stored: Any) -> tuple[list[Trial], Memory]:
    trials, memory = stored
    return [
        Trial(name, Knobs(*knobs), size, seconds, JobProfile(*profile))
        for name, knobs, size, seconds, profile in trials
    ], Memory(*memory)
