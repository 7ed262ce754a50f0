"""Counts requests for each page in Common or Combined Log Format, without the query: `path TAB count`."""

from typing import Any

import hadoop_gpu as hg

QUOTE, QUESTION_MARK = ord('"'), ord("?")


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine="sum")
def page_views(line: Any, out: Any) -> None:
    if len(line):
        request = hg.field(line, 1, QUOTE)  # Between the first two quotes: GET /path?query HTTP/1.1
        out.emit(hg.field(hg.field(request, 1), 0, QUESTION_MARK), 1)
