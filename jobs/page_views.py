"""Counts requests for each page in Common or Combined Log Format, without the query: `path TAB count`."""

from typing import Any

import hadoop_gpu as hg


def _next_quote(line: bytes, start: int) -> int:
    """Servers log a quote in a field as \\", and a backslash as two."""
    while (quote := line.find(b'"', start)) >= 0:
        before = line[start:quote]
        if (len(before) - len(before.rstrip(b"\\"))) % 2 == 0:
            return quote
        start = quote + 1
    raise ValueError("the line has no request in quotes")


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine="sum", counters=["requests with no path"])
def page_views(line: bytes, out: Any) -> None:
    if not line:
        return
    start = _next_quote(line, 0) + 1
    request = line[start : _next_quote(line, start)]  # GET /path?query HTTP/1.1, or a dash after a timeout
    _, space, target = request.partition(b" ")
    if not space:
        out.count("requests with no path")
        return
    # A careless client leaves spaces in the path, and an old one names no protocol.
    path, space, protocol = target.rpartition(b" ")
    if not (space and protocol.startswith(b"HTTP/")):
        path = target
    out.emit(path.partition(b"?")[0], 1)
