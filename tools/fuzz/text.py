"""Targets for what reads input files. Each takes any bytes, and raises if a parser is wrong about them."""

import io
import itertools
import re

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.boundaries import Boundaries
from hadoop_gpu.formats.pieces import InputReader, Source, data_start
from hadoop_gpu.formats.records import Records, find_records
from hadoop_gpu.formats.tables import dialect, parsing, reasons
from hadoop_gpu.kernels.numbers import parse_float, parse_int
from hadoop_gpu.settings import Settings
from tools.fuzz.plain_device import Cells, PlainDevice

_DEVICE = PlainDevice()
_DELIMITERS = (b"", b"|", b"\r\n", b"ab|", b"||", b"|a|", b"\n\n\n", b"aab")
_FLOAT = re.compile(rb"[+-]?(\d++\.?+\d*+|\.\d++)([eE][+-]?\d++|(?![eE]))")
_INTEGER = re.compile(rb"([+-]?)0*(\d+)")
_SETTINGS = (
    Settings(),
    Settings(header="true"),
    Settings(header="false"),
    Settings(quotes="text"),
    Settings(quotes="single-line"),
    Settings(decimal=","),
    Settings(delimiter=" "),
    Settings(delimiter="\t"),
    Settings(title_rows=1),
    Settings(columns="2"),
    Settings(id_column="1"),
    Settings(record_delimiter=b"||"),
)


def records(data: bytes) -> None:
    """The first two bytes choose the delimiter and the size of splits and pieces."""
    choice, size = data[:2].ljust(2, b"\0")
    delimiter, size, data = _DELIMITERS[choice % len(_DELIMITERS)], size + 1 + len(data) // 16, data[2:]
    ends = list(re.finditer(re.escape(delimiter) or rb"\r\n|\r|\n", data))
    starts, stops = [0, *(end.end() for end in ends)], [*(end.start() for end in ends), len(data)]
    expected = [(start, stop) for start, stop in zip(starts, stops, strict=True) if start < len(data)]

    source, found = Source("", None, delimiter), []
    for piece in InputReader(Settings(), {}, False, size).rest(source, 0, b"", io.BytesIO(data).read):
        at = piece.offset or 0
        found += [(at + a, at + b) for a, b in _bounds(_find(data[at : at + piece.size], source))]
    assert found == expected

    boundaries = Boundaries("", len(data), lambda start, stop: data[start:stop], delimiter)
    for at in range(0, len(data), size):
        assert boundaries.next_start(at, 0) == next(
            (e.end() for e in ends if e.start() >= at), len(data)
        ) or (not delimiter and data[at - 1 : at + 1] == b"\r\n" and boundaries.next_start(at, 0) == at + 1)
    # Where a delimiter can overlap itself, Hadoop's own splits disagree about the records.
    if not any(delimiter.startswith(delimiter[cut:]) for cut in range(1, len(delimiter))):
        owned = [boundaries.owned(at, min(size, len(data) - at)) for at in range(0, len(data), size)]
        assert [start for a, b in owned for start in starts if a <= start < b] == [a for a, _ in expected]


def tables(data: bytes) -> None:
    """The first byte chooses the settings. The device must read the rows that the host does, and no others."""
    settings, data = _SETTINGS[sum(data[:1]) % len(_SETTINGS)], data[1:]
    try:
        found = dialect.detect("", data, settings)
    except Error:
        return
    source = Source("", found, settings.record_delimiter)
    data = data[data_start(source, data) :]
    if found is None or not found.choice.columns or not data:
        return
    lines = _find(data, source)
    parsed = parsing.parse_rows(lines, found)
    values = iter(parsed.rows.to_host().tolist())
    states = itertools.repeat(parsing.GOOD) if parsed.states is None else parsed.states
    for (start, stop), state in zip(_bounds(lines), states, strict=False):
        line = data[start:stop].decode(errors="surrogateescape")
        problem = reasons.explain(line, found)
        if state == parsing.GOOD:
            row, cells = next(values), found.split(line)
            # With a stray quote, it is a matter of opinion where the cells are.
            if not re.search(r'"', re.sub(_well_quoted(found.delimiter), "", line)):
                assert not problem, (line, found, problem)
                assert row == [float(cells[c].replace(",", ".")) for c in found.choice.columns], (line, found)
        elif '"' not in line:
            assert problem, (line, found)


def numbers(data: bytes) -> None:
    value, end = parse_float(Cells(data), 0, len(data), ord("."))
    if match := _FLOAT.match(data):
        assert (float(value).hex(), end) == (float(match[0]).hex(), match.end())
    else:
        assert end == -1
    whole, end = parse_int(Cells(data), 0, len(data))
    match = _INTEGER.match(data)
    if match and len(match[2]) < 20 and -(2**63) <= (expected := int(match[1] + match[2])) < 2**63:
        assert (whole, end) == (expected, match.end())
    else:
        assert end == -1


def _well_quoted(delimiter: str) -> str:
    mark = re.escape(delimiter)
    return rf'(?<![^{mark}])"[^"]+"(?![^{mark}])'


def _find(data: bytes, source: Source) -> Records:
    return find_records(_DEVICE.from_host(np.frombuffer(data, np.uint8)), source)


def _bounds(found: Records) -> list[tuple[int, int]]:
    return list(zip(found.starts.to_host().tolist(), found.ends.to_host().tolist(), strict=True))
