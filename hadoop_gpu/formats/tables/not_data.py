"""The records of a delimited table that are not rows: known lines, and bad ones that it would be wrong to skip."""

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.block import Stored, download_column
from hadoop_gpu.devices.base import Array
from hadoop_gpu.formats.bad_records import BadRecord, in_text
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.formats.records import Records
from hadoop_gpu.formats.tables import headings, quoting
from hadoop_gpu.formats.tables.cells import decoded, encoded
from hadoop_gpu.formats.tables.dialect import Dialect
from hadoop_gpu.kernels.datatypes import folded
from hadoop_gpu.kernels.language import Bytes, Int32s, Int64s, first_thread, thread_count


def mark(records: Records, dialect: Dialect, states: Array, state: int, notes: Array) -> None:
    """Gives that state to the lines that the dialect knows, and then sets `notes[0]`."""
    device = records.text.device
    for known in dialect.not_data:
        line = device.from_host(np.frombuffer(encoded(known.text, dialect.encoding), np.uint8))
        target = states, states.dtype.itemsize, state, notes
        device.launch(
            mark_copies, len(records), *records.arrays, len(records), line, len(line), known.is_whole, *target
        )


def unfit_to_skip(records: Records, dialect: Dialect, bad: np.ndarray) -> np.ndarray:
    """Of bad records, finds the first whose quotes may have swallowed other rows, or may be escaped in Spark's way."""
    if not dialect.joins_lines or not len(bad):
        return bad[:0]
    _, data, offsets, _ = _texts(records, bad)
    text = data[:].tobytes()
    signs = [b"\n", b"\r", *[b'\\"'] * dialect.may_have_escapes] if b'"' in text else []
    places = [at for sign in signs if (at := text.find(sign)) >= 0]
    assert offsets is not None
    return bad[np.searchsorted(offsets[:], [min(places)], "right") - 1] if places else bad[:0]


def note_quotes(bad: BadRecord, dialect: Dialect) -> None:
    if dialect.may_have_escapes and b'\\"' in bad.text:
        bad.guess_backslash()
    if dialect.joins_lines and b'"' in bad.text and (b"\n" in bad.text or b"\r" in bad.text):
        bad.reason += f". It takes several lines, so perhaps {quoting.OPEN_QUOTE}"
        bad.can_be_skipped = False


def require_header_order(piece: Piece, records: Records, dialect: Dialect, bad: np.ndarray) -> None:
    """Raises for a bad record that has the columns' names in other places, since the rows below it would be misread."""
    columns = dialect.choice.columns or range(dialect.choice.cells)
    labels, lines = [dialect.choice.label(column) for column in columns], _texts(records, bad)
    name, wanted = encoded(max(labels, key=len), dialect.encoding).lower(), list(map(folded, labels))
    for number, line in enumerate(lines.to_numpy() if name in lines.data[:].tobytes().lower() else ()):
        if name in line.lower():
            cells = list(map(folded, dialect.split(decoded(line, dialect.encoding).removeprefix("\ufeff"))))
            if set(wanted) <= set(cells) and [cells[c] for c in columns if c < len(cells)] != wanted:
                found = in_text(piece, records, int(bad[number]))
                found.reason, found.can_be_skipped = headings.REORDERED, False
                raise found


def _texts(records: Records, chosen: np.ndarray) -> Stored:
    return download_column(strings.within(*records.arrays).take(records.text.device.from_host(chosen)))


def mark_copies(
    text: Bytes, starts: Int32s, ends: Int32s, count: int, line: Bytes, length: int, is_whole: int, states: Bytes,
    state_bytes: int, state: int, notes: Int64s,
) -> None:  # fmt: skip
    """It marks a record that is this line, or starts with it. Joined files leave a byte-order mark in front."""
    for record in range(first_thread(), count, thread_count()):
        start, end, same = starts[record] + 0, ends[record] + 0, 0
        if end - start > 3 and text[start] == 0xEF and text[start + 1] == 0xBB and text[start + 2] == 0xBF:
            start += 3
        if end - start == length or (is_whole == 0 and end - start > length):
            while same < length and text[start + same] == line[same]:
                same += 1
            if same == length:
                states[record * state_bytes], notes[0] = state, 1
