"""`hadoop-gpu map mapper.py`: an unchanged Streaming script as one task of a hand-written command."""

import os
import signal
import sys
from collections.abc import Callable, Mapping
from typing import NoReturn

from hadoop_gpu.errors import CompileError
from hadoop_gpu.scripts import programs
from hadoop_gpu.scripts.description import Script
from hadoop_gpu.scripts.names import NotCompiled
from hadoop_gpu.settings import read_settings
from hadoop_gpu.task import routes, script_jobs
from hadoop_gpu.task.task_job import OwnJob


def script_task(
    kind: str,
    command: list[str],
    configuration: Mapping[str, str],
    output: int,
    start_opening: Callable[[Mapping[str, str]], None],
) -> OwnJob:
    """A script that is not compiled takes this process's place, unless it needs help to read the toolkit's frames."""
    # The command's -cmdenv may have set it. Python's other variables apply to this process too.
    encoding = tuple(each for each in os.environ.items() if each[0] == "PYTHONIOENCODING")
    script = Script(tuple(command), environment=encoding, is_verbatim=True)
    settings = read_settings(configuration)
    if kind != "map":
        _become(script, output)
    is_framed = configuration.get("mapred.input.format.class") in (routes.BLOCK_FORMAT, routes.DIRECT_FORMAT)
    try:
        if {configuration.get(f"stream.map.{end}", "text").lower() for end in ("input", "output")} != {
            "text"
        }:
            raise NotCompiled(0, "it exchanges something other than text with Hadoop")
        if is_framed and settings.record_delimiter:
            raise NotCompiled(0, "a record may hold several lines")
        job = OwnJob(script_jobs.compiled_job(script, is_shuffled=False))
        start_opening(configuration)
        script_jobs.require_kernel(job.for_mapper(configuration, settings), settings)
    except (NotCompiled, CompileError, ImportError) as error:
        print(script_jobs.why_as_it_is(script, error), file=sys.stderr, flush=True)
        if not is_framed:
            _become(script, output)
        return OwnJob(script_jobs.program_job(script, is_shuffled=False))
    print(f"Compiled {job.plan.name}", file=sys.stderr, flush=True)
    return job


def _become(script: Script, output: int) -> NoReturn:
    os.dup2(output, 1)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    words = programs.command_of(script.mapper, script.folder)
    os.execvpe(words[0], words, programs.environment_of(script, {}))
