"""No header or total is taken for data, no row or column is lost in silence, and data stays data."""

import gzip

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import JOBS, cli, dataset, read_model
from test_binary_tables import parquet

import hadoop_gpu as hg
from hadoop_gpu.task.job_files import load_job

summing = load_job(str(JOBS / "summing.py"))
TOTALS = r"row of totals.*hadoop_gpu\.keep\.totals=true"


def read(inputs, device="cpu", **settings):
    """The count and the sums, and how many rows were skipped."""
    result = dataset(inputs, device, **settings).run(summing)
    return result.values[0].tolist(), result.skipped


def table(header, labels, rows):
    lines = [[*([label] if label else []), *row] for label, row in zip(labels, rows, strict=True)]
    return header + "\n" + "".join(",".join(map(str, line)) + "\n" for line in lines)


@pytest.mark.parametrize(
    "header",
    [
        "country,2000,2010,2020",
        "Land,2020,2010,2000",
        "Gebiet,1995,2021,2003",
        "Gebiet,2019,2020",
        "country,2020",
        '"Country Name","1960","1961"',
        "2000,2005,2010",
        ",2000,2010",
        "Filiale,202001,202002,202003",
        "region,1,2,3,4",
        "sensor,1,2,3,4,5,6,7,8,9,10,11,12",
        "1,2,3,4,5,6,7,8,9,10,11,12",
        "run,0,10,20,50,100",
        "0.1,0.2,0.3,0.4,0.5",
        "probe,1,10,100,1000",
        "sample,450.5,532.1,650.2",
        "4000.5,4532.1,4650.2,4801.7,5000.9",
    ],
)
@pytest.mark.parametrize("count", [3, 150])
def test_a_header_of_numbers_is_refused_until_the_setting_settles_it(write, header, count):
    is_labelled = not header[0].isdigit()
    rows = np.random.default_rng(count).integers(11, 400, (count, header.count(",") + 1 - is_labelled))
    text = table(header, [f"Place{'xyz'[n % 3]}" * is_labelled for n in range(count)], rows)
    with pytest.raises(hg.Error, match=r"may be a header.*hadoop_gpu\.header=true"):
        read(write(text), on_bad_record="skip")
    assert read(write(text), header=True, split_bytes=700) == ([count, *rows.sum(axis=0)], 0)


def test_a_header_of_hours_above_a_few_fractions(write):
    with pytest.raises(hg.Error, match="may be a header"):
        read(write("Gene,0,6,12,24\nBRCA1,0.5,1.2,3.4,2.2\nTP53,1.1,0.4,0.9,5.0\nMYC,2.0,2.5,2.1,0.3\n"))


def test_a_first_row_of_gaps_and_a_year_is_only_a_bad_row(write):
    assert read(write("a,NA,NA,2007\nb,1,2,2007\nc,3,4,2008\n"), on_bad_record="skip") == ([2, 4, 6, 4015], 1)


def test_a_header_of_words_and_numbers_above_the_chosen_columns(write):
    with pytest.raises(hg.Error, match="may be a header"):
        read(write("id,2000,2010\n1,5,6\n2,7,8\n"), columns="1-2")


@pytest.mark.parametrize("top", ["Population, in millions, by year", ",Population,Population"])
def test_a_header_of_numbers_below_a_line_that_reads_as_one(write, top):
    path = write(f"{top}\ncountry,2000,2010\nPeru,26,29\nChad,8,12\nIran,66,75\n")
    with pytest.raises(hg.Error, match=r"header=true with -D hadoop_gpu\.title\.rows=1 if it is, or =0"):
        read(path, header=True)
    assert read(path, header=True, title_rows=1, columns="2010") == ([3, 116], 0)


def test_a_header_of_numbers_in_a_later_file(write):
    files = [write("Peru,26,29\nChad,8,12\n", "a"), write("country,2000,2010\nIran,66,75\n", "b")]
    with pytest.raises(hg.Error, match=r"/b: .*may be a header"):
        read(files)


@pytest.mark.parametrize(
    ("header", "again"),
    [
        ("country,2000,2010", "country,2000,2010"),
        ("country,2000,2010", "\ufeffcountry,2001,2011"),
        (",0,1", ",0,1"),
        ("country,x,y", "\ufeffcountry,x,y"),
    ],
)
def test_a_header_repeated_in_joined_files_is_a_bad_record(device, write, header, again):
    path = write(f"{header}\nPeru,26,29\nChad,8,12\n{again}\nIran,66,75\n")
    with pytest.raises(hg.Error, match="it repeats the header"):
        read(path, device, header=True)
    assert read(path, device, header=True, on_bad_record="skip", split_bytes=20) == ([3, 100, 116], 1)


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n4,5,6\n7,8,9\n",
        "1,2,3\n9,1,5\n7,7,2\n",
        "a,1,2,3\nb,5,1,9\nc,2,8,4\n",
        "0,0\n0.5,0.25\n0.75,1.5\n",
        "1,1\n2,2\n3,3\n",
        "0,0\n0,0\n10,10\n10,10\n",
        "1\n1\n2\n4\n8\n",
        "Ada,1815,1852\nAlan,1912,1954\nGrace,1906,1992\n",
        "2000,3.5,7\n2001,4.5,9\n2002,1.5,2\n",
        "1,2,3,4,5,6\n7,8,9,10,11,12\n",
        "Total SA,1,2\nTotally,3,5\nSummer,9,1\nTotalEnergies,2,2\nAllianz,4,4\nsum1,6,1\n",
        "Good,1,2\nAverage,7,5\nPoor,9,1\nGood,2,2\nAverage,3,3\n",
        "1,1\n2,2\n3,3\n6,6\n",
        "Ann,1,1\nBo,2,2\nAllen,3,3\n",
        "Ann,1,1\nBo,2,2\nSummer,3,3\n",
        "Some,3,4\nFew,5,7\nAll,1,2\n",
        "Kind,3,4\nMean,1,9\nShy,5,7\n",
        "1,2,Good\n7,5,Poor\n4,4,Average\n",
    ],
)
def test_data_stays_data(write, text):
    rows = np.array([[float(c) for c in line.split(",") if c[0].isdigit()] for line in text.splitlines()])
    assert read(write(text)) == ([len(rows), *rows.sum(axis=0)], 0)


def test_random_rows_stay_data(write):
    random = np.random.default_rng(0)
    draws = [
        lambda shape: random.integers(0, 10, shape),
        lambda shape: random.integers(0, 3000, shape),
        lambda shape: random.integers(-5, 5, shape),
        lambda shape: random.normal(size=shape).round(2),
        lambda shape: random.lognormal(3, 2, shape).astype(int),
    ]
    for number in range(200):
        rows = draws[number % 5]((random.integers(2, 40), random.integers(1, 8)))
        path = write("".join(",".join(map(str, row)) + "\n" for row in rows))
        assert len(hg.Dataset(path).columns) == rows.shape[1]


LABELS = [
    *("Total", "TOTAL:", "total", '"Grand Total"', " Sub-total ", "Sum", "Gesamt", "Summe", "Average", "Mean"),
    *("All", "Total (EUR)", "**Total**", "Total\xa0:", "North Total", "Total général", "ИТОГО", "合计"),
]  # fmt: skip


def test_every_label_of_a_total_in_any_file_and_split(device, write):
    rows = "".join(f"r{n},1,2\n" * 30 + f"{label},21,21\n" for n, label in enumerate(LABELS))
    files = [write("name,x,y\na,1,2\n", "a"), write(f"name,x,y\n{rows}", "b")]
    files += [write(gzip.compress(f"name,x,y\n{rows}".encode("utf-16")), "c.gz")]
    count = 1 + 60 * len(LABELS)
    for size in (100, 10**6):
        found = read(files, device, on_bad_record="skip", split_bytes=size)
        assert found == ([count, count, 2 * count], 2 * len(LABELS))
    assert read(files, device, keep_totals=True)[0][0] == count + 2 * len(LABELS)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("name,x,y\na,1,2\nb,3,4\nTotal,21,21\n", {}),
        ("name;x;y\r\na;1;2,0\r\nb;3;4\r\nSumme;4;6\r\n;;\r\n", {}),
        ("Total 4 6\na 1 2\nb 3 4\n", {}),
        ("id,x,y\n7,1,2\n8,3,4\nAverage,2,3\n", {"id_column": "id"}),
        ("land,sex,x,y\nPeru,f,1,2\nPeru,Total,4,6\nPeru,m,3,4\n", {}),
        ("x,y,name\n1,2,a\n3,4,b\n4,6,Total\n", {}),
        ("name,x,y\na,1,2\nb,3,4\n,4,6\n", {}),
        ("name,x,y\nAll,0,3\na,1,2\nb,3,4\n", {}),
        ("name,x,y\na,1,2\nb,3,4\nTotal sales,4,6\n", {}),
    ],
)
def test_a_total_is_a_bad_record(device, write, text, settings):
    with pytest.raises(hg.Error, match=TOTALS):
        read(write(text), device, **settings)
    assert read(write(text), device, on_bad_record="skip", **settings) == ([2, 4, 6], 1)
    assert read(write(text), device, keep_totals=True, **settings)[0][0] == 3


def test_the_kernels_that_check_rows(any_device, write):
    text = f"id,0,1\na,1,2\nid,0,1\nb,{2**53 + 1},4\nTotal,4,6\nc,3,4\n"
    assert read(write(text), any_device, header=True, on_bad_record="skip") == ([2, 4, 6], 3)
    with pytest.raises(hg.Error, match="line break inside quotes"):
        read(write("x,note\n" + "1,a\n" * 101 + '2,"b\n3,c"\n'), any_device, on_bad_record="skip")


def test_an_average_may_be_below_the_first_rows_of_a_longer_file(write):
    text = "Overall,5\n" + "a,9\n" * 200 + "b,1\n" * 200
    assert read(write(text), on_bad_record="skip") == ([400, 2000], 1)


def test_the_averages_of_groups_are_no_category(write):
    text = "a,1,2\nb,3,4\nAverage,2,3\nc,5,6\nd,9,8\nAverage,7,7\n"
    assert read(write(text), on_bad_record="skip") == ([4, 18, 20], 2)


@pytest.mark.parametrize("count", [3, 3000])
def test_a_last_row_that_is_the_sum_of_the_rest(device, write, count):
    rows = np.random.default_rng(count).uniform(0, 9, (count, 2)).round(2)
    text = "x,y\n" + "".join(f"{x:.2f},{y:.2f}\n" for x, y in [*rows, rows.sum(axis=0)])
    files = [write("x,y\n0,0\n", "a"), write(text, "b")]
    with pytest.raises(hg.Error, match=TOTALS):
        read(files, device, split_bytes=9000)
    assert read(files, device, on_bad_record="skip") == (pytest.approx([count + 1, *rows.sum(axis=0)]), 1)


def test_subtotals_inside_a_long_parquet_file(write):
    labels = [f"call_{n}" for n in range(30_000)]
    labels[5], labels[9000], labels[15_000], labels[20_000] = (
        None,
        "North Total",
        "* Sub-Totals (EUR)",
        "ИТОГО:",
    )
    path = write(parquet({"name": labels, "x": [1] * 30_000}))
    assert read(path, on_bad_record="skip", batch_bytes=50_000) == ([29_997, 29_997], 3)


@pytest.mark.parametrize(
    ("page", "word"),
    [("cp1251", "Итого"), ("cp932", "合計"), ("gbk", "总计"), ("big5", "小計"), ("cp949", "합계")],
)
@pytest.mark.parametrize("header", ["name", "{}1"])
def test_a_total_in_another_code_page(write, page, word, header):
    text = f"{header.format(word)},x\na,1\n{word},7\nb,2\n"
    assert read(write(text.encode(page)), on_bad_record="skip") == ([2, 3], 1)
    with pytest.raises(hg.Error, match=TOTALS):
        read(write(text.encode(page)))


@pytest.mark.parametrize("count", [3, 30_000])
def test_a_total_in_parquet(device, tmp_path, count):
    frame = pd.DataFrame({"kind": "a", "x": 1, "y": 2.0}, [f"Total SA {n}" for n in range(count)])
    frame.loc["Total"] = ["", count, 2.0 * count]
    frame.to_parquet(path := tmp_path / "a", row_group_size=7000)
    with pytest.raises(hg.Error, match=f"at row {count} .*{TOTALS}"):
        read(path, device, batch_bytes=5000)
    assert read(path, device, on_bad_record="skip", split_bytes=9999) == ([count, count, 2 * count], 1)
    assert read(path, device, keep_totals=True) == ([count + 1, 2 * count, 4 * count], 0)


def test_kmeans_refuses_a_total_and_says_how_to_go_on(write, tmp_path):
    write("name,x,y\na,1,1\nb,2,2\n", "in/a.csv")
    write("name,x,y\nc,8,8\nd,10,10\nTotal,21,21\n", "in/b.csv")
    command = ["kmeans", tmp_path / "in", "-k", 2, "-o", tmp_path / "out", "--device", "cpu"]
    assert "hadoop_gpu.keep.totals=true" in cli(*command, check=False).stderr
    assert "Used 4 records and skipped 1" in cli(*command, "--on-bad-record", "skip").stderr
    assert sorted(read_model(tmp_path / "out")[0].tolist()) == [[1.5, 1.5], [9, 9]]


@pytest.mark.parametrize(
    "row",
    ["c,#DIV/0!,#DIV/0!", "c,$1.50,$2.50", "c,..,..", "c,missing,missing", "c,NA,NA", "New York", "c,,"],
)
@pytest.mark.parametrize("rest", ["", "d,5,6\ne,7,8\nf,0,0\n"])
def test_a_damaged_first_row_of_a_later_file_is_counted_or_refused(write, row, rest):
    files = [write("a,1,2\nb,3,4\n", "a"), write(f"{row}\n{rest}", "b")]
    with pytest.raises(hg.Error):
        read(files)
    if rest:
        assert read(files, on_bad_record="skip") == ([5, 16, 20], 1)


@pytest.mark.parametrize("row", ["c,#DIV/0!,#DIV/0!", "c,$1.50,$2.50", "c,..,..", "c,missing,missing"])
def test_a_damaged_first_row_is_no_header(write, row):
    assert read(write(f"{row}\na,1,2\nb,3,4\nd,0,0\n"), on_bad_record="skip") == ([3, 4, 6], 1)


@pytest.mark.parametrize("header", ["25%,50%", "error,missing", "value,value"])
def test_odd_names_are_still_a_header(write, header):
    assert read(write(f"{header}\n1,2\n3,4\n")) == ([2, 4, 6], 0)


def test_a_null_in_a_table_of_one_column_is_counted(device, write):
    text = pd.DataFrame({"x": [1, None, 2]}).to_csv(index=False)
    assert read(write(text), device, on_bad_record="skip") == ([2, 3], 1)


def test_rows_below_a_blank_top_are_read(write):
    assert read(write("\n" * 300_000 + "x,y\n1,2\n3,4\n")) == ([2, 4, 6], 0)


@pytest.mark.parametrize("placeholder", ["", "pending", "unknown"])
def test_a_column_that_shows_its_numbers_late_is_not_left_out(device, write, placeholder):
    early = "x,y\n" + f"1,{placeholder}\n" * 6000
    for files in ([write(early + "1,-2.5\n", "a")], [write(early, "b"), write("Y,x\n2,1\n", "c")]):
        with pytest.raises(hg.Error, match=r"column [yY] holds a number, but was left out.*--columns"):
            read(files, device, on_bad_record="skip")
        assert read(files, device, columns="x") == ([6001, 6001], 0)
    assert read(write(early + "1,12 Main Street\n"), device) == ([6001, 6001], 0)


@pytest.mark.parametrize(
    "cell", ["1.234.567", "2.889.100,10", "12.50 EUR", "CHF 1'234", "¥100", "R$ 5", "<0.1"]
)
def test_numbers_in_another_spelling_are_not_left_out(write, cell):
    with pytest.raises(hg.Error, match="column y holds"):
        read(write("x\ty\n" + f"1\t{cell}\n" * 3))


@pytest.mark.parametrize(
    "text", ["x\ty\n1.234\t2.889,10\n5.678\t1,50\n", "x;y\n1.234;7\n999;8\n", "x\ty\n1.234\t1\n2.889,10\t2\n"]
)
def test_a_point_that_may_mark_thousands(write, text):
    with pytest.raises(hg.Error, match=r"decimals or thousands.*hadoop_gpu\.decimal=\."):
        read(write(text), columns="x", on_bad_record="skip")


@pytest.mark.parametrize(
    "content",
    [
        "1\x010.5\x021.5\n2\x012.5\x023.5\n",
        'id,v\n1,"[0.5, 1.5]"\n2,"[2.5, 3.5]"\n',
        "id,v\n1,[0.5 1.5]\n2,[2.5 3.5]\n",
        'id,v\n1,"(3,[0],[1.5])"\n2,"(3,[1],[2.5])"\n',
        parquet({"id": [1, 2], "v": [{"type": 1, "indices": [0], "values": [0.5, 1]}] * 2}),
    ],
    ids=range(5),
)
def test_the_ids_beside_vectors_are_not_clustered_alone(write, content):
    with pytest.raises(ValueError, match=r"column (v|1) holds .*--columns"):
        hg.KMeans(2, device="cpu").fit(write(content))
    assert read(write(content), columns="0") == ([2, 3], 0)


@pytest.mark.hadoop
@pytest.mark.slow
@pytest.mark.parametrize(("on", "route"), [("streaming", "blocks"), ("pipes", "direct")])
def test_under_hadoop(device, write, on, route):
    header, rows = "country,2000,2010\n", "Peru,1,2\n" * 400
    files = [
        write(f"{header}{rows}{header}{rows}Total,800,1600\n", "a"),
        write(f"COUNTRY,2010,2000\nChad,2,1\nIran,2,1\nlong,{2**53 + 1},1\nMali,2,1\nSumme,6,3\n", "b"),
        write(f"{header}Fiji,1,2\nOman,1,2\n,2,4\n", "c"),
    ]
    given = {"route": route, "header": True, "on.bad.record": "skip", "split.bytes": 4000}
    settings = {f"hadoop_gpu.{name}": value for name, value in given.items()}
    with hg.Dataset(files, on=on, device=device, settings=settings) as data:
        result = data.run(summing)
    assert (result.values.tolist(), result.skipped) == ([[805, 805, 1610]], 5)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(np.random.default_rng(0).integers(20, 90, (40, 3))),
        pd.Series(np.random.default_rng(0).normal(100, 1, 40)),
        pd.DataFrame(
            {"Company": ["Bosch", "Audi", "Bayer"], 2023: [1500, 2900, 1100], 2024: [2800, 1200, 1700]}
        ),
    ],
    ids=range(3),
)
def test_the_numbers_that_pandas_writes_as_a_header(write, frame):
    with pytest.raises(hg.Error, match="may be a header"):
        read(path := write(frame.to_csv(index=False)))
    assert read(path, header=True)[0][0] == len(frame)


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 1], [0, 700], [0, 4000], [1, 30], [1, 900], [2, 3100], [2, 55]],
        np.arange(60).reshape(-1, 3).tolist(),
        [[0], [0.5], [1.5], [2.25], [2.5], [3.75], [4.5]],
        [[0], [17], [3], [40], [8], [21], [5]],
    ],
)
def test_data_may_start_as_those_do(write, rows):
    assert read(write(table("", [""] * len(rows), rows))) == ([len(rows), *np.sum(rows, axis=0)], 0)


@pytest.mark.parametrize("cell", ["timeout", "1.#INF"])
def test_a_dated_first_row_is_no_header(write, cell):
    path = write(f"2024-01-01,{cell}\n2024-01-02,1.5\n2024-01-03,2.5\n")
    assert read(path, on_bad_record="skip") == ([2, 4], 1)


def grouped_table(groups, label, of=np.sum):
    """Returns the text, with a labelled row below each group of five, and the sums of the data."""
    rows = np.random.default_rng(groups).integers(10, 99, (groups, 5, 2))
    lines = [
        line
        for number, group in enumerate(rows)
        for line in (
            *(f"shop,{x},{y}" for x, y in group),
            f"{label.format(number)},{of(group[:, 0])},{of(group[:, 1])}",
        )
    ]
    return "name,x,y\n" + "\n".join(lines), [5 * groups, *rows.sum(axis=(0, 1))]


@pytest.mark.parametrize("label", ["Total for area {}", "", "Gebiet{} Ergebnis", "Area{} Average"])
@pytest.mark.parametrize("groups", [2, 40, 5000])
def test_subtotals_under_other_labels(device, write, label, groups):
    text, expected = grouped_table(groups, label, np.mean if "Average" in label else np.sum)
    with pytest.raises(hg.Error, match=r"hadoop_gpu\.keep\.totals=true"):
        read(path := write(text), device)
    if groups < 5000 or label[:1] in "T":
        assert read(path, device, on_bad_record="skip", split_bytes=50_000) == (expected, groups)
    else:
        with pytest.raises(hg.Error, match="could not be told from data"):
            read(path, device, on_bad_record="skip")
    assert read(path, device, keep_totals=True)[0][0] == 6 * groups


@pytest.mark.parametrize("label", ["Total sales", "", "Everyone"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_total_at_the_end_of_a_long_file(device, write, label, pack):
    rows = np.random.default_rng(1).integers(10, 999, (40_000, 2))
    sums = rows.sum(axis=0)
    path = write(
        pack(f"{table('name,x,y', ['shop'] * len(rows), rows)}{label},{sums[0]},{sums[1]}\n".encode())
    )
    with pytest.raises(hg.Error, match=TOTALS):
        read(path, device)
    assert read(path, device, on_bad_record="skip", split_bytes=99_999, batch_bytes=70_000) == (
        [40_000, *sums],
        1,
    )


@pytest.mark.parametrize(
    ("count", "name"), [(30, "a.csv"), (9000, "a.csv"), (30, "a.parquet"), (9000, "a.parquet")]
)
@pytest.mark.parametrize("place", ["first", "last"])
def test_the_total_of_a_rollup(tmp_path, count, name, place):
    duckdb.sql(
        f"copy (select 'n' || range as name, sum(10 + hash(range) % 89)::int as x, sum(5)::int as y from range({count})"
        f" group by rollup(name) order by name nulls {place}) to '{tmp_path / name}'"
    )
    (found, _, fives), skipped = read(tmp_path / name, on_bad_record="skip")
    assert (found, fives, skipped) == (count, 5 * count, 1)


def test_empty_and_hinting_labels_on_other_numbers_stay_data(write):
    random = np.random.default_rng(2)
    for number in range(60):
        rows = random.integers(0, [4, 10, 1000][number % 3], (random.integers(20, 300), 1 + number % 4))
        labels = random.choice(
            ["a", "b", '""', "Total SA", "Count Basie"], len(rows), p=[0.45, 0.45, 0.04, 0.03, 0.03]
        )
        text = table("name" + ",x" * rows.shape[1], labels, rows)
        assert read(write(text)) == ([len(rows), *rows.sum(axis=0)], 0)


@pytest.mark.parametrize("last", ["whale,5000000000,7000000000", "Total SA,900,900"])
def test_a_large_last_row_of_a_long_file_stays_data(write, last):
    assert read(write("name,x,y\n" + "shop,12,34\n" * 30_000 + last))[0][0] == 30_001


@pytest.mark.parametrize(
    "text",
    ["[0.1, -0.2, 0.6]\n[1.5, 2.5, 3.5]\n", "1\t0.5,1.5\n2\t2.5,3.5\n", "1 1:0.5 3:1\n2 2:0.25 3:1\n"],
)
def test_vectors_in_other_spellings_are_not_dropped(write, text):
    with pytest.raises(hg.Error, match=r"holds lists such as .*--columns"):
        read(write(text))


@pytest.mark.parametrize("cell", ["12:30", "2024-01-02 10:11:12", "10.0.0.1", "[note]"])
def test_other_text_beside_a_lone_number_is_left_out(write, cell):
    assert read(write(f"x\tat\n1\t{cell}\n2\t{cell}\n")) == ([2, 3], 0)


@pytest.mark.parametrize(
    "text", ["x;y\n" + "1;2\n" * 200 + "1.234;2.500\n", "amount\n1 234\n2 500\n12 000\n"]
)
def test_thousands_marks_that_could_pass_for_something_else(write, text):
    with pytest.raises(hg.Error, match="thousands"):
        read(write(text))


def test_parquet_files_that_were_joined_are_refused(write):
    with pytest.raises(hg.Error, match="joined end to end"):
        read(write(parquet({"x": [1, 2]}) + parquet({"x": [3, 4]})))
