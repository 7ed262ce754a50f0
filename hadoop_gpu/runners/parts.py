"""Writes a local run's part files side by side: on threads, and for a reducer in Python in a process each."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from multiprocessing.connection import Connection
from typing import Any

from hadoop_gpu import profiling
from hadoop_gpu.columns import block
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.errors import Error
from hadoop_gpu.operators import forks
from hadoop_gpu.operators.partitioning import Partitioner
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.used_values import uses_resource
from hadoop_gpu.storage.base import FileWriter
from hadoop_gpu.task.failure import describe
from hadoop_gpu.threads import has_other_threads
from hadoop_gpu.wsp.results import Results

_WRITERS = 8
# For more reducers than this, the runs are merged again.
_PROCESSES_AT_ONCE = 64


def write_parts(results: Results, partitioner: Partitioner, files: Sequence[FileWriter]) -> None:
    if results.job.plan.script:
        _run_reducers(results, partitioner, files)
    elif results.job.plan.has_reducer and len(files) > 1 and _can_fork(results.job):
        for first in range(0, len(files), _PROCESSES_AT_ONCE):
            some = dict(enumerate(files[first:][:_PROCESSES_AT_ONCE], first))
            _reduce_side_by_side(results, partitioner, some)
    else:
        _write_side_by_side(results.lines(partitioner), files)


def _can_fork(job: BoundJob) -> bool:
    """A fork has none of the job's own threads, cannot use CUDA, and shares the offsets of its open files."""
    is_alone = not has_other_threads() and not forks.gpu_library()
    return is_alone and not uses_resource(job.code.functions.map, job.code.functions.reduce)


def _write(file: FileWriter, lines: Any) -> None:
    with profiling.phase("emit", len(lines)):
        file.write(lines)


def _write_side_by_side(pieces: Iterable[tuple[int, Any]], files: Sequence[FileWriter]) -> None:
    """Each file has one thread, so that its pieces stay in order."""
    under_way: deque[Future[None]] = deque()
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(ThreadPoolExecutor(1)) for _ in files[:_WRITERS]]
        for number, lines in pieces:
            under_way.append(writers[number % len(writers)].submit(_write, files[number], lines))
            if len(under_way) > len(writers):
                under_way.popleft().result()
        for each in under_way:
            each.result()


def _run_reducers(results: Results, partitioner: Partitioner, files: Sequence[FileWriter]) -> None:
    from hadoop_gpu.scripts.programs import end_all
    from hadoop_gpu.task.script_parts import script_parts

    def copy(part: Iterable[Any], file: FileWriter) -> None:
        for lines in part:
            _write(file, lines)

    with ThreadPoolExecutor(usable_cores()) as pool:
        copying = list(
            map(pool.submit, itertools.repeat(copy), script_parts(results, partitioner, {}), files)
        )
        try:
            for each in as_completed(copying):
                each.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            end_all()


def _reduce_side_by_side(results: Results, partitioner: Partitioner, files: dict[int, FileWriter]) -> None:
    """As under Hadoop, a reducer that keeps state sees the keys of one part, in order."""
    links: dict[int, Connection] = {}
    forks.flush_files()
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(len(files)))
        for number in files:
            stack.callback((child := forks.Fork(functools.partial(_serve, results))).end)
            links[number] = child.link
        copying = [pool.submit(_copy_back, links[number], file) for number, file in files.items()]
        with contextlib.suppress(ConnectionError):  # The reducer has failed, and says why.
            for number, groups in results.groups(partitioner):
                if number in links:
                    links[number].send_bytes(block.encode(groups))
        for link in links.values():
            with contextlib.suppress(ConnectionError):
                link.send_bytes(b"")
        for each in copying:
            each.result()


def _serve(results: Results, link: Connection) -> None:
    """Sends lines, then an empty message, and then why it failed or nothing."""
    failure = ""
    try:
        for lines in results.reduced_lines(map(block.decode, _messages(link))):
            link.send_bytes(lines)
        forks.flush_files()
    except BaseException as error:
        failure = describe(error)
    link.send_bytes(b"")
    link.send_bytes(failure.encode(errors="backslashreplace"))


def _messages(link: Connection) -> Iterator[bytes]:
    return iter(link.recv_bytes, b"")


def _copy_back(link: Connection, file: FileWriter) -> None:
    try:
        messages = _messages(link)
        try:
            for lines in messages:
                _write(file, lines)
        finally:
            deque(messages, 0)  # Or the reducer would wait to send, and the caller for the reducer.
        failure = link.recv_bytes().decode()
    except (EOFError, ConnectionError):
        failure = "a reducer's process ended before it had finished"
    if failure:
        raise Error(failure)
