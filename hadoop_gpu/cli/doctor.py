"""`hadoop-gpu doctor`: checks this machine and Hadoop's settings and, on request, the workers."""

import argparse
import json
import os
import tempfile

from hadoop_gpu.cli.common import add_command, add_setting_flags, at_least, read_settings
from hadoop_gpu.cli.flags import RUNNER_FLAGS
from hadoop_gpu.errors import Error
from hadoop_gpu.task.checks import FAILED, Check, check_machine

_EXAMPLES = """\
  hadoop-gpu doctor
  hadoop-gpu doctor --on streaming --tasks 50"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = add_command(
        commands, "doctor", "check Python, the GPU, Java and Hadoop, and say how to mend them", _EXAMPLES
    )
    parser.add_argument(
        "--on",
        choices=("local", "streaming", "pipes"),
        default="local",
        help="also check the workers, with a job",
    )
    parser.add_argument(
        "--tasks",
        type=at_least(1),
        metavar="N",
        help="tasks that YARN spreads over the workers (default: 4)",
    )
    add_setting_flags(parser, {flag: RUNNER_FLAGS[flag] for flag in ("--python", "--env")})
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from hadoop_gpu.runners.checks import check_hadoop

    settings = read_settings(options)
    if options.tasks and options.on == "local":
        raise Error("--tasks is for checking the workers; add --on streaming or --on pipes")
    healthy = _show("This machine", [*check_machine(), *check_hadoop(settings, options.on != "local")])
    if options.on != "local":
        try:
            workers = _check_workers(options.on, options.tasks or 4, settings)
        except Error as error:
            workers = {"(any)": [Check("A job", FAILED, str(error))]}
        healthy = all(
            [healthy, *(_show(f"Worker {name}", checks) for name, checks in sorted(workers.items()))]
        )
    return 0 if healthy else 1


def _check_workers(protocol: str, tasks: int, settings: dict[str, str]) -> dict[str, list[Check]]:
    from hadoop_gpu.runners.console import Console
    from hadoop_gpu.runners.submit.runner import HadoopRunner

    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "tasks"), "wb") as file:
            file.write(b"\n" * tasks)
        # Hadoop's client tells why an attempt failed only if another follows.
        own = {"hadoop_gpu.split.bytes": "1", "hadoop_gpu.route": "lines", "mapreduce.map.maxattempts": "2"}
        runner = HadoopRunner(protocol, [file.name], own | settings, Console(verbose=True))
        try:
            reports = map(json.loads, runner.check_workers())
            return {name: [Check(*check) for check in checks] for name, checks in reports}
        finally:
            runner.close()


def _show(title: str, checks: list[Check]) -> bool:
    print(title)
    for check in checks:
        print(f"  {check.state:<8}{check.subject}: {check.finding}")
        if check.remedy:
            print(f"  {'':<8}-> {check.remedy}")
    return all(check.state != FAILED for check in checks)
