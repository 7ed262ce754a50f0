"""A Streaming task's pairs on standard output, and its counters and status on standard error."""

import os
from collections.abc import Iterable, Mapping

from hadoop_gpu.errors import Error


class StreamingHost:
    def __init__(self, output: int, configuration: Mapping[str, str]) -> None:
        self._output, self._under_hadoop = output, "mapreduce.task.partition" in configuration

    def emit(self, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        try:
            with open(self._output, "wb", buffering=1 << 20, closefd=False) as output:
                output.writelines(b"%b\t%b\n" % pair for pair in pairs)
        except OSError as error:
            raise Error(f"cannot write the output: {error.strerror}") from None

    def count(self, group: str, name: str, amount: int) -> None:
        if self._under_hadoop:
            self._tell(f"reporter:counter:{group},{name},{amount}")
        elif amount and not name.startswith("splits "):
            self._tell(f"hadoop-gpu: {name}: {amount}")

    def status(self, text: str) -> None:
        self._tell(
            ("reporter:status:" if self._under_hadoop else "hadoop-gpu: ") + " ".join(text.split())[:500]
        )

    def _tell(self, line: str) -> None:
        # The first line break ends whatever job code has left unfinished.
        os.write(2, ("\n" * self._under_hadoop + line + "\n").encode(errors="replace"))
