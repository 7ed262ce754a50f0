"""No row or column is lost or misread in silence, and data stays data."""

import numpy as np
import pandas as pd
import pytest
from summed_tables import read, summing
from test_binary_tables import parquet

import hadoop_gpu as hg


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


def test_the_kernels_that_check_rows(any_device, write):
    text = f"id,0,1\na,1,2\nid,0,1\nb,{2**53 + 1},4\nTotal,4,6\nc,3,4\n"
    assert read(write(text), any_device, header=True, on_bad_record="skip") == ([2, 4, 6], 3)
    text = "x,note\n" + "$1,a\n" * 101 + '"$2,000.00","b\n3,c"\n'
    assert read(write(text), any_device, decimal=".") == ([102, 2101], 0)


def test_a_null_in_a_table_of_one_column_is_counted(device, write):
    text = pd.DataFrame({"x": [1, None, 2]}).to_csv(index=False)
    assert read(write(text), device, on_bad_record="skip") == ([2, 3], 1)


@pytest.mark.parametrize("placeholder", ["", "pending", "unknown"])
def test_a_column_that_shows_its_numbers_late_is_not_left_out(device, write, placeholder):
    early = "x,y\n" + f"1,{placeholder}\n" * 6000
    for files in ([write(early + "1,-2.5\n", "a")], [write(early, "b"), write("Y,x\n2,1\n", "c")]):
        with pytest.raises(hg.Error, match=r"column [yY] holds a number, but was left out.*--columns"):
            read(files, device, on_bad_record="skip")
        assert read(files, device, columns="x") == ([6001, 6001], 0)
    assert read(write(early + "1,12 Main Street\n"), device) == ([6001, 6001], 0)


def test_numbers_in_another_spelling_are_not_left_out(write):
    values = {
        "1.234.567": 1234567,
        "2.889.100,50": 2889100.5,
        "12.50 EUR": 12.5,
        "CHF 1'234": 1234,
        "R$ 5": 5,
    }
    for cell, value in values.items():
        assert read(write("x\ty\n" + f"1\t{cell}\n" * 2)) == ([2, 2, 2 * value], 0)
    with pytest.raises(hg.Error, match="column y holds"):
        read(write("x\ty\n" + "1\t<0.1\n" * 3))


def test_a_point_that_may_mark_thousands(write):
    assert read(write("x\ty\n1.234\t2.889,10\n5.678\t1,50\n"), columns="x") == ([2, 6912], 0)
    assert read(write("x\ty\n1.234\t1\n2.889,50\t2\n"), columns="x") == ([2, 4123.5], 0)
    with pytest.raises(hg.Error, match=r"decimals or thousands.*hadoop_gpu\.decimal=\."):
        read(path := write("x;y\n1.234;7\n999;8\n"), columns="x", on_bad_record="skip")
    assert read(path, columns="x", decimal=",") == ([2, 2233], 0)


@pytest.mark.parametrize(
    "content",
    [
        'id,v\n1,"[0.5, 1.5]"\n2,"[2.5, 3.5]"\n',
        "id,v\n1,[0.5 1.5]\n2,[2.5 3.5]\n",
        'id,v\n1,"(3,[0],[1.5])"\n2,"(3,[1],[2.5])"\n',
        parquet({"id": [1, 2], "v": [{"type": 1, "indices": [0], "values": [0.5, 1]}] * 2}),
    ],
    ids=range(4),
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
