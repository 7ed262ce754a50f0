"""Columns are found by name: in any letter case, in later files, and in tables given as parameters."""

import pandas as pd
import pytest
from support import cli, dataset, read_model
from test_binary_tables import npy, parquet, rows_of
from test_long_integers import show

import hadoop_gpu as hg


def test_a_name_in_another_case(write):
    path = write("ID,AMOUNT,Größe,x,X\n7,1,2,3,4\n")
    assert rows_of(path, "cpu", columns="amount,größe,X,x") == [[1, 2, 4, 3]]
    assert dataset(path, "cpu", id_column="id").columns == ["AMOUNT", "Größe", "x", "X"]
    with pytest.raises(hg.Error, match="several columns named 'AB'"):
        rows_of(write("ab,Ab\n1,2\n"), "cpu", columns="AB")
    assert rows_of(write(parquet({"Vec": [[1, 2]], "N": [3]})), "cpu", columns="n,vec") == [[3, 1, 2]]


def test_later_files_in_another_case(write):
    files = [write("x,y\n1,2\n", "a"), write("Y,X\n4,3\n", "b"), write(parquet({"Y": [6], "X": [5]}), "c")]
    assert rows_of(files, "cpu") == [[1, 2], [3, 4], [5, 6]]


def test_a_header_in_windows_1252(write):
    path = write("Stück;Preis €\n1;2,5\n3;4,5\n".encode("cp1252"))
    assert rows_of(path, "cpu", columns="Preis €") == [[2.5], [4.5]]
    table = write("Preis €;Stück\n7;8\n".encode("cp1252"), "table.csv")
    assert dataset(path, "cpu").run(show, table=table).values.tolist() == [[8, 7]]


def parameter(write, data, table, **settings):
    table = write(table, "table") if isinstance(table, str | bytes) else table
    return dataset(write(data), "cpu", **settings).run(show, table=table).values.tolist()


@pytest.mark.parametrize(
    ("data", "table", "expected"),
    [
        ("x,y\n0,0\n", "y,x\n2,1\n", [1, 2]),
        ("name,x,y\na,0,0\n", ",Y,X\n0,2,1\n", [1, 2]),
        ("x,y\n0,0\n", pd.DataFrame({"y": [2], "x": [1]}), [1, 2]),
        ("x,y\n0,0\n", "a,b\n2,1\n", [2, 1]),
        ("x,y\n0,0\n", "2,1\n", [2, 1]),
        ("0,0\n", "y,x\n2,1\n", [2, 1]),
        ("0,0\n", "0,1\n", [0, 1]),
        ("id,amount\n0,0\n", "id,rate\n2,1\n", [2, 1]),
        ("x,y\n0,0\n", "x,y,weight\n1,2,3\n", [1, 2, 3]),
        ("x,y\n0,0\n", npy([[2, 1]]), [2, 1]),
    ],
)
def test_a_parameters_columns(write, data, table, expected):
    assert parameter(write, data, table) == [expected]


def test_a_parameter_follows_the_chosen_columns_and_a_header_of_numbers(write):
    assert parameter(write, "x,y,z\n0,0,0\n", "x,z\n1,3\n", columns="z,x") == [[3, 1]]
    assert parameter(write, "2000,2010\n0,0\n", "2010,2000\n2,1\n", header=True) == [[1, 2]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("y,z\n1,2\n", "agree only in part with the input's: x, y"),
        ("y,x,weight\n1,2,3\n", "agree only in part"),
        (",x,y\na,1,2\nb,3,4\nTotal,4,6\n", "row of totals"),
        (npy([[1, 2]]) * 2, "more follows the array"),
        (npy([[1, 2]])[:-1], "cannot read"),
    ],
    ids=range(5),
)
def test_parameters_that_are_refused(write, table, message):
    with pytest.raises(hg.Error, match=message):
        parameter(write, "x,y\n0,0\n", table)


def test_starting_centres(write, tmp_path):
    path = write("x,y\n0,10\n10,0\n")
    command = ["kmeans", path, "-o", tmp_path / "out", "--device", "cpu", "--init"]
    assert "agree only in part" in cli(*command, write("x,z\n0,9\n9,0\n", "a"), check=False).stderr
    cli(*command, write("cluster,Y,X\nfirst,9,0\nsecond,0,9\n", "b"))
    assert read_model(tmp_path / "out")[0].tolist() == [[0, 10], [10, 0]]
    model = hg.KMeans(2, init=pd.DataFrame({"Y": [9, 0], "x": [0, 9]}), device="cpu").fit(path)
    assert model.cluster_centers_.tolist() == [[0, 10], [10, 0]]
    assert model.predict(pd.DataFrame({"Y": [10], "X": [0]})).tolist() == [0]


def test_a_mapper_in_a_hand_written_command(write):
    centers = write("y,x\n10,0\n0,10\n", "centers.csv")
    done = cli("map", "kmeans", "--param", f"centers={centers}", "--device", "cpu", stdin=b"x,y\n0,10\n")
    assert done.stdout.startswith(b"0\t")


@pytest.mark.parametrize(
    "on", ["local", pytest.param("streaming", marks=[pytest.mark.hadoop, pytest.mark.slow])]
)
def test_headers_below_a_first_file_without_one_must_agree(write, on):
    files = [write("1,100\n", "a"), write("x,y\n2,200\n", "b"), write("y,x\n300,3\n", "c")]
    data = hg.Dataset(files, on=on, device="cpu", settings={"hadoop_gpu.split.bytes": 10})
    with pytest.raises(hg.Error, match=r"has the columns y, x where .*/b has x, y"):
        data.run(show, table=[[0]])


def test_names_cannot_place_the_columns_of_a_wider_file_without_a_header(write):
    files = [write("x,y\n1,100\n", "a"), write("7,2,200\n", "b")]
    with pytest.raises(hg.Error, match="has 3 columns, but the first file has 2"):
        rows_of(files, "cpu", columns="x,y")


def test_a_second_header_in_another_order_cannot_be_skipped(device, write):
    with pytest.raises(hg.Error, match=r"columns in other places.*'Y,x'$"):
        rows_of(write("x,y\n" + "1,100\n" * 9 + "x,y\nno,no\nY,x\n200,2\n"), device, on_bad_record="skip")


def test_a_parameter_table_shares_the_inputs_code_page_and_decimal_mark(write):
    data, table = "цена,вес\n0,0\n".encode("cp1251"), "вес,цена\n2,1\n"
    assert parameter(write, data, table.encode("cp1251"), encoding="cp1251") == [[1, 2]]
    assert parameter(write, data, table, encoding="cp1251") == [[1, 2]]
    assert parameter(write, "x;y\n1;2,500\n", "x;y\n1,500;2,500\n", decimal=",") == [[1.5, 2.5]]


def test_a_parameter_table_with_the_header_that_pandas_makes_up(write):
    with pytest.raises(hg.Error, match="header=False"):
        parameter(write, "x,y\n0,0\n", pd.DataFrame([[0.5, 1.0], [9.0, 9.5]]).to_csv(index=False))
