"""Map and reduce tasks that read standard input."""

import io
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.boundaries import MAX_RECORD_BYTES
from hadoop_gpu.formats.pieces import InputReader, Piece, Source
from hadoop_gpu.streaming.output import PIPE_BYTES, StreamingHost, is_binary, widen_pipe
from hadoop_gpu.task import phases, routes
from hadoop_gpu.task.lines import TEXT_FORMATS, lines
from hadoop_gpu.task.task_job import TaskJob

_MAX_KEY_BYTES = 1 << 16


def run_map(job: TaskJob, configuration: Mapping[str, str], host: StreamingHost) -> None:
    is_binary(configuration, "stream.map.input")
    stdin = _open_stdin()
    input_format = configuration.get("mapred.input.format.class", routes.TEXT_FORMAT)

    def pieces(reader: InputReader, counters: Counter[str]) -> Iterator[Piece]:
        if job.plan.script and job.plan.script.is_verbatim:  # The script would take these bytes as they come.
            return reader.rest(Source("standard input", record_delimiter=b"\n"), None, b"", stdin.read)
        # Streaming leaves the keys out by default only for the stock class.
        usual = "true" if input_format == routes.TEXT_FORMAT else "false"
        keyed = (
            input_format in TEXT_FORMATS and configuration.get("stream.map.input.ignoreKey", usual) == "false"
        )
        return lines(reader, stdin.read, counters, keyed, input_format)

    is_framed = input_format in (routes.BLOCK_FORMAT, routes.DIRECT_FORMAT)
    route = routes.of_frames(lambda: read_frames(stdin)) if is_framed else routes.Route(pieces)
    phases.run_map(job, configuration, host, route)


def run_reduce(job: TaskJob, configuration: Mapping[str, str], host: StreamingHost) -> None:
    stdin = _open_stdin()

    def from_lines() -> Iterator[tuple[list[bytes], list[bytes]]]:
        while batch := stdin.readlines(4 * PIPE_BYTES):
            parts = [line.rstrip(b"\r\n").partition(b"\t") for line in batch]
            yield [part[0] for part in parts], [part[2] for part in parts]

    def from_raw_bytes() -> Iterator[tuple[list[bytes], list[bytes]]]:
        while stdin.peek(1):
            yield [_read_counted(stdin)], [_read_counted(stdin)]

    if is_binary(configuration, "stream.reduce.input"):
        phases.run_reduce(job, configuration, host, from_raw_bytes())
    else:
        phases.run_reduce(job, configuration, host, from_lines(), stdin.read)


def _read_counted(stdin: io.BufferedReader) -> bytes:
    prefix = stdin.read(4)
    length = int.from_bytes(prefix)
    if len(prefix) == 4 and length <= 4 * MAX_RECORD_BYTES and len(data := stdin.read(length)) == length:
        return data
    raise Error("the reducer's input is cut off, or is not in the rawbytes framing")


def read_frames(stdin: io.BufferedReader) -> Iterator[routes.Frame]:
    while key := _read_key(stdin):
        frame = routes.parse_key(key)
        if frame.value_bytes > 4 * MAX_RECORD_BYTES:
            raise Error(
                f"a block of {frame.value_bytes} bytes is over the limit; lower hadoop_gpu.block.bytes"
            )
        value = stdin.read(frame.value_bytes)
        if len(value) < frame.value_bytes:
            raise Error(f"the input ended inside a block of {frame.url}")
        # Hadoop holds the line feed back until it has more to send, which may depend on this frame's answer.
        yield frame, value
        if stdin.read(1) != b"\n":
            raise Error(f"a block of {frame.url} is not as long as its key says")


def _read_key(stdin: io.BufferedReader) -> bytes:
    key = b""
    while len(key) < _MAX_KEY_BYTES and (ahead := stdin.peek(1)):
        tab = ahead.find(b"\t")
        if tab >= 0:
            return key + stdin.read(tab + 1)[:-1] or b"\t"
        key += stdin.read(len(ahead))
    return key


def _open_stdin() -> Any:
    widen_pipe(0)
    # A copy, since standard input is shut while the job's file loads, which may be in the middle of the task.
    return open(os.dup(0), "rb")
