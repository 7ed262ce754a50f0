"""Mappers with `compile=False`, and jobs on tables as the scripts of TRANSFORM."""

import datetime
import fractions
import hashlib
import os
import random
import sys
from collections import Counter

import pytest
from support import COMMAND, JOBS, cli, dataset, read_parts

import hadoop_gpu as hg

TRANSFORMS = JOBS / "transforms.py"


@hg.mapper(
    input=hg.Lines(encoding="utf-8"), key=bytes, value=int, order="input", counters=["lines"], compile=False
)
def digests(line, out, salt="s"):
    out.count("lines")
    out.emit(hashlib.md5((salt + line).encode()).hexdigest(), os.getpid())
    out.emit(line, int(fractions.Fraction(line) * 2))


def test_any_library_runs_in_several_processes_and_keeps_the_order(table_device, write):
    lines = [f"{number}/2" if number % 1000 else "bad" for number in range(20_000)]
    source = write("\n".join(lines).encode() + b"\n\xff\n")
    with dataset(source, table_device, threads=3, on_bad_record="skip") as data:
        result = data.run(digests, salt="x")
    good = [line for line in lines if line != "bad"]
    assert result.keys.tolist() == [
        each.encode() for line in good for each in (hashlib.md5(f"x{line}".encode()).hexdigest(), line)
    ]
    assert result.values[1::2].tolist() == [int(line[:-2]) for line in good]
    assert (result.skipped, result.counters) == (21, {"lines": len(good)})
    assert len(processes := set(result.values[::2].tolist())) == 3
    assert not any(os.path.exists(f"/proc/{each}") for each in processes)


def test_a_pair_that_cannot_be_stored_leaves_its_neighbours_whole(write):
    @hg.mapper(input=hg.Lines(), key=bytes, value=int, order="input", compile=False)
    def powers(line, out):
        out.emit("é", 1)
        out.emit(line.decode(errors="surrogateescape"), 2 ** len(line))

    with dataset(
        write(b"a\n" + b"b" * 63 + b"\n\xff\xfe\n"), "cpu", on_bad_record="skip", encoding="bytes"
    ) as data:
        result = data.run(powers)
    assert result.keys.tolist() == ["é".encode(), b"a", "é".encode(), b"\xff\xfe"]
    assert (result.values.tolist(), result.skipped) == ([1, 2, 1, 4], 1)


def test_a_bad_record_names_the_jobs_own_line(write):
    with (
        dataset(write("1/2\n" * 5000 + "1/0\n"), "cpu", threads=2) as data,
        pytest.raises(hg.Error) as failure,
    ):
        data.run(digests)
    line = digests._functions.map.__code__.co_firstlineno
    assert "at byte 20000" in str(failure.value) and "ZeroDivisionError" in str(failure.value)
    assert int(str(failure.value).partition("test_uncompiled.py:")[2].split()[0]) > line


def test_a_process_that_dies_fails_the_job(write):
    @hg.mapper(input=hg.Lines(), key=bytes, value=None, compile=False)
    def dying(line, out):
        os._exit(3)

    with dataset(write("a\n"), "cpu", threads=2) as data, pytest.raises(hg.Error, match="ended before"):
        data.run(dying)


def test_a_shared_generator_keeps_the_job_in_one_process(write, capsys):
    draw = random.Random(1)

    @hg.mapper(input=hg.Lines(), key=int, value=None, compile=False)
    def drawing(line, out):
        out.emit(draw.getrandbits(60))

    with dataset(write("a\n" * 1000), "cpu", threads=2) as data:
        assert len(set(data.run(drawing).keys.tolist())) == 1000
    assert "runs on one core" in capsys.readouterr().err


def test_rows_of_a_table_become_named_fields(write):
    @hg.mapper(input=hg.Table(), key=["week", "city"], combine={"n": "sum", "rows": "size"}, compile=False)
    def weeks(row, out):
        out.emit(week=row["day"].isocalendar().week, city=row.CITY and row.city.title(), n=row.count)

    rows = [(datetime.date(2026, 1, 1 + n % 31), ("oslo", "köln", "")[n % 3], n) for n in range(3000)]
    with dataset(
        write("day,city,count\n" + "".join("{},{},{}\n".format(*row) for row in rows)), "cpu"
    ) as data:
        found = data.map(weeks).to_arrow().to_pylist()
    wanted = Counter()
    for day, city, n in rows:
        wanted[day.isocalendar().week, city.title() or None] += n
    assert {(row["week"], row["city"]): row["n"] for row in found} == wanted


@pytest.mark.hadoop
@pytest.mark.slow
def test_an_uncompiled_job_under_hadoop(write, tmp_path):
    job = write(
        "import hadoop_gpu as hg, urllib.parse\n"
        "@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine='sum', compile=False)\n"
        "def hosts(line, out):\n    out.emit(urllib.parse.urlsplit(line).hostname, 1)\n",
        "hosts.py",
    )
    cli("run", job, write("http://a/x\nhttp://B:80\nftp://a\n"), "-o", tmp_path / "out", "--on", "streaming")
    assert read_parts(tmp_path / "out") == {"part-00000": b"a\t2\nb\t1\n"}


ROWS = 'Total\t2\t2026-01-31\n\\N\t\\N\t\\N\n\t3\t\\N\n"q, é \t4\t2026-02-01\nTotal\t5\t2026-03-01\n'


def test_a_transform_reads_and_writes_nulls():
    done = cli("map", f"{TRANSFORMS}:halves", stdin=ROWS.encode())
    assert done.stdout.decode() == 'TOTAL\t1.0\t1\n\\N\t\\N\t\\N\n\t1.5\t\\N\n"Q, É \t2.0\t2\nTOTAL\t2.5\t3\n'
    done = cli("reduce", f"{TRANSFORMS}:totals", stdin=ROWS.replace("\t", "\1").encode())
    assert (
        done.stdout.decode().replace("\t", "?").replace("\1", "\t") == '\t3\n"q, é \t4\nTotal\t7\n\\N\t\\N\n'
    )


def test_a_transform_keeps_any_first_row_and_reports_its_counters():
    done = cli("map", f"{TRANSFORMS}:names", stdin=b"sep=;\n\n")
    assert done.stdout == b"sep=;\n\n" and "rows: 2" in done.stderr


@pytest.mark.parametrize(
    ("job", "rows", "message"),
    [("halves", "a,1,2026-01-01\n", "names 3 cells"), ("totals", ROWS, "after DISTRIBUTE BY")],
)
def test_a_transform_refuses_what_it_would_get_wrong(job, rows, message):
    done = cli("map", f"{TRANSFORMS}:{job}", stdin=rows.encode(), check=False)
    assert message in done.stderr and not done.stdout


@pytest.mark.site
def test_transforms_in_spark(write, tmp_path, monkeypatch):
    from pyspark.sql import SparkSession

    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.master("local[2]").config(
        "spark.sql.warehouse.dir", str(tmp_path / "tables")
    )
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
    script = write(
        "import sys\nfor line in sys.stdin:\n    print(line.strip('\\n').split('\\t')[0], 1, sep='\\t')",
        "m.py",
    )
    with (
        builder.config("spark.ui.enabled", "false")
        .config("spark.sql.shuffle.partitions", 2)
        .getOrCreate() as spark
    ):
        spark.sql(
            "SELECT CASE id % 5 WHEN 0 THEN NULL WHEN 1 THEN '' ELSE concat('\"é ', id % 7) END AS name, "
            "nullif(id % 11, 3) AS n, IF(id % 4 = 0, NULL, date_add(DATE '2026-01-01', int(id))) AS day FROM range(300)"
        ).createTempView("t")

        def rows(query):
            return Counter(map(tuple, spark.sql(query).collect()))

        def transformed(task, columns, source="t", form=""):
            using = f"USING '{' '.join(COMMAND)} {task}'"
            return rows(f"SELECT TRANSFORM(name, n, day) {form} {using} AS ({columns}) {form} FROM {source}")

        tabs = "ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'"
        assert transformed(f"map {TRANSFORMS}:halves", "a string, b double, c bigint") == rows(
            "SELECT upper(name), n / 2, month(day) FROM t"
        )
        assert transformed(
            f"reduce {TRANSFORMS}:totals", "a string, b bigint", "(SELECT * FROM t DISTRIBUTE BY name)", tabs
        ) == rows("SELECT name, sum(n) FROM t GROUP BY name")
        assert transformed(f"map {script}", "a string, b int", form=tabs) == rows("SELECT name, 1 FROM t")
