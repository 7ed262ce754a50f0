"""Named fields, compound keys and aggregates, held against DuckDB."""

import math
import random
import statistics
from collections import Counter
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import dataset
from typed_tables import DECIMALS, SCHEMA, copy_all, random_rows, rows_of, run, save

import hadoop_gpu as hg

SQL = {
    "size": "count(*)", "count": "count({})", "sum": "sum({})", "mean": "avg({})", "min": "min({})", "max": "max({})",
    "var": "var_samp({}::double)", "std": "stddev_samp({}::double)", "median": "median({}::double)",
    "nunique": "count(distinct {})",
}  # fmt: skip
NUMBERS = ["small", "real", "price", "wide", "id"]
EVERY_AGGREGATE = {
    f"{how}_{field}": (field, how)
    for field in SCHEMA.names
    for how in SQL
    if field in NUMBERS or how in ("count", "min", "max", "nunique")
}


def grouped(key, combine):
    return hg.mapper(input=hg.Table(), key=key, combine=combine)(copy_all._functions.map)


def by_duckdb(rows, key, combine):
    results = [f"{SQL[how].format(field)} as {name}" for name, (field, how) in combine.items()]
    order = f"group by all order by {', '.join(f'{name} nulls last' for name in key)}" if key else ""
    connection = duckdb.connect()
    connection.register("t", pa.Table.from_pylist(rows, SCHEMA))
    found = connection.sql(f"select {', '.join([*key, *results])} from t {order}")
    return [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]


def assert_same(found, expected):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert list(ours) == list(theirs)
        for name, value in theirs.items():
            is_rounded = isinstance(value, float) and "_" in name and ours[name] is not None
            assert (
                float(ours[name]) == pytest.approx(value, 1e-9, 1e-9) if is_rounded else ours[name] == value
            ), name


@pytest.mark.parametrize("seed", range(5))
def test_random_groupings(seed, device, tmp_path):
    draw = random.Random(seed)
    key = draw.sample(["word", "small", "flag", "real", "day", "wide"], seed % 4)
    combine = EVERY_AGGREGATE if seed < 2 else dict(draw.sample(sorted(EVERY_AGGREGATE.items()), 5))
    rows = random_rows(seed, 3000)
    path = save(rows, tmp_path / f"t.{['csv', 'parquet', 'jsonl', 'orc'][seed % 4]}")
    found = run(job := grouped(key, combine), path, device, schema=DECIMALS)
    assert_same(found, by_duckdb(rows, key, combine))
    tight = {"split_bytes": draw.randrange(9000, 90_000), "memory_bytes": "1m", "batch_bytes": 20_000}
    assert run(job, path, device, schema=DECIMALS, **tight) == found


def test_a_small_grouping_in_the_simulator(any_device, tmp_path):
    """A batch mapper's function is not compiled, so every kernel here is the toolkit's."""
    combine = {
        name: EVERY_AGGREGATE[name]
        for name in ("std_real", "mean_wide", "median_price", "max_word", "nunique_day")
    }

    @hg.batch_mapper(input=hg.Table(DECIMALS), key=["word", "flag"], combine=combine)
    def copy(batch, out):
        out.emit(**{name: batch(name) for name in ("word", "flag", "real", "wide", "price", "day")})

    rows = random_rows(9, 14)
    for name in ("t.csv", "t.jsonl"):
        assert_same(
            run(copy, save(rows, tmp_path / name), any_device), by_duckdb(rows, ["word", "flag"], combine)
        )


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "orc", "avro"])
def test_every_format_gives_the_same_rows_at_any_split_size(suffix, device, tmp_path):
    path = save(rows := random_rows(1, 400), tmp_path / f"t.{suffix}")
    for size in (0, 61, 4000):
        assert run(copy_all, path, device, split_bytes=size, schema=DECIMALS) == rows


def test_a_key_without_combine_sorts_rows_by_type_with_nulls_last(device, tmp_path):
    rows = random_rows(2, 500)
    found = run(grouped(["small", "word"], None), save(rows, tmp_path / "t.parquet"), device)
    order = sorted(
        rows,
        key=lambda row: (row["small"] is None, row["small"] or 0, row["word"] is None, row["word"] or ""),
    )
    assert found == order


@hg.mapper(
    input=hg.Table(),
    combine={"n": "size", "total": ("x", "sum"), "middle": ("x", "median"), "distinct": ("x", "nunique")},
)
def overall(row, out, least=0):
    if row.x >= least:
        out.emit(x=row.x)


def test_with_no_key_there_is_one_row_even_of_nothing(device):
    records = [{"x": 2**63 - 1}] * 3
    assert hg.try_job(overall, records, device=device) == [
        {"n": 3, "total": 3 * (2**63 - 1), "middle": 2.0**63, "distinct": 1}
    ]
    assert hg.try_job(overall, [{"x": 1}], device=device, least=5) == [
        {"n": 0, "total": None, "middle": None, "distinct": 0}
    ]


def test_one_groups_distinct_values_spill(device, write):
    values = np.random.default_rng(0).integers(0, 150_000, 200_000).tolist()
    data = dataset(
        write("x\n" + "".join(f"{value}\n" for value in values)), device, memory_bytes="1m", gpu_bytes="1m"
    )
    expected = {
        "n": len(values),
        "total": sum(values),
        "middle": statistics.median(values),
        "distinct": len(set(values)),
    }
    assert rows_of(data.run(overall)) == [expected]


def either(a, b):
    return a | b


@hg.mapper(input=hg.Table(), key="k", combine={"x": "var", "n": ("x", "count"), "bits": either})
def spread(row, out):
    out.emit(k=row.k, x=row.x, bits=row.bits)


def test_a_variance_is_exact_where_floats_would_cancel_and_nan_is_passed_over(device):
    groups = {1: [1e15 + 0.125, 1e15 + 0.25, 1e15 + 1], 2: [0.1] * 7, 3: [math.nan, 4.0, None]}
    records = [
        {"k": k, "x": x, "bits": 1 << place if x else None}
        for k, own in groups.items()
        for place, x in enumerate(own)
    ]
    assert hg.try_job(spread, records, device=device) == [
        {"k": 1, "x": pytest.approx(statistics.variance(groups[1]), 1e-15), "n": 3, "bits": 7},
        {"k": 2, "x": 0.0, "n": 7, "bits": 127},
        {"k": 3, "x": None, "n": 1, "bits": 3},
    ]
    with pytest.raises(hg.Error, match=r"row 1 .* infinite"):
        hg.try_job(spread, [records[0], {"k": 1, "x": math.inf, "bits": None}], device=device)


def test_a_sum_of_decimals_is_exact_to_38_digits_and_no_further(device):
    job, large = (
        hg.mapper(input=hg.Table(), combine={"x": "sum"})(lambda row, out: out.emit(x=row.x)),
        10**38 - 1,
    )
    records = [{"x": Decimal(value)} for value in (large, large, large, -large, -large)]
    assert hg.try_job(job, records, device=device) == [{"x": large}]
    with pytest.raises(hg.Error, match="the sum of x needs more than a decimal's 38 digits"):
        hg.try_job(job, records[:3], device=device)


@hg.mapper(input=hg.Lines(), key=["word"], combine={"n": "size"})
def words(line, out):
    for word in line.split(b" "):
        out.emit(word=word)


def test_named_fields_from_lines_and_pairs_from_a_table(device):
    lines = [b"b \xff a", b"\xff\xfe  a \x01"]
    counts = sorted(Counter(word for line in lines for word in line.split(b" ")).items())
    assert hg.try_job(words, lines, device=device) == [{"word": word, "n": n} for word, n in counts]
    pairs = hg.mapper(input=hg.Table(), key=bytes, value=int, combine="sum")(
        lambda row, out: out.emit((row.k, "!"), row.n)
    )
    assert hg.try_job(pairs, [{"k": "é", "n": 2}, {"k": "é", "n": 3}], device=device) == [("é!".encode(), 5)]


def test_a_function_that_cannot_be_compiled_runs_in_python_and_its_fields_widen():
    @hg.mapper(input=hg.Table(), key=["k"], combine={"x": "sum"})
    def formatted(row, out):
        out.emit(k=f"{row.k:03}", x={1: 1, 2: 0.5}[row.k])

    records = [{"k": 1}, {"k": 2}, {"k": 1}]
    assert hg.try_job(formatted, records, device="python") == [{"k": "001", "x": 2.0}, {"k": "002", "x": 0.5}]


@hg.batch_mapper(input=hg.Table(), key=["word"], combine={"total": ("twice", "sum"), "last": ("day", "max")})
def in_batches(batch, out):
    keeps = np.asarray(batch("small").tolist(), object) != None  # noqa: E711
    out.emit(
        word=batch.word[keeps],
        day=batch.day[keeps],
        twice=[2 * x for x in batch("small")[keeps].tolist()],
        same=1,
    )


def test_a_batch_mapper_gets_and_gives_columns(device, tmp_path):
    path = save(rows := random_rows(3, 300), tmp_path / "t.csv")
    doubled = [row | {"small": 2 * row["small"]} for row in rows if row["small"] is not None]
    assert run(in_batches, path, device) == by_duckdb(
        doubled, ["word"], {"total": ("small", "sum"), "last": ("day", "max")}
    )
    ids = hg.batch_mapper(input=hg.Table())(lambda batch, out: out.emit(id=batch.id))
    assert run(ids, path, device) == [{"id": row["id"]} for row in rows]
    with pytest.raises(hg.Error, match="the column small has nulls"):
        run(hg.batch_mapper(input=hg.Table())(lambda batch, out: out.emit(x=batch.small)), path, device)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"key": bytes}, "must declare its `value`"),
        ({"key": ["a"], "value": int}, "to group by named fields, declare no `value`"),
        ({"combine": "sum"}, "combine must be a dict"),
        ({"combine": {"a": "avg"}}, "'avg' is not an aggregate; write .mean.$"),
        ({"combine": {"a": sum}}, "the function sum is not an aggregate; write .sum.$"),
        ({"combine": {"a": "first"}}, "they are size, count"),
        ({"combine": {"a": ["min", "max"]}}, r"as in \{'a_min': \('a', 'min'\), 'a_max'"),
        ({"combine": {"n": "count"}}, '"size" counts rows'),
        ({"key": ["a"], "combine": {"a": "sum"}}, "must all differ"),
        ({"key": ["c"]}, "emits no field 'c'.* it emits: a, b"),
        ({"combine": {"b": "mean"}}, "the field b is of type string, and there is no mean"),
    ],
)
def test_a_wrong_declaration_is_named(declared, message):
    with pytest.raises(hg.Error, match=message):
        hg.try_job(hg.mapper(input=hg.Table(), **declared)(lambda row, out: out.emit(a=1, b="x")), [{"x": 1}])


@pytest.mark.parametrize("function", [lambda row, out: row.a, lambda row, out: (yield), lambda row: None])
def test_a_job_of_named_fields_is_told_to_emit_those(function):
    with pytest.raises(hg.Error, match=r"out.emit\(name=value\)"):
        hg.mapper(input=hg.Table())(function)


def test_a_path_is_not_taken_for_a_schema(tmp_path):
    for path in ("flights.csv", "logs/", "hdfs:///logs", tmp_path):
        with pytest.raises(hg.Error, match="takes a schema, and not the path"):
            hg.Table(path)
    assert hg.Table("user.id:bigint")._read.schema == "user.id:bigint"


def test_a_batchs_columns_compare_row_by_row_and_pandas_nulls_are_nulls(device):
    @hg.batch_mapper(input=hg.Table())
    def masks(batch, out):
        s, given = batch("s"), pd.Series([1, None, 3], dtype="Int64")
        out.emit(same=s == "x", other=s != "x", less=s < batch("t"), listed=s.isin(["y"]), given=given)
        with pytest.raises(hg.Error, match="compare the column itself"):
            s.values == "x"  # noqa: B015

    rows = [{"s": "x", "t": "y"}, {"s": pd.NA, "t": "y"}, {"s": "y", "t": math.nan}]
    assert [tuple(row.values()) for row in hg.try_job(masks, rows, device=device)] == [
        (True, False, True, False, 1),
        (False, True, False, False, None),
        (False, True, False, True, 3),
    ]
