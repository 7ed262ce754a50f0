"""Where records start near a given byte, by the rules of Hadoop's LineRecordReader."""

import re
from collections.abc import Callable
from typing import NamedTuple

from hadoop_gpu.errors import Error

BOM = b"\xef\xbb\xbf"
MAX_RECORD_BYTES = 64 << 20
_LINE_END = re.compile(rb"\r\n?|\n")


def terminator_pattern(delimiter: bytes) -> re.Pattern[bytes]:
    return re.compile(re.escape(delimiter)) if delimiter else _LINE_END


def record_too_long(name: str, offset: int | None) -> Error:
    record = "a record" if offset is None else f"the record that holds byte {offset}"
    return Error(f"{name}: {record} is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB")


class Boundaries(NamedTuple):
    """An empty delimiter stands for LF, CR and CRLF."""

    name: str
    size: int
    fetch: Callable[[int, int], bytes]
    delimiter: bytes

    def owned(self, start: int, length: int) -> tuple[int, int]:
        """The bytes of the records that a split owns."""
        begin = self._after(start) if start else 0
        if start and begin - max(len(self.delimiter), 1) >= start + length:
            return begin, begin
        return begin, self.next_start(start + length, begin)

    def next_start(self, position: int, known_start: int) -> int:
        """The record after the first terminator at or past `position`, for a reader that began at `known_start`."""
        if position >= self.size:
            return self.size
        if len(self.delimiter) < 2:
            return self._after(position)
        # A delimiter may overlap itself, so matching must begin where none can be under way.
        at = max(position, known_start)
        while at > known_start:
            window = self.fetch(max(known_start, at - 4096), at)
            kept = len(window.rstrip(self.delimiter))
            at -= len(window) - kept
            if kept:
                break
        while (at := self._after(at)) < min(position + len(self.delimiter), self.size):
            pass
        return at

    def ends_in_terminator(self) -> bool:
        tail = self.fetch(max(self.size - max(len(self.delimiter), 1), 0), self.size)
        return tail.endswith(self.delimiter or (b"\n", b"\r"))

    def _after(self, position: int) -> int:
        pattern, length = terminator_pattern(self.delimiter), 4096
        while True:
            stop = min(position + length, self.size)
            found = pattern.search(self.fetch(position, stop))
            # A CR at the window's end may be half of a CRLF.
            if found and position + found.end() < stop:
                return position + found.end()
            if stop == self.size:
                return stop
            if length > MAX_RECORD_BYTES:
                raise record_too_long(self.name, position)
            length = min(length * 8, MAX_RECORD_BYTES + 4096)


def whole_records(data: bytes | bytearray, delimiter: bytes) -> int:
    """How many of the bytes, which start at a record and are not the last, are certain to be whole records."""
    if not delimiter:
        last_lf = data.rfind(b"\n")
        return max(last_lf, data.rfind(b"\r", last_lf + 1, len(data) - 1)) + 1
    last = data.rfind(delimiter)
    if last < 0:
        return 0
    run = last
    while run and data[run - 1] in delimiter:
        run -= 1
    end = 0
    while (run := data.find(delimiter, run)) >= 0:
        run = end = run + len(delimiter)
    return end
