"""Counts requests for each page in Common or Combined Log Format, without the query: `path TAB count`."""

from typing import Any

import hadoop_gpu as hg


def _next_quote(line: Any, at: int) -> int:
    """Servers log a quote in a field as \\", and a backslash as two."""
    while at < len(line):
        byte = line[at]
        if byte == ord('"'):
            return at
        at += 2 if byte == ord("\\") else 1
    raise ValueError("the line has no request in quotes")


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine="sum", counters=["requests with no path"])
def page_views(line: Any, out: Any) -> None:
    if not len(line):
        return
    start = _next_quote(line, 0) + 1
    request = line[start : _next_quote(line, start)]  # GET /path?query HTTP/1.1, or a dash after a timeout
    first, last = hg.find(request, b" "), len(request) - 1
    if first < 0:
        out.count("requests with no path")
        return
    while request[last] != ord(" "):
        last -= 1
    # A careless client leaves spaces in the path, and an old one names no protocol.
    has_protocol = last > first and hg.equal(request[last : last + 6], b" HTTP/")
    out.emit(hg.field(request[first + 1 : last if has_protocol else len(request)], 0, b"?"), 1)
