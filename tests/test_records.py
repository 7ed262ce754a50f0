"""Records are exactly those of Hadoop's LineRecordReader, however the bytes are cut."""

import gzip
import io
import json
import random
import re

import numpy as np
import pytest
from support import open_device

from hadoop_gpu import Error
from hadoop_gpu.formats.pieces import InputReader, made_here
from hadoop_gpu.formats.records import find_records
from hadoop_gpu.settings import Settings
from hadoop_gpu.storage import Split


def reader(delimiter, size):
    return InputReader(Settings(record_delimiter=delimiter), {}, False, size)


def records_of(device, pieces):
    found = []
    for piece in made_here(pieces):
        text = device.empty(piece.size, np.uint8)
        device.fill(text, piece.read, 0)
        data, starts, ends = (array.to_host() for array in find_records(text, piece.source).arrays)
        found += [
            [piece.offset + int(a), data[a:b].tobytes().hex()] for a, b in zip(starts, ends, strict=True)
        ]
    return found


def by_regex(data, delimiter):
    ends = list(re.finditer(re.escape(delimiter) if delimiter else rb"\r\n|\r|\n", data))
    starts, stops = [0] + [end.end() for end in ends], [end.start() for end in ends] + [len(data)]
    return [[a, data[a:b].hex()] for a, b in zip(starts, stops, strict=True) if a < len(data)]


@pytest.fixture
def vectors(shared):
    found = json.loads((shared / "hadoop-vectors.json").read_text())["line_splits"]
    # Hadoop's key for a line after a byte-order mark is 0. Ours is where the line's text starts.
    for vector in (vector for vector in found if vector["file_hex"].startswith("efbbbf")):
        for records in (vector["whole"], *(case["splits"][0][2] for case in vector["cases"])):
            for record in records[:1]:
                record[0] = 3
    return found


@pytest.mark.parametrize("piece_size", [1, 1000])
def test_every_split_of_hadoops_vectors(device, vectors, write, piece_size):
    engine_device = open_device(device)
    for vector in vectors:
        url = "file:" + write(bytes.fromhex(vector["file_hex"]))
        cut = reader(bytes.fromhex(vector["delimiter_hex"] or ""), piece_size)
        for start, length, expected in (split for case in vector["cases"] for split in case["splits"]):
            found = records_of(engine_device, cut.split(Split(url, start, length)))
            assert found == expected, (vector["name"], start, length)


def test_whole_vectors_as_streams(device, vectors, write):
    for vector in vectors:
        url = "file:" + write(gzip.compress(bytes.fromhex(vector["file_hex"])), "input.gz")
        pieces = reader(bytes.fromhex(vector["delimiter_hex"] or ""), 7).split(Split(url, 0, 1))
        assert records_of(open_device(device), pieces) == vector["whole"], vector["name"]


@pytest.mark.parametrize("delimiter", [b"", b"|", b"||", b"\r\n", b"|a|", b"\n\n\n"])
def test_random_bytes_in_pieces_of_any_size(device, write, delimiter):
    rng, engine_device = random.Random(3), open_device(device)
    for length in (1, 63, 64, 65, 128, 2047, 2048, 2049, 9000):
        data = bytes(
            rng.choices(
                b"a|\r\n\x8a\0", rng.choice([[1] * 6, [40, 3, 1, 1, 1, 1], [1, 9, 9, 9, 0, 0]]), k=length
            )
        )
        url, expected = "file:" + write(data), by_regex(data, delimiter)
        for size in (rng.randint(1, length) + length // 20, length):
            assert records_of(engine_device, reader(delimiter, size).split(Split(url, 0, length))) == expected
            assert (
                records_of(engine_device, reader(delimiter, size).stream("", io.BytesIO(data).read))
                == expected
            )


@pytest.mark.parametrize("delimiter", [b"", b"||"])
def test_records_across_many_threads(any_device, delimiter):
    data = bytes(random.Random(4).choices(b"a|\r\n", k=5000))
    pieces = reader(delimiter, 1 << 20).stream("", io.BytesIO(data).read)
    assert records_of(open_device(any_device), pieces) == by_regex(data, delimiter)


def test_a_split_past_four_gibibytes(device, tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(5 << 30)
        file.write(b"a\nbb\nccc\n")
    pieces = reader(b"", 1 << 20).split(Split(f"file:{file.name}", 5 << 30, 9))
    assert records_of(open_device(device), pieces) == [[(5 << 30) + 2, "6262"], [(5 << 30) + 5, "636363"]]


def test_an_endless_line_is_refused(tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(1 << 40)
    for pieces in (
        reader(b"", 1 << 20).split(Split(f"file:{file.name}", 0, 1 << 40)),
        reader(b"", 1 << 20).stream("zeros", bytes),
    ):
        with pytest.raises(Error, match="longer than the limit of 64 MiB"):
            list(pieces)
