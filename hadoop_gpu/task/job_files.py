"""Finds a job from the name that a user gave it, and such a name for a job."""

import contextlib
import importlib
import os
import re
import sys
from collections.abc import Iterator
from types import CodeType, ModuleType

from hadoop_gpu.errors import Error
from hadoop_gpu.plan.job import Job
from hadoop_gpu.task import JOB_MODULE, READS_STANDARD_INPUT

_TOOLKIT, _SHIPPED = "hadoop_gpu.", "hadoop_gpu.jobs"


def load_job(reference: str) -> Job:
    """From a shipped job's name or a file's path. `:NAME` after either picks one of several."""
    place, name = reference, ""
    if not os.path.isfile(reference) and ":" in reference:
        place, _, name = reference.rpartition(":")
    jobs = _jobs_in(_shipped_module(place) or _named_file(place))
    if name in jobs:
        return jobs[name]
    if not name and len(set(jobs.values())) == 1:
        return next(iter(jobs.values()))
    if not jobs:
        raise Error(f"{place} defines no job: no function has @hg.mapper or @hg.batch_mapper")
    raise Error(f"choose a job as {place}:NAME, where NAME is one of {', '.join(jobs)}")


def locate(job: Job) -> tuple[str | None, str]:
    """The job's file, unless it comes with the toolkit, and its name for a command line."""
    if name := name_in_toolkit(job):
        return None, name
    name, path = _global_name(job), job._functions.map.__globals__.get("__file__")
    if not name or not path or not os.path.isfile(path):
        raise Error(f"to be named in a command, {job._plan.name} must be defined at the top level of a file")
    return os.path.abspath(path), name


def name_in_toolkit(job: Job) -> str | None:
    """The reference for `load_job`, if the job comes with the toolkit."""
    module, name = job._functions.map.__globals__.get("__name__", ""), _global_name(job)
    return f"{module.removeprefix(_SHIPPED + '.')}:{name}" if name and module.startswith(_TOOLKIT) else None


def run_file(path: str, code: CodeType, package: str | None = None) -> ModuleType:
    module = sys.modules[JOB_MODULE] = ModuleType(JOB_MODULE)
    module.__file__, module.__package__ = path, package
    sys.path.insert(0, os.path.dirname(path))
    with _no_standard_input():
        exec(code, vars(module))
    return module


def _global_name(job: Job) -> str | None:
    return next((name for name, value in job._functions.map.__globals__.items() if value is job), None)


def _shipped_module(name: str) -> ModuleType | None:
    if not all(map(str.isidentifier, name.split("."))) or name.endswith(".py"):
        return None
    try:
        return importlib.import_module(name if name.startswith(_TOOLKIT) else f"{_SHIPPED}.{name}")
    except ModuleNotFoundError as error:
        if (error.name or "").startswith(_TOOLKIT):
            return None
        raise


def _named_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        import pkgutil

        shipped = ", ".join(
            each.name for each in pkgutil.iter_modules(importlib.import_module(_SHIPPED).__path__)
        )
        raise Error(f"{path} is neither a file nor a shipped job ({shipped})")
    with open(path, "rb") as file:
        source = file.read()
    if b"hadoop_gpu" not in source:
        _refuse_a_script(path, source)
    # Compiled afresh: a .pyc file misses an edit made within the same second.
    whole_path = os.path.abspath(path)
    module = run_file(whole_path, compile(source, whole_path, "exec", dont_inherit=True))
    if not _jobs_in(module):
        _refuse_a_script(path, source)
    return module


def _jobs_in(module: ModuleType) -> dict[str, Job]:
    return {key: value for key, value in vars(module).items() if type(value) is Job}


def _refuse_a_script(path: str, source: bytes) -> None:
    if re.search(READS_STANDARD_INPUT, source):
        raise Error(
            f"{path} is a Streaming script, which reads standard input, and has no @hg.mapper job; "
            f"run it with `hadoop-gpu stream INPUT -o OUT --mapper {path}`"
        )


@contextlib.contextmanager
def _no_standard_input() -> Iterator[None]:
    """While a file loads, it can neither wait for a terminal nor take a task's records."""
    with open(os.devnull, "rb") as nothing:
        kept = os.dup(0)
        os.dup2(nothing.fileno(), 0)
        try:
            yield
        finally:
            os.dup2(kept, 0)
            os.close(kept)
