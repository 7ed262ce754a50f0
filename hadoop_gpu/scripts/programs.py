"""Runs a mapper or a reducer as it is, in a process of its own."""

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import InputReader, Piece, Source
from hadoop_gpu.scripts import reporting
from hadoop_gpu.scripts.description import Script, label_of
from hadoop_gpu.settings import Settings
from hadoop_gpu.storage.older_names import CURRENT_NAMES

# The names under which a command may start a script that the toolkit's Python can stand in for.
PYTHONS = ("python", "python3")
_PIPE_BYTES, _PIECE_BYTES, _LINES_SHOWN = 1 << 20, 8 << 20, 4
# A process cannot start with a very long variable.
_LONGEST_SETTING = 20_000
_running: set[subprocess.Popen[bytes]] = set()
_mappers_started = itertools.count()


def interpreter_of(path: str) -> list[str]:
    """Returns the words of a file's `#!` line, if it has one."""
    with open(path, "rb") as file:
        line = file.readline(256)
    return os.fsdecode(line[2:]).strip().split(None, 1) if line.startswith(b"#!") else []


def python_file(command: tuple[str, ...], folder: str) -> tuple[str, ...]:
    """Returns the .py file that the command runs, and then its arguments. For any other command it returns nothing."""
    words = command[command[0] in PYTHONS :]
    is_file = words and words[0].endswith(".py") and os.path.isfile(os.path.join(folder, words[0]))
    return words if is_file else ()


def needs_python_2(words: tuple[str, ...], folder: str) -> bool:
    if words[0] in PYTHONS:
        return "python2" in os.path.realpath(shutil.which(words[0]) or "")
    return "python2" in " ".join(interpreter_of(os.path.join(folder, words[0])))


def command_of(words: tuple[str, ...], folder: str) -> list[str]:
    """As Streaming does, it looks for the program in the working folder and then on PATH."""
    program, *arguments = words
    if os.path.isfile(path := os.path.abspath(os.path.join(folder, program))):
        if program.endswith(".py") and not needs_python_2(words, folder):
            return [sys.executable, *words]
        with open(path, "rb") as file:  # As in Java, text with no `#!` line is for the shell.
            can_start = file.read(4).startswith((b"#!", b"\x7fELF")) and os.access(path, os.X_OK)
        return [path, *arguments] if can_start else [*(interpreter_of(path) or ["sh"]), *words]
    if found := shutil.which(program) or (sys.executable if program in PYTHONS else None):
        return [found, *arguments]
    raise Error(f"cannot run {program}: it is neither a file here nor a program on PATH")


def output_of(
    script: Script, words: tuple[str, ...], texts: Iterable[Any], settings: Mapping[str, str], place: str
) -> Iterator[Piece]:
    """Feeds the texts to a new process, and gives whole lines of what it prints. `place` names its input."""
    failures, messages = list[BaseException](), deque[bytes](maxlen=_LINES_SHOWN)
    with _working_folder(script) as folder, _started(script, words, settings, folder) as process:
        assert process.stdin and process.stdout and process.stderr
        threads = [
            _in_thread(failures, process, _feed, process.stdin, texts),
            _in_thread(failures, process, _listen, process.stderr, messages),
        ]
        reader = InputReader(Settings(), {}, False, _PIECE_BYTES)
        yield from reader.rest(Source(f"what {label_of(words)} printed"), None, b"", process.stdout.read)
        for thread in threads:
            thread.join()
        status = process.wait()
    if failures:
        raise failures[0]
    if status:
        how = f"ended with status {status}" if status > 0 else f"was killed by signal {-status}"
        last = "".join(f"\n    {line.decode(errors='replace'):.500}" for line in messages)
        raise Error(f"{label_of(words)} {how} on {place}" + f", after it wrote:{last}" * bool(last))


def begin_job() -> None:
    global _mappers_started
    _mappers_started = itertools.count()
    reporting.of_programs.clear()


def next_mapper(configuration: Mapping[str, str]) -> int:
    """Returns a number that no other mapper of the job has, even where one of Hadoop's tasks runs several."""
    serial, task = next(_mappers_started), configuration.get("mapreduce.task.partition")
    return serial if task is None else int(task) + serial * int(configuration.get("mapreduce.job.maps") or 1)


def task_settings(configuration: Mapping[str, str], side: str, number: int) -> dict[str, str]:
    """Returns what Streaming would export to the task of that number, on the side "m" or "r"."""
    known = configuration if "mapreduce.task.partition" in configuration else {}
    job = known.get("mapreduce.job.id", "job_local_0001")
    task = f"{job.removeprefix('job_')}_{side}_{number:06}"
    attempt = known.get("mapreduce.task.attempt.id", "0").rpartition("_")[2]
    return {name: value for name, value in known.items() if len(value) < _LONGEST_SETTING} | {
        "mapreduce.job.id": job,
        "mapreduce.task.id": f"task_{task}",
        "mapreduce.task.attempt.id": f"attempt_{task}_{attempt}",
        "mapreduce.task.ismap": str(side == "m").lower(),
        "mapreduce.task.partition": str(number),
    }


def as_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """Scripts often look for a setting under its older name."""
    older = {old: settings[name] for old, name in CURRENT_NAMES.items() if name in settings}
    return {re.sub(r"[^0-9A-Za-z]", "_", name): value for name, value in {**settings, **older}.items()}


def environment_of(script: Script, settings: Mapping[str, str]) -> dict[str, str]:
    # Container images often set this for their logs. It would cost a system call for each line.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    # Whatever the locale, a script reads the same text as its compiled form.
    inherited["PYTHONIOENCODING"] = "utf-8:surrogateescape"
    environment = inherited | as_variables(settings) | dict(script.environment)
    # Python looks for modules beside the file that a link leads to, and the files may come from several folders.
    paths = environment.get("PYTHONPATH"), os.path.abspath(script.folder)
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment


def end_all() -> None:
    for process in _running.copy():
        _end(process)


@contextlib.contextmanager
def _working_folder(script: Script) -> Iterator[str]:
    """As under YARN, each process has its own, so that scratch files of one name do not collide."""
    if script.is_verbatim:  # Hadoop has made it.
        yield script.folder
        return
    with tempfile.TemporaryDirectory(
        prefix="hadoop-gpu-", dir=script.folder, ignore_cleanup_errors=True
    ) as own:
        for name, _ in script.files:
            os.symlink(os.path.abspath(os.path.join(script.folder, name)), os.path.join(own, name))
        yield own


@contextlib.contextmanager
def _started(
    script: Script, words: tuple[str, ...], settings: Mapping[str, str], folder: str
) -> Iterator[subprocess.Popen[bytes]]:
    try:
        process = subprocess.Popen(
            command_of(words, script.folder),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=environment_of(script, settings),
            process_group=0,
        )
    except OSError as error:
        hint = "; check its #! line" * os.path.isfile(os.path.join(script.folder, words[0]))
        raise Error(f"cannot run {label_of(words)}: {error.strerror}{hint}") from None
    _running.add(process)
    for pipe in filter(None, (process.stdin, process.stdout)):
        with contextlib.suppress(OSError, AttributeError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    try:
        yield process
    finally:
        _end(process)
        assert process.stdout
        process.stdout.close()


def _end(process: subprocess.Popen[bytes]) -> None:
    # A shell script's own children end too, even if it has gone. Until it is waited for, nothing else has its id.
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    _running.discard(process)


def _in_thread(
    failures: list[BaseException],
    process: subprocess.Popen[bytes],
    work: Callable[..., None],
    *arguments: Any,
) -> threading.Thread:
    def run() -> None:
        try:
            work(*arguments)
        except BaseException as error:
            failures.append(error)
            _end(process)

    (thread := threading.Thread(target=run, daemon=True)).start()
    return thread


def _feed(pipe: IO[bytes], texts: Iterable[Any]) -> None:
    """A program such as `head` may leave its input unread. Its status says whether it has failed."""
    try:
        for text in texts:  # Reading them may break a pipe too, and that is a failure.
            try:
                pipe.write(text)
            except BrokenPipeError:
                return
            reporting.note_progress()
    finally:
        with contextlib.suppress(BrokenPipeError):
            pipe.close()


def _listen(pipe: Any, messages: deque[bytes]) -> None:
    rest = b""
    with pipe:
        while (more := pipe.read1(_PIPE_BYTES)) or rest:
            text = rest + more
            end = text.rfind(b"\n") + 1 if more and len(rest) < _PIPE_BYTES else len(text)
            messages += reporting.report_text(text[:end])
            rest = text[end:]
            reporting.note_progress()
