"""Runs Hadoop's command-line client for one job, and follows its log."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import IO, NamedTuple

from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.installation import Hadoop
from hadoop_gpu.runners.submit.staging import note_job

_KEPT_LINES = 5000
_JOB_ID = re.compile(r"(?:Submitting tokens for job: |Running job: |/\.staging/)(job_\w+)")
_PROGRESS = re.compile(r" (map \d+% reduce \d+%)")
_STATUS = re.compile(r"LocalJobRunner.*?: (\d+ MB done)")
# Reads the client's process group, then the job's id. Its input ends only if this process dies, even by SIGKILL.
_GUARD = """
read -r group || exit
read -r job && read -r _
kill -KILL -- "-$group"
[[ $job ]] && exec "$@" "$job"
"""
# The client names itself to the guard, so that it never runs unguarded.
_ANNOUNCE = 'echo $$ >&0 && exec "$@" </dev/null'


class Command(NamedTuple):
    words: list[str]
    folder: str
    environment: dict[str, str]

    def __str__(self) -> str:
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        return " ".join(["cd", shlex.quote(self.folder), "&&", *variables, shlex.join(self.words)])


class Client:
    def __init__(self, hadoop: Hadoop, given: Mapping[str, str], console: Console, on_cluster: bool) -> None:
        self._hadoop, self._given, self._console, self._on_cluster = hadoop, given, console, on_cluster
        self.log: deque[str] = deque(maxlen=_KEPT_LINES)
        self.job_id: str | None = None
        self._succeeded = self._over = False

    def run(self, command: Command, is_hopeless: Callable[[], bool]) -> bool:
        """Returns whether the job succeeded. Whatever ends this early, Ctrl-C included, ends the job too."""
        with self._guarded() as guard:
            return self._run(command, is_hopeless, guard)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[IO[bytes]]:
        with subprocess.Popen(
            ["bash", "-c", _GUARD, "hadoop-gpu-guard", *(self._kill_command() if self._on_cluster else [])],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as guard:
            assert guard.stdin
            try:
                yield guard.stdin
            finally:
                guard.kill()

    def _run(self, command: Command, is_hopeless: Callable[[], bool], guard: IO[bytes]) -> bool:
        process = subprocess.Popen(
            ["bash", "-c", _ANNOUNCE, "hadoop-gpu", *command.words],
            cwd=command.folder,
            env=os.environ | command.environment,
            stdin=guard,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        assert process.stdout
        try:
            for line in process.stdout:
                if not self.job_id and (found := _JOB_ID.search(line)):
                    self.job_id = found[1]
                    if self._on_cluster:
                        with contextlib.suppress(OSError):  # The job can do without either.
                            guard.write(f"{self.job_id}\n".encode())
                            note_job(command.folder, self.job_id)
                self._follow(line.rstrip("\n"))
                if "Status : FAILED" in line:
                    if is_hopeless():
                        return False
                    self._console.say(f"{self.job_id}: an attempt failed")
            return process.wait() == 0 and self._succeeded
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            process.stdout.close()
            if self._on_cluster and self.job_id and not self._over:
                self._kill(self.job_id)

    def _follow(self, line: str) -> None:
        self.log.append(line)
        if self._on_cluster and "Running job: " in line:
            self._console.say(f"Submitted {self.job_id}")
        elif found := _PROGRESS.search(line) or _STATUS.search(line):
            self._console.progress(f"{self.job_id}: {found[1]}", at_once=self._on_cluster)
        # Pipes' client exits with 0 whatever happens to the job.
        self._succeeded |= "completed successfully" in line
        self._over |= self._succeeded or "failed with state" in line

    def _kill_command(self) -> list[str]:
        """Unlike `yarn application -kill`, this returns once the tasks have stopped writing."""
        settings = [f"-D{name}={value}" for name, value in self._given.items()]
        return self._hadoop.command("mapred", "job", *settings, "-kill")

    def _kill(self, job_id: str) -> None:
        # Not subprocess.run, which a second Ctrl-C would make end the command.
        killing = subprocess.Popen(
            [*self._kill_command(), job_id],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._console.say(f"Killing {job_id}")
        if killing.wait() and any("Running job: " in line for line in self.log):
            self._console.warn(f"{job_id} may still be running; end it with `mapred job -kill {job_id}`")
