"""Reads the top of a text, from which its dialect is detected."""

from hadoop_gpu.formats import signatures
from hadoop_gpu.formats.boundaries import MAX_RECORD_BYTES, record_too_long, whole_records
from hadoop_gpu.formats.tables.dialect import HEAD_BYTES
from hadoop_gpu.settings import Settings
from hadoop_gpu.storage.streams import Read

# Room for titles, a header and some rows, unless the lines are very long.
_HEAD_LINES, _LONG_HEAD_BYTES = 8, 16 << 20


def read_head(name: str, read: Read, settings: Settings) -> tuple[bytes, int]:
    """Reads until there are rows to detect a dialect from. Returns the bytes, and how many are whole records."""
    data, wanted = b"", HEAD_BYTES
    while True:
        while len(data) < wanted:
            if not (more := read(wanted - len(data))):
                return data, len(data)
            data += more
        whole = whole_records(data, settings.record_delimiter)
        if shows_rows(data, settings.record_delimiter) or signatures.form_of(data) != signatures.TEXT:
            return data, whole
        if wanted > MAX_RECORD_BYTES:
            if whole:
                return data, whole
            raise record_too_long(name, 0)
        wanted = min(wanted * 4, MAX_RECORD_BYTES + 2)


def shows_rows(data: bytes, delimiter: bytes) -> bool:
    """Whether the top of a longer file has enough whole records to detect a dialect from."""
    whole = whole_records(data, delimiter)
    filled = data[:whole].strip(b' \t\r\n,;|"')
    ends = filled.count(delimiter) if delimiter else filled.count(b"\n") or filled.count(b"\r")
    if len(data) >= _LONG_HEAD_BYTES:
        return ends > 0
    return ends >= _HEAD_LINES and 2 * whole > len(data)
