"""A Streaming task's pairs on standard output, and its counters and status on standard error."""

import contextlib
import fcntl
import itertools
import os
from collections.abc import Iterable, Mapping
from typing import Any

from hadoop_gpu import profiling
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.faults import describe_cause
from hadoop_gpu.task.failure import fail_task
from hadoop_gpu.task.host import COUNTER_GROUP, INTERPRETED_GROUP, as_pairs

PIPE_BYTES = 1 << 20


def is_binary(configuration: Mapping[str, str], name: str) -> bool:
    framing = configuration.get(name, "text").lower()
    if framing in ("typedbytes", "keyonlytext") or (framing, name) == ("rawbytes", "stream.map.input"):
        raise Error(f"{name} is {configuration[name]}, which the task does not speak; leave it and -io unset")
    return framing == "rawbytes"


def widen_pipe(descriptor: int) -> None:
    with contextlib.suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


class StreamingHost:
    def __init__(self, output: int, configuration: Mapping[str, str], phase: str) -> None:
        self._output, self._under_hadoop = output, "mapreduce.task.partition" in configuration
        widen_pipe(output)
        self.is_binary = is_binary(configuration, f"stream.{phase}.output")

    def emit(self, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        if self.is_binary:
            self._write(part for pair in pairs for text in pair for part in (len(text).to_bytes(4), text))
        else:
            self._write(b"%b\t%b\n" % pair for pair in pairs)

    def write_lines(self, lines: Any) -> None:
        if self.is_binary:
            self.emit(as_pairs(lines))
        else:
            self._write([lines])

    def _write(self, parts: Iterable[Any]) -> None:
        size = 0
        with open(self._output, "wb", buffering=1 << 16, closefd=False) as output:
            for part in itertools.chain(parts, [None]):
                try:
                    size += (output.flush() if part is None else output.write(part)) or 0
                except OSError as error:
                    fail_task(f"cannot write the output: {error.strerror}")
        profiling.add("emit bytes", size)

    def count(self, group: str, name: str, amount: int) -> None:
        if self._under_hadoop or not group.startswith(COUNTER_GROUP):  # Hive reads a script's counters too.
            self._tell(f"reporter:counter:{group},{name},{amount}")
        elif group == INTERPRETED_GROUP:
            self._tell(f"hadoop-gpu: most interpreted records stopped at {describe_cause(name)}")
        elif amount and not name.startswith("splits ") and group != profiling.COUNTER_GROUP:
            self._tell(f"hadoop-gpu: {name}: {amount}")

    def status(self, text: str) -> None:
        self._tell(
            ("reporter:status:" if self._under_hadoop else "hadoop-gpu: ") + " ".join(text.split())[:500]
        )

    def _tell(self, line: str) -> None:
        # The first line break ends whatever job code has left unfinished.
        os.write(2, ("\n" * self._under_hadoop + line + "\n").encode(errors="replace"))
