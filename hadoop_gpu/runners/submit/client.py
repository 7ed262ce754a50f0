"""Runs the client of one job, `hadoop_gpu.Submit`, and follows what it tells."""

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
from hadoop_gpu.runners.submit.diagnosis import probable_cause
from hadoop_gpu.runners.submit.events import event_in
from hadoop_gpu.runners.submit.staging import note_job

# By group, and then by name.
Counters = dict[str, dict[str, int]]
_KEPT_LINES = 5000
# LocalJobRunner has no API for a task's status. It is only ever shown.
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
        self._log: deque[str] = deque(maxlen=_KEPT_LINES)
        self._job_id = self._final_state = self._explanation = ""
        self._is_submitted = False
        # Where Hadoop keeps its copy of the job's files on a cluster.
        self.job_folder = ""
        self.counters: Counters = {}

    def cause(self) -> str:
        """Of the job's failure."""
        otherwise = ""
        if self._final_state == "KILLED":
            otherwise = "the job was killed"
        elif self._final_state and self._on_cluster:
            application = self._job_id.replace("job", "application", 1)
            first_line = self._explanation.strip().partition("\n")[0][:500]
            otherwise = f"{first_line}; see `yarn logs -applicationId {application}`"
        return probable_cause([*self._log, *self._explanation.splitlines()], otherwise)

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
                match event_in(line.rstrip("\n")):
                    case []:
                        self._keep(line.rstrip("\n"))
                    case ["named", job_id, job_folder]:
                        self._name(job_id, job_folder, guard, command.folder)
                    case ["failure", "FAILED"] if not self._final_state:
                        if is_hopeless():
                            return False
                        self._console.say(f"{self._job_id}: an attempt failed")
                    case event:
                        self._follow(event)
            return process.wait() == 0 and self._final_state == "SUCCEEDED"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            process.stdout.close()
            if self._on_cluster and self._job_id and not self._final_state:
                self._kill(self._job_id)

    def _keep(self, line: str) -> None:
        self._log.append(line)
        if found := _STATUS.search(line):
            self._console.progress(f"{self._job_id}: {found[1]}")

    def _name(self, job_id: str, job_folder: str, guard: IO[bytes], own_folder: str) -> None:
        self._job_id = job_id
        if self._on_cluster:
            self.job_folder = job_folder
            with contextlib.suppress(OSError):  # The job can do without either.
                guard.write(f"{job_id}\n".encode())
                note_job(own_folder, job_folder)

    def _follow(self, event: list[str]) -> None:
        match event:
            case ["submitted"] if self._on_cluster:
                self._is_submitted = True
                self._console.say(f"Submitted {self._job_id}")
            case ["progress", maps, reduces]:
                text = f"{self._job_id}: map {maps}% reduce {reduces}%"
                self._console.progress(text, at_once=self._on_cluster)
            case ["ended", state, explanation]:
                self._final_state, self._explanation = state, explanation
            case ["counter", group, name, value]:
                self.counters.setdefault(group, {})[name] = int(value)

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
        if killing.wait() and self._is_submitted:
            self._console.warn(f"{job_id} may still be running; end it with `mapred job -kill {job_id}`")
