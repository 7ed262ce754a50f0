"""The direct and blocks routes to a split's bytes, each ending in pieces for the executor.

On both, the toolkit's InputFormat sends frames, whose key is
`KIND OFFSET SIZE VALUE_BYTES URL`. `docs/architecture.md` lists the kinds.
"""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.boundaries import BOM, terminator_pattern, whole_records
from hadoop_gpu.formats.heads import shows_rows
from hadoop_gpu.formats.pieces import InputReader, Piece, converted
from hadoop_gpu.formats.tables import quoting
from hadoop_gpu.formats.tables.dialect import HEAD_BYTES
from hadoop_gpu.settings import ENCODINGS
from hadoop_gpu.storage import compression, java_source, layouts
from hadoop_gpu.storage.streams import Chunks
from hadoop_gpu.storage.urls import display_name, parent_url, split_url

BLOCK_FORMAT, DIRECT_FORMAT = "hadoop_gpu.BlockInputFormat", "hadoop_gpu.DirectInputFormat"
TEXT_FORMAT = "org.apache.hadoop.mapred.TextInputFormat"
LINE_FORMAT = "hadoop_gpu.LineInputFormat"
_KEY = re.compile(rb"(head|block|bytes|range|files) (-?\d{1,19}) (\d{1,19}) (\d{1,19}) (\S+)")
_checked_folders: set[str] = set()


class FrameKey(NamedTuple):
    kind: str
    offset: int
    size: int
    value_bytes: int
    url: str


Frame = tuple[FrameKey, bytes | bytearray]


class Route(NamedTuple):
    pieces: Callable[[InputReader, Counter[str]], Iterable[Piece]]
    # On the routes that have them, in place of `pieces`.
    frames: Callable[[], Iterable[Frame]] | None = None


def of_frames(frames: Callable[[], Iterable[Frame]]) -> Route:
    return Route(lambda reader, counters: framed(reader, frames(), counters), frames)


def side_finder(sides: Mapping[str, bool]) -> Callable[[Frame], bool]:
    """Takes each file's side of a join by its path, since Hadoop may spell the rest of its url otherwise."""

    def side_of(frame: Frame) -> bool:
        if (path := split_url(frame[0].url)[2]) not in sides:
            raise Error(f"{frame[0].url} is on neither side of the join")
        return sides[path]

    return side_of


def parse_key(key: bytes) -> FrameKey:
    match = _KEY.fullmatch(key)
    if not match:
        raise Error(f"the input is not from hadoop_gpu's InputFormat: a record starts with {key[:80]!r}")
    url = re.sub(rb"%([0-9A-Fa-f]{2})", lambda code: bytes([int(code[1], 16)]), match[5])
    return FrameKey(match[1].decode(), int(match[2]), int(match[3]), int(match[4]), os.fsdecode(url))


def direct(reader: InputReader, split: storage.Split, counters: Counter[str]) -> Iterator[Piece]:
    check_place(reader, split.url)
    opened = reader.open(split.url)
    if compression.needs_hadoop(opened.top, storage.codec_of(split.url)):
        counters["splits read through Java"] += 1
        with java_source.java_file_system(split.url, reader.configuration).decompressed(split.url) as read:
            assert read
            yield from reader.stream(display_name(split.url), read)
        return
    counters["splits read through Java" if opened.file.is_through_java else "splits read directly"] += 1
    yield from reader.split(split, opened)


def check_place(reader: InputReader, url: str) -> None:
    """Under a hand-written command, nobody has yet looked at the folders that hold the file."""
    if ENCODINGS in reader.configuration:  # The submitter sets it, and has looked.
        return
    layouts.check_file(url)
    if (folder := parent_url(url)) not in _checked_folders:
        _checked_folders.add(folder)
        with contextlib.suppress(storage.Unreachable):
            file = storage.FileStatus(url, 0, 0, False)
            layouts.check_places([file], storage.file_system(url, reader.configuration))


def framed(reader: InputReader, frames: Iterable[Frame], counters: Counter[str]) -> Iterator[Piece]:
    wants_direct = reader.configuration.get("mapred.input.format.class") == DIRECT_FORMAT
    head, encoding, source, start, top_lines = b"", "", None, 0, 0
    frames = iter(frames)
    for key, value in frames:
        name = display_name(key.url)
        if key.kind in ("head", "bytes"):
            check_place(reader, key.url)
            counters["splits read as blocks"] += 1
            if wants_direct:
                counters["splits that could not be read directly"] += 1
        if key.kind == "range":
            yield from direct(reader, storage.Split(key.url, key.offset, key.size), counters)
        elif key.kind == "files":
            java_source.use_parent(bytes(value).decode())
        elif key.kind == "bytes":
            named = None if key.size else storage.codec_of(key.url)
            yield from reader.stream(name, Chunks(_rest_of_file(name, value, frames)), named)
        elif key.kind == "head":
            head, source = bytes(value), None
            encoding = reader.encoding_of(name, head)
        elif key.kind == "block" and not reader.can_split(encoding):
            if key.offset == 0:
                yield from read_here(
                    reader, key.url, f"Java cannot find its records in {encoding or 'quotes'}"
                )
        elif key.kind == "block":
            if source is None:
                sample = _sample(reader, head, key.offset, value)
                (source, start), top_lines = reader.source_and_start(name, sample, encoding), 0
                if source.dialect and source.dialect.has_breaks:  # Java has cut it at any line.
                    raise quoting.must_read_whole(name)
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
            yield converted(source, key.offset + skip if is_known else None, memoryview(value)[skip:])


def read_here(reader: InputReader, url: str, reason: str) -> Iterator[Piece]:
    """All of a file whose records Hadoop cannot hand over."""
    try:
        yield from reader.whole(reader.open(url))
    except storage.Unreachable as error:
        raise Error(f"a task must read {display_name(url)} itself, as {reason}, but: {error}") from None


def _rest_of_file(name: str, value: bytes | bytearray, frames: Iterator[Frame]) -> Iterator[bytes]:
    while value:
        yield bytes(value)
        frame = next(frames, None)
        if not frame or frame[0].kind != "bytes":
            raise Error(f"the input ended inside {name}")
        value = frame[1]


def _sample(reader: InputReader, head: bytes, offset: int, block: bytes | bytearray) -> bytes:
    if len(head) < HEAD_BYTES or not reader.rows:
        return head
    delimiter = reader.settings.record_delimiter
    whole = head[: whole_records(head, delimiter)]
    if shows_rows(head, delimiter):
        return whole
    # The rows are too long for the head to hold enough, so this split's own stand in.
    if offset != 0 and not whole:
        reader.settings = reader.settings._replace(header="false", title_rows=0)
    return max(bytes(block), whole, key=len) if offset == 0 else whole + block
