"""The files that travel to the workers through Hadoop's distributed cache."""

import hashlib
import importlib
import importlib.util
import itertools
import json
import marshal
import os
import shlex
import shutil
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from hadoop_gpu.folders import PACKAGE, cache_folder
from hadoop_gpu.kernels import cache
from hadoop_gpu.operators.held import HeldTable
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.runners.submit.shipping import ship_job
from hadoop_gpu.storage.local import replace_file
from hadoop_gpu.task import JOB_FOLDER

LAUNCHER = "hadoop-gpu-launch"
TOOLKIT = "hadoop-gpu-toolkit.zip"
JOB = JOB_FOLDER
ENVIRONMENT = "hadoop-gpu-env"
INPUT_FORMAT_JAR = os.path.join(PACKAGE, "task", "hadoop-gpu.jar")
# The header of a .pyc that Python does not check against its source.
_UNCHECKED_PYC = (1).to_bytes(4, "little") + bytes(8)


def write_toolkit(folder: str, pythons: Sequence[str], reports: str) -> None:
    """The toolkit, its jar, and the script that starts it with the first of `pythons` that works."""
    os.makedirs(folder)
    shutil.copyfile(toolkit_zip(), os.path.join(folder, TOOLKIT))
    shutil.copy(INPUT_FORMAT_JAR, folder)
    with open(os.path.join(os.path.dirname(__file__), "launch.sh")) as file:
        first_line, rest = file.readline(), file.read()
    script = f"{first_line}pythons=({shlex.join(pythons)})\nreports={shlex.quote(reports)}\n{rest}"
    with open(os.path.join(folder, LAUNCHER), "wb") as launcher:
        launcher.write(os.fsencode(script))
    os.chmod(launcher.name, 0o755)


def toolkit_zip() -> str:
    """The toolkit with its bytecode, for Python to import as it is. It is built once for each version."""
    jobs = importlib.import_module("hadoop_gpu.jobs").__path__[0]
    sources = dict(_sources(PACKAGE, "hadoop_gpu")) | dict(_sources(jobs, "hadoop_gpu/jobs"))
    # It rebuilds the classes that travel by value, and a worker need not have it.
    sources |= _sources(importlib.import_module("cloudpickle").__path__[0], "cloudpickle")
    digest = hashlib.sha256(importlib.util.MAGIC_NUMBER + repr(sorted(sources.items())).encode())
    path = os.path.join(cache_folder("toolkit"), f"{digest.hexdigest()[:16]}.zip")
    if not _is_sound(path):
        with zipfile.ZipFile(data := BytesIO(), "w") as archive:
            for name, source in sources.items():
                code = compile(source, f"{TOOLKIT}/{name}", "exec", dont_inherit=True)
                archive.writestr(name, source)
                archive.writestr(
                    f"{name}c", importlib.util.MAGIC_NUMBER + _UNCHECKED_PYC + marshal.dumps(code)
                )
        replace_file(path, data.getvalue())
    return path


def write_job(
    path: str,
    jobs: Sequence[BoundJob],
    settings: Sequence[Mapping[str, str]],
    kernels: Mapping[str, cache.Code],
) -> None:
    """Takes a job and its settings for each input. With no job, the tasks check their machines instead."""
    numbers = itertools.count(1)

    def described(job: BoundJob) -> dict[str, Any]:
        folder = f"step-{next(numbers)}"
        return {
            "plan": job.plan._replace(kernels=job.code.fingerprints()),
            "job": _add_files(archive, f"{folder}/files", job.plan.script.files)
            if job.plan.script
            else job.declared and ship_job(archive, folder, job.declared),
            "parameters": {
                name: _add_parameter(archive, f"{folder}/{name}", each)
                for name, each in job.parameters.items()
            },
            "before": list(map(described, job.before)),
            "after": list(map(described, job.after)),
        }

    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        if not jobs:
            version = f"submitters_python={sys.version_info.major}.{sys.version_info.minor}\n"
            archive.writestr("probe.sh", version + Path(__file__).with_name("probe.sh").read_text())
        archive.writestr("kernels.zip", pack_kernels(kernels))
        first, *second = (
            each | {"settings": own}
            for each, own in zip(list(map(described, jobs)) or [{}], settings, strict=True)
        )
        archive.writestr("task.json", json.dumps(first | dict(zip(["second"], second, strict=False))))


def pack_kernels(kernels: Mapping[str, cache.Code]) -> bytes:
    """In one file, since a Hadoop without its native library starts a `chmod` for each that it unpacks."""
    with zipfile.ZipFile(data := BytesIO(), "w") as archive:
        for name, code in kernels.items():
            archive.writestr(name, cache.encode(name, code))
    return data.getvalue()


def _is_sound(path: str) -> bool:
    """Python checks no sums when it imports from a zip file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # zipfile has many ways to fail on damage.
        return False


def _sources(folder: str, prefix: str) -> Iterator[tuple[str, bytes]]:
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names if name.endswith(".py")):
            with open(path, "rb") as file:
                yield f"{prefix}/{os.path.relpath(path, folder)}", file.read()


def _add_files(archive: zipfile.ZipFile, folder: str, files: Sequence[tuple[str, str]]) -> str:
    """Takes the name and the path of each of the scripts' files and folders."""
    for name, path in files:
        archive.write(path, f"{folder}/{name}")
        for parent, folders, names in os.walk(path, followlinks=True):
            for inner in (os.path.join(parent, each) for each in (*folders, *names)):
                archive.write(inner, f"{folder}/{name}/{os.path.relpath(inner, path)}")
    return f"{JOB}/{folder}"


def _add_parameter(archive: zipfile.ZipFile, name: str, value: Any) -> str:
    if isinstance(value, HeldTable):
        archive.writestr(f"parameters/{name}.table", value.to_bytes())
        return f"{JOB}/parameters/{name}.table"
    if isinstance(value, np.ndarray):
        np.save(buffer := BytesIO(), value)
        archive.writestr(f"parameters/{name}.npy", buffer.getvalue())
        return f"{JOB}/parameters/{name}.npy"
    if isinstance(value, os.PathLike):
        relative = f"parameters/{name}/{os.path.basename(value)}"
        archive.write(value, relative)
        return f"{JOB}/{relative}"
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
