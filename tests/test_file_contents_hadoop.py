"""Files under real Hadoop, which goes by their names, and under the variables that it gives a hand-written task."""

import bz2
import gzip
import os
import sys

import pytest
from hadoop_gpu.jobs.grep import grep
from packed_files import READABLE, hadoop_snappy, other_formats
from support import cli
from test_file_contents import TEXT, total

import hadoop_gpu as hg

ON_LINES = ("a.log.gz.1", "plain.gz", "hadoop.snappy", "frame.lz4", "utf-16-le", "a.bz2")


def under_hadoop(inputs, on, **settings):
    named = {"hadoop_gpu." + name.replace("_", "."): value for name, value in settings.items()}
    return hg.Dataset(inputs, on=on, device="cpu", settings=named)


@pytest.mark.hadoop
@pytest.mark.slow
@pytest.mark.parametrize(
    ("on", "route", "names"),
    [("pipes", "direct", READABLE), ("streaming", "blocks", READABLE), ("streaming", "lines", ON_LINES)],
    ids=["direct", "blocks", "lines"],
)
def test_every_file_is_read_once_and_in_order(write, on, route, names):
    texts = {name: "".join(f"{name} é上 {number}\n" for number in range(300)).encode() for name in names}
    files = [write(READABLE[name](text), name) for name, text in texts.items()]
    size = 7000
    if route != "lines":  # Only the last file is split, as each task takes time to start.
        size = sum(map(os.path.getsize, files)) * 2 // 3
        texts["large"] = "".join(f"{number}\n" for number in range(size // 6)).encode()
        files.append(write(READABLE["utf-16-le"](texts["large"]), "large"))
    with under_hadoop(files, on, route=route, split_bytes=size, block_bytes=1001) as data:
        assert data.run(grep, pattern="").keys.tolist() == b"".join(texts.values()).splitlines()


@pytest.mark.hadoop
@pytest.mark.slow
def test_tasks_are_told_the_encodings(write, tmp_path):
    python = tmp_path / "python"
    write("raise ImportError", "bare/charset_normalizer.py")
    python.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path}/bare:$PYTHONPATH exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    encodings = ["utf-8", "cp1252", "utf-16-be", "utf-16"]
    files = [write(f"Menge,Preis €\n1,{2**n}\n".encode(name), name) for n, name in enumerate(encodings)]
    with under_hadoop(files, "streaming", route="blocks", columns="Preis €", python=python) as data:
        assert data.run(total).values.tolist() == [15]


@pytest.mark.hadoop
@pytest.mark.slow
def test_a_worker_needs_no_library_for_what_hadoop_can_decompress(write, tmp_path):
    python = tmp_path / "python"
    for library in ("isal", "cramjam"):
        write("raise ImportError", f"bare/{library}.py")
    python.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path}/bare:$PYTHONPATH exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    files = [write(READABLE[name](TEXT), name) for name in ("a.gz", "hadoop.snappy", "a.bz2")]
    with under_hadoop(files, "streaming", python=python) as data:
        assert data.run(grep, pattern="").keys.tolist() == TEXT.splitlines() * 3
    cut = write(hadoop_snappy(TEXT)[:-99], "cut.snappy")
    with under_hadoop(cut, "streaming", python=python) as data, pytest.raises(hg.Error, match="cut off"):
        data.run(grep, pattern="")


@pytest.mark.hadoop
@pytest.mark.slow
def test_files_that_cannot_be_read_are_named(write):
    for name, content, what in other_formats():
        with under_hadoop(write(content, name), "streaming") as data, pytest.raises(hg.Error, match=what):
            data.run(grep, pattern="")
    cut = write(gzip.compress(TEXT)[:-9], "cut.gz")
    with under_hadoop(cut, "streaming", route="lines") as data, pytest.raises(hg.Error, match=r"cut\.gz"):
        data.run(grep, pattern="")


def by_hand(url, lines, *flags, start=0, check=True):
    """A map task of a hand-written Streaming command, to which stock TextInputFormat gives these lines."""
    env = {"mapreduce_map_input_file": url, "mapreduce_map_input_start": str(start)}
    words = "map", "grep", "--param", "pattern=", "--device", "cpu", *flags
    return cli(*words, env=env, stdin=lines, check=check)


def test_a_hand_written_task_reads_what_hadoop_garbles(write):
    url = f"file:{write(packed := gzip.compress(TEXT), 'a.log.gz.1')}"
    assert by_hand(url, packed).stdout.replace(b"\t", b"") == TEXT
    assert by_hand(url, packed[500:], start=500).stdout == b""
    assert "is gzip, which the lines route" in by_hand("s3a://b/a.1", packed, check=False).stderr
    url = f"file:{write(line := bytes([0x80, 10]))}"
    assert by_hand(url, line, "--encoding", "cp1252").stdout.rstrip() == "€".encode()


def test_a_hand_written_task_notices_what_hadoop_passes_over(write):
    for name, packed in (("a.snappy", hadoop_snappy(TEXT)), ("a.bz2", bz2.compress(TEXT * 9, 1))):
        assert "cut off" in by_hand(f"file:{write(packed[:-99], name)}", b"a\n", check=False).stderr
    assert "DirectInputFormat" in by_hand("s3a://b/a.snappy", b"a\n", check=False).stderr
