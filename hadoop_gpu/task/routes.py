"""The three ways to a split's bytes, each ending in pieces for the engine.

On the blocks and direct routes the toolkit's InputFormat sends frames, whose key is
`KIND OFFSET SIZE VALUE_BYTES URL`. `docs/architecture.md` lists the kinds.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.storage.local import replace_file
from hadoop_gpu.wsp.boundaries import BOM, terminator_pattern, whole_records
from hadoop_gpu.wsp.pieces import (
    Cutter,
    Piece,
    Read,
    Source,
    data_start,
    display_name,
    in_memory,
    read_head,
    shows_rows,
)
from hadoop_gpu.wsp.tables import formats
from hadoop_gpu.wsp.tables.dialect import HEAD_BYTES

BLOCK_FORMAT, DIRECT_FORMAT = "hadoop_gpu.BlockInputFormat", "hadoop_gpu.DirectInputFormat"
TEXT_FORMAT = "org.apache.hadoop.mapred.TextInputFormat"
_KEY = re.compile(rb"(head|block|range|ask|wait) (-?\d{1,19}) (\d{1,19}) (\d{1,19}) (\S+)")
_LINE_END = terminator_pattern(b"")


class FrameKey(NamedTuple):
    kind: str
    offset: int
    size: int
    value_bytes: int
    url: str


Frame = tuple[FrameKey, bytes | bytearray]


def parse_key(key: bytes) -> FrameKey:
    match = _KEY.fullmatch(key)
    if not match:
        raise Error(f"the input is not from hadoop_gpu's InputFormat: a record starts with {key[:80]!r}")
    url = re.sub(rb"%([0-9A-Fa-f]{2})", lambda code: bytes([int(code[1], 16)]), match[5])
    return FrameKey(match[1].decode(), int(match[2]), int(match[3]), int(match[4]), os.fsdecode(url))


def direct(cutter: Cutter, split: storage.Split, counters: Counter[str]) -> Iterator[Piece]:
    counters["splits read directly"] += 1
    # Only Java can cut a compressed file, so its first split takes all of it.
    if not (split.start and storage.codec_of(split.url)):
        yield from cutter.split(split)


def framed(
    cutter: Cutter, frames: Iterable[Frame], counters: Counter[str], wants_direct: bool
) -> Iterator[Piece]:
    head, source, start, top_lines = b"", None, 0, 0
    for key, value in frames:
        if key.kind == "range":
            yield from direct(cutter, storage.Split(key.url, key.offset, key.size), counters)
        elif key.kind == "ask":
            _answer(cutter, key.url, os.fsdecode(bytes(value).partition(b"\n")[0]))
        elif key.kind == "head":
            counters["splits read as blocks"] += 1
            if wants_direct:
                counters["splits that could not be read directly"] += 1
            head, source = bytes(value), None
            if cutter.rows and formats.form_of(head) in formats.BINARY:
                formats.require_text(display_name(key.url), head)
        elif key.kind == "block" and cutter.rows and formats.form_of(head) in formats.WIDE_TEXT:
            if key.offset == 0:
                yield from _wide_text(cutter, key.url)
        elif key.kind == "block":
            if source is None:
                source = cutter.source(display_name(key.url), _sample(cutter, head, key.offset, value))
                start, top_lines = data_start(source, head), 0
                if key.offset == 0 and storage.codec_of(key.url) == "bzip2":
                    # Java may have joined the lines anew, with no BOM and other terminators.
                    top, start = head[:start].removeprefix(BOM), len(BOM) * value.startswith(BOM)
                    ends = terminator_pattern(source.record_delimiter).split(top)
                    top_lines = len(ends) - (not ends[-1])
            skip = max(start - key.offset, 0) if key.offset >= 0 else 0
            while top_lines and skip < len(value):
                found = terminator_pattern(source.record_delimiter).search(value, skip)
                skip, top_lines = found.end() if found else len(value), top_lines - 1
            is_known = key.offset > 0 or (key.offset == 0 and value[: len(head)] == head[: len(value)])
            yield in_memory(source, key.offset + skip if is_known else None, memoryview(value)[skip:])


def _wide_text(cutter: Cutter, url: str) -> Iterator[Piece]:
    """Java cuts blocks inside its characters, so the task that gets the first reads the whole file instead."""
    try:
        yield from cutter.whole(url)
    except storage.Unreachable as error:
        raise Error(f"{display_name(url)} is UTF-16, which a task must read itself, but: {error}") from None


def _sample(cutter: Cutter, head: bytes, offset: int, block: bytes | bytearray) -> bytes:
    if len(head) < HEAD_BYTES or not cutter.rows:
        return head
    delimiter = cutter.settings.record_delimiter
    whole = head[: whole_records(head, delimiter)]
    if shows_rows(head, delimiter):
        return whole
    # The rows are too long for the head to hold enough, so this split's own stand in.
    if offset != 0 and not whole:
        cutter.settings = cutter.settings._replace(header="false", title_rows=0)
    return max(bytes(block), whole, key=len) if offset == 0 else whole + block


def _answer(cutter: Cutter, url: str, path: str) -> None:
    try:
        with storage.file_system(url, cutter.configuration).open(url) as file:
            file.read_into(0, memoryview(bytearray(min(file.size, 1))))
        answer = "direct"
    except Error:
        answer = "blocks"
    replace_file(path, answer.encode())


def lines(
    cutter: Cutter, read: Read, counters: Counter[str], keyed: bool, is_text_file: bool
) -> Iterator[Piece]:
    """One record on each line. If `keyed`, a line starts with its byte offset and a TAB."""
    configuration = cutter.configuration
    if cutter.settings.record_delimiter:
        raise Error(
            "with textinputformat.record.delimiter a record may hold line breaks, which lines cannot carry; "
            "use the blocks or the direct route"
        )
    counters["splits read as lines"] += 1
    url = configuration.get("mapreduce.map.input.file")
    split_start = int(configuration.get("mapreduce.map.input.start") or 0)
    name = display_name(url) if url else "standard input"
    head = _head_of_file(cutter, url) if url and is_text_file and cutter.rows else None
    if head is not None:
        formats.require_text(name, head)
    elif cutter.rows and not url:
        read = formats.as_utf8(read)[1]
    first, whole = read_head(name, read, cutter.settings)
    if not url:
        first, whole = first.removeprefix(BOM), whole - len(BOM) * first.startswith(BOM)
    by_offset = keyed and head is not None and not storage.codec_of(url or "")
    if head is None:
        head = re.sub(rb"(?m)^\d+\t", b"", first[:whole]) if keyed else first[:whole]
        if split_start:
            cutter.settings = cutter.settings._replace(header="false", title_rows=0)
    dialect = cutter.source(name, head).dialect
    header_end = dialect.data_start if dialect else 0
    header_lines = 0 if split_start else len(head[:header_end].splitlines())
    at = skipped = 0
    while at < whole and (
        int(first[at : first.index(b"\t", at)]) < header_end if by_offset else skipped < header_lines
    ):
        found = _LINE_END.search(first, at)
        at, skipped = found.end() if found else len(first), skipped + 1
    if url and not keyed:
        name += f" (the split that starts at byte {split_start})"
    yield from cutter.rest(Source(name, dialect, b"", keyed, skipped), None, first[at:], read)


def _head_of_file(cutter: Cutter, url: str) -> bytes | None:
    try:
        return cutter.head(url)
    except storage.Unreachable:
        return None
