"""From lines `DOCUMENT TAB text`, lists the documents of each word, in lower case: `word TAB document,...`."""

from collections.abc import Iterator
from typing import Any

import hadoop_gpu as hg


def _documents_of(word: bytes, documents: Iterator[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
    yield word, sorted(set(documents))


@hg.mapper(input=hg.Lines(), key=bytes, value=bytes, reduce=_documents_of)
def inverted_index(line: Any, out: Any) -> None:
    tab = hg.find(line, b"\t")
    if tab < 0 and len(line):
        raise ValueError("a line must start with its document's name and a TAB")
    start = tab + 1
    for end in range(start, len(line) + 1):
        if end == len(line) or hg.is_space(line[end]):
            if end > start:
                out.emit(hg.lower(line[start:end]), line[:tab])
            start = end + 1
