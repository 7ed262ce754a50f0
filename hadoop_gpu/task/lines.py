"""The lines route: one record on each line, from Hadoop's line reader or from standard input."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import decoding
from hadoop_gpu.formats.boundaries import BOM, terminator_pattern
from hadoop_gpu.formats.heads import read_head
from hadoop_gpu.formats.pieces import InputReader, Piece, Source
from hadoop_gpu.formats.tables import quoting
from hadoop_gpu.storage import compression
from hadoop_gpu.storage.streams import Read, peek
from hadoop_gpu.storage.urls import display_name
from hadoop_gpu.task.routes import LINE_FORMAT, TEXT_FORMAT, check_place, read_here

TEXT_FORMATS = (TEXT_FORMAT, LINE_FORMAT)
_LINE_END = terminator_pattern(b"")
# What LineInputFormat sends for a file that it cannot decompress.
_LEFT_TO_TASK = b"-1\t"
# Stock Hadoop fails where these are damaged or cut off. With the others it may lose data in silence.
_CHECKED_BY_HADOOP = (None, "gzip", "deflate", "zstd", "lzop")
_OTHER_ROUTES = "use --route direct, or -inputformat hadoop_gpu.DirectInputFormat"


class _File(NamedTuple):
    """What a task has learnt of the file that its lines come from."""

    encoding: str = ""
    # Whole records from the top of a table, if the file can be reached.
    head: bytes | None = None
    lines_are_records: bool = True


def lines(
    reader: InputReader, read: Read, counters: Counter[str], keyed: bool, input_format: str
) -> Iterator[Piece]:
    """If `keyed`, a line starts with its byte offset and a TAB."""
    if reader.settings.record_delimiter:
        raise Error(
            "with textinputformat.record.delimiter a record may hold line breaks, which lines cannot carry; "
            "use the blocks or the direct route"
        )
    counters["splits read as lines"] += 1
    url = reader.configuration.get("mapreduce.map.input.file")
    split_start = int(reader.configuration.get("mapreduce.map.input.start") or 0)
    name = display_name(url) if url else "standard input"
    if input_format == LINE_FORMAT and not keyed:
        raise Error(f"{LINE_FORMAT} needs its keys, so stream.map.input.ignoreKey must be false")
    if url:
        check_place(reader, url)
    if url and input_format in TEXT_FORMATS:
        top, read = peek(read)
        file = _look_at(reader, url, input_format == LINE_FORMAT, _without_keys(top, keyed), split_start)
        if not file.lines_are_records or (keyed and top.startswith(_LEFT_TO_TASK)):
            while read(1 << 20):
                pass
            yield from () if split_start else read_here(reader, url, "Hadoop cannot give its lines")
            return
        read = decoding.as_utf8(name, file.encoding, read, None)
    elif url or keyed:
        file = _File(_encoding_of_lines(reader, name, b""))
        read = decoding.as_utf8(name, file.encoding, read, None)
    else:
        encoding, read = reader.text(name, read)
        file = _File(encoding)
    yield from _past_header(reader, name, url, split_start, file, read, keyed)


def _past_header(
    reader: InputReader, name: str, url: str | None, split_start: int, file: _File, read: Read, keyed: bool
) -> Iterator[Piece]:
    first, whole = read_head(name, read, reader.settings)
    if not url:
        first, whole = first.removeprefix(BOM), whole - len(BOM) * first.startswith(BOM)
    by_offset = keyed and file.head is not None and not storage.codec_of(url or "")
    if file.head is None:
        head = _without_keys(first[:whole], keyed) if reader.rows else b""
        if split_start:
            reader.settings = reader.settings._replace(header="false", title_rows=0)
        dialect = reader.source(name, head, file.encoding).dialect
        header_end = dialect.data_start if dialect else 0
    else:
        source, header_end = reader.source_and_start(name, head := file.head, file.encoding)
        dialect = source.dialect
        if head[:header_end] == BOM:  # Hadoop drops the mark, and keeps the line.
            header_end = 0
    if url and dialect and dialect.has_breaks:
        raise quoting.must_read_whole(name)
    header_lines = 0 if split_start else len(head[:header_end].splitlines())
    at = skipped = 0
    while at < whole and (
        int(first[at : first.index(b"\t", at)]) < header_end if by_offset else skipped < header_lines
    ):
        found = _LINE_END.search(first, at)
        at, skipped = found.end() if found else len(first), skipped + 1
    place = f"{name} (the split that starts at byte {split_start})" if url and not keyed else name
    yield from reader.rest(Source(place, dialect, b"", keyed, skipped, file=name), None, first[at:], read)


def _look_at(reader: InputReader, url: str, java_checks: bool, first_lines: bytes, split_start: int) -> _File:
    """Hadoop goes by the file's name, so the task looks at its first bytes."""
    name, named = display_name(url), storage.codec_of(url)
    is_checked = java_checks or named in _CHECKED_BY_HADOOP
    try:
        content = reader.open(url).content()
    except storage.Unreachable as error:
        if not is_checked:
            raise Error(
                f"Hadoop's line reader would not notice if {name} were damaged, and the task cannot check "
                f"({error}); {_OTHER_ROUTES}"
            ) from None
        return _File(_encoding_of_lines(reader, name, b"" if split_start else first_lines))
    encoding = reader.encoding_of(name, content.top)
    is_as_named = content.codecs == ((named,) if named else ()) and named != "xz"
    if not (is_as_named and is_checked and reader.can_split(encoding)):
        return _File(lines_are_records=False)
    if not reader.rows:
        return _File(encoding)
    data, whole = read_head(name, content.read, reader.settings)
    return _File(encoding, data[:whole])


def _encoding_of_lines(reader: InputReader, name: str, top: bytes) -> str:
    """For a file that the task knows only by its lines."""
    codec = compression.codec_in(top)
    if codec or not reader.can_split(encoding := reader.encoding_of(name, top)):
        raise Error(
            f"{name} is {codec or encoding or 'text with line breaks in its cells'}, which the lines "
            f"route cannot carry; {_OTHER_ROUTES}"
        )
    return encoding


def _without_keys(text: bytes, keyed: bool) -> bytes:
    return re.sub(rb"(?m)^\d+\t", b"", text) if keyed else text
