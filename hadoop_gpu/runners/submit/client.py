"""Runs Hadoop's command-line client for one job, and follows its log."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.installation import Hadoop

_KEPT_LINES = 5000
_JOB_ID = re.compile(r"(?:Submitting tokens for job|Running job): (job_\w+)")
_PROGRESS = re.compile(r" (map \d+% reduce \d+%)")
_STATUS = re.compile(r"LocalJobRunner.*?: (\d+ MB done)")


class Command(NamedTuple):
    words: list[str]
    folder: str
    environment: dict[str, str]

    def __str__(self) -> str:
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        return " ".join(["cd", shlex.quote(self.folder), "&&", *variables, shlex.join(self.words)])


class Ended(NamedTuple):
    succeeded: bool
    log: list[str]


def run_client(
    hadoop: Hadoop, command: Command, console: Console, is_hopeless: Callable[[], bool], on_cluster: bool
) -> Ended:
    """Whatever ends this early, Ctrl-C included, ends the job too."""
    log: deque[str] = deque(maxlen=_KEPT_LINES)
    job_id, succeeded, over = None, False, False
    process = subprocess.Popen(
        command.words,
        cwd=command.folder,
        env=os.environ | command.environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    assert process.stdout
    try:
        for line in process.stdout:
            log.append(line.rstrip("\n"))
            if not job_id and (found := _JOB_ID.search(line)):
                job_id = found[1]
                if on_cluster:
                    console.say(f"Submitted {job_id}")
            elif found := _PROGRESS.search(line) or _STATUS.search(line):
                console.progress(f"{job_id}: {found[1]}", at_once=on_cluster)
            elif "Status : FAILED" in line:
                if is_hopeless():
                    break
                console.say(f"{job_id}: an attempt failed")
            # Pipes' client exits with 0 whatever happens to the job.
            succeeded |= "completed successfully" in line
            over |= succeeded or "failed with state" in line
        else:
            succeeded &= process.wait() == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()
        if on_cluster and job_id and not over:
            console.say(f"Killing {job_id}")
            kill = hadoop.command("yarn", "application", "-kill", job_id.replace("job", "application", 1))
            subprocess.run(
                kill, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True, check=False
            )
    return Ended(succeeded, list(log))


def read_counters(log: Iterable[str]) -> dict[str, dict[str, int]]:
    """The job's counters by group, from the last list of them in the log."""
    groups: dict[str, dict[str, int]] = {}
    group: dict[str, int] = {}
    for line in log:
        if re.search(r"Counters: \d+$", line):
            groups = {}
        elif found := re.fullmatch(r"\t\t(.+)=(-?\d+)", line):
            group[found[1]] = int(found[2])
        elif re.match(r"\t\S", line):
            group = groups[line.strip()] = {}
    return groups
