"""One body of tests for every file system."""

import gzip
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from storage_fixtures import ATOMIC, EVERY

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import InputReader
from hadoop_gpu.settings import Settings
from hadoop_gpu.storage import list_inputs

pytest_plugins = ["cluster_fixtures", "storage_fixtures"]


every_store = pytest.mark.parametrize("store", EVERY, indirect=True)


def write(files, url, data=b"x"):
    with files.create(url) as file:
        assert file.write(data) == len(data)


def read(files, url):
    with files.open(url) as file:
        data = bytearray(file.size)
        file.read_into(0, memoryview(data))
    return data


@every_store
def test_threads_read_what_was_written(store):
    files, root = store.files, store.root
    data, piece = random.Random(0).randbytes(3_000_000), 100_003
    with files.create(f"{root}/a/f") as writer:
        reused = bytearray(1_000_000)
        for start in range(0, len(data), len(reused)):
            reused[:] = data[start : start + len(reused)]
            writer.write(memoryview(reused))
    status = files.status(f"{root}/a/f")
    assert (status.url, status.size, status.is_dir) == (f"{root}/a/f", len(data), False) and status.block_size
    target = memoryview(bytearray(len(data)))
    with files.open(status.url) as file, ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda at: file.read_into(at, target[at : at + piece]), range(0, len(data), piece)))
        assert target == data
        for offset in (len(data) - 1, len(data), len(data) + 5):
            with pytest.raises(Error, match="a/f: it ends before"):
                file.read_into(offset, target[:2])


@every_store
def test_odd_names_and_empty_files(store):
    files, root = store.files, store.root
    names = sorted(
        ["a b", "a+b", "a%20b", "100%", "café 日本", "a#LATEST", "a?b=c&d", "a;b", "{a,b}", "x.gz"]
    )
    for name in names:
        write(files, f"{root}/{name}", name.encode())
        files.rename(f"{root}/{name}", f"{root}/{name}{name}")
    listed = files.list(root)
    assert [(entry.url, read(files, entry.url)) for entry in listed] == [
        (f"{root}/{name}{name}", name.encode()) for name in names
    ]
    write(files, f"{root}/empty", b"")
    assert read(files, f"{root}/empty") == b""


@every_store
def test_nothing_is_overwritten(store):
    files, root = store.files, store.root
    write(files, f"{root}/file", b"kept")
    write(files, f"{root}/other")
    files.make_folder(f"{root}/deep/folder")
    for taken in (f"{root}/file", f"{root}/deep/folder"):
        with pytest.raises(Error, match="already exists"):
            write(files, taken)
        with pytest.raises(Error, match="already exists"):
            files.make_folder(taken)
        with pytest.raises(Error, match="already exists"):
            files.rename(f"{root}/other", taken)
    assert read(files, f"{root}/file") == b"kept"
    assert files.list(f"{root}/deep/folder") == []


@pytest.mark.parametrize("store", ATOMIC, indirect=True)
def test_one_of_many_makes_the_folder(store):
    files, root = store.files, store.root
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(files.make_folder, f"{root}/out") for _ in range(8)]
    failures = [str(attempt.exception()) for attempt in attempts if attempt.exception()]
    assert failures == [f"cannot create {root}/out: it already exists"] * 7
    assert [entry.url for entry in files.list(root)] == [f"{root}/out"]
    assert files.list(f"{root}/out") == []


@every_store
def test_failures_name_the_url_on_one_line(store):
    files, root = store.files, store.root
    write(files, f"{root}/file")
    assert files.status(f"{root}/gone") is None and files.status(f"{root}/file/below") is None
    for action, url in [
        (files.open, f"{root}/gone"),
        (files.open, root),
        (files.list, f"{root}/gone"),
        (files.list, f"{root}/file"),
        (files.make_folder, f"{root}/file/below"),
        *[(lambda url: write(files, url), f"{root}/file/below")]
        * (not root.startswith("s3a:")),  # S3 allows it.
        (lambda url: files.rename(url, f"{root}/new"), f"{root}/gone"),
    ]:
        with pytest.raises(Error) as failure:
            action(url)
        assert failure.type is Error and url in str(failure.value) and "\tat " not in str(failure.value)


@every_store
def test_folders_are_renamed_and_deleted_whole(store):
    files, root = store.files, store.root
    write(files, f"{root}/a/b/c")
    files.rename(f"{root}/a", f"{root}/z")
    assert read(files, f"{root}/z/b/c") == b"x"
    files.delete(f"{root}/z")
    files.delete(f"{root}/z")
    assert files.list(root) == []


@every_store
def test_globs_and_compressed_files(store):
    files, root = store.files, store.root
    for name in ("1/a.gz", "1/_SUCCESS", "2/b.gz", "x/c.gz"):
        write(files, f"{root}/{name}", gzip.compress(name.encode()))
    found = list_inputs([f"{root}/[0-9]"], {}, lambda *_: files)
    contents = []
    for entry in found:
        with InputReader(Settings(), store.configuration, False, 1).reading(entry.url) as read:
            contents.append(read(100))
    assert contents == [b"1/a.gz", b"2/b.gz"]
