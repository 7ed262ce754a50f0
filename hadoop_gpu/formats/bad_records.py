"""Says where a record that cannot be used is, and what it holds."""

from hadoop_gpu.errors import BadRecordError, Error, StartAgain
from hadoop_gpu.formats.decoding import bytes_in_file
from hadoop_gpu.formats.pieces import Piece, Source
from hadoop_gpu.formats.records import Records
from hadoop_gpu.formats.tables.quoting import ESCAPE

_SHOWN_BYTES = 200


class BadRecord(Exception):
    """The engine words it, once it knows how many records came before this piece."""

    def __init__(self, source: Source, index: int, text: bytes, place: str | None) -> None:
        self.source, self.index, self.text, self.place = source, index, text, place
        self.reason, self.can_be_skipped = "it is not a row of numbers", True
        # With these, the job can start again and read it.
        self.facts: dict[str, str] = {}

    def guess_backslash(self) -> None:
        self.reason += f". If a backslash escapes quotes, as in Spark's files, pass -D {ESCAPE}=backslash"
        self.facts = {ESCAPE: "backslash"}

    def worded(self, earlier_records: int) -> Error:
        place = self.place or f"record {self.source.lines_skipped + earlier_records + self.index + 1}"
        # Bytes that are not UTF-8 are shown as they are, such as \xe9.
        shown = repr(self.text[:_SHOWN_BYTES].decode(errors="surrogateescape")).replace("\\udc", "\\x")
        shown += "..." * (len(self.text) > _SHOWN_BYTES)
        remedy = " (--on-bad-record skip leaves such records out)" * self.can_be_skipped
        message = f"bad record in {self.source.name} at {place}: {self.reason}: {shown}{remedy}"
        return StartAgain(message, self.facts) if self.facts else BadRecordError(message)


def in_text(piece: Piece, records: Records, index: int) -> BadRecord:
    source, start, offset = piece.source, records.starts.item(index), piece.offset

    def text(start: int, stop: int) -> bytes:
        """On the device, cells may have been rewritten."""
        piece.read(start, memoryview(data := bytearray(stop - start)))
        return bytes(data)

    if source.keyed:
        offset = int(text(max(start - 24, 0), start).rpartition(b"\n")[2])
    elif offset is not None:
        offset += bytes_in_file(source.encoding, text(0, start)) if source.encoding else start
    place = None if offset is None else f"byte {offset}"
    return BadRecord(source, index, text(start, records.ends.item(index)), place)
