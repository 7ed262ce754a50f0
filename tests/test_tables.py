"""Tables are read alike by every split, and a bad row is named or counted, never misread."""

import bz2
import gzip
import sys
import time
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from support import dataset

import hadoop_gpu as hg
from hadoop_gpu.formats.pieces import InputReader
from hadoop_gpu.settings import Settings
from hadoop_gpu.task import routes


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
    "tabs as padding": "1.5,\t2\n3,\t-40\n",
    "a title as wide as the numbers": "Date,May\nx,y,name\n1.5,2,a\n3,-40,b\n",
    "titles": "Sales, by region\nMarch 2024\n\nx,y\n1.5,2\n3,-40\n",
    "titles from a spreadsheet": "Report;;\nYear;2024;\n;;\nname;x;y\na;1,5;2\nb;3;-40\n",
    "a title like a header": "Sales, by region\nx,y\n1.5,2\n3,-40\n",
    "a title with another sign": "Sales, by region, 2024\nx;y\n1,5;2,0\n3,0;-40,0\n",
    "a title and no header": "Readings of 2024\n1.5,2\n3,-40\n",
    "titles above spaces": "Run 7 of 12\nTwo words\nx y\n1.5 2\n3 -40\n",
    "excel's hint": "sep=:\nx:y\n1.5:2\n3:-40\n",
    "comments": "# made on 3 May, 2024\n" * 150 + "#7,8\n1.5,2\n3,-40\n",
    "a header in a comment": "# x y\n1.5 2\n3 -40\n",
    "rows like comments": "#ff0000,1.5,2\nred,3,-40\n",
    "only rows like comments": "# colours\n#ff0000,1.5,2\n#00ff00,3,-40\n",
    "quoted decimal commas": 'x,y\n"1,5",2\n3,"-40,0"\n',
    "spaces and decimal commas": "1,5 2,0\n3,0 -40,0\n",
    "pandas' index": ",x,y\n0,1.5,2\n1,3,-40\n",
    "pandas with no names": ",0,1\n0,1.5,2\n1,3,-40\n",
    "r's row names": '"x" "y"\n"1" 1.5 2\n"2" 3 -40\n',
    "hive's bare quotes": '"a\x011.5\x012\nb"\x013\x01-40\n',
    "latin-1": "año,x,y\nMünchen,1.5,2\nÅre,3,-40\n".encode("latin-1"),
    "a header like parquet's mark": "PAR1,PAR2\n1.5,2\n3,-40\n",
    **{
        f"{encoding} {'with' if mark else 'without'} bom": f"{mark}名\tx\ty\r\n上😀\t1.5\t2\r\nb\t3\t-40".encode(
            encoding
        )
        for encoding in ("utf-16-le", "utf-16-be")
        for mark in ("\ufeff", "")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(device, write, form):
    result = read(write(FORMS[form]), device)
    assert (result.values.tolist(), result.records, result.skipped) == ([[2, 4.5, -38]], 2, 0)


@pytest.mark.parametrize("form", FORMS)
def test_forms_in_small_splits(write, form):
    path = write(FORMS[form])
    assert read(path, "cpu", split_bytes=5, batch_bytes=3).values.tolist() == [[2, 4.5, -38]]


def test_two_files_cut_at_every_byte(device, write):
    files = [write("x,y\n1,1\n2,2\n3,3\n", name) for name in "ab"]
    for size in range(1, 17):
        assert read(files, device, split_bytes=size).values.tolist() == [[6, 12, 12]]


@pytest.mark.parametrize(
    "row", ["nan,2", "inf,2", "NA,2", ",2", "2", "1,2,3", "1e999,2", "1 2,3", '"1,2', "1x,2"]
)
def test_a_bad_row_fails_or_is_counted(device, write, row):
    path = write(f"0,0\n{row}\n10,10\n")
    with pytest.raises(hg.Error) as caught:
        read(path, device)
    assert f"{path} at byte 4: " in str(caught.value)
    assert repr(row) in str(caught.value)
    result = read(path, device, on_bad_record="skip")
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
        write("# nothing\n# today\n", "f"),
        write("A title\nx,y\n", "g"),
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
        ("x,y\n$1.50,2\n€2.50,3\n", {}, "column x holds '\\$1.50'"),
        ('x,y\n"1,234",5\n"2,345",6\n', {}, "decimals or thousands"),
        ("weight\n1,5\n2,25\n", {}, "one column with decimal commas, or be a title"),
        (b"PK\x03\x04\x14\0\0\0", {}, "a zip archive"),
        (b"\x7fELF\2\1\1\0\0\0", {}, "binary data"),
        ("a,b\n1,2\n", {"id_column": "a", "columns": "0,b"}, "column 0 is the id column"),
        ("a,b\n1,2\n", {"id_column": "2"}, "has no column 2"),
        ("a\n1\n", {"id_column": "a"}, "besides the id column"),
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


@pytest.mark.parametrize(
    "top", ["5", "NA,NA", "abc,2", "1,2,3", "#N/A,2", "1;2", "x,y\nfoo,bar", "x,y\nnan,nan"]
)
def test_a_bad_first_row_is_not_taken_for_a_title(write, top):
    result = read(write(f"{top}\n1,2\n3,4\n5,6\n"), "cpu", on_bad_record="skip")
    assert (result.values.tolist(), result.skipped) == ([[3, 9, 12]], 1)


def test_settings_settle_what_is_ambiguous(write):
    assert read(write("7,8\n\nx,y\n1,2\n"), "cpu", title_rows=2, columns="y").values.tolist() == [[1, 2]]
    assert read(write("weight\n1,5\n2,25\n"), "cpu", decimal=",").values.tolist() == [[2, 3.75]]
    assert read(write("weight\n1,5\n2,25\n"), "cpu", delimiter="comma").values.tolist() == [[2, 3, 30]]
    assert read(write('"1,234",5\n'), "cpu", decimal=",").values.tolist() == [[1, 1.234, 5]]


@pytest.mark.parametrize("settings", [{}, {"title_rows": 0}, {"header": True}])
def test_a_header_that_starts_like_a_comment(write, settings):
    assert read(write("#x,y\n1,2\n3,4\n"), "cpu", **settings).values.tolist() == [[2, 4, 6]]


def test_what_is_read_and_left_out_is_told(write, capsys):
    path = write("Survey of May\n,name,x,y,notes\n0,a,1,2,\n1,b,3,4,\n")
    assert hg.Dataset(path, verbose=True).columns == ["x", "y"]
    assert capsys.readouterr().err.splitlines() == [
        f"Passing over 1 title or comment line in {path}",
        f"warning: {path}: left out, as empty in the first rows: column notes. "
        "To choose the columns yourself, pass --columns",
        "Using 2 of 5 columns: x, y; column 0 is taken for an index",
    ]
    assert hg.Dataset(write("weight,\n1,\n2,\n")).columns == ["weight"]
    assert hg.Dataset(write("# made today\n# x,y\n1,2\n")).columns == ["x", "y"]


@pytest.mark.parametrize("block_lines", [1, 9])
def test_the_top_of_a_bzip2_file_whose_lines_java_joined_anew(block_lines):
    head = "\ufeffA title\r\n\r\nx,y\r\n12,3\r\n45,6\r\n".encode()
    lines = [line + b"\n" for line in head[3:].splitlines()]
    blocks = [b"".join(lines[at : at + block_lines]) for at in range(0, len(lines), block_lines)]
    frames = [(routes.FrameKey("head", 0, 0, 0, "file:/a.bz2"), head)]
    frames += [(routes.FrameKey("block", -bool(n), 0, 0, "file:/a.bz2"), b) for n, b in enumerate(blocks)]
    found = b""
    for piece in routes.framed(InputReader(Settings(), {}, True, 100), frames, Counter()):
        piece.read(0, memoryview(data := bytearray(piece.size)))
        found += data
    assert found == b"12,3\n45,6\n"


def test_what_only_later_rows_show(write):
    late_number = write("x,y,z\n" + "1,,2\n" * 300 + "1,5,2\n")
    with pytest.raises(hg.Error, match="column y holds ''"):
        read(late_number, "cpu")
    assert read(write("1\x01\\N\n" * 300 + "1\x01word\n" * 2), "cpu").values.tolist() == [[302, 302]]
    assert read(write("1,2,\n" * 300 + "1,2,note\n"), "cpu").values.tolist() == [[301, 301, 602]]
    assert read(write("1;2\n" * 300 + "0,5;2\n"), "cpu").values.tolist() == [[301, 300.5, 602]]


def far_down(write, usual, odd):
    """The odd rows lie past the file's head."""
    return write(usual * 70_000 + odd + usual * 10)


@pytest.mark.parametrize(
    ("usual", "odd"), [("1;2\n", "1.234;2\n"), ("1 €;2\n", "1.234 €;2\n"), ("1\t2\t0,5\n", "1.234\t2\t0,5\n")]
)
def test_a_late_point_that_may_mark_thousands_is_refused(usual, odd, device, write):
    path = far_down(write, usual, odd)
    with pytest.raises(hg.Error, match=r"'1\.234.*may mark decimals or thousands.*decimal=\. or"):
        read(path, device, columns="0,1", on_bad_record="skip")
    for mark, value in (".", 1.234), (",", 1234):
        assert read(path, device, columns="0,1", decimal=mark).values[0, 1] == 70_010 + value


@pytest.mark.parametrize(
    ("usual", "odd", "expected"),
    [
        ("1;2\n", "1.250;2\n0.5;2\n", 70_011.75),
        ("1;2\n", "1.250;2.5\nx;2\n", 70_011.25),
        ("1;2.5\n", "1.250;2\n", 70_011.25),
        ("1\t2\n", "1.250\t2\n", 70_011.25),
    ],
)
def test_a_late_point_marks_decimals_where_the_file_shows_it(usual, odd, expected, device, write):
    result = read(far_down(write, usual, odd), device, on_bad_record="skip")
    assert (result.values[0, 1], result.skipped) == (expected, odd.count("x"))


@pytest.mark.parametrize("policy", ["fail", "skip"])
@pytest.mark.parametrize("rows_before", [1, 200])
@pytest.mark.parametrize("broken", ['1,2,"first\n3,4,second"', '1,2,"\n3,4,""b""\n"'])
def test_a_line_break_inside_quotes_is_part_of_its_row(device, write, policy, rows_before, broken):
    path = write("x,y,note\n" + "0,0,a\n" * rows_before + broken + "\n5,6,b\n")
    result = read(path, device, on_bad_record=policy, split_bytes=7)
    assert (result.values.tolist(), result.skipped) == ([[rows_before + 2, 6, 8]], 0)


def test_stray_quotes_can_be_skipped_or_read(device, write):
    path = write('a,1,2\n"b,3,4\nc,5,6\n')
    result = read(path, device, on_bad_record="skip", quotes="single-line")
    assert (result.values.tolist(), result.skipped) == ([[2, 6, 8]], 1)
    assert read(path, device, quotes="text").values.tolist() == [[3, 9, 12]]


def test_a_bad_row_in_utf_16_is_named_by_the_files_own_offset(device, write):
    good = "\ufeffname,x\n" + "é😀,1\n" * 500
    with pytest.raises(hg.Error, match=rf"byte {len(good.encode('utf-16-be'))}: .*'ü,NA'"):
        read(write((good + "ü,NA\n").encode("utf-16-be")), device, batch_bytes=1000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("suffix", ["gz", "bz2", "zst"])
def test_compressed(write, suffix, encoding):
    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    compress = ({"gz": gzip, "bz2": bz2}.get(suffix) or pytest.importorskip(zstd)).compress
    text = ("Title here\nx;y\n" + "1,5;2\n" * 100_000).encode(encoding)
    data = compress(text[:1001]) + compress(text[1001:])
    assert read(write(data, f"a.{suffix}"), "cpu", split_bytes=50).values.tolist() == [[1e5, 1.5e5, 2e5]]
    with pytest.raises(hg.Error, match="cut off"):
        read(write(data[:-5], f"b.{suffix}"), "cpu")


def test_a_missing_zstd_is_named(write, monkeypatch):
    for name in ("compression.zstd", "backports.zstd"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(hg.Error, match=r"pip install backports\.zstd"):
        read(write(b"any", "a.zst"), "cpu")


def test_wide_embeddings_under_titles(device, write):
    rows = np.random.default_rng(0).integers(-1000, 1000, (6, 16_384)) / 2**20
    lines = ["Embeddings", "of words", ",".join(f"d{n}" for n in range(rows.shape[1]))]
    path = write("\n".join(lines + [",".join(map(repr, row)) for row in rows.tolist()]))
    assert read(path, device, split_bytes="1m").values.tolist() == [[6, *rows.sum(axis=0)]]


@pytest.mark.parametrize("cell", ["1,", '"1" ', "1\t"])
def test_too_many_columns_are_refused_quickly_in_bounded_memory(write, cell):
    path = write((cell * 3_000_000 + "1\n") * 2)
    began = time.process_time()
    tracemalloc.start()
    with pytest.raises(hg.Error, match="more columns than the limit of 65,536"):
        read(path, "cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 << 20
    assert time.process_time() - began < 10


def test_a_hive_column_of_nulls_is_left_out_with_a_warning(write, capsys):
    assert dataset(write("1\x01\\N\x012\n" * 3), "cpu").columns == ["0", "2"]
    assert "left out, as empty in the first rows: column 1" in capsys.readouterr().err
