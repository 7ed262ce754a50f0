"""The job API, through the local runner."""

import math
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import as_csv, dataset

import hadoop_gpu as hg

WEIGHTS = np.array([1.0, 10.0])


def weigh(row):
    return row[0] * WEIGHTS[0] + row[1] * WEIGHTS[1]


@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum", counters=["lines", "marks"])
def byte_counts(line, out, mark=b" ", step: int = 1):
    out.count("lines")
    for byte in line:
        out.emit(byte, step)
        if byte == mark[0]:
            out.count("marks", 2)


@hg.mapper(input=hg.Rows(), key=int, value=list[float], combine="sum")
def plain_kmeans(point, out, centers: np.ndarray):
    best, least = 0, math.inf
    for cluster in range(len(centers)):
        distance = 0.0
        for column in range(len(point)):
            distance += (point[column] - centers[cluster, column]) ** 2
        if distance < least:
            best, least = cluster, distance
    out.emit(best, (1, point))


@hg.mapper(input=hg.Rows(), key=int, value=float, combine="max", counters=["seen"])
def picky(row, out, limit=0.0, negate=False):
    out.count("seen")
    out.emit(-1 if negate else 1, weigh(row))
    if row[0] > limit:
        raise ValueError("over the limit")


@hg.batch_mapper(input=hg.Lines(), key=int, value=list[int], combine="sum", counters=["batches"])
def first_bytes(batch, out):
    text, starts, ends = map(np.asarray, batch)
    out.count("batches")
    out.emit(text[starts], (1, ends - starts))


def as_dict(result):
    return dict(zip(result.keys.tolist(), result.values.tolist(), strict=True))


def test_parameters_counters_and_many_pairs(any_device, write):
    result = dataset(write(b"a b\n\n\xff,a,\n"), any_device).run(byte_counts, mark=b",", step=3)
    assert as_dict(result) == {32: 3, 44: 6, 97: 6, 98: 3, 255: 3}
    assert (result.counters, result.records, result.device) == ({"lines": 3, "marks": 4}, 3, any_device)


@pytest.mark.parametrize("batch_bytes", [5000, 100_000, 0])
def test_a_book(device, shared, batch_bytes):
    path = shared / "data/text/alice.txt"
    lines = path.read_bytes()[3:].splitlines()
    result = dataset(path, device, batch_bytes=batch_bytes).run(byte_counts)
    assert as_dict(result) == Counter(b"".join(lines))
    assert result.counters == {"lines": len(lines), "marks": 2 * b"".join(lines).count(b" ")}


def test_side_inputs_and_vectors(any_device, write):
    points = np.random.default_rng(12).normal(size=(90, 3))
    data = dataset(write(as_csv(points)), any_device)
    for centers in (points[:4], points[5:7]):
        labels = np.square(points[:, None] - centers).sum(axis=2).argmin(axis=1)
        sums = {k: [(labels == k).sum(), *map(math.fsum, points[labels == k].T)] for k in range(len(centers))}
        assert as_dict(data.run(plain_kmeans, centers=centers)) == sums


def test_an_exception_makes_a_bad_record(any_device, write):
    path = write("1,1\n\n9,9\n2,2\n")
    data = dataset(path, any_device)
    assert as_dict(data.run(picky, limit=10, negate=True)) == {-1: 99}
    # The rows are resident by now, and the report still has their place in the file.
    with pytest.raises(
        hg.Error, match=r"at byte 5: .*test_mappers.py:\d+ raised ValueError: over the limit: '9,9'"
    ):
        data.run(picky, limit=5)
    result = dataset(path, any_device, on_bad_record="skip").run(picky, limit=5)
    assert (as_dict(result), result.counters, result.records, result.skipped) == ({1: 22}, {"seen": 2}, 2, 1)


def test_a_batch_of_lines(any_device, write):
    result = dataset(write("ab\r\nacd\nb"), any_device, batch_bytes=5).run(first_bytes)
    assert (as_dict(result), result.counters) == ({97: [2, 5], 98: [1, 1]}, {"batches": 2})


@pytest.mark.parametrize(("budget", "is_kept"), [("1g", True), (100, False)])
def test_rows_stay_on_the_device_where_they_fit(device, write, monkeypatch, budget, is_kept):
    data = dataset(write("1,1\n" * 100), device, resident_bytes=budget, batch_bytes=40)
    assert as_dict(data.run(picky, limit=9)) == {1: 11}
    opened, open_file = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *more: (opened.append(path), open_file(path, *more))[1])
    assert as_dict(data.run(picky, limit=9)) == {1: 11}
    assert any(str(path).endswith("input.csv") for path in opened) != is_kept


@pytest.mark.gpu
def test_a_batch_goes_to_cupy_and_back(write):
    cupy = pytest.importorskip("cupy")

    @hg.batch_mapper(input=hg.Rows(), key=int, value=float, combine="sum")
    def with_cupy(rows, out):
        rows = cupy.asarray(rows)
        out.emit(rows[:, 0].astype("int64"), rows[:, 1] * 2)

    assert as_dict(dataset(write("1,2\n3,4\n1,5\n"), "gpu").run(with_cupy)) == {1: 14, 3: 8}


def test_values_of_two_lengths_are_refused(device, write):
    @hg.mapper(input=hg.Lines(), key=int, value=list[int], combine="sum")
    def ragged(line, out):
        out.emit(0, line)

    with pytest.raises(hg.Error, match="some have 2 numbers and some 3"):
        dataset(write("ab\nabc\n"), device).run(ragged)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "needs --param centers=FILE, or from Python the argument `centers`"),
        ({"centres": 1}, "no parameter 'centres'"),
        ({"centers": "no.csv"}, "cannot read no.csv"),
    ],
)
def test_wrong_parameters(write, parameters, message):
    with pytest.raises(hg.Error, match=message):
        dataset(write("1\n"), "cpu").run(plain_kmeans, **parameters)


@pytest.mark.parametrize(
    ("change", "function", "message"),
    [
        ({"input": hg.Lines}, lambda line, out: None, r"input must be hg.Table\(\).* with the parentheses"),
        ({"combine": "mean"}, lambda line, out: None, "combine must be"),
        ({"counters": ["a,b"]}, lambda line, out: None, "a counter's name"),
        ({}, lambda line, out: (yield), "cannot yield"),
        ({}, lambda line, out: (line, 1), "what a mapper returns is dropped"),
        ({}, lambda line, out: (line, 1) if line else None, "what a mapper returns is dropped"),
        ({}, lambda line: None, r"takes \(record, out\), not \(line\), .* out.emit\(key, value\)"),
        ({}, lambda line: (yield), r"takes \(record, out\), not \(line\)"),
        ({}, lambda line, *out: None, r"with no \* or"),
        ({"input": "a.csv"}, lambda line, out: None, "files are named when the job is run"),
        ({"key": str}, lambda line, out: None, "declare key=bytes for text"),
        ({}, lambda line, out, size: None, "`size` needs an annotation or a default"),
    ],
)
def test_wrong_declarations(change, function, message):
    with pytest.raises(hg.Error, match=message):
        hg.mapper(**{"input": hg.Lines(), "key": int, "value": int, "combine": "sum"} | change)(function)


def test_a_default_may_be_a_path(write):
    @hg.batch_mapper(input=hg.Lines(), key=bytes, value=None)
    def contents(batch, out, file=Path(write("here", "side"))):  # noqa: B008
        out.emit([file.read_bytes()])

    assert hg.try_job(contents, ["a"]) == [(b"here", None)]


def test_a_bytearray_is_a_line():
    assert hg.try_job(byte_counts, [bytearray(b"aa")]) == [(97, 2)]


def test_a_closed_dataset_runs_nothing(write):
    with dataset(write("a\n"), "cpu") as data:
        pass
    with pytest.raises(hg.Error, match="is closed"):
        data.run(byte_counts)


def test_rows_that_are_no_array_are_not_taken_for_paths():
    for rows in ([[1, 2]], {"x": [1]}):
        with pytest.raises(hg.Error, match="a Dataset takes a path, a list of paths, an Arrow table"):
            hg.Dataset(rows)


def test_masked_values_are_not_emitted():
    @hg.batch_mapper(input=hg.Rows(), key=int, value=float, combine="sum")
    def job(rows, out):
        out.emit(np.zeros(len(rows), int), np.ma.masked_less(np.asarray(rows)[:, 0], 0))

    with pytest.raises(hg.Error, match="masked values"):
        hg.try_job(job, [(1,), (-999,)])
