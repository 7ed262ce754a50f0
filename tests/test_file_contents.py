"""A file is known by its first bytes, and none that is damaged or cut off passes."""

import gzip
import random
from pathlib import Path

import pytest
from hadoop_gpu.jobs.grep import grep
from packed_files import READABLE, arrow, hadoop_snappy, other_formats
from support import cli, dataset, read_parts

import hadoop_gpu as hg

LINES = [f"line {number} é上😀 {random.Random(number).random()}".encode() for number in range(1500)]
TEXT = b"".join(line + b"\n" for line in LINES)
# The host for GPU tests may lack their libraries.
NEED_LIBRARIES = ("lz4", "snappy", "sz", "zst")


@hg.mapper(input=hg.Rows(), key=int, value=float, combine="sum")
def total(row, out):
    out.emit(0, row[0])


def lines_of(inputs, device="cpu", **settings):
    with dataset(inputs, device, **settings) as data:
        return data.run(grep, pattern="").keys.tolist()


def total_of(inputs, device="cpu", **settings):
    with dataset(inputs, device, **settings) as data:
        return data.run(total).values.tolist()[0]


def test_text_is_read_once_whatever_its_name_and_splits(device, write):
    names = [name for name in READABLE if device == "cpu" or not any(map(name.count, NEED_LIBRARIES))]
    files = [write(READABLE[name](TEXT), name) for name in names]
    assert lines_of(files, device, split_bytes=7001) == LINES * len(names)
    table = ("é,x\n" + "".join(f"上,{number}\n" for number in range(1000))).encode()
    files = [write(READABLE[name](table), name) for name in names]
    assert total_of(files, device, split_bytes=1501) == 499_500 * len(names)


def test_tiny_files(write):
    assert lines_of([write(pack(b"1\n"), name) for name, pack in READABLE.items()]) == [b"1"] * len(READABLE)


@pytest.mark.parametrize("name", ["a.xz", "utf-16-le"])
def test_standard_input(name):
    done = cli("map", "grep", "--param", "pattern=line 7 ", "--device", "cpu", stdin=READABLE[name](TEXT))
    assert done.stdout.rstrip() == LINES[7]


def test_other_formats_are_refused_by_name(write):
    for name, data, what in other_formats():
        with pytest.raises(hg.Error, match=f"{name} (is|looks like) (a |an )?{what}"):
            lines_of(write(data, name), split_bytes=50)
    done = cli("map", "grep", "--param", "pattern=a", "--device", "cpu", stdin=data, check=False)
    assert "standard input looks like a tar archive" in done.stderr


def test_public_parquet_files_are_refused_as_lines(shared):
    for path in (shared / "data/parquet").iterdir():
        with pytest.raises(hg.Error, match=r"is Parquet.*hg\.Rows"):
            lines_of(path)


@pytest.mark.parametrize(
    "start",
    [
        *(b"PAR1", b"PAR1,x", b"ORC", b"ORCHID", b"ORC\x01x", b"Obj\x01x", b"SEQ", b"PK", b"ARROW1", b"BZh9"),
        *(
            b"BZh91AY",
            b"x^2",
            b"x\x01y",
            b"%PDF",
            b"\xff\xfe xy",
            b"\xfe\xff x",
            b"\x1b[0m",
            b"caf\xe9",
            b"\0" * 99,
        ),
    ],
)
def test_text_that_only_starts_like_something_else(write, start):
    texts = [[start, *rest] for rest in ([], [b"a\0b", b"c"], [b"\0next", b"and \xff more"], [b"line"] * 900)]
    files = [write(b"\n".join([*text, b""]), str(number)) for number, text in enumerate(texts)]
    assert lines_of(files) == [line for text in texts for line in text]


def test_a_nul_anywhere_leaves_text_as_it_is(write):
    text = b"one two\nthree\n4,5\n"
    texts = [text[:at] + nuls + text[at:] for at in range(len(text)) for nuls in (b"\0", b"\0\0")]
    assert lines_of([write(data, str(n)) for n, data in enumerate(texts)]) == b"".join(texts).splitlines()


def test_bytes_takes_a_file_as_it_is(write):
    assert lines_of(write(b"PK\x03\x04\0\n"), encoding="bytes") == [b"PK\x03\x04\0"]
    assert lines_of(write("a\n".encode("utf-16")), encoding="bytes") == [b"\xff\xfea\0", b"\0"]


@pytest.mark.parametrize("name", [name for name in READABLE if not name.startswith(("plain", "utf"))])
def test_a_file_that_is_cut_off_is_refused(write, name):
    data = READABLE[name](TEXT)
    for size in (60, len(data) // 2, len(data) - 5, len(data) - 1):
        with pytest.raises(hg.Error, match=f"{name}: its .* data is cut off"):
            lines_of(write(data[:size], name))


@pytest.mark.parametrize("name", ["a.gz", "a.xz", "a.bz2", "frame.snappy"])
def test_a_damaged_file_is_refused(write, name):
    data = READABLE[name](TEXT)
    for at in (1, len(data) // 2):
        with pytest.raises(hg.Error, match=f"{name}: it is damaged"):
            lines_of(write(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :], name))


@pytest.mark.parametrize(
    ("codec", "name"), [("snappy", "a.snappy"), ("lz4_raw", "a.lz4"), ("brotli", "a.br")]
)
def test_raw_blocks_are_refused(write, codec, name):
    for text in (TEXT, LINES[0] + b"\n", b"abcdefghijklmnopqrstuvwxyz0123456789 ABCDEF\n"):
        with pytest.raises(hg.Error, match=f"cannot read .*{name}"):
            lines_of(write(arrow(codec)(text), name))


def test_an_empty_block_does_not_end_a_file(write):
    assert lines_of(write(hadoop_snappy(b"a\n") + bytes(4) + hadoop_snappy(b"b\n"), "a.snappy")) == [
        b"a",
        b"b",
    ]


def test_endless_compression_is_refused(write):
    data = b"a\n"
    for _ in range(9):
        data = gzip.compress(data)
    with pytest.raises(hg.Error, match="more than 8 times"):
        lines_of(write(data))


@pytest.fixture
def changing(monkeypatch):
    """Gives a file other bytes once its job is planned, just before or just after it is opened."""
    from hadoop_gpu.storage.local import LocalFileSystem

    def change(content, is_before):
        def open_file(files, url):
            monkeypatch.undo()
            opened = None if is_before else files.open(url)
            Path(url.removeprefix("file:")).write_bytes(content)
            return opened or files.open(url)

        monkeypatch.setattr(LocalFileSystem, "open", open_file)

    return change


@pytest.mark.parametrize(
    ("old", "new", "is_before", "outcome"),
    [
        (b"1\n23", b"1\n2345\n6", True, [b"1", b"2345"]),
        (b"1\n", b"1\n23", False, [b"1"]),
        (b"1\n", b"1\n23", True, "has grown"),
        (b"1\n23", b"1\n2345\n", False, "has grown"),
        ("1\n2".encode("utf-16"), "1\n23\n".encode("utf-16"), False, "has grown"),
        (b"1\n2345\n", b"1\n23", True, "has shrunk"),
        (b"1\n2345\n" * 999, b"1\n23", False, "did it change"),
    ],
    ids=range(7),
)
def test_a_file_that_changes_gives_no_cut_record(device, write, changing, old, new, is_before, outcome):
    path = write(old)
    changing(new, is_before)
    if isinstance(outcome, list):
        assert lines_of(path, device) == outcome
    else:
        with pytest.raises(hg.Error, match=outcome):
            lines_of(path, device)


def test_a_total_order_samples_a_file_that_cannot_be_split(write, tmp_path):
    path = write(READABLE["a.log.gz.1"](TEXT * 20), "a.log.gz.1")
    cli("run", "sort", path, "-o", tmp_path / "out", "-D", "mapreduce.job.reduces=2", "--device", "cpu")
    parts = [part.splitlines() for part in read_parts(tmp_path / "out").values()]
    assert all(parts) and [line.rstrip(b"\t") for part in parts for line in part] == sorted(LINES * 20)
