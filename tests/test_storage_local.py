import array
import bz2
import gzip
import io
import os
import random
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import Unreachable, codec_of, decompress, file_system, local_path, qualify

COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".deflate": zlib.compress}
FILES = file_system("file:/", {})


def test_importing_storage_loads_nothing_heavy():
    code = "import sys; a = set(sys.modules); import hadoop_gpu.storage; print(*set(sys.modules) - a)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pathlib", "xml", "pyarrow", "requests", "gzip", "bz2", "shutil", "numpy"} & set(loaded)


@pytest.mark.parametrize(
    ("path", "url"),
    [
        ("/a//b/./c/", "file:/a/b/c"),
        ("//a", "file:/a"),
        ("file:///a b%20#?c", "file:/a b%20#?c"),
        ("file://localhost/a", "file:/a"),
        ("hdfs:///p/../q", "hdfs://name:8020/q"),
        ("hdfs:/p", "hdfs://name:8020/p"),
        ("hdfs://other", "hdfs://other/"),
        ("s3a://bucket/key/", "s3a://bucket/key"),
    ],
)
def test_qualify(path, url):
    assert qualify(path, {"fs.defaultFS": "hdfs://name:8020/"}) == url


def test_a_relative_path_is_local_and_follows_links(tmp_path, monkeypatch):
    (tmp_path / "deep/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("deep/inner")
    monkeypatch.chdir(tmp_path)
    assert local_path(qualify("t12:30.csv", {"fs.defaultFS": "hdfs://name"})) == f"{tmp_path}/t12:30.csv"
    assert qualify("link/../x", {}) == f"file:{tmp_path}/deep/x"
    assert qualify("..", {}) == f"file:{tmp_path.parent}"
    assert local_path("hdfs://name/a") is None


@pytest.mark.parametrize(
    ("path", "cause"), [("hdfs:///p", "defaultFS"), ("file://a/b", "host"), ("", "path")]
)
def test_qualify_refuses(path, cause):
    with pytest.raises(Error, match=cause):
        qualify(path, {})


def test_threads_read_pieces_and_notice_a_shrunken_file(tmp_path):
    data = random.Random(0).randbytes(1 << 20)
    (tmp_path / "f").write_bytes(data)
    target = memoryview(array.array("d", bytes(len(data))))
    with FILES.open(f"file:{tmp_path}/f") as file, ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda i: file.read_into(8 * i, target[i : i + 512]), range(0, len(target), 512)))
        assert target.tobytes() == data
        os.truncate(tmp_path / "f", 10)
        with pytest.raises(Error, match="/f: it ends before byte 11"):
            file.read_into(0, memoryview(bytearray(11)))


def test_deleting_a_link_keeps_its_target(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/f").touch()
    (tmp_path / "link").symlink_to("folder")
    FILES.delete(f"file:{tmp_path}/link")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["f", "folder"]


def test_the_callers_failure_is_not_blamed_on_the_file(tmp_path):
    with pytest.raises(BrokenPipeError), FILES.create(f"file:{tmp_path}/f"):
        raise BrokenPipeError


def decompressed(name, data, piece=1 << 20):
    read = decompress(name, io.BytesIO(data).read, codec_of(name)).read
    return b"".join(iter(lambda: read(piece), b""))


def test_codec_of():
    names = ["a.csv.gz", "a.BZ2", "a.zst", "a.gz/b", "agz", "a.csv"]
    assert [codec_of(f"file:/{name}") for name in names] == ["gzip", "bzip2", "zstd", None, None, None]
    with pytest.raises(Unreachable, match="lzop"):
        decompressed("a.lzo", b"\x89LZO\0\r\n")


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("piece", [1000, 300_000])
def test_members_are_joined(suffix, piece):
    members = [random.Random(1).randbytes(200_000), b"", b"a" * 3_000_000, b"end"]
    assert decompressed(f"f{suffix}", b"".join(map(COMPRESSORS[suffix], members)), piece) == b"".join(members)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_cut_off_and_damaged_files_are_errors(suffix):
    member = COMPRESSORS[suffix](b"1,2\n3,4\n")
    flipped = member[:-3] + bytes([member[-3] ^ 0xFF]) + member[-2:]
    cut = [(member * 2)[:size] for size in range(2 * len(member)) if size != len(member)]
    for data in [*cut, flipped, member + flipped, member + b"junk", b"?" + member[1:]]:
        with pytest.raises(Error, match=f"f{suffix}"):
            decompressed(f"f{suffix}", data)
