"""Chains of maps, joins and sorts in this process, against DuckDB."""

import datetime as dt
import itertools
import os
import re
from decimal import Decimal

import chains
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chains import Tables, in_any_order, random_chain, settings_of, tuples
from commands import status_of
from hadoop_gpu.jobs.wordcount import wordcount
from support import cli
from typed_tables import SCHEMA, random_rows, read_csv

import hadoop_gpu as hg

WAYS = [
    {},
    {"broadcast_bytes": 0, "split_bytes": 3000, "reducers": 3},
    {"memory_bytes": 400_000, "batch_bytes": 16_384, "threads": 2},
]
BOTH_JOINS = pytest.mark.parametrize("way", WAYS[:2], ids=["broadcast", "shuffle"])


def data(rows, device="cpu", **settings):
    return hg.Dataset(
        pa.table(rows) if isinstance(rows, dict) else rows, device=device, settings=settings_of(**settings)
    )


def written(dataset, folder):
    dataset.write(folder, format="parquet")
    return [row for path in sorted(folder.glob("part-*")) for row in tuples(pq.read_table(path))]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HADOOP_GPU_TEST_CHAINS", 6))))
def test_random_chains(seed, table_device, tmp_path):
    tables = Tables(tmp_path, seed)
    for number, way in enumerate(WAYS):
        chain, query, is_sorted = random_chain(
            seed, *(data(path, table_device, **way) for path in tables.paths)
        )
        rows = written(chain, tmp_path / str(number)) if "reducers" in way else tuples(chain.to_arrow())
        expected = tables.answer(query)
        assert (rows == expected) if is_sorted else (in_any_order(rows) == in_any_order(expected)), (
            way,
            query,
        )


def test_ties_fall_alike_however_the_rows_arrive(table_device, tmp_path):
    tables, found = Tables(tmp_path, 1), []
    for way in WAYS:
        left, right = (data(path, table_device, **way) for path in tables.paths)
        found.append(tuples(left.join(right, by="k").sort("w", limit=50).to_arrow()))
        first = tuples(left.sort("w", limit=400).to_arrow())
        assert (
            first == sorted(tables.answer("from one"), key=lambda row: (row[1] is None, row[1] or ""))[:400]
        )
    assert found[0] == found[1] == found[2] and len(found[0]) == 50


@pytest.mark.parametrize(
    "names", [["-word", "flag", "-real"], ["-wide"], ["day", "-time"], ["-price", "-small"]]
)
def test_every_type_sorts_with_nulls_last(names, table_device):
    table = pa.Table.from_pylist(random_rows(3, 400), SCHEMA)
    by = ", ".join(name.lstrip("-") + " desc" * name.startswith("-") for name in names)
    found = data(table, table_device).sort(*names, "id").to_arrow()
    assert (
        found.schema == SCHEMA and tuples(found) == duckdb.sql(f'from "table" order by {by}, id').fetchall()
    )


@pytest.mark.parametrize(
    "values",
    [
        [2**63 - 1, None, 2**63 - 3],
        [-(2**63), 0, None],
        [-(2**63), 2**63 - 1],
        [None, 6, -10, 2**40 + 6],
        [None],
        [5],
    ],
)
def test_integers_sort_whatever_their_range(values, any_device):
    rows = [{"a": a, "b": b} for a in values for b in (1, None, 0)]
    table = pa.Table.from_pylist(rows, pa.schema({"a": pa.int64(), "b": pa.int64()}))
    for sign in (1, -1):
        found = data(table, any_device).sort("-" * (sign < 0) + "a", "-b").to_arrow().to_pylist()
        assert found == sorted(
            rows, key=lambda row: (row["a"] is None, sign * (row["a"] or 0), row["b"] is None, not row["b"])
        )


@BOTH_JOINS
@pytest.mark.parametrize("by", [["word", "flag"], ["real"], ["wide"], ["day"], ["small", "price"], ["time"]])
def test_every_type_is_a_key(by, way, table_device):
    one = pa.Table.from_pylist(rows := random_rows(5, 200), SCHEMA)
    other = pa.Table.from_pylist(rows[::2] + rows[:20], SCHEMA).select([*by, "id"])
    found = data(one, table_device, **way).join(data(other, table_device, **way), by, "left").to_arrow()
    on = " and ".join(f"one.{name} = other.{name}" for name in by)
    expected = duckdb.sql(f"select one.*, other.id from one left join other on {on}").fetchall()
    assert found.column_names == [*SCHEMA.names, "id_right"] and in_any_order(tuples(found)) == in_any_order(
        expected
    )


@BOTH_JOINS
@pytest.mark.parametrize(
    ("left", "right", "matches"),
    [
        ([1, 2, 2**53 + 1, None], [1.0, 2.5, 2.0**53, None, float("nan"), 1e30], [(1, 1.0)]),
        ([0.0, float("inf")], [-0.0, float("inf")], [(0.0, -0.0), (float("inf"), float("inf"))]),
        ([-5, 6], pa.array([Decimal(-5), Decimal(2**64 + 6)], pa.decimal128(30, 0)), [(-5, Decimal(-5))]),
        (["a", "é"], ["é".encode()], [("é", "é".encode())]),
        ([1, 2], [None, None], []),
        (pa.array([], pa.int64()), [1], []),
    ],
)
def test_keys_of_different_types(left, right, matches, way, table_device):
    found = data({"a": left}, table_device, **way).join(data({"b": right}, table_device, **way), {"a": "b"})
    assert in_any_order(tuples(found.to_arrow())) == in_any_order(matches)


def test_joins_in_the_simulator(any_device):
    left, right = (
        {"k": [1, 2, 2, None, 3], "w": list("abcde")},
        {"k": [2.0, 2.0, 3.0, None], "w": list("bbez")},
    )
    for way in ({}, {"broadcast_bytes": 0}):
        joined = data(left, any_device, **way).join(
            data(right, any_device, **way), {"k": "k", "w": "w"}, "left"
        )
        assert tuples(joined.sort("-k", "w", limit=4).to_arrow()) == [(3, "e"), (2, "b"), (2, "b"), (2, "c")]


@hg.mapper(input=hg.Table(), combine={"pairs": "size", "product": "sum"})
def products(row, out):
    out.emit(product=row.a * row.b)


@BOTH_JOINS
def test_a_hot_key_on_both_sides(way, table_device):
    way = way | {"memory_bytes": 4 << 20, "broadcast_bytes": way.get("broadcast_bytes", 1 << 30)}
    a, b = np.arange(30_000), np.arange(100)
    left, right = (data({"k": own * 0, name: own}, table_device, **way) for name, own in (("a", a), ("b", b)))
    for joined in (left.join(right, "k"), right.join(left, "k", "left")):
        assert tuples(joined.map(products).to_arrow()) == [(len(a) * len(b), a.sum() * b.sum())]


@hg.mapper(input=hg.Table())
def repeated(row, out, times=200):
    for _ in range(times):
        out.emit(k=row.k, b=1)


def test_a_side_that_outgrows_the_limit_goes_through_the_shuffle():
    left, right = (
        data({"k": range(size), "a": range(size)}, broadcast_bytes=50_000) for size in (20_000, 100)
    )
    joined = left.join(right.map(repeated), "k").map(products)
    assert "broadcast" in joined.explain() and tuples(joined.to_arrow()) == [(20_000, 200 * 4950)]


def test_steps_without_a_shuffle_between_them_are_one_stage(tmp_path):
    left, right = (data(path) for path in Tables(tmp_path, 0).paths)
    chain = (
        left.map(chains.thinned).join(right, "k").map(chains.merged).map(chains.ranked).map(chains.thinned)
    )
    assert chain.sort("-x", limit=3).explain().replace(f"{tmp_path}/", "").splitlines() == [
        "Stage 1, in this process:",
        "  read right.parquet",
        "  hold the rows for a join",
        "Stage 2, in this process:",
        "  read left.csv",
        "  map with thinned",
        "  inner join by k with the rows of stage 1, which are broadcast",
        "  map with merged",
        "  map with ranked",
        "  shuffle by k, and sort by -w, x, -id",
        "  reduce with running",
        "  map with thinned",
        "  pass the rows on",
        "Stage 3, in this process:",
        "  read the rows of stage 2",
        "  sort by -x, and keep 3 rows",
        "  give the result",
    ]
    assert chain.columns == ["k", "w", "x", "id"]


def test_a_dry_run_shows_the_stages(write, tmp_path):
    shown = cli(
        "run",
        f"{chains.__file__}:ranked",
        write("k,w,x,id\n1,a,0.5,2\n"),
        "-o",
        tmp_path / "out",
        "--dry-run",
    )
    assert b"  reduce with running\n" in shown.stdout and not (tmp_path / "out").exists()
    assert shown.stdout.decode().endswith(f"  write to {tmp_path / 'out'}\n")


def test_a_dry_run_refuses_what_the_run_would(write, tmp_path, capfd):
    words = "run", f"{chains.__file__}:ranked", write("k,w,x,id\n1,a,0.5,2\n"), "--dry-run", "-o"
    assert status_of(*words, tmp_path) == 1
    assert "exists already" in capfd.readouterr().err
    assert status_of(*words, tmp_path / "out", "--partition-by", "month") == 1
    assert "has no column 'month'" in capfd.readouterr().err


@hg.mapper(input=hg.Table(), counters=["seen"])
def inverse(row, out):
    out.count("seen")
    out.emit(k=row.k, y=100 // row.id**30)


def test_a_later_step_has_a_mappers_checks_and_counts(table_device, tmp_path):
    rows = {"k": [1, 2, 3], "w": ["a", "b", "c"], "x": [0.5] * 3, "id": [1, 0, 9]}
    with pytest.raises(
        hg.Error, match=r"rows that inverse takes: .*test_chains.py:\d+ raised ZeroDivisionError.*k=2, id=0"
    ):
        data(rows, table_device).map(chains.totals).map(inverse).write(tmp_path / "out")
    assert not (tmp_path / "out").exists()
    result = (
        data(rows, table_device, on_bad_record="skip")
        .map(chains.totals)
        .sort("k")
        .map(inverse)
        .write(tmp_path / "out")
    )
    assert (result.records, result.skipped, result.interpreted, result.counters) == (3, 1, 1, {"seen": 2})
    assert read_csv(tmp_path / "out/part-00000.csv") == [["k", "y"], ["1", "100"], ["3", "0"]]


def test_a_sum_past_64_bits_is_refused_by_a_later_step():
    rows = {"k": [1, 1], "w": ["a", "a"], "x": [0.5] * 2, "id": [2**62, 2**62]}
    with pytest.raises(hg.Error, match="a sum in the column id of totals does not fit"):
        data(rows).map(chains.totals).sort("k").to_arrow()


@BOTH_JOINS
def test_either_side_may_disprove_its_sampled_types(way, write):
    numbers = [f"{number},{number}\n" for number in range(60_000)]
    numbers[5000] = "5000,0.5\n"
    late, plain = data(write("k,a\n" + "".join(numbers)), **way), data({"k": [1, 5000], "b": [2, 2]}, **way)
    for joined in (late.join(plain, "k"), plain.join(late, "k", "left")):
        assert tuples(joined.map(products).to_arrow()) == [(2, 3.0)]


@hg.batch_mapper(input=hg.Table())
def doubled(batch, out):
    out.emit(a=batch.a * 2, b=batch.a)


def test_steps_follow_batch_mappers_and_pairs(write):
    assert tuples(data({"a": [1, 2]}).map(doubled).map(doubled).map(products).to_arrow()) == [(2, 40)]
    counts = data(write("b a b\nc b a\n", "words.txt")).map(wordcount)
    assert tuples(counts.to_arrow()) == [(b"a", 2), (b"b", 3), (b"c", 1)]
    assert tuples(counts.sort("-value", limit=2).to_arrow()) == [(b"b", 3), (b"a", 2)]


def test_a_step_that_is_used_twice_runs_once():
    counted = (
        data({"k": [1, 2], "id": [1, 1]})
        .map(inverse)
        .map(repeated)
        .sort("k", limit=201)
        .map(repeated, times=2)
    )
    result = counted.join(counted, "k").run(
        hg.mapper(input=hg.Table(), combine={"n": "size"})(lambda row, out: out.emit(n=1))
    )
    assert (result.columns["n"].tolist(), result.counters) == ([400**2 + 2**2], {"seen": 2})


def test_tables_in_memory_structs_and_lists(tmp_path):
    frame = pd.DataFrame(
        {"v": [1.5, None], "day": pd.to_datetime(["2024-01-02", None])}, pd.Index(["a", "b"], name="K")
    )
    nested = {"k": ["a", "c"], "user": [{"id": 1, "tags": ["x", None]}, None], "v": [1, 2]}
    joined = data(frame).join(data(nested), by="k", how="left")
    assert joined.to_arrow().to_pylist() == [
        {
            "v": 1.5,
            "day": dt.datetime(2024, 1, 2),
            "K": "a",
            "user.id": 1,
            "user.tags": ["x", None],
            "v_right": 1,
        },
        {"v": None, "day": None, "K": "b", "user.id": None, "user.tags": None, "v_right": None},
    ]
    joined.write(tmp_path / "out", format="jsonl", partition_by=["k"], compress="gzip")
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("part-*")} == {
        f"out/K={name}/part-00000.jsonl.gz" for name in "ab"
    }


@pytest.mark.parametrize("way", WAYS[:2])
def test_signs_of_zero_and_lists_break_ties(way):
    left, right = (
        {"k": [1, 1], "f": [0.0, -0.0]},
        {"k": [1] * 4, "g": [-0.0, 0.0] * 2, "tags": [[2], [2], [1], [1]]},
    )
    found = data(left, **way).join(data(right, **way), "k").sort("k", limit=3).to_arrow()
    assert repr(tuples(found)) == repr([(1, -0.0, -0.0, [1]), (1, -0.0, 0.0, [1]), (1, 0.0, -0.0, [1])])


def test_columns_that_the_samples_missed_are_not_lost(table_device, write, tmp_path):
    lines = ['{"a": 1, "u": {"x": 1}}\n'] * 60_000
    lines[5000] = '{"a": 0, "z": "late", "u": {"y": 2.5}}\n'
    found = data(write("".join(lines), "late.jsonl"), table_device).sort("a", limit=1).to_arrow()
    assert found.to_pylist() == [{"a": 0, "u.x": None, "u.y": 2.5, "z": "late"}]
    for number in range(100):
        write("a,b\n0,7\n" if number == 1 else "a\n1\n", f"many/{number:03}.csv")
    pq.write_table(pa.table({"a": [-1], "c": ["x"]}), tmp_path / "many/001a.parquet")
    found = data(tmp_path / "many", table_device).sort("a", limit=2).to_arrow()
    assert found.to_pylist() == [{"a": -1, "b": None, "c": "x"}, {"a": 0, "b": 7, "c": None}]


def test_a_members_full_name_may_be_taken():
    nested, flat = data({"k": [1], "u": [{"id": 3}]}), data({"k": [1], "u.id": [99]})
    assert nested.join(flat, "k").to_arrow().to_pylist() == [{"k": 1, "u.id": 3, "u.id_right": 99}]
    assert flat.join(nested, "k").to_arrow().to_pylist() == [{"k": 1, "u.id": 99, "u_right.id": 3}]


@hg.mapper(input=hg.Table())
def only_keys(row, out):
    out.emit(k=row.k)


def test_a_day_with_no_rows_breaks_no_chain(write):
    nothing, words, numbers = data(write("k,v\n")), data({"k": ["a"]}), data({"k": [1]})
    assert tuples(words.join(nothing.map(only_keys), "k", "left").to_arrow()) == [("a",)]
    assert tuples(numbers.join(nothing.sort("k"), "k", "left").to_arrow()) == [(1, None)]


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (lambda a, b: a.join(b, "kk"), "the left side of the join has no column 'kk'; the nearest is 'k'"),
        (lambda a, b: a.join(b, {"k": "w"}), "cannot compare k, of type bigint, with w, of type string"),
        (lambda a, b: a.join(b, "k", suffix=""), "both sides of the join have a column 'w'"),
        (lambda a, b: a.join(b, "k").join(b, "k"), "'w_right' is taken; pass another suffix="),
        (lambda a, b: a.join(b, "k", "outer"), "must be 'inner' or 'left'"),
        (lambda a, b: a.join(b, []), "`by` must be"),
        (lambda a, b: a.join("b.csv", "k"), "join takes a Dataset"),
        (lambda a, b: a.sort(), "sort takes names"),
        (lambda a, b: a.sort("k", limit=-1), "`limit` must be"),
        (lambda a, b: a.sort("-tags"), "is a list or a struct"),
        (lambda a, b: a.sort("k").map(wordcount), "its input must be hg.Table()"),
        (lambda a, b: a.map(wordcount), "must have input=hg.Table()"),
        (lambda a, b: a.map(chains.running), "running is a reducer"),
        (lambda a, b: a.map(chains.ranked, least=1), "has no parameter 'least'; it takes: most"),
        (lambda a, b: data({"u": [{"id": 3}], "u.id": [9]}), "are both named 'u.id'"),
        (lambda a, b: data(pd.DataFrame({"bin": pd.cut([1], [0, 2]), "k": [1]})), "bin"),
        (lambda a, b: data(pd.DataFrame({"month": pd.period_range("2020", periods=1)})), "month"),
        (lambda a, b: b.close() or a.join(b, "k"), "is closed"),
    ],
)
def test_mistakes_are_named(chain, message):
    rows = {"k": [1], "w": ["a"]}
    with pytest.raises(hg.Error, match=re.escape(message)):
        chain(data(rows | {"tags": [[1]]}), data(rows)).to_arrow()


def test_a_long_chain():
    ranks = data({"k": [1, 2], "w": ["a", "b"], "x": [0.5, 1.5], "id": [1, 2]})
    for _ in itertools.repeat(None, 400):
        ranks = ranks.map(chains.totals)
    assert tuples(ranks.to_arrow()) == [(1, "a", 0.5, 1), (2, "b", 1.5, 2)]


def test_a_schema_has_every_column_of_files_and_of_steps(write):
    files = data(write("k,w,x,id\n1,a,0.5,2\n"))
    assert files.schema == {"k": "bigint", "w": "string", "x": "double", "id": "bigint"}
    assert files.map(inverse).schema == {"k": "bigint", "y": "bigint"}


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    data([{"k": 1, "w": "a"}]).write("~/out")
    assert os.listdir() == [] and (tmp_path / "out/_SUCCESS").exists()
    assert data(["~/out"]).to_arrow().to_pylist() == [{"k": 1, "w": "a"}]


def test_rows_in_memory_are_taken_in_the_same_forms_everywhere():
    rows = [{"k": 1, "id": 1}]
    for form in (rows, pd.DataFrame(rows), pa.Table.from_pylist(rows)):
        assert (
            hg.try_job(inverse, form)
            == data(form).map(inverse).to_arrow().to_pylist()
            == [{"k": 1, "y": 100}]
        )


def test_a_result_is_shown_by_its_counts(tmp_path):
    rows, counts = data({"k": [1, 2], "id": [1, 1]}), "used 2 records and skipped 0, seen: 2>"
    assert repr(rows.run(inverse)) == f"<Result: 2 rows of k, y; {counts}"
    assert repr(rows.map(inverse).write(tmp_path / "out")) == f"<Result: {counts}"
