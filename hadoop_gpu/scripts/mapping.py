"""Gives each split to a process of a mapper that runs as it is. What that prints takes the place of the input."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping

from hadoop_gpu import storage
from hadoop_gpu.formats.pieces import InputReader, Piece, Source, in_memory, made_here
from hadoop_gpu.scripts import programs
from hadoop_gpu.scripts.description import Script
from hadoop_gpu.settings import Settings
from hadoop_gpu.storage.urls import display_name

_PIECE_BYTES = 4 << 20


class ProgramReader(InputReader):
    def __init__(self, script: Script, settings: Settings, configuration: Mapping[str, str]) -> None:
        super().__init__(settings, configuration, False, _PIECE_BYTES)
        self._script = script
        self._plain = InputReader(settings, configuration, False, _PIECE_BYTES)

    def split(self, split: storage.Split, opened: object = None) -> Iterator[Piece]:
        """A script may skip its first line or print totals at its end, so it gets the splits that Hadoop would make."""
        for own in [split] if self._script.has_own_splits else self._by_blocks(split):
            pieces = made_here(copy.copy(self._plain).split(own))
            output = self._mapped(own.url, pieces, {"start": own.start, "length": own.length})
            yield in_memory(Source(display_name(own.url)), None, b"")._replace(pending=output)

    def all_mapped(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Takes a task's pieces. Those that Hadoop has read come in order, with one source for each split."""
        # Two splits of one file have equal sources.
        for _, own in itertools.groupby(pieces, lambda piece: id(piece.pending or piece.source)):
            first = next(own)
            name = first.source.file or first.source.name
            yield from [first] if first.pending else self._mapped(name, itertools.chain([first], own), {})  # noqa: B031

    def _by_blocks(self, split: storage.Split) -> list[storage.Split]:
        status = storage.file_system(split.url, self.configuration).status(split.url)
        if not status or split.length <= status.block_size or self.open(split.url).is_compressed:
            return [split]
        blocks = storage.plan_splits([status._replace(size=split.length)], {})
        return [split._replace(start=split.start + each.start, length=each.length) for each in blocks]

    def _mapped(self, url: str, pieces: Iterable[Piece], extent: Mapping[str, int]) -> Iterator[Piece]:
        path = storage.local_path(url) or (url if url.startswith("/") else "")
        of_split = {"file": f"file:{path}" if path else url, **extent}
        settings = programs.task_settings(self.configuration, "m", programs.next_mapper(self.configuration))
        settings |= {f"mapreduce.map.input.{name}": str(value) for name, value in of_split.items()}
        place = display_name(url) + f" from byte {extent.get('start')}" * bool(extent.get("start"))
        return programs.output_of(self._script, self._script.mapper, map(_as_lines, pieces), settings, place)


def _as_lines(piece: Piece) -> bytes | bytearray:
    """Streaming ends every record with a line feed, whatever ended it in the file."""
    piece.read(0, memoryview(text := bytearray(piece.size)))
    delimiter = piece.source.record_delimiter
    if delimiter:
        return b"\n".join(text.removesuffix(delimiter).split(delimiter)) + b"\n" if text else b""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if piece.source.keyed:
        text = bytearray(b"\n").join(line.partition(b"\t")[2] for line in text.split(b"\n"))
    return text + b"\n" if text and not text.endswith(b"\n") else text
