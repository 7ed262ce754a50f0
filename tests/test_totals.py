"""No total is taken for data, and no row for a total."""

import gzip

import duckdb
import numpy as np
import pandas as pd
import pytest
from summed_tables import read, table
from support import cli, read_model
from test_binary_tables import parquet

import hadoop_gpu as hg

TOTALS = r"row of totals.*hadoop_gpu\.keep\.totals=true"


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
