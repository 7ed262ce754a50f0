"""No header is taken for data, and no row for a header."""

import numpy as np
import pandas as pd
import pytest
from summed_tables import read, table

import hadoop_gpu as hg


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
    "row",
    ["c,#DIV/0!,#DIV/0!", "c,..,..", "c,missing,missing", "c,NA,NA", "New York", "c,,"],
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


def test_rows_below_a_blank_top_are_read(write):
    assert read(write("\n" * 300_000 + "x,y\n1,2\n3,4\n")) == ([2, 4, 6], 0)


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
