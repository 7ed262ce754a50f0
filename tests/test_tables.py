"""Tables are read alike by every split, and a bad row is named or counted, never misread."""

import gzip

import numpy as np
import pytest
from support import dataset

import hadoop_gpu as hg


@hg.mapper(input=hg.Rows(), key=int, value=list[float], combine="sum")
def totals(row, out):
    out.emit(0, (1, row))


def read(inputs, device, **settings):
    return dataset(inputs, device, **settings).run(totals)


FORMS = {
    "commas": "1.5,2\n3,-4e1\n",
    "header": "x,y\n1.5,2\n3,-40",
    "bom and crlf": "\ufeffx,y\r\n1.5,2\r\n3,-40\r\n",
    "cr": "1.5,2\r3,-40\r",
    "spaces": "  1.5   2 \n3\t-40\n",
    "tabs": "name\tx\ty\nNew York, NY\t1.5\t2\n\t3\t-40\n",
    "semicolons": '"x";"y"\n1,5;2\n3;-40,0\n',
    "pipes": "1.5 | 2\n3 | -40\n",
    "hive": "1.5\x012\n3\x01-40\n",
    "padding": " 1.5 , 2\n3,\t-40 \n",
    "quotes": 'a,x,y\n"b, ""c"", d","1.5"," 2 "\ne,3,-40\n',
    "blank rows": "\n,\nx,y\n\n1.5,2\n , \n3,-40\n\n",
    "trailing delimiters": "x,y,\n1.5,2,\n3,-40,\n",
    "a sign in text": "tags,x,y\na|b;c,1.5,2\nd|e;f,3,-40\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(any_device, write, form):
    result = read(write(FORMS[form]), any_device)
    assert (result.values.tolist(), result.records, result.skipped) == ([[2, 4.5, -38]], 2, 0)


def test_two_files_cut_at_every_byte(device, write):
    files = [write("x,y\n1,1\n2,2\n3,3\n", name) for name in "ab"]
    for size in range(1, 17):
        assert read(files, device, split_bytes=size).values.tolist() == [[6, 12, 12]]


@pytest.mark.parametrize(
    "row", ["nan,2", "inf,2", "NA,2", ",2", "2", "1,2,3", "1e999,2", "1 2,3", '"1,2', "1x,2"]
)
def test_a_bad_row_fails_or_is_counted(any_device, write, row):
    path = write(f"0,0\n{row}\n10,10\n")
    with pytest.raises(hg.Error) as caught:
        read(path, any_device)
    assert f"{path} at byte 4: " in str(caught.value)
    assert repr(row) in str(caught.value)
    result = read(path, any_device, on_bad_record="skip")
    assert (result.values.tolist(), result.records, result.skipped) == ([[2, 10, 10]], 2, 1)


def test_the_first_bad_row_is_the_one_named(device, write):
    path = write("1,2\n" * 5000 + "3,x\n" + "1,2\n4,y\n" * 5000)
    for _ in range(5):
        with pytest.raises(hg.Error, match=r"byte 20000: column 1 holds 'x'"):
            read(path, device, batch_bytes=1000, threads=4)


def test_empty_files_add_nothing(device, write):
    files = [
        write("", "a"),
        write("x,y\n", "b"),
        write("x,y\n1,2\n", "c"),
        write("\n\n", "d"),
        write("x,y", "e"),
    ]
    assert read(files, device, split_bytes=2).values.tolist() == [[1, 1, 2]]
    assert read(files[:2], device).records == 0


@pytest.mark.parametrize(
    ("columns", "expected"), [("c,a", [3, 1]), ("1-2", [2, 3]), ('0,"d,e"', [1, 4]), (" b ", [2])]
)
def test_chosen_columns(device, write, columns, expected):
    assert read(write('a,b,c,"d,e"\n1,2,3,4\n'), device, columns=columns).values.tolist() == [[1, *expected]]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("a,b\n1,2\n", {"columns": "z"}, "no column named 'z': a, b"),
        ("1,2\n", {"columns": "a"}, "has no header"),
        ("1,2\n", {"columns": "0-99999999999"}, "has no column 99999999999"),
        ("1,2\n", {"columns": "1,1"}, "chosen twice"),
        ("a,b\nc,d\n", {}, "no column of numbers"),
        ("1,234;5\n2,345;6\n", {}, "decimals or thousands"),
        ("country,2019,2020\nUS,1,5\nFR,3,9\n", {}, "may be a header"),
        ("0,1\n0.5,0.25\n", {}, "may be a header"),
        ("x,y\n$1.50,2\n$2.50,3\n", {}, "column x holds '\\$1.50'"),
        ("1,2\n".encode("utf-16"), {}, "UTF-16"),
        ("1,2\n", {"colums": "0"}, "the nearest is hadoop_gpu.columns"),
    ],
)
def test_refusals(write, content, settings, message):
    with pytest.raises(hg.Error, match=message):
        read(write(content), "cpu", **settings)


def test_later_files_follow_the_first_ones_names(device, write):
    files = [write("x,y\n1,10\n", "a"), write("y;x\n20;2\n", "b"), write(gzip.compress(b"3 30\n"), "c.gz")]
    assert read(files, device).values.tolist() == [[3, 6, 60]]
    with pytest.raises(hg.Error, match="has 3 columns, but the first file has 2"):
        read([files[0], write("1,2,3\n", "d")], device)


def test_rows_longer_than_the_head_and_many_blank_lines(device, write):
    row = np.arange(60_000) + 0.5
    path = write((",".join(map(str, row)) + "\n") * 3 + "\n" * 20_000)
    assert read(path, device, batch_bytes="4m").values.tolist() == [[3, *(3 * row)]]


@pytest.mark.parametrize(
    ("name", "columns", "skipped"),
    [("iris", "0-3", 0), ("winequality-red", "0-10", 0), ("penguins", "2-5", 2), ("airports", "", 0)],
)
def test_public_tables_against_pyarrow(device, shared, name, columns, skipped):
    from pyarrow import csv

    path = shared / f"data/csv/{name}.csv"
    data = dataset(path, device, columns=columns, on_bad_record="skip", split_bytes=3000)
    table = csv.read_csv(path, parse_options=csv.ParseOptions(delimiter=";" if "wine" in name else ","))
    expected = np.array([column.to_numpy() for column in table.select(data.columns).drop_null()], float)
    result = data.run(totals)
    assert (result.records, result.skipped) == (expected.shape[1], skipped)
    np.testing.assert_allclose(result.values[0, 1:], expected.sum(axis=1), rtol=1e-12)
