"""Makes a job of Streaming scripts, whose mapper is either compiled or runs as it is."""

import contextlib
import functools
import os
import re
from typing import Any

from hadoop_gpu.columns.batch import VALUE
from hadoop_gpu.columns.types import BYTES, FLOAT, INT
from hadoop_gpu.devices import building, cpu, cuda
from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.errors import CompileError, DeviceError
from hadoop_gpu.kernels import cache, references
from hadoop_gpu.operators.aggregates import Aggregate
from hadoop_gpu.operators.job_code import Functions
from hadoop_gpu.operators.mapper import MapStep
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.job import Job
from hadoop_gpu.plan.steps import Plan, Read, Write
from hadoop_gpu.scripts import programs
from hadoop_gpu.scripts.description import HAS_FRACTION, REAL, Script, label_of
from hadoop_gpu.scripts.names import NotCompiled
from hadoop_gpu.scripts.translation import Translated, translate
from hadoop_gpu.settings import Settings

_HARMLESS_VARIABLES = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")


def compiled_job(script: Script, is_shuffled: bool) -> Job:
    """Raises NotCompiled. The compiler may yet refuse the job."""
    function, writes_messages = translated(script)
    step = MapStep("compiled", BYTES, BYTES, INT if writes_messages else None)
    return Job(_plan(script, step, is_shuffled), Functions(function))


def program_job(script: Script, is_shuffled: bool) -> Job:
    return Job(_plan(script, MapStep("none", BYTES, BYTES, None), is_shuffled), Functions(_nothing))


def translated(script: Script) -> Translated:
    if not (words := programs.python_file(script.mapper, script.folder)):
        raise NotCompiled(0, "only a .py file that runs under the toolkit's Python can be compiled")
    if programs.needs_python_2(script.mapper, script.folder):
        raise NotCompiled(0, "it runs under Python 2")
    for name, _ in script.environment:
        if name.startswith("PYTHON") and name not in _HARMLESS_VARIABLES:
            raise NotCompiled(0, f"{name} may change what it does")
    return translate(words, script.folder, dict(script.files).get(words[0], os.path.abspath(words[0])))


def why_as_it_is(script: Script, error: Exception) -> str:
    """Words a NotCompiled, a CompileError, or any other reason, as one line."""
    label, line, reason = label_of(script.mapper), getattr(error, "line", 0), str(error).partition("\n")[0]
    if isinstance(error, CompileError) and (
        found := re.match(r".*?:(\d+): (cannot compile for the \w+: )?", reason)
    ):
        # Any further sentence is advice for the author of a job.
        line, reason = found[1], reason[found.end() :].partition(". Use ")[0]
    return f"Running {label} as it is: " + f"{label}:{line}: " * bool(line) + reason


def require_kernel(job: BoundJob, settings: Settings) -> None:
    """Raises CompileError if the compiler refuses the mapper. The cache keeps that answer too, as it takes seconds."""
    if job.plan.map.kind != "compiled":
        return
    kernel = job.mapper_class.kernels(job.map_context(), "cpu")[0]

    def answer() -> cache.Code:
        building.start_early(settings.device)
        building.order_early(functools.partial(job.likely_kernels, settings))
        try:
            with building.shown():
                _compile(kernel, settings)
        except CompileError as error:
            return cache.Code(str(error), b"")
        return cache.Code("", b"")

    lines = [code.co_firstlineno for code in references.job_codes(kernel)]
    name = f"{references.fingerprint(kernel)}-{hash(tuple(lines)):x}-{cache.compiler_revision()}.answer"
    if refusal := cache.fetch(name, answer).entry:
        raise CompileError(refusal)


def _compile(kernel: Kernel, settings: Settings) -> None:
    if building.likely_kind(settings.device) == "gpu":
        with contextlib.suppress(DeviceError):
            cuda.entries(kernel, [])
            return
    cpu.entries(kernel)


def _plan(script: Script, step: MapStep, is_shuffled: bool) -> Plan:
    aggregates = [Aggregate(VALUE, VALUE, script.combine or "sum", INT)] * is_shuffled
    if script.has_fractions:
        aggregates += [
            Aggregate(REAL, REAL, script.combine, FLOAT),
            Aggregate(HAS_FRACTION, HAS_FRACTION, "max", INT),
        ]
    order = "key" if is_shuffled else "input"
    return Plan(
        label_of(script.mapper), Read("lines"), step, tuple(aggregates), order, False, Write(), script=script
    )


def _nothing(record: Any, out: Any) -> None:
    """Stands for a mapper that is a program."""
