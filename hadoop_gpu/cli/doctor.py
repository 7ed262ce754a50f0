"""`hadoop-gpu doctor`: checks this machine and Hadoop's settings and, on request, the workers."""

import argparse
import sys
from collections.abc import Sequence

from hadoop_gpu.cli.common import add_command, add_setting_flags, at_least, read_settings
from hadoop_gpu.cli.flags import RUNNER_FLAGS
from hadoop_gpu.errors import Error
from hadoop_gpu.task.checks import FAILED, Check, check_hdfs_client, check_machine

_EXAMPLES = """\
  hadoop-gpu doctor
  hadoop-gpu doctor --on streaming --python /opt/python/bin/python3"""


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
        help="tasks that YARN spreads over the workers (default: two for each node)",
    )
    add_setting_flags(parser, {flag: RUNNER_FLAGS[flag] for flag in ("--python", "--env")})
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from hadoop_gpu.runners.checks import check_hadoop

    settings = read_settings(options)
    if options.tasks and options.on == "local":
        raise Error("--tasks is for checking the workers; add --on streaming or --on pipes")
    here = [*check_machine(), check_hdfs_client(), *check_hadoop(settings, options.on != "local")]
    healthy = _show("This machine", here)
    if options.on != "local":
        healthy &= _check_workers(options.on, options.tasks, settings)
    return 0 if healthy else 1


def _check_workers(protocol: str, tasks: int | None, settings: dict[str, str]) -> bool:
    from hadoop_gpu.runners.submit.probing import list_hosts, probe_workers

    try:
        hosts = list_hosts(settings)
    except Error as error:
        remedy = "jobs need a running ResourceManager, which `yarn node -list` must reach from this shell"
        return _show("The probe job", [Check("Nodes", FAILED, str(error), remedy)])
    nodes, overall = probe_workers(protocol, tasks or 2 * len(hosts) or 1, hosts, settings)
    alike: dict[tuple[Check, ...], list[str]] = {}
    for name, checks in sorted(nodes.items()):
        alike.setdefault(tuple(checks), []).append(name)
    shown = [
        _show(f"Worker{'s' * (len(names) > 1)} {', '.join(names)}", each) for each, names in alike.items()
    ]
    return _show("The probe job", overall) and all(shown)


def _show(title: str, checks: Sequence[Check]) -> bool:
    print(title)
    for check in checks:
        print(f"  {check.state:<8}{check.subject}: {check.finding}")
        if check.remedy:
            print(f"  {'':<8}-> {check.remedy}")
    sys.stdout.flush()  # A job's progress comes between the sections.
    return all(check.state != FAILED for check in checks)
