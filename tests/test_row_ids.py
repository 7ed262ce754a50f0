"""The id column is never a feature, and a job that asks for ids gets each good row's, untouched."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import JOBS, dataset
from test_tables import totals

from hadoop_gpu.task.job_files import load_job

first_numbers = load_job(str(JOBS / "identifying.py"))


def pairs(inputs, device, **settings):
    result = dataset(inputs, device, **settings).run(first_numbers)
    return list(zip(result.keys.tolist(), result.values.tolist(), strict=True))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"id_column": "b"}, ["a", "c"]),
        ({"id_column": 0}, ["b", "c"]),
        ({"id_column": "b", "columns": "1-2"}, ["c"]),
    ],
)
def test_the_id_column_is_no_feature(write, settings, expected):
    assert dataset(write("a,b,c\n1,2,3\n"), "cpu", **settings).columns == expected


@pytest.mark.parametrize("delimiter", [",", "\t", " ", "|"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_ids_are_the_cells_bytes(device, write, delimiter, place):
    cells = {
        b"007": b"007",
        b"0E0": b"0E0",
        b"12345678901234567890": b"12345678901234567890",
        b"  M\xfcnchen ": b"M\xfcnchen",
        b' "a, ""b""|c" ': b'a, "b"|c',
        b'""': b"",
        b'""""': b'"',
        b'5"': b'5"',
    }
    rows = [[b"%d" % number, b'"1.5"'] for number in range(len(cells))]
    lines = [
        delimiter.encode().join([*row[:place], cell, *row[place:]])
        for row, cell in zip(rows, cells, strict=True)
    ]
    found = pairs(write(b"\r\n".join(lines)), device, id_column=place)
    assert found == [(text, number) for number, text in enumerate(cells.values())]


def test_without_an_id_column_the_id_is_the_row(any_device, write):
    path = write('x\tname\n 1\t"a ""b"""\n\nNA\tc\n2\td\r\n')
    assert pairs(path, any_device, on_bad_record="skip") == [(b' 1 "a ""b"""', 1), (b"2 d", 2)]


def test_ids_follow_the_good_rows_through_splits_batches_and_files(device, write):
    first = "id,x\n" + "".join(f'"r""{n}",{"NA" if n % 7 == 0 else n}\n' for n in range(3000))
    files = [write(first, "a"), write("x;id\n5;é😀\n".encode("utf-16"), "b")]
    found = pairs(
        files, device, id_column="id", on_bad_record="skip", split_bytes=9000, batch_bytes=2000, threads=3,
        memory_bytes="32k", gpu_bytes="16k",
    )  # fmt: skip
    assert found == [(b'r"%d' % n, n) for n in range(3000) if n % 7] + [("é😀".encode(), 5)]


def test_resident_rows_do_not_stand_in_for_ids(device, write):
    data = dataset(write("id,x\na,1\nb,2\n"), device, id_column="id")
    for _ in range(2):
        assert data.run(totals).values.tolist() == [[2, 3]]
        assert data.run(first_numbers).keys.tolist() == [b"a", b"b"]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array(["007", "x", None, "é"]), [b"007", b"", "é".encode()]),
        (pa.array(["b", "x", "a", "b"]).dictionary_encode(), [b"b", b"a", b"b"]),
        (pa.array([b"\xff\0", b"xx", b"ab", b"cd"], pa.binary(2)), [b"\xff\0", b"ab", b"cd"]),
        (pa.array([2**64 - 1, 1, 0, 7], pa.uint64()), [b"18446744073709551615", b"0", b"7"]),
        (None, [b"0", b"2", b"3"]),
    ],
)
def test_parquet_ids(device, tmp_path, ids, expected):
    columns = {"x": [1, None, 3, 4]} | ({} if ids is None else {"id": ids})
    pq.write_table(pa.table(columns), tmp_path / "a", row_group_size=3)
    found = pairs(tmp_path / "a", device, on_bad_record="skip", id_column="" if ids is None else "id")
    assert found == list(zip(expected, [1, 3, 4], strict=True))


@pytest.mark.parametrize("order", "CF")
def test_array_ids(any_device, tmp_path, order):
    numbers = [0, 9, 10, -1, -10, 2**63 - 1, -(2**63)]
    np.save(path := tmp_path / "a.npy", np.array(list(enumerate(numbers)), ">i8", order=order))
    assert pairs(path, any_device, id_column=1, batch_bytes=48) == [
        (b"%d" % n, i) for i, n in enumerate(numbers)
    ]
    assert pairs(path, any_device, split_bytes=100, columns=0) == [
        (b"%d" % i, i) for i in range(len(numbers))
    ]
    floats = np.array([[7.0, 1], [8, np.nan], [2.5, 3]], order=order)
    assert pairs(floats, any_device, id_column=0, on_bad_record="skip") == [(b"7", 1), (b"2.5", 3)]


def test_an_array_keeps_its_order(device):
    found = pairs(np.arange(5000.0)[:, None], device, batch_bytes=800, threads=4)
    assert found == [(b"%d" % n, n) for n in range(5000)]
