"""The `hadoop-gpu` command."""

import os
import sys

from hadoop_gpu.task import JOB_MODULE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from hadoop_gpu.plan.job import Job

TASKS = ("map", "reduce", "pipes")


def main() -> "NoReturn":
    # OpenBLAS's idle threads spin on every core during start-up. This makes them sleep after 2 ** 20 cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    _dispatch(sys.argv[1:], None)


def run_job_file(job: "Job") -> None:
    """Makes a job's file a program: `FILE map`, `FILE reduce`, `FILE run INPUT... -o OUT`, or a Pipes task."""
    if sys._getframe(1).f_globals.get("__name__") == JOB_MODULE:
        return  # The toolkit is importing the file, and has read the arguments itself.
    # Under LocalJobRunner, a Pipes program must be its own interpreter, and so gets its url as an argument.
    if len(sys.argv) == 1 or sys.argv[1].startswith("file:"):
        from hadoop_gpu.pipes.connection import under_pipes

        _dispatch(["pipes" if under_pipes() else "--help"], job)
    _dispatch(sys.argv[1:], job)


def _dispatch(arguments: list[str], job: "Job | None") -> "NoReturn":
    if arguments and arguments[0] in TASKS:
        from hadoop_gpu.cli.tasks import asks_for_help, run_task

        if not asks_for_help(arguments[1:]):
            run_task(arguments[0], arguments[1:], job)
    from hadoop_gpu.cli.parser import run_command

    run_command(arguments, job)
