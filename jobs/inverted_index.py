"""From lines `DOCUMENT TAB text`, lists the documents of each word, in lower case: `word TAB document,...`."""

from collections.abc import Iterator
from typing import Any

import hadoop_gpu as hg


def _documents_of(word: bytes, documents: Iterator[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
    yield word, sorted(set(documents))


@hg.mapper(input=hg.Lines(), key=bytes, value=bytes, reduce=_documents_of)
def inverted_index(line: bytes, out: Any) -> None:
    document, tab, text = line.partition(b"\t")
    if line and not tab:
        raise ValueError("a line must start with its document's name and a TAB")
    for word in text.split():
        out.emit(word.lower(), document)
