"""Checks the workers with a job whose tasks each report on their node."""

import os
import tempfile
from collections.abc import Mapping, Sequence

from hadoop_gpu.errors import Error
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.runners.submit.events import ask
from hadoop_gpu.runners.submit.options import is_local
from hadoop_gpu.runners.submit.runner import HadoopRunner
from hadoop_gpu.settings import PROBED_HOSTS
from hadoop_gpu.storage import load_configuration
from hadoop_gpu.task.checks import FAILED, OK, WARNING, Check

# A broken node must neither end the job nor hand its task to a sound one.
_SETTINGS = {
    "mapreduce.map.maxattempts": "1",
    "mapreduce.map.failures.maxpercent": "100",
    "mapreduce.map.speculative": "false",
    "mapreduce.input.lineinputformat.linespermap": "1",
}
# By default a client calls a ResourceManager that is down for a quarter of an hour.
_IMPATIENT = {
    "yarn.resourcemanager.connect.max-wait.ms": "4000",
    "yarn.resourcemanager.connect.retry-interval.ms": "1000",
    "ipc.client.connect.max.retries": "1",
}
_MOST_NAMED = 20


def list_hosts(given: Mapping[str, str]) -> list[str]:
    """Those of YARN's running nodes. There are none under LocalJobRunner."""
    hadoop = find_hadoop()
    if is_local({**load_configuration(hadoop.conf_dir), **given}):
        return []
    if not (nodes := ask(hadoop, "nodes", {**_IMPATIENT, **given})):
        raise Error("YARN has no running node; `yarn node -list -all` shows their states")
    return sorted({node.removeprefix("tracker_").rpartition(":")[0] for node in nodes})


def probe_workers(
    protocol: str, tasks: int, hosts: Sequence[str], given: Mapping[str, str]
) -> tuple[dict[str, list[Check]], list[Check]]:
    """Returns the checks of each node that was reached, by its name, and those of the job as a whole."""
    settings = {**_SETTINGS, **given, PROBED_HOSTS: ",".join(hosts)}
    try:
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "tasks"), "w") as file:
                file.write("task\n" * tasks)
            runner = HadoopRunner(protocol, [path], settings, Console(verbose=True))
            try:
                reports, failure = runner.probe()
            finally:
                runner.close()
    except Error as error:
        reports, failure = [], str(error)
    nodes, reached = _by_node(reports)
    return nodes, _check_job(nodes, [host for host in hosts if host not in reached], failure)


def _by_node(reports: list[str]) -> tuple[dict[str, list[Check]], set[str]]:
    """Also returns the names that YARN has for them. Of a node's reports, the worst is kept."""
    nodes: dict[str, list[Check]] = {}
    reached = set()
    for report in (report for report in reports if report.startswith("Node\t")):
        heading, *lines = (line.split("\t") for line in report.split("\n"))
        # A library may print to standard output too.
        checks = [Check(*line[:4]) for line in lines if len(line) >= 4 and line[1] in (OK, WARNING, FAILED)]
        nodes[heading[1]] = max(nodes.get(heading[1], checks), checks, key=_badness)
        reached.add(heading[2])
    return nodes, reached


def _badness(checks: list[Check]) -> list[int]:
    return [[check.state for check in checks].count(state) for state in (FAILED, WARNING)]


def _check_job(nodes: dict[str, list[Check]], missed: list[str], failure: str | None) -> list[Check]:
    if not nodes:
        return [Check("Tasks", FAILED, failure or "they ran, but none could store its report")]
    checks = []
    # A failed check explains a failed task.
    if failure and not any(_badness(each)[0] for each in nodes.values()):
        checks.append(Check("Tasks", FAILED, failure))
    if not missed:
        return [*checks, Check("Reach", OK, f"every node reported ({len(nodes)})")]
    finding = f"no report from {', '.join(missed[:_MOST_NAMED])}" + ", ..." * (len(missed) > _MOST_NAMED)
    remedy = "they may be busy, or have no GPU for a task that asks for one; try more --tasks"
    return [*checks, Check("Reach", WARNING, finding, remedy)]
