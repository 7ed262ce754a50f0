"""Writes a job's code into its bundle: the files that a task imports, and a pickle of all that they do not make."""

import functools
import pickle
import shutil
import tempfile
from collections.abc import Iterator
from types import FunctionType
from typing import Any
from zipfile import ZipFile

from hadoop_gpu.errors import Error
from hadoop_gpu.plan.job import Job
from hadoop_gpu.plan.job_globals import has_changed
from hadoop_gpu.plan.used_values import OWN_MODULE, Address, Use, is_code, roots, try_pickling, walk
from hadoop_gpu.runners.submit.job_pickler import JobPickler, why_unsendable
from hadoop_gpu.runners.submit.origins import Call, Origins, Scope
from hadoop_gpu.task import JOB_FOLDER, shipped_jobs
from hadoop_gpu.task.job_files import name_in_toolkit


def ship_job(archive: ZipFile, folder: str, job: Job) -> str:
    """Writes all that the job's functions need under `folder`, and returns the reference for `load_shipped`."""
    if name := name_in_toolkit(job):
        return name
    if shipped_jobs.loading:
        raise Error(
            'a file that a task imports submits a job of its own; put that under `if __name__ == "__main__":`'
        )
    origins = Origins(job)
    functions: Any = job._functions
    if origins.job_name:
        functions = Call(shipped_jobs.member, origins.module(origins.own), f"{origins.job_name}._functions")
    files = origins.files()
    for path, relative in files.items():
        archive.write(path, f"{folder}/{shipped_jobs.CODE}/{relative}")
    # The manifest is read first, but its sources are known only when the rest has been pickled.
    with tempfile.TemporaryFile() as values:
        pickler = JobPickler(values, origins)
        pickler.send((functions, list(_changes(job, origins))), job._plan.name)
        values.seek(0)
        with archive.open(f"{folder}/{shipped_jobs.PICKLE}", "w", force_zip64=True) as file:
            pickle.dump(shipped_jobs.Manifest(files, origins.modules, pickler.sources), file, 5)
            shutil.copyfileobj(values, file)
    return f"{JOB_FOLDER}/{folder}/{shipped_jobs.PICKLE}"


def _changes(job: Job, origins: Origins) -> Iterator[tuple[Address, Any]]:
    """The values that must replace what a task's imports make.

    Data is always sent. Code is sent only if the import may not make it, because bytecode ties a task to this version
    of Python. What cannot be pickled is left to the import.
    """
    mapper, waiting = job._functions.map, roots(job._functions)
    for address, value in walk(mapper, waiting):
        root, *keys = address or (None,)
        scope = origins.own if root == OWN_MODULE or type(root) is int else origins.scope_named(root or "")
        is_changed = has_changed(job._declared_globals, address, value)
        is_new = is_changed or (len(keys) == 1 and origins.is_set_later(scope, keys[0]))
        if is_code(value) and not is_new and not _may_differ(job, origins, address, value):
            continue
        trial = try_pickling(value)
        waiting += [Use((), code, mapper) for code in trial.code]
        if not address or not (type(root) is int or origins.is_shipped(scope)):
            continue  # It is the worker's own, or goes by value with the function that uses it.
        is_plain = not (trial.holds_resource or trial.is_unsendable)
        is_wanted = is_new or not (origins.job_name or trial.holds_resource)
        if is_plain or (is_wanted and not why_unsendable(value, origins)):
            yield (root if type(root) is int else origins.module(scope), *keys), value
        elif is_changed and (origins.job_name or type(root) is not int):
            raise Error(
                f"`{address[-1]}` has been changed since {mapper.__name__} was declared, and this "
                f"{type(value).__name__} cannot be sent to Hadoop's tasks. Pass it as a parameter, or set it above "
                "the job"
            )


def _may_differ(job: Job, origins: Origins, address: Address, code: Any) -> bool:
    """Whether an import might put other code at this address, although it has not changed since the declaration."""
    has_own_name = bool(address) and getattr(code, "__name__", None) == address[-1]
    if origins.job_name:
        return not has_own_name and address not in job._declared_globals
    # The program has been running for a while when it declares such a job.
    home: Scope | None = origins.scope_named(getattr(code, "__module__", None) or "")
    is_replaceable = isinstance(code, FunctionType | type | functools.partial)
    return is_replaceable and not (has_own_name and origins.module(home))
