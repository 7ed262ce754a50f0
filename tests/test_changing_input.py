"""A Dataset gives the rows that its input holds at each run."""

import os

import numpy as np
import pytest
from hadoop_gpu.jobs.wordcount import wordcount

import hadoop_gpu as hg


@hg.batch_mapper(input=hg.Rows(), key=int, value=float, combine="sum")
def total(rows, out):
    out.emit([0], float(np.asarray(rows).sum()))


def seen(data):
    result = data.run(total)
    return data.columns, result.records, result.values.tolist()


def test_files_that_are_rewritten_grown_added_and_removed(device, write, tmp_path, monkeypatch):
    path = write("x,y\n1,2\n", "data/a.csv")
    monkeypatch.chdir(tmp_path)
    with hg.Dataset("data", device=device) as data:
        monkeypatch.chdir("/")
        assert seen(data) == (["x", "y"], 1, [3])
        before = os.stat(path)
        write("u,v\n3,4\n", "data/a.csv")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert data.columns == ["u", "v"]
        assert seen(data) == (["u", "v"], 1, [7])
        write("u,v,w\n3,4,5\n10,20,30\n", "data/a.csv")
        assert seen(data) == (["u", "v", "w"], 2, [72])
        other = write("u,v,w\n100,0,0\n", "data/b.csv")
        assert seen(data) == (["u", "v", "w"], 3, [172])
        os.unlink(path)
        assert seen(data) == (["u", "v", "w"], 1, [100])
        os.unlink(other)
        with pytest.raises(hg.Error, match="no input files"):
            data.run(total)


def test_lines_rewritten_as_fast_as_can_be(device, write):
    with hg.Dataset(write("-\n"), device=device) as data:
        for letter in "abcdefghijklmnopqrst":
            write(f"{letter}\n")
            assert data.run(wordcount).keys.tolist() == [letter.encode()]


@pytest.mark.parametrize("kind", [np.array, np.ma.array])
def test_an_array_that_is_changed_in_place(device, kind):
    values = kind([[1.0, 2.0], [3.0, 4.0]])
    with hg.Dataset(values, device=device) as data:
        assert seen(data) == (["0", "1"], 2, [10])
        values[1, 1] = 40
        assert seen(data) == (["0", "1"], 2, [46])


@pytest.mark.hadoop
@pytest.mark.slow
def test_a_rewritten_file_under_hadoop(write):
    with hg.Dataset(write("x,y\n1,2\n"), on="streaming", device="cpu") as data:
        assert data.columns == ["x", "y"]
        write("u,v,w\n3,4,5\n10,20,30\n")
        assert seen(data) == (["u", "v", "w"], 2, [72])


def test_kmeans_fails_on_a_change_that_keeps_the_size_and_the_time(write, monkeypatch):
    from hadoop_gpu.runners.local import LocalRunner

    path, blocks = write("1\n2\n8\n9\n"), LocalRunner.blocks
    os.utime(path, (1, 1))

    def run_and_change(*arguments):
        found = blocks(*arguments)
        os.utime(write("1\n2\n8\n7\n"), (1, 1))
        return found

    monkeypatch.setattr(LocalRunner, "blocks", run_and_change)
    with pytest.raises(hg.Error, match="changed while K-means"):
        hg.KMeans(2, device="cpu").fit(path)
