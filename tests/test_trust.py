"""Data is never run as code, caches are private, and a bad cache entry costs only a rebuild."""

import ast
import io
import os
import pickle
import shutil
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import JOBS, cli

import hadoop_gpu as hg
from hadoop_gpu import folders
from hadoop_gpu.columns import block
from hadoop_gpu.devices.driver import claim_device
from hadoop_gpu.formats.tables.side_inputs import load_array
from hadoop_gpu.kernels import cache
from hadoop_gpu.operators import summaries
from hadoop_gpu.runners.submit.bundle import pack_kernels, toolkit_zip
from tools.fuzz import wire

NOBODY = 65534
BUILT, PLANTED = cache.Code("entry", b"built", places=[]), cache.Code("entry", b"planted", places=[])
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def test_the_only_code_that_the_toolkit_evaluates_is_the_job_file():
    loaders = {"pickle", "cloudpickle", "shelve", "joblib", "marshal", "runpy", "yaml"}
    package, found = Path(hg.__file__).parent, set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = set()
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = {getattr(node, "module", None), *(alias.name for alias in node.names)} & loaders
            elif isinstance(node, ast.Name):
                names = {node.id} & {"eval", "exec"}
            elif isinstance(node, ast.keyword) and ast.unparse(node.value) != "False":
                names = {node.arg} & {"allow_pickle"}
            found |= {(str(path.relative_to(package)), name) for name in names}
    # The second only writes the toolkit's own bytecode.
    assert found == {
        ("task/job_files.py", "exec"),
        ("runners/submit/bundle.py", "marshal"),
        # An empty function with generated argument names, for Numba to fill.
        ("kernels/compiler/checked/program.py", "exec"),
        # The part of a Streaming script before its loop. The script is the job's file.
        ("scripts/translation.py", "exec"),
        # An `emit` whose arguments are the fields' names, if all of those are plain identifiers.
        ("operators/recorders.py", "exec"),
        # A job's globals travel beside its code, and are trusted as that is. Only a task reads them.
        ("plan/used_values.py", "pickle"),
        ("runners/submit/shipping.py", "pickle"),
        ("runners/submit/job_pickler.py", "cloudpickle"),
        ("runners/submit/job_pickler.py", "marshal"),
        ("task/shipped_jobs.py", "pickle"),
        ("task/shipped_jobs.py", "marshal"),
        # A process sends kernels to its own children, over a socket that has no name.
        ("devices/builders.py", "cloudpickle"),
        ("devices/builders.py", "pickle"),
    }


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("reader", ["side input", "state", "block"])
def test_a_pickle_is_refused_unopened(reader, write, tmp_path):
    marker = Marker(str(tmp_path / "unpickled"))
    np.save(array := io.BytesIO(), np.array([marker]))
    read = {
        "side input": lambda data: load_array(write(data, "side.npy")),
        "state": lambda data: summaries.from_values([wire.as_value(data)]),
        "block": block.decode,
    }[reader]
    for data in (pickle.dumps(marker), array.getvalue(), b'{"a": [["|O", [1]]]}\n' + pickle.dumps(marker)):
        with pytest.raises(hg.Error):
            read(data)
    assert not os.path.exists(marker.path)


@pytest.fixture
def roots(tmp_path, monkeypatch):
    """The first and second choice of cache folder, under a umask that protects nothing."""
    monkeypatch.delenv("HADOOP_GPU_CACHE", raising=False)
    (tmp_path / "base").mkdir(0o700)
    both = tmp_path / "base" / "first", tmp_path / "second"
    monkeypatch.setattr(folders, "_usual_roots", lambda: map(str, both))
    umask = os.umask(0)
    yield both
    os.umask(umask)


def test_all_that_is_cached_lies_in_private_folders(roots):
    cache.fetch("name", lambda: BUILT)
    toolkit_zip()
    claim_device(2)[1].close()
    made = [roots[0], *(path for path in roots[0].rglob("*") if path.is_dir())]
    assert len(made) == 5
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o700}
    assert cache.fetch("name", lambda: PLANTED) == BUILT


@pytest.mark.parametrize(
    "weakness",
    [lambda path: path.chmod(0o707), pytest.param(lambda path: os.chown(path, NOBODY, -1), marks=as_root)],
    ids=["open", "another's"],
)
@pytest.mark.parametrize("above", range(5), ids=["entry", "toolchain", "kernels", "root", "parent"])
def test_nothing_is_loaded_that_others_could_have_written(roots, weakness, above):
    cache.fetch("name", lambda: PLANTED)
    (entry,) = roots[0].glob("kernels/*/name")
    weakness([entry, *entry.parents][above])
    assert cache.fetch("name", lambda: BUILT) == BUILT


def test_a_parent_may_be_open_if_it_is_sticky_or_was_chosen(roots, monkeypatch):
    for mode, expected in ((0o1777, roots[0]), (0o777, roots[1])):
        roots[0].parent.chmod(mode)
        assert folders.cache_folder() == str(expected)
    monkeypatch.setenv("HADOOP_GPU_CACHE", str(roots[0]))
    assert folders.cache_folder() == str(roots[0])
    roots[0].chmod(0o770)
    assert folders.cache_folder() == str(roots[1])
    roots[1].chmod(0o770)
    with pytest.raises(hg.Error, match="no private, writable cache folder"):
        folders.cache_folder()


@as_root
def test_only_ones_own_link_is_followed(roots, tmp_path):
    roots[0].symlink_to(tmp_path / "target")
    assert folders.cache_folder("toolkit") == str(tmp_path / "target" / "toolkit")
    os.lchown(roots[0], NOBODY, -1)
    assert folders.cache_folder("toolkit") == str(roots[1] / "toolkit")


@pytest.mark.parametrize("opened", ["job", "job/kernels.zip"])
def test_shipped_kernels_that_anyone_can_write_are_passed_over(write, tmp_path, monkeypatch, opened):
    monkeypatch.setenv(cache.SHIPPED_VARIABLE, write(pack_kernels({"name": BUILT}), "job/kernels.zip"))
    assert cache.shipped("other") is None
    assert cache.shipped("name") == BUILT
    (tmp_path / opened).chmod(0o777)
    assert cache.shipped("name") is None


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink(path, path)])
def test_an_entry_and_a_lock_that_are_no_files(roots, make):
    for name in ("name", "name.lock"):
        make(os.path.join(cache._folder(), name))
    assert cache.fetch("name", lambda: BUILT) == BUILT


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-99], lambda data: data.replace(b"import", b"export", 1)]
)
def test_a_damaged_toolkit_is_built_again(roots, damage):
    path = Path(toolkit_zip())
    path.write_bytes(damage(path.read_bytes()))
    with zipfile.ZipFile(toolkit_zip()) as archive:
        assert archive.testzip() is None
    assert list(path.parent.iterdir()) == [path]


def test_damaged_and_foreign_entries_end_in_the_right_answer(device, tmp_path):
    env = {"HADOOP_GPU_CACHE": str(tmp_path / "cache"), cache.SHIPPED_VARIABLE: str(tmp_path / "shipped.zip")}

    def answer():
        return cli("map", JOBS / "line_lengths.py", "--device", device, stdin=b"ab\n", env=env).stdout

    assert answer() == b"2\t1\n"
    entries = sorted(path for path in tmp_path.glob("cache/kernels/*/*") if path.suffix != ".lock")
    assert len(entries) >= 10
    sound = [path.read_bytes() for path in entries]
    for number, (path, data) in enumerate(zip(entries, sound, strict=True)):
        other_layout = b'{"entry": "name"}\n' + data
        faults = [b"", data[:-9], data[:-9] + b"9 damaged", sound[number - 2]]
        path.write_bytes([*faults, cache._seal(path.name, other_layout) + other_layout][number % 5])
    shutil.make_archive(str(tmp_path / "shipped"), "zip", entries[0].parent)
    assert answer() == b"2\t1\n"
    assert all(cache._read(str(path.parent), path.name) for path in entries)
