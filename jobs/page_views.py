"""Counts requests for each page in Common or Combined Log Format, without the query: `path TAB count`."""

from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine="sum", counters=["requests with no path"])
def page_views(line: Any, out: Any) -> None:
    if len(line):
        request = hg.field(line, 1, b'"')  # GET /path?query HTTP/1.1, or a dash after a timeout
        if hg.find(request, b" ") < 0:
            out.count("requests with no path")
        else:
            out.emit(hg.field(hg.field(request, 1), 0, b"?"), 1)
