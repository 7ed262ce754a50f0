"""Says where a record that cannot be used is, and what it holds."""

from hadoop_gpu.errors import BadRecordError
from hadoop_gpu.formats.decoding import bytes_in_file
from hadoop_gpu.formats.pieces import Piece, Source
from hadoop_gpu.formats.records import Records

_SHOWN_BYTES = 200


class BadRecord(Exception):
    """The engine words it, once it knows how many records came before this piece."""

    def __init__(self, source: Source, index: int, text: bytes, place: str | None) -> None:
        self.source, self.index, self.text, self.place = source, index, text, place
        self.reason, self.can_be_skipped = "it is not a row of numbers", True

    def worded(self, earlier_records: int) -> BadRecordError:
        place = self.place or f"record {self.source.lines_skipped + earlier_records + self.index + 1}"
        # Bytes that are not UTF-8 are shown as they are, such as \xe9.
        shown = repr(self.text[:_SHOWN_BYTES].decode(errors="surrogateescape")).replace("\\udc", "\\x")
        shown += "..." * (len(self.text) > _SHOWN_BYTES)
        remedy = " (--on-bad-record skip leaves such records out)" * self.can_be_skipped
        return BadRecordError(f"bad record in {self.source.name} at {place}: {self.reason}: {shown}{remedy}")


def in_text(piece: Piece, records: Records, index: int) -> BadRecord:
    source, start, offset = piece.source, records.starts.item(index), piece.offset

    def text(start: int, stop: int) -> bytes:
        return records.text.part(start, stop).to_host().tobytes()

    if source.keyed:
        offset = int(text(max(start - 24, 0), start).rpartition(b"\n")[2])
    elif offset is not None:
        offset += bytes_in_file(source.encoding, _own_bytes(piece, start)) if source.encoding else start
    place = None if offset is None else f"byte {offset}"
    return BadRecord(source, index, text(start, records.ends.item(index)), place)


def _own_bytes(piece: Piece, count: int) -> bytearray:
    """On the device, ids may have been rewritten."""
    data = bytearray(count)
    piece.read(0, memoryview(data))
    return data
