"""Parquet, `.npy` and arrays in memory give the rows that a clean text file would."""

import gzip
import io
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import dataset, read_parts

import hadoop_gpu as hg


@hg.batch_mapper(input=hg.Rows(), key=int, value=list[float], order="input")
def copy(rows, out):
    out.emit(np.zeros(len(rows), np.int64), rows)


def rows_of(inputs, device, **settings):
    return dataset(inputs, device, **settings).run(copy).values.tolist()


def npy(array, **options):
    np.save(buffer := io.BytesIO(), array, **options)
    return buffer.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "kind", ["b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g"]
)
def test_every_numeric_type(device, write, order, kind):
    dtype = np.dtype(order + kind)
    if dtype.kind == "f":
        limits = np.finfo(np.float64 if kind == "g" else dtype)
        values = [limits.min, limits.max, limits.smallest_subnormal, limits.tiny, -0.1, 0]
    else:
        low, high = (0, 1) if kind == "b1" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        values = [low, high, 0, 1, high // 3, min(high, 2**63 + 1025)]
    array = np.array(values, dtype).reshape(3, 2)
    assert rows_of(write(npy(array)), device, round_integers=True) == array.astype(np.float64).tolist()


@pytest.mark.parametrize("order", "CF")
def test_npy_in_any_splits_and_batches(device, write, order):
    array = np.asarray(np.random.default_rng(1).normal(size=(101, 37)), np.float32, order=order)
    path = write(npy(array))
    for size in (100, 1000, 9999):
        assert rows_of(path, device, split_bytes=size, batch_bytes=700) == array.tolist()
    assert rows_of(path, device, columns="36,2-3") == array[:, [36, 2, 3]].tolist()
    assert dataset(path, device).columns[-1] == "36"


@pytest.mark.parametrize("order", "CF")
def test_an_array_larger_than_the_pinned_buffers(device, write, order):
    @hg.batch_mapper(input=hg.Rows(), key=int, value=list[float], combine="sum")
    def sums(rows, out):
        out.emit(np.zeros(len(rows), np.int64), rows)

    array = np.asarray(np.random.default_rng(2).integers(0, 99, (1100, 4097)), np.float32, order=order)
    for source in (write(npy(array)), array):
        assert dataset(source, device).run(sums).values.tolist() == [array.sum(axis=0).tolist()]


def test_arrays_in_memory(any_device):
    array = np.arange(24).reshape(4, 6)
    for each in (array, array.T, array[::-1, ::2], array.astype(">f4"), array.astype(np.longdouble)):
        assert rows_of(each, any_device, batch_bytes=50) == each.tolist()
    assert (
        rows_of(np.ma.masked_equal(array, 7), any_device, on_bad_record="skip") == array[[0, 2, 3]].tolist()
    )
    assert rows_of(array[:0], any_device) == []
    named = hg.Dataset._of_array(array, "abcdef", device=any_device, settings={"hadoop_gpu.columns": "f,a"})
    assert named.columns == ["f", "a"]
    assert named.run(copy).values.tolist() == array[:, [5, 0]].tolist()


def test_an_array_is_for_local_jobs_on_rows():
    from hadoop_gpu.jobs.wordcount import wordcount

    with pytest.raises(hg.Error, match="only be used locally"):
        hg.Dataset(np.ones((2, 2)), on="streaming")
    with pytest.raises(hg.Error, match=r"must be hg\.Rows"):
        dataset(np.ones((2, 2)), "cpu").run(wordcount)


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f4", "f8"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_row_that_is_not_finite_is_bad(device, write, dtype, value):
    array = np.ones((9, 20), dtype)
    array[7, [1, 18]] = value
    for source in (array, write(npy(array))):
        with pytest.raises(hg.Error, match=r"at row 7 \(from 0\): column 1 holds (NaN|-inf)"):
            rows_of(source, device, batch_bytes=200)
        result = dataset(source, device, on_bad_record="skip").run(copy)
        assert (result.records, result.skipped) == (8, 1)


def test_a_row_on_which_the_job_raises_is_named(device):
    @hg.mapper(input=hg.Rows(), key=int, value=int, combine="sum")
    def picky(row, out):
        if row[0] == 5:
            raise ValueError("five")
        out.emit(0, 1)

    with pytest.raises(hg.Error, match=r"the array at row 5 .*five"):
        dataset(np.arange(9), device, batch_bytes=16).run(picky)


MIXED = {
    "name": ["a", "b", "c"],
    "small": pa.array([1, -2, 3], pa.int8()),
    "price": pa.array([Decimal("0.1"), Decimal("-1234567.891"), Decimal("2.675")], pa.decimal128(30, 3)),
    "v": pa.array([[0.5, 1], [2, 3], [4, 5]], pa.list_(pa.float32())),
    "flag": [True, False, True],
    "a.b": pa.array([[1.0], [2], [3]], pa.list_(pa.float64(), 1)),
    "__index_level_0__": [7, 8, 9],
}


def test_parquet_types_and_columns(device, write):
    path = write(parquet(MIXED), "000000_0")
    assert dataset(path, device).columns == ["small", "price", "v[0]", "v[1]", "a.b[0]"]
    assert rows_of(path, device) == [
        [1, 0.1, 0.5, 1, 1],
        [-2, -1234567.891, 2, 3, 2],
        [3, 2.675, 4, 5, 3],
    ]
    assert rows_of(path, device, columns="flag,v,1") == [[1, 0.5, 1, 1], [0, 2, 3, -2], [1, 4, 5, 3]]
    assert rows_of(path, device, columns="v[1]") == [[1], [3], [5]]


def test_each_row_group_is_read_once(device, write):
    array = np.random.default_rng(3).normal(size=(200, 3))
    path = write(parquet({"x": array[:, 0], "v": list(array[:, 1:])}, row_group_size=17))
    for size in (200, 1000, 10**6):
        assert rows_of(path, device, split_bytes=size, batch_bytes=240) == array.tolist()


def test_row_groups_go_to_different_tasks(write, tmp_path):
    path = write(parquet({"x": np.arange(4000.0)}, row_group_size=1000))
    dataset(path, "cpu", split_bytes=8000)._write(copy, {}, str(tmp_path / "out"), 0)
    lines = [part.count(b"\n") for part in read_parts(tmp_path / "out").values()]
    assert sum(lines) == 4000 and max(lines) <= 2000


@pytest.mark.parametrize(
    ("x", "v"),
    [(None, [1, 2]), (1, None), (1, []), (1, [1]), (1, [1, 2, 3]), (1, [1, None]), (1, [np.nan, 2])],
)
def test_parquet_gaps_are_bad_records(device, write, x, v):
    path = write(parquet({"x": [1, x, 2, 3], "v": [[1.0, 2], v, [3, 4], [5, 6]]}))
    with pytest.raises(hg.Error, match=r"at row 1 \(from 0\): column (x|v\[\d\]) holds NaN"):
        rows_of(path, device)
    result = dataset(path, device, on_bad_record="skip").run(copy)
    assert (result.values.tolist(), result.skipped) == ([[1, 1, 2], [2, 3, 4], [3, 5, 6]], 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("delimiter", ";"),
        ("decimal", ","),
        ("quotes", "text"),
        ("title_rows", 1),
        ("header", True),
        ("encoding", "cp1252"),
    ],
)
def test_a_setting_for_text_is_refused_unless_some_file_is_text(write, name, value):
    array = write(npy(np.ones((2, 1))), "a")
    with pytest.raises(hg.Error, match=f"hadoop_gpu.{name.replace('_', '.')} is for text"):
        rows_of(array, "cpu", **{name: value})
    assert rows_of([array, write("x\n5\n", "b")], "cpu", **{name: value}) == [[1], [1], [5]]


def test_parquet_has_a_header_but_no_titles(write):
    path = write(parquet({"x": [1, 2]}))
    assert rows_of(path, "cpu", header=True) == [[1], [2]]
    with pytest.raises(hg.Error, match=r"title\.rows is for text"):
        rows_of(path, "cpu", title_rows=1)


def test_later_files_follow_the_first_whatever_their_format(device, write):
    files = [
        write(parquet({"x": pa.array([], pa.int8())}), "a"),
        write("x,y\n1,2\n", "b"),
        write(parquet({"y": [4], "other": [0], "x": [3]}), "c"),
        write(npy([[5, 6]]), "d"),
    ]
    assert rows_of(files, device) == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(hg.Error, match="hold 3 numbers, but those of the first file hold 2"):
        rows_of([write(parquet({"v": [[1.0] * n]}), f"v{n}") for n in (2, 3)], device)


def test_a_total_order_samples_binary_input(tmp_path, write):
    @hg.batch_mapper(input=hg.Rows(), key=int, value=None, order="total")
    def ordered(rows, out):
        out.emit(rows[:, 0].astype(np.int64))

    values = np.random.default_rng(4).permutation(np.arange(10_000, 30_000))
    for number, source in enumerate((values, write(parquet({"x": values}, row_group_size=999)))):
        dataset(source, "cpu")._write(ordered, {}, str(tmp_path / str(number)), 2)
        parts = [list(map(int, part.split())) for part in read_parts(tmp_path / str(number)).values()]
        assert parts[0] + parts[1] == sorted(values) and min(map(len, parts)) > 8000


REFUSED = {
    "never unpickled": npy(np.array([{}], object), allow_pickle=True),
    "holds complex128": npy([1j]),
    "one or two dimensions": npy(np.ones((2, 2, 2))),
    "cut off": npy(np.ones(9))[:-1],
    "more follows": npy([1]) * 2,
    "header is damaged": npy([1]).replace(b"shape", b"sh(pe"),
    "limit of 65,536": npy(np.ones((1, 65_537), np.int8)),
    "more columns than the limit": parquet({"v": [np.ones(65_537)]}),
    "as Parquet: ": parquet({"x": [1]})[:-9],
    "no column of numbers": parquet({"x": ["1"]}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(write, message):
    with pytest.raises(hg.Error, match=message):
        rows_of(write(REFUSED[message]), "cpu")


def test_more_refusals(write):
    path = write(parquet(MIXED))
    with pytest.raises(hg.Error, match="column name holds string, not numbers"):
        rows_of(path, "cpu", columns="name")
    with pytest.raises(hg.Error, match="must be an uncompressed file"):
        rows_of(write(gzip.compress(npy([1])), "a.npy.gz"), "cpu")


def test_parquet_from_a_file_system_that_pyarrow_does_not_open(write, monkeypatch):
    path = write(parquet(MIXED, row_group_size=2))
    expected = rows_of(path, "cpu")
    monkeypatch.setattr("hadoop_gpu.storage.local_path", lambda url: None)
    assert rows_of(path, "cpu") == expected


def test_text_imports_neither_pyarrow_nor_zstd(write):
    code = (
        "import sys, hadoop_gpu as hg; from hadoop_gpu.jobs.histogram import histogram as job;"
        f"hg.Dataset({write('1,2')!r}, device='cpu').run(job); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "pyarrow" not in modules and "backports.zstd" not in modules
