"""Runs a mapper or a reducer as it is, in a process of its own."""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import InputReader, Piece, Source
from hadoop_gpu.scripts import reporting
from hadoop_gpu.scripts.description import Script, label_of
from hadoop_gpu.settings import Settings

# The names under which a command may start a script that the toolkit's Python can stand in for.
PYTHONS = ("python", "python3")
_PIPE_BYTES, _PIECE_BYTES, _LINES_SHOWN = 1 << 20, 8 << 20, 4
# A process cannot start with a very long variable.
_LONGEST_SETTING = 20_000
_running: set[subprocess.Popen[bytes]] = set()


def interpreter_of(path: str) -> list[str]:
    """Returns the words of a file's `#!` line, if it has one."""
    with open(path, "rb") as file:
        line = file.readline(256)
    return os.fsdecode(line[2:]).strip().split(None, 1) if line.startswith(b"#!") else []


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
        return [path, *arguments] if os.access(path, os.X_OK) else [*(interpreter_of(path) or ["sh"]), *words]
    if found := shutil.which(program) or (sys.executable if program in PYTHONS else None):
        return [found, *arguments]
    raise Error(f"cannot run {program}: it is neither a file here nor a program on PATH")


def output_of(
    script: Script, words: tuple[str, ...], texts: Iterable[Any], settings: Mapping[str, str], place: str
) -> Iterator[Piece]:
    """Feeds the texts to a new process, and gives whole lines of what it prints. `place` names its input."""
    process, failures, messages = _start(script, words, settings), list[BaseException](), deque[bytes]()
    assert process.stdin and process.stdout and process.stderr
    threads = [
        _in_thread(failures, process, _feed, process.stdin, texts),
        _in_thread(failures, process, _listen, process.stderr, messages),
    ]
    try:
        reader = InputReader(Settings(), {}, False, _PIECE_BYTES)
        yield from reader.rest(Source(f"what {label_of(words)} printed"), None, b"", process.stdout.read)
        status = process.wait()
        for thread in threads:
            thread.join()
    finally:
        _end(process)
        process.stdout.close()
    if failures:
        raise failures[0]
    if status:
        how = f"ended with status {status}" if status > 0 else f"was killed by signal {-status}"
        last = "".join(f"\n    {line.decode(errors='replace'):.500}" for line in messages)
        raise Error(f"{label_of(words)} {how} on {place}" + f", after it wrote:{last}" * bool(last))


def task_settings(configuration: Mapping[str, str], side: str, number: int) -> dict[str, str]:
    """Returns what Streaming exports. Outside Hadoop, it makes up the names of a task on that side, "m" or "r"."""
    if "mapreduce.task.partition" in configuration:
        return {name: value for name, value in configuration.items() if len(value) < _LONGEST_SETTING}
    task = f"local_0001_{side}_{number:06}"
    return {
        "mapreduce.job.id": "job_local_0001",
        "mapreduce.task.id": f"task_{task}",
        "mapreduce.task.attempt.id": f"attempt_{task}_0",
        "mapreduce.task.ismap": str(side == "m").lower(),
        "mapreduce.task.partition": str(number),
    }


def as_variables(settings: Mapping[str, str]) -> dict[str, str]:
    return {re.sub(r"[^0-9A-Za-z]", "_", name): value for name, value in settings.items()}


def environment_of(script: Script, settings: Mapping[str, str]) -> dict[str, str]:
    # Container images often set this for their logs. It would cost a system call for each line.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    environment = inherited | as_variables(settings) | dict(script.environment)
    # Python looks for modules beside the file that a link leads to, and the files may come from several folders.
    paths = environment.get("PYTHONPATH"), os.path.abspath(script.folder)
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    # Whatever the locale, a script reads the same text as its compiled form.
    environment.setdefault("PYTHONIOENCODING", "utf-8:surrogateescape")
    return environment


def end_all() -> None:
    for process in _running.copy():
        _end(process)


def _start(script: Script, words: tuple[str, ...], settings: Mapping[str, str]) -> subprocess.Popen[bytes]:
    try:
        process = subprocess.Popen(
            command_of(words, script.folder),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=script.folder,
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
    return process


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:  # A shell script's own children end with it.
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
    with contextlib.suppress(BrokenPipeError), pipe:
        for text in texts:
            pipe.write(text)


def _listen(pipe: Any, messages: deque[bytes]) -> None:
    rest = b""
    with pipe:
        while (more := pipe.read1(_PIPE_BYTES)) or rest:
            text = rest + more
            end = text.rfind(b"\n") + 1 if more and len(rest) < _PIPE_BYTES else len(text)
            messages += reporting.report_text(text[:end])[-_LINES_SHOWN:]
            rest = text[end:]
            while len(messages) > _LINES_SHOWN:
                messages.popleft()
