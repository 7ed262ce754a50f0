"""Tables as people save them: dialects, spellings, inference, and values that turn up late."""

import csv
import gzip
import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from hadoop_gpu.jobs.kmeans import kmeans
from hypothesis import given
from hypothesis import strategies as st
from support import cli, dataset
from typed_tables import rows_of, run

import hadoop_gpu as hg


@hg.batch_mapper(input=hg.Table())
def a_and_b(batch, out):
    """It is not compiled, so that each pair of types costs no kernel."""
    out.emit(a=batch("a"), b=batch("b"))


def read(path, device="cpu", **settings):
    return [tuple(row.values()) for row in run(a_and_b, path, device, **settings)]


def assert_exactly(found, expected):
    assert [(value, type(value)) for row in found for value in row] == [
        (value, type(value)) for row in expected for value in row
    ]


CLEAN = [("Oslo", 1.5), ("São Paulo", -20.0), ("Lima", None)]
FORMS = {
    "plain": "a,b\nOslo,1.5\nSão Paulo,-20\nLima,\n",
    "windows": "\ufeffA,B\r\nOslo,1.5\r\nSão Paulo,-20\r\nLima,NA",
    "semicolons": "a;b\nOslo;1,5\nSão Paulo;-20\nLima;\n",
    "excel's hint": "sep=|\na|b\nOslo|1.5\nSão Paulo|-20\nLima|null\n",
    "tabs": "b\tx\ta\n1.5\t\tOslo\n-20\t\tSão Paulo\n\\N\t\tLima\n",
    "titles": "Weather, by city,\n# from the office\n\na,b\nOslo,1.5\n,\n\nSão Paulo,-20\nLima,#N/A\n,\n",
    "padded": "a , b\nOslo , 1.5\n São Paulo , -20\nLima , \n",
    "all quoted": '"a","b"\n"Oslo","1.5"\n"São Paulo","-20"\n"Lima",""\n"",""\n',
    "trailing delimiters": "a|b|\nOslo|1.5|\nSão Paulo|-20|\nLima||\n",
    "r": '"a" "b"\n"1" "Oslo" 1.5\n"2" "São Paulo" -20\n"3" "Lima" NA\n'.replace(" ", ",").replace(
        "o,P", "o P"
    ),
    "pandas": ",a,b\n0,Oslo,1.5\n1,São Paulo,-20.0\n2,Lima,\n",
    "utf-16": "a,b\nOslo,1.5\nSão Paulo,-20\nLima,\n".encode("utf-16"),
    "windows-1252": "a,b\nOslo,1.5\nSão Paulo,-20\nLima,\n".encode("cp1252"),
    "gzip": gzip.compress("a,b\nOslo,1.5\nSão Paulo,-20\nLima,\n".encode()),
    "json": '{"a":"Oslo","b":1.5}\n\n { "x": [{"a": "]\\""}], '
    '"\\u0062" : -2e1, "A" : "S\\u00e3o Paulo" }\n{"a":"Lima"}\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_tables_rows(form, device, write):
    assert_exactly(read(write(FORMS[form]), device), CLEAN)


@pytest.mark.parametrize("delimiter", ",\t|")
@pytest.mark.parametrize("places", [(0, 39), (17, 18), (30, 3)])
def test_two_columns_are_found_among_many(places, delimiter, table_device, tmp_path):
    draw = random.Random(7)
    others = ["", "7", "some words", "long" * 20, f"x{delimiter}y", 'a "b"', "two\nlines", "back\\slash"]
    rows = [draw.choices(others, [9, 9, 3, 1, 1, 1, 1, 1], k=40) for _ in range(500)]
    header = [f"c{place}" for place in range(40)]
    for row, own in zip([header, *rows], ["ab", *((f"a{n}", f"b{n}") for n in range(500))], strict=True):
        row[places[0]], row[places[1]] = own
    with open(path := tmp_path / "wide.csv", "w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows, ["7"] * 39, ["7"] * 41])
    with dataset(path, table_device, on_bad_record="skip") as data:
        result = data.run(a_and_b)
    assert [(row["a"], row["b"]) for row in rows_of(result)] == [(f"a{n}", f"b{n}") for n in range(500)]
    assert result.skipped == 2


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["9007199254740993", "-9223372036854775808"], [2**53 + 1, -(2**63)]),
        (["9223372036854775808", "1"], ["9223372036854775808", "1"]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        (["1e3", "-inf", ".5"], [1000.0, -np.inf, 0.5]),
        (["NA", "-", "NULL", '""', "", "x"], ["NA", "-", "NULL", "", None, "x"]),
        (["NA", "-", "NULL", '""', "NaN", "3"], [None, None, None, None, None, 3]),
        (["#REF!", "x"], ["#REF!", "x"]),
        (["#REF!", "###"], ["#REF!", "###"]),
        ([*map(str, range(22)), "X", "Y"], [*map(str, range(22)), "X", "Y"]),
        ([*map(str, range(40)), "12a"], [*map(str, range(40)), "12a"]),
        ([*map(str, range(40)), "inf"], [*map(float, range(40)), np.inf]),
        (["TRUE", "false"], [True, False]),
        (['"12"', '"13"'], ["12", "13"]),
        (['"2,889.10"', "12.5", '"(1,000)"', '"-1,23,456.00"'], [2889.1, 12.5, -1000.0, -123456.0]),
        (['"2.889,10"', '"0,5"'], [2889.1, 0.5]),
        (['"2 889,10"', '"12,00"'], [2889.1, 12.0]),
        (["1'234'567", "\N{MINUS SIGN}5"], [1234567, -5]),
        (["$2889.10", "-$3", '"$1,234"'], [2889.1, -3.0, 1234.0]),
        (['"2.889,10\xa0€"', '"1,00 €"'], [2889.1, 1.0]),
        (["12%", "0", "-3 %"], [12, 0, -3]),
        (["12%", "0.5"], ["12%", "0.5"]),
        (["$1", "€2"], ["$1", "€2"]),
        (["$1", "2"], ["$1", "2"]),
        (["2024-02-29", "2024/3/1"], [date(2024, 2, 29), date(2024, 3, 1)]),
        (["13/02/2024", "01/03/2024"], [date(2024, 2, 13), date(2024, 3, 1)]),
        (["2/13/24", "3/1/69"], [date(2024, 2, 13), date(1969, 3, 1)]),
        (
            ["5-Jan-24", '"September 5, 2024"', '"Thu, 5 Sept 2024"'],
            [date(2024, 1, 5), *[date(2024, 9, 5)] * 2],
        ),
        (
            ["2024-01-05T01:02:03.5", "2024-01-06"],
            [datetime(2024, 1, 5, 1, 2, 3, 500_000), datetime(2024, 1, 6)],
        ),
        (
            ["1/13/2024 12:05 AM", "1/2/2024 1:05:09 pm"],
            [datetime(2024, 1, 13, 0, 5), datetime(2024, 1, 2, 13, 5, 9)],
        ),
        (["2024-01-05 01:00Z", "05/Jan/2024:02:30:00 +0130"], [datetime(2024, 1, 5, 1, tzinfo=UTC)] * 2),
        (["2024-01-05 01:00Z", "2024-01-05 01:00"], ["2024-01-05 01:00Z", "2024-01-05 01:00"]),
        (["192.168.104.245", "10.100.200.255"], ["192.168.104.245", "10.100.200.255"]),
        (["1.168.104.945", "10.100.200.255"], [1168104945, 10100200255]),
        (["+44745379987", "+12025550123"], ["+44745379987", "+12025550123"]),
        (["1.2.10", "1.12.11"], ["1.2.10", "1.12.11"]),
    ],
)
def test_a_columns_type_is_inferred(cells, values, device, write):
    found = read(write("a,b\n" + "".join(f"{cell},1\n" for cell in cells)), device)
    assert_exactly(found, [(value, 1) for value in values])


@pytest.mark.parametrize(
    ("cells", "message", "settings", "values"),
    [
        (
            ["01/02/2024"],
            "day-first or month-first.*date.order=dmy",
            {"date_order": "dmy"},
            [date(2024, 2, 1)],
        ),
        (['"1,234"'], "decimals or thousands.*hadoop_gpu.decimal", {"decimal": "."}, [1234]),
        (
            ["2024-01-05 01:02:03.000000001"],
            "'a timestamp' to cut",
            {"schema": "a timestamp"},
            [datetime(2024, 1, 5, 1, 2, 3)],
        ),
        (["x", "y", "Total"], "row of totals", {"keep_totals": True}, ["x", "y", "Total"]),
    ],
)
def test_what_is_in_doubt_is_refused_with_the_way_to_settle_it(cells, message, settings, values, write):
    numbers = [3, 4, 7][: len(cells)]
    path = write("a,b\n" + "".join(f"{cell},{n}\n" for cell, n in zip(cells, numbers, strict=True)))
    with pytest.raises(hg.Error, match=message):
        read(path)
    assert read(path, **settings) == list(zip(values, numbers, strict=True))


@hg.mapper(input=hg.Table(), key="year", combine={"x": "sum"})
def by_year(row, out):
    out.emit(year=row.day.year, x=row.x + len(row.name))


@pytest.mark.parametrize("schema", ["", "x decimal(9,2)"])
@pytest.mark.parametrize("text", ["", "day,x,name\n"])
def test_a_table_without_rows_gives_no_rows(text, schema, write):
    assert run(by_year, write(text), schema=schema) == []


def test_a_type_that_the_job_did_not_expect_is_shown(write):
    with pytest.raises(hg.Error, match="read with day as bigint, x as bigint, name as string"):
        run(by_year, write("day,x,name\n45000,1,a\n"))


@hg.mapper(input=hg.Table(), combine={"n": "size"})
def count(row, out):
    out.emit(x=1)


def numbered(line, count=50):
    return "".join(line.format(number, number % 7 * 13) + "\n" for number in range(count))


@pytest.mark.parametrize(
    "text",
    [
        "name,city,,\n" + numbered("user{},Lima,,"),
        "name,city,,\n"
        + numbered("user{},Lima,,", 20)
        + "x,Lima,call back,soon\n"
        + numbered("u{},Oslo,,", 29),
        numbered("user{},Lima,,", 5) + numbered("u{0},Lima,{1},{0}", 45),
        "shop,2024-01-01,2024-01-02\n" + numbered("s{0},{1},{0}"),
        "first,NA\n" + numbered("user{},{}", 49),
        numbered("user{},true"),
        "genres\n" + numbered("Drama|War"),
        '"x" "s"\n' + numbered('"{}" {}.5 "a b"'),
        ",name\n" + numbered("{},Lima"),
    ],
    ids=range(9),
)
def test_no_row_is_taken_for_a_title_or_a_header(text, write):
    assert run(count, write(text)) == [{"n": 50}]
    if text.startswith("name"):
        assert run(count, write("".join(text.splitlines(True)[:10]))) == [{"n": 9}]


@pytest.mark.parametrize("first", ["country,2000,2010", "Bob,Oslo,,"])
def test_a_first_row_that_may_be_a_header_is_asked_about(first, write):
    with pytest.raises(hg.Error, match="header=true or"):
        run(count, write(f"{first}\n" + numbered("c{0}," * (first.count(",") - 1) + "{1}.5,{0}.25")))


def test_lists_of_numbers_beside_decimal_points_are_text(write):
    assert read(write('a,b\n"1,2",1.5\n"3,10",2.5\n')) == [("1,2", 1.5), ("3,10", 2.5)]


@pytest.mark.parametrize("text", ["a\n1\n\n3\n", "a,b\n1,x\n,\n3,y\n"])
def test_empty_rows_are_announced_and_can_be_kept(text, write):
    assert "keep.empty.rows=true" in cli("schema", path := write(text)).stderr
    assert (run(count, path), run(count, path, keep_empty_rows=True)) == ([{"n": 2}], [{"n": 3}])


def test_the_schema_command_names_a_row_that_it_cannot_show(write):
    assert "expected 3 cells but found 2" in cli("schema", write("a,b,c\n1,2,3\n1,2\n4,5,6\n")).stderr


def test_a_word_list_may_hold_the_word_total(write):
    assert read(write("a,b\nsum,2\nthe,9\ntotal,1\n")) == [("sum", 2), ("the", 9), ("total", 1)]


def test_a_declared_decimal_is_exact_or_a_bad_record(device, write):
    good = ["1.5", "-0.010", "1e2", "12.3000000000000000000000000000000000000000000", "0", "999.99", ".07"]
    path = write("a,b\n" + "".join(f"{cell},007\n" for cell in [*good, "1000", "0.001", "1e-3", "x", "."]))
    found = read(path, device, schema="A decimal(5,2), b int", on_bad_record="skip")
    assert found == [(Decimal(cell), 7) for cell in good]


def late(write, first, odd, delimiter=",", b_ends_in=""):
    """The odd cell lies where no sample reaches."""
    cells = [first] * 5000 + [odd] + [first] * 54_999
    rows = [f"{cell}{delimiter}{number}{b_ends_in}\n" for number, cell in enumerate(cells)]
    return write(f"a{delimiter}b\n" + "".join(rows))


@pytest.mark.parametrize(
    ("first", "odd", "values"),
    [
        ("1", "2.5", (1.0, 2.5)),
        ("", "7", (None, 7)),
        ("NA", "NO", ("NA", "NO")),
        ("x", r'"a\",b"', ("x", 'a",b')),
    ],
)
@pytest.mark.parametrize("on_bad_record", ["fail", "skip"])
def test_the_job_starts_again_for_a_late_value(first, odd, values, on_bad_record, device, write):
    found = read(late(write, first, odd), device, on_bad_record=on_bad_record)
    assert_exactly(found[4999:5001], [(values[0], 4999), (values[1], 5000)])
    assert len(found) == 60_000


@pytest.mark.parametrize(
    ("first", "odd", "remedy"),
    [
        ("1", "007", "'a string'"),
        ("1", "x", "'a string'"),
        ("0.5", str(2**53 + 1), r"'a decimal\(38,9\)'"),
        ("2024-01-01", "2024-01-01 01:00", "'a timestamp'"),
    ],
)
def test_any_other_late_value_is_never_changed(first, odd, remedy, device, write):
    with pytest.raises(hg.Error, match=f"at byte .*column a holds '{odd}'.*--schema {remedy}"):
        read(path := late(write, first, odd), device)
    assert dataset(path, device, on_bad_record="skip").run(a_and_b).skipped == 1


@pytest.mark.parametrize(("first", "odd"), [("1", "1.234"), ("1 €", "1.234 €")])
def test_a_late_point_that_may_mark_thousands_is_refused(first, odd, device, write):
    path = late(write, first, odd, ";")
    with pytest.raises(hg.Error, match=r"column a: in '1\.234.*may mark decimals or thousands"):
        read(path, device, on_bad_record="skip")
    for mark, value in (".", 1.234), (",", 1234):
        assert_exactly(read(path, device, decimal=mark)[5000:5001], [(value, 5000)])


@pytest.mark.parametrize(("odd", "b_ends_in"), [("1.25", ""), ("1.250", ".5")])
def test_a_late_point_marks_decimals_where_the_file_shows_it(odd, b_ends_in, device, write):
    assert read(late(write, "1", odd, ";", b_ends_in), device)[5000][0] == 1.25


def test_integers_past_2_to_the_53_are_not_widened(write):
    with pytest.raises(hg.Error, match=r"--schema 'a decimal\(38,9\)'"):
        read(late(write, 2**53 + 1, "0.5"))


CELLS = st.lists(st.sampled_from(['"', "\n", "\r\n", ",", "x", "1", "\\", " "]), max_size=8).map("".join)


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=25),
    st.integers(5, 90),
    st.booleans(),
    st.booleans(),
)
def test_quoted_cells_are_read_at_any_split_size(tmp_path_factory, rows, size, is_sparks, is_compressed):
    def quoted(cell):
        return (
            '"'
            + (cell.replace("\\", "\\\\").replace('"', '\\"') if is_sparks else cell.replace('"', '""'))
            + '"'
        )

    text = ("a,n,b\n" + "".join(f"{quoted(a)},{n},{quoted(b)}\n" for n, (a, b) in enumerate(rows))).encode()
    (path := tmp_path_factory.mktemp("quoted") / "t").write_bytes(
        gzip.compress(text) if is_compressed else text
    )
    settings = {"split_bytes": size, "batch_bytes": size, "escape": "backslash" if is_sparks else "quote"}
    assert read(path, schema="a string, b string", **settings) == rows


def test_a_cut_inside_a_cell_that_looks_like_rows_is_found_out(device, write, capsys):
    inner = "".join(f"fake,{number}\n" for number in range(30_000))
    path = write("a,b\n" + "x,1\n" * 70_000 + f'"{inner}",2\nz,3\n')
    with hg.Dataset(path, device=device, settings={"hadoop_gpu.split.bytes": 100_000}, verbose=True) as data:
        assert rows_of(data.run(a_and_b))[69_999:] == [
            {"a": a, "b": b} for a, b in (("x", 1), (inner, 2), ("z", 3))
        ]
    assert "Starting again" in capsys.readouterr().err


@pytest.mark.parametrize("rest", ["y,2\nz,3\n", 'y,2\n"z",3\n'])
def test_a_stray_quote_swallows_no_rows(rest, device, write):
    path = write('a,b\nw,0\n"x,1\n' + rest)
    with pytest.raises(hg.Error, match=r"byte 8: a quote is not closed.*single-line"):
        read(path, device, on_bad_record="skip")
    assert read(path, device, on_bad_record="skip", quotes="single-line") == [("w", 0), ("y", 2), ("z", 3)]


def test_hives_text(device, write):
    path = write("\x01".join(['"x', "1\x02\\N\x023"]) + "\n\x01\n\\N\x01\\N\ny\n", "000000_0")
    assert read(path, device, schema="a string, b array<int>") == [
        ('"x', [1, None, 3]),
        ("", []),
        (None, None),
        ("y", None),
    ]
    with pytest.raises(hg.Error, match=r"has no column 'a'.*'_c0', '_c1'"):
        read(path, device)


@hg.mapper(input=hg.Table())
def nested(row, out):
    user = row.user
    out.emit(
        id=None if user is None else user.id,
        day=None if user is None or user.seen is None else user.seen.on,
        tags=row.tags,
        raw=row.mixed,
    )


def test_json_structs_lists_and_escapes(device, write):
    records = [
        {
            "user": {"id": 2**60, "seen": {"on": "2024-01-05"}, "other": {"id": 1}},
            "tags": ['a\n"😀', None],
            "mixed": 1,
        },
        {"id": 5, "tags": [], "user": None, "mixed": "x"},
        {"user": {}, "mixed": {"k": [1]}},
    ]
    path = write(
        "".join(json.dumps(record) + "\n" for record in records)
        + '{"user": {"id": 1}\n[1]\n{"tags": ["\\ud800"]}\n'
    )
    result = dataset(path, device, on_bad_record="skip").run(nested)
    assert result.skipped == 3 and rows_of(result) == [
        {"id": 2**60, "day": date(2024, 1, 5), "tags": ['a\n"😀', None], "raw": "1"},
        {"id": None, "day": None, "tags": [], "raw": "x"},
        {"id": None, "day": None, "tags": None, "raw": '{"k": [1]}'},
    ]
    with pytest.raises(hg.Error, match="it is not a line of JSON"):
        run(nested, path, device)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("a,b\n1,2\n1,2,3\n", {}, "byte 8: expected 2 cells but found 3"),
        ("a,b\nx,y\na,b\n", {}, "repeats the header"),
        ("a,b\nx,1\nb,a\n1,x\n", {"on_bad_record": "skip", "schema": "b int"}, "columns in other places"),
        ("a,a,b\n1,2,3\n", {}, "several columns named 'a'"),
        ("a,b\n1,2\n", {"schema": "bb int"}, "has no column 'bb'; the nearest is 'b'"),
        ("1,2,3\n", {"schema": "a int, b int"}, "must name all its 3 columns"),
        ("a,b\n1,2\n", {"schema": "small.csv"}, "'small.csv' needs a name and a type"),
        pytest.param(
            "a,b\n" + "".join(f"{n},1\nunknown,2\n" for n in range(19)), {}, "holds 'unknown'", id="word"
        ),
        pytest.param(
            "a,b\n" + "".join(f"{n},1\nabout 5,2\n" for n in range(19)), {}, "holds 'about 5'", id="remark"
        ),
        pytest.param(
            "a,b\n" + "".join(f"{n}.5,1\n2x,2\n" for n in range(19)), {}, "holds '2x'", id="no code"
        ),
        pytest.param(
            "a,b\n" + "".join(f"{2000 + n}-01-01,1\nTBD,2\n" for n in range(19)), {}, "holds 'TBD'", id="date"
        ),
        ("a,b\n9,2\n#DIV/0!,3\n10,4\n", {}, "byte 8: column a holds '#DIV/0!'"),
        ("a,b\n1,2\n", {"schema": "a map<int,int>"}, "not a type that a Table has"),
        ('# made today\n{"a": 1, "b": 2}\n', {}, "byte 0: it is not a line of JSON"),
        ('[{"a": 1},\n{"a": 2}]\n', {}, "one JSON document"),
        ("a,b\n1,2\n", {"columns": "a"}, "it is for hg.Rows"),
    ],
)
def test_bad_input_is_named(text, settings, message, write):
    with pytest.raises(hg.Error, match=message):
        read(write(text), **settings)


@pytest.mark.parametrize(
    "text",
    [
        'note,x,y\n"two\nlines, 5",2889.10,12\n"say ""hi""",1,50\n',
        'note,x,y\n"say \\"hi\\", 5",2889.10,12\nb,1,50\n',
        'x,y\n"2,889.10",12%\n1.00,50%\n',
        "x;y\n2.889,10;12\n1,00;50\n",
        "x;y\n2 889,10 €;12\n1,00 €;50\n",
        "x\ty\n$2889.10\t12\n$1\t50\n",
        '{"name": "a", "x": 2889.10, "y": 12}\n{"y": 50, "x": 1}\n',
        '{"name": "a", "p": {"v": [2889.10, 12]}}\n{"p": {"v": [1, 50]}}\n',
        "7\x012889.10\x0212\n8\x011\x0250\n",
    ],
)
def test_rows_and_kmeans_read_these_forms_too(text, device, write):
    result = dataset(write(text), device, split_bytes=9).run(kmeans, centers=np.zeros((1, 2)))
    assert result.values[:, [0, 2, 3]].tolist() == [[2, 2890.1, 62]]


def test_the_schema_command(write):
    done = cli("schema", write("id,Unit price,day,empty\n007,1.5,01/02/2024,\n008,,03/04/2024,\n"))
    assert [line.split("  ")[0] for line in done.stdout.decode().splitlines()] == [
        "column",
        "id",
        "Unit price",
        "day",
        "empty",
    ]
    assert done.stdout.decode().splitlines()[1].split() == ["id", "string", "'007'", "'008'"]
    assert done.stdout.decode().splitlines()[2].split()[2:] == ["double", "1.5", "None"]
    assert "only nulls" in done.stdout.decode() and "date.order" in done.stderr
