"""Tables in binary files and in folders of many files, and the files that named jobs write."""

import datetime as dt
import math
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hadoop_gpu.jobs.kmeans import kmeans
from support import dataset
from test_table_text import a_and_b, read
from typed_tables import DECIMALS, SCHEMA, copy_all, random_rows, rows_of, run, save

import hadoop_gpu as hg
from hadoop_gpu.formats.typed import writing
from hadoop_gpu.runners.table_survey import survey_table


def write_out(job, inputs, output, device="cpu", reducers=0, **settings):
    with dataset(inputs, device, **settings) as data:
        data._write(job, {}, str(output), reducers)
    return sorted(str(path.relative_to(output)) for path in output.rglob("part-*"))


def test_every_public_parquet_file_reads_as_pyarrow_reads_it(shared, device):
    for path in sorted((shared / "data/parquet").glob("*.parquet")):
        columns = [
            each.column for each in survey_table(dataset(path, "cpu")._runner).columns if not each.problem
        ]
        names = [column.name.split("\x1f") for column in columns if column.type != "struct"]

        def copy(batch, out, names=names):
            for path_to in names:
                holder = batch
                for name in path_to[:-1]:
                    holder = holder[name]
                found[tuple(path_to)] = found.get(tuple(path_to), []) + holder(path_to[-1]).tolist()  # noqa: B023

        found, job = {}, hg.batch_mapper(input=hg.Table())(lambda batch, out: copy(batch, out))
        if refused := {"datapage_v1-corrupt-checksum": "checksum", "int96_from_spark": "years 1 to 9999"}.get(
            path.stem
        ):
            with pytest.raises(hg.Error, match=refused):
                run(job, path, device)
        if refused or path.stem == "nested_structs.rust":  # It has times in the year 52951.
            continue
        run(job, path, device, threads=1)
        records = pq.read_table(path, coerce_int96_timestamp_unit="us").to_pylist()
        for path_to in names:
            expected = records
            for name in path_to:
                expected = [each and each[name] for each in expected]
            assert repr(found[tuple(path_to)]) == repr(expected) or found[tuple(path_to)] == expected, (
                path,
                path_to,
            )


def test_int96_times_past_2262(tmp_path, device):
    times = [dt.datetime(9999, 12, 31, 3), dt.datetime(1, 1, 1), None]
    pq.write_table(
        pa.table({"a": times, "b": [1, 2, 3]}), path := tmp_path / "t", use_deprecated_int96_timestamps=True
    )
    assert read(path, device) == list(zip(times, [1, 2, 3], strict=True))


@pytest.mark.parametrize("suffix", ["parquet", "orc", "avro"])
def test_a_cut_off_file_is_refused_and_kmeans_reads_a_whole_one(suffix, tmp_path):
    path = save(rows := random_rows(5, 300), tmp_path / f"t.{suffix}")
    data = dataset(
        path, "cpu", columns="small,price", on_bad_record="skip", keep_totals=True, split_bytes=5000
    )
    good = [row for row in rows if None not in (row["small"], row["price"])]
    (size, _, small, price), *_ = data.run(kmeans, centers=np.zeros((1, 2))).values.tolist()
    assert (size, small, price) == (
        len(good),
        sum(row["small"] for row in good),
        math.fsum(row["price"] for row in good),
    )
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(hg.Error, match=f"cannot read {path} as"):
        run(copy_all, path)


def test_files_are_matched_by_name_whatever_their_format(write, tmp_path, device):
    write("b,x,a\n1,u,p\n", "0.csv")
    write("A;B\nq;2,5\n", "1.csv")
    write('{"b": 3}\n', "2.json")
    pq.write_table(pa.table({"extra": [0], "a": ["r"]}), tmp_path / "3")
    write("4,v,s\n", "4.csv")
    assert read(tmp_path, device) == [("p", 1.0), ("q", 2.5), (None, 3.0), ("r", None), ("s", 4.0)]
    write("c,d,e\n1,2,3\n", "5.csv")
    with pytest.raises(hg.Error, match=r"5.csv starts with .* names none of the table's columns"):
        read(tmp_path, device)


def test_a_binary_file_that_was_not_sampled_widens_its_column_or_is_refused(tmp_path):
    for number in range(70):
        pq.write_table(
            pa.table({"a": [0.5 if number == 1 else number], "b": [None]}), tmp_path / f"{number:02}"
        )
    assert read(tmp_path)[:3] == [(0.0, None), (0.5, None), (2.0, None)]
    pq.write_table(pa.table({"a": ["x"]}), tmp_path / "01")
    with pytest.raises(hg.Error, match=r"column a is bigint in .*00 and string in .*01.*--schema 'a string'"):
        read(tmp_path)
    assert read(tmp_path, schema="a string")[:2] == [("0", None), ("x", None)]


def test_folders_are_columns_and_a_filter_skips_them_unread(tmp_path, device):
    places = ["a=2023/b=x%3Ay z", "a=2024/b=caf%C3%A9%20x", "a=2024/b=__HIVE_DEFAULT_PARTITION__", "a=999/b="]
    for place in places:
        (tmp_path / place).mkdir(parents=True)
        (tmp_path / place / "000000_0").write_text("n\n1\n")
    assert read(tmp_path, device) == [(2023, "x:y z"), (2024, None), (2024, "café x"), (999, "")]
    (tmp_path / places[3] / "000000_0").write_bytes(b"\x1f\x8b\x08 damaged")
    assert read(tmp_path, device, partitions="A>=2000,b=x:y z|café x") == [(2023, "x:y z"), (2024, "café x")]
    for conditions, message in (
        ("year=1", "no folders named year"),
        ("a=1", "no partition"),
        ("a", "takes conditions"),
    ):
        with pytest.raises(hg.Error, match=message):
            read(tmp_path, partitions=conditions)


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        ("csv", ""),
        ("tsv", "gzip"),
        ("csv", "snappy"),
        ("jsonl", "zstd"),
        ("parquet", ""),
        ("parquet", "zstd"),
    ],
)
def test_what_is_written_reads_back_here_and_in_duckdb_and_pandas(format, codec, tmp_path, device):
    rows = [row for row in random_rows(6, 300) if row["word"] != "a\0b"]
    rows += [dict.fromkeys(SCHEMA.names), rows[0] | {"real": -math.inf}]
    (name,) = write_out(
        copy_all,
        save(rows, tmp_path / "t.parquet"),
        out := tmp_path / "out",
        device,
        format=format,
        compress=codec,
    )
    suffix = {"gzip": ".gz", "zstd": ".zst", "snappy": ".snappy"}.get(codec, "") * (format != "parquet")
    assert name == f"part-00000.{format}{suffix}"
    assert run(copy_all, out, device, schema=DECIMALS * (format != "parquet")) == rows
    if codec == "snappy":  # Only Hadoop's tools read its framing.
        return
    types = "{'price': 'decimal(12,2)', 'wide': 'decimal(32,6)'}"
    source = f"read_csv('{out / name}', types={types}, allow_quoted_nulls=false, nullstr='')"
    if format in ("csv", "tsv"):
        assert duckdb.sql(f"from {source}").fetchall() == [tuple(row.values()) for row in rows]
        frame = pd.read_csv(
            out / name, sep="," if format == "csv" else "\t", keep_default_na=False, dtype=str
        )
        assert frame.word.tolist() == [row["word"] or "" for row in rows]
    elif format == "parquet":
        assert duckdb.sql(f"from '{out / name}'").fetchall() == [tuple(row.values()) for row in rows]
        assert pq.read_schema(out / name).equals(SCHEMA) and len(pd.read_parquet(out / name)) == len(rows)
    else:
        kept = ["word", "small", "id", "real", "day", "flag"]
        assert duckdb.sql(f"select {', '.join(kept)} from '{out / name}'").fetchall() == [
            tuple(map(row.get, kept)) for row in rows
        ]


def test_text_that_looks_like_another_type_stays_text(tmp_path, device):
    table = pa.table({"a": ["12", "1e5", "true", "\\N", None], "b": [1, 2, 3, 4, None]})
    pq.write_table(table.slice(0, 2), tmp_path / "t")
    write_out(a_and_b, tmp_path / "t", tmp_path / "two", device)
    assert read(tmp_path / "two") == [("12", 1), ("1e5", 2)]
    pq.write_table(table, tmp_path / "t")
    write_out(a_and_b, tmp_path / "t", tmp_path / "all", device)
    assert (tmp_path / "all/part-00000.csv").read_text() == 'a,b\n"12",1\n"1e5",2\n"true",3\n"\\N",4\n,\n'


@pytest.mark.parametrize("value", ["x", 1])
def test_the_nulls_of_a_lone_column_read_back(value, tmp_path):
    job = hg.batch_mapper(input=hg.Table())(lambda batch, out: out.emit(a=batch("a")))
    pq.write_table(pa.table({"a": [None, value, None]}), tmp_path / "t")
    write_out(job, tmp_path / "t", tmp_path / "out")
    assert run(job, tmp_path / "out") == [{"a": None}, {"a": value}, {"a": None}]


def test_lists_and_zones_go_to_json_and_parquet(tmp_path, device):
    moment = dt.datetime(2024, 1, 5, 1, 2, 3, 4, dt.UTC)
    rows = [(['q"\n', None], moment), ([], None), (None, moment)]
    pq.write_table(
        pa.table(dict(zip("ab", map(list, zip(*rows, strict=True)), strict=True))), path := tmp_path / "t"
    )
    for format in ("jsonl", "parquet"):
        write_out(a_and_b, path, tmp_path / format, device, format=format)
        assert read(tmp_path / format, device) == rows
    with pytest.raises(hg.Error, match=r"the field a of a_and_b is a list.*--format jsonl"):
        write_out(a_and_b, path, tmp_path / "csv")
    assert not (tmp_path / "csv").exists()


@hg.mapper(input=hg.Table(), key=["word", "flag"], combine={"n": "size", "price": "median"})
def by_word(row, out):
    out.emit(word=row.word, flag=row.flag, price=row.price)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_partitions_and_reducers(format, tmp_path, device, monkeypatch):
    monkeypatch.setattr(writing, "_MOST_OPEN_FILES", 3)
    rows = [row for row in random_rows(7, 600) if row["word"] != ""] + [
        random_rows(0, 1)[0] | {"word": word} for word in ("../up", "__HIVE_DEFAULT_PARTITION__", "%41")
    ]
    path, out = save(rows, tmp_path / "t.parquet"), tmp_path / "out"
    names = write_out(
        by_word, path, out, device, 3, format=format, partition_by="FLAG, word", memory_bytes="100k"
    )
    assert (
        all(name.count("/") == 2 for name in names)
        and len({name[-(len(format) + 6) :] for name in names}) > 2
    )

    @hg.batch_mapper(input=hg.Table("price decimal(38,3)"), key=["word", "flag"])
    def again(batch, out):
        out.emit(word=batch("word"), flag=batch("flag"), n=batch("n"), price=batch("price"))

    expected = run(by_word, path)
    assert run(again, out) == expected
    theirs = duckdb.sql(
        f"select word, sum(n) from '{out}/*/*/*.{format}' where word in ('x,y', '../up', 'é') group by 1"
    )
    assert dict(theirs.fetchall()) == {
        word: sum(row["word"] == word for row in rows) for word in ("x,y", "../up", "é")
    }


def test_columns_of_nulls_dates_and_uuids_take_a_common_type(tmp_path):
    one, day = uuid.UUID(int=3**70), dt.datetime(2026, 1, 2)
    pq.write_table(pa.table({"a": pa.nulls(1), "b": [day.date()]}), tmp_path / "0")
    pq.write_table(pa.table({"a": ["x"], "b": [day]}), tmp_path / "1")
    duckdb.sql(f"copy (values ('{one}'::uuid, null::date), (null, null)) to '{tmp_path}/_u' (format parquet)")
    pq.write_table(pq.read_table(tmp_path / "_u").rename_columns(["a", "b"]), tmp_path / "2")
    assert read(tmp_path) == [(None, day), ("x", day), (str(one), None), (None, None)]


def test_the_outputs_name_picks_its_format_unless_one_is_given(write, tmp_path):
    data = dataset(write("a,b\nx,1\n"), "cpu")
    data.write(tmp_path / "named.Parquet")
    data.write(tmp_path / "given.parquet", format="tsv")
    assert pq.read_table(tmp_path / "named.Parquet").to_pylist() == [{"a": "x", "b": 1}]
    assert (tmp_path / "given.parquet/part-00000.tsv").read_text() == "a\tb\nx\t1\n"


def test_an_empty_result_has_its_header(write, tmp_path):
    path = write("word,flag,price\n")
    assert write_out(by_word, path, tmp_path / "out", reducers=1) == ["part-00000.csv"]
    assert (tmp_path / "out/part-00000.csv").read_text() == "word,flag,n,price\n"
    assert rows_of(dataset(path, "cpu").run(by_word)) == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partition_by": "wrod"}, "has no column 'wrod'; the nearest is 'word'"),
        ({"partition_by": "word,flag,n,price"}, "leave one for the files"),
        ({"partition_by": "word"}, "holds empty text"),
        ({"shuffle": "text"}, "only as typed blocks"),
    ],
)
def test_a_wrong_output_flag_is_named(settings, message, tmp_path):
    path = save([random_rows(0, 1)[0] | {"price": Decimal(1), "word": ""}], tmp_path / "t.parquet")
    with pytest.raises(hg.Error, match=message):
        write_out(by_word, path, tmp_path / "out", reducers=1, **settings)


@pytest.mark.slow
def test_what_is_written_reads_back_in_spark(tmp_path):
    sql = pytest.importorskip("pyspark.sql", reason="it needs the `spark` extra")
    builder = sql.SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    rows = [row for row in random_rows(6, 120) if row["word"] not in ("a\0b", "")]
    source = save(rows, tmp_path / "t.parquet")
    schema = (
        f"word string, small bigint, id bigint, real double, {DECIMALS}, day date, time timestamp_ntz, flag "
        "boolean"
    )
    text = {"header": True, "escape": '"', "multiLine": True}
    with builder.config("spark.driver.host", "127.0.0.1").getOrCreate() as spark:
        for number, (format, options, settings) in enumerate(
            [
                ("csv", text, {}),
                ("tsv", text | {"sep": "\t"}, {"compress": "gzip"}),
                ("jsonl", {}, {"compress": "snappy"}),
                ("parquet", {}, {"compress": "zstd"}),
                ("parquet", {}, {"partition_by": "word"}),
            ]
        ):
            write_out(copy_all, source, out := tmp_path / str(number), format=format, **settings)
            reader = spark.read.format({"tsv": "csv", "jsonl": "json"}.get(format, format)).options(**options)
            found = (reader if format == "parquet" else reader.schema(schema)).load(str(out)).collect()
            by_id = {row.id: row.asDict() for row in found}
            assert [by_id[row["id"]] for row in rows] == rows and len(found) == len(rows), (format, settings)
