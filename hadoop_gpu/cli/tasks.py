"""The task executables. Start-up is most of a task's time, so nothing is imported before it is needed."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from hadoop_gpu.cli.flags import TASK_FLAGS, setting
from hadoop_gpu.devices.sizing import MAY_USE_GPU
from hadoop_gpu.errors import Error
from hadoop_gpu.task import IMPORTS_TOOLKIT, READS_STANDARD_INPUT, setting_rules
from hadoop_gpu.task.failure import fail_task
from hadoop_gpu.task.host import take_stdout

if TYPE_CHECKING:
    from hadoop_gpu.plan.job import Job
    from hadoop_gpu.task.task_job import TaskJob

# Names a file with the job and its settings, when the toolkit submitted it.
_TASK_VARIABLE = "HADOOP_GPU_TASK"
_LONGEST_SCRIPT = 1 << 20


def asks_for_help(arguments: list[str]) -> bool:
    """The words after a Streaming script are the script's own."""
    flags = {"-h", "--help"}
    return not flags.isdisjoint(arguments) and not flags.isdisjoint(_split_off_script(arguments)[0])


def run_task(kind: str, arguments: list[str], job: Job | None) -> NoReturn:
    try:
        output = take_stdout()
        # The engine's own threads use the cores, and starting a pool for NumPy takes time.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        if kind == "pipes":
            _run_pipes(arguments, job)
        else:
            _run_streaming(kind, arguments, job, output)
        sys.stderr.flush()
    except BaseException as error:
        fail_task(error)
    os._exit(0)  # Tearing the interpreter down would only add to every task.


def _run_streaming(kind: str, arguments: list[str], job: Job | None, output: int) -> None:
    from hadoop_gpu.streaming.environment import StreamingConfiguration
    from hadoop_gpu.streaming.output import StreamingHost

    arguments, command = (arguments, []) if job else _split_off_script(arguments)
    reference, overrides, plan = _read_arguments(arguments, job)
    configuration = StreamingConfiguration(overrides)
    if command:
        from hadoop_gpu.cli.script_task import script_task

        task_job: TaskJob = script_task(kind, command, configuration, output, _start_opening)
    else:
        task_job = _task_job(job, reference, plan, configuration, kind == "map")
    if not plan and task_job.needs_planning:
        from hadoop_gpu.cli.transform import transform

        transform(kind, task_job.job, overrides, output)  # type: ignore[union-attr]
        return
    from hadoop_gpu.streaming import host

    (host.run_map if kind == "map" else host.run_reduce)(
        task_job, configuration, StreamingHost(output, configuration, kind)
    )


def _run_pipes(arguments: list[str], job: Job | None) -> None:
    from hadoop_gpu.pipes import codec
    from hadoop_gpu.pipes.connection import Connection

    connection = Connection()
    try:
        settings, task = connection.handshake()
        reference, overrides, plan = _read_arguments(arguments, job)
        configuration = settings | overrides
        if job or reference or plan:
            task_job = _task_job(job, reference, plan, configuration, isinstance(task, codec.RunMap))
            if task_job.needs_planning:
                raise Error(
                    f"{task_job.plan.name} reads a Table or emits named fields, whose types are found when it is "
                    "submitted; start it with `hadoop-gpu run`, and --on streaming or --on pipes"
                )
            from hadoop_gpu.pipes import host

            host.run(task_job, configuration, connection, task)
        else:  # A task of `doctor`, whose launcher has already reported.
            for _ in connection.batches():
                pass
        connection.finish()
    except BaseException as error:
        fail_task(error)  # While the socket is open, or Hadoop would kill the task before it has reported.


def _split_off_script(arguments: list[str]) -> tuple[list[str], list[str]]:
    """If the JOB is a Streaming script, returns the arguments up to it, and the script's own command."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 1 if "=" in arguments[at] else 2
    return (
        (arguments[: at + 1], arguments[at:])
        if arguments[at:] and _is_script(arguments[at])
        else (arguments, [])
    )


def _is_script(word: str) -> bool:
    """A shipped job goes before a program of the same name, such as `grep`."""
    if word.isidentifier() and importlib.util.find_spec(f"hadoop_gpu.jobs.{word}"):
        return False
    if not os.path.isfile(word):
        return any(os.path.isfile(os.path.join(folder, word)) for folder in os.get_exec_path())
    with open(word, "rb") as file:
        source = file.read(_LONGEST_SCRIPT)
    is_program = (
        source.startswith(b"\x7fELF") or b"__main__" in source or re.search(READS_STANDARD_INPUT, source)
    )
    return bool(is_program) and not re.search(IMPORTS_TOOLKIT, source)


def _read_arguments(
    arguments: list[str], job: Job | None
) -> tuple[str | None, dict[str, str], dict[str, Any] | None]:
    """Returns the job's reference, the settings, and the plan if one was sent."""
    if not arguments and not job and _TASK_VARIABLE in os.environ:
        import json

        with open(os.environ[_TASK_VARIABLE]) as file:
            task = json.load(file)
        return None, task["settings"], task if "plan" in task else None
    names, entries, words = [], [], iter(arguments)
    for word in words:
        flag, joined, value = ("-D", word[2:], word[2:]) if word.startswith("-D") else word.partition("=")
        if flag in ("-D", "--param", "--schema", *TASK_FLAGS):
            entries.append(entry_of(flag, value if joined else next(words, "")))
        elif word.startswith("-"):
            raise Error(f"a task has no flag {flag}; see --help")
        else:
            names.append(word)
    if len(names) != (job is None):
        raise Error(f"a task takes one JOB, a shipped job's name or a file, but got {names}; see --help")
    return names[0] if names else None, setting_rules.gather(entries), None


def entry_of(flag: str, text: str) -> setting_rules.Entry:
    if flag == "--reducers":
        return setting_rules.Entry(flag, setting_rules.REDUCERS, text)
    name, value = setting(flag, text)
    if not text:  # Most likely a shell variable that was not set.
        raise Error(f"{flag} needs a value")
    return setting_rules.Entry(f"-D {name}" if flag == "-D" else flag, name, value)


def _start_opening(configuration: Mapping[str, str]) -> None:
    if configuration.get("hadoop_gpu.device", "auto") in MAY_USE_GPU:
        from hadoop_gpu.devices.driver import start_opening
        from hadoop_gpu.task.allowed_gpus import keep_to_allowed

        keep_to_allowed()
        start_opening()


def _task_job(
    job: Job | None,
    reference: str | None,
    plan: dict[str, Any] | None,
    configuration: Mapping[str, str],
    is_map: bool,
) -> TaskJob:
    if is_map or configuration.get("mapreduce.task.ismap") != "true":  # A combiner never uses a GPU.
        _start_opening(configuration)
    from hadoop_gpu.task.task_job import OwnJob, SentJob

    if plan:
        return SentJob(plan)
    from hadoop_gpu.task.job_files import load_job

    task_job = OwnJob(job or load_job(reference or ""))
    # In a hand-written command, Hadoop's own settings are for its author to answer for.
    own = {name: configuration[name] for name in setting_rules.OF_TABLES if name in configuration}
    if not task_job.needs_planning:
        setting_rules.check(own, setting_rules.Use(task_job.plan, under_hadoop=True, writes=True))
    return task_job
