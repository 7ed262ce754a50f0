"""Reducers of named fields, against the same functions run by plain Python."""

import itertools
import re
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from chains import settings_of
from support import COMMAND
from typed_tables import random_rows

import hadoop_gpu as hg

ROWS = [
    {"k": row["small"], "w": row["word"], "t": row["day"], "n": number}
    for number, row in enumerate(random_rows(2, 300))
]


def each_row(row, out):
    out.emit(k=row.k, w=row.w, t=row.t, n=row.n)


def job_of(function, **options):
    options = {"key": ["k"], "sort": ["w"]} | options
    return hg.mapper(input=hg.Table(), reduce=hg.reducer(function), **options)(each_row)


def by_python(function, **parameters):
    found, ordered = [], list(ROWS)
    ordered.sort(key=lambda row: (row["k"] is None, row["k"] or 0, row["w"] is None, row["w"] or ""))
    for key, rows in itertools.groupby(ordered, lambda row: row["k"]):
        out = SimpleNamespace(emit=lambda **fields: found.append(fields))
        function(SimpleNamespace(k=key), [SimpleNamespace(**row) for row in rows], out, **parameters)
    return found


def every_way_to_read(key, rows, out, step=2):
    out.emit(k=key.k, w=rows[0].w, n=rows[-1].n + len(rows) + len(rows[5:2]) + len(rows[1000:]))
    for row in rows[-4:][::step]:
        out.emit(k=key.k, w=row.w, n=row.n)
    for place, (earlier, later) in enumerate(zip(rows, rows[1:]), 1):  # noqa: B905, RUF007
        if earlier.t and later.t:
            out.emit(k=place, w=(earlier.w or "") + "é", n=(later.t - earlier.t).days)
    last = None
    for row in reversed(rows[: len(rows) // 2 : 3]):
        if last is not None and rows[:0:-1]:
            out.emit(k=last.n, w=row.w, n=rows[::-1][1].n)
        last = row


def long_hash(key, rows, out):
    state = 0
    for row in rows:
        state = state * (2 if key.k == 0 else 1 << 40 if key.k == 1 else 1) + row.n
        out.emit(k=key.k, n=state % 1000)


@pytest.mark.parametrize("function", [every_way_to_read, long_hash])
def test_a_reducer_means_what_python_means(function, table_device):
    for device, way in (("python", {}), (table_device, {}), (table_device, {"memory_bytes": 20_000})):
        with hg.Dataset(pa.Table.from_pylist(ROWS), device=device, settings=settings_of(**way)) as data:
            assert data.map(job_of(function)).to_arrow().to_pylist() == by_python(function)
    assert hg.try_job(job_of(function), ROWS) == by_python(function)


def test_parameters_go_to_whichever_function_has_them():
    assert hg.try_job(job_of(every_way_to_read), ROWS, step=-3) == by_python(every_way_to_read, step=-3)


@hg.reducer(counters=["groups"])
def fussy(key, rows, out):
    out.count("groups")
    out.count("rows", len(rows))
    out.emit(k=key.k, n=rows[1].n)


def test_a_bad_group_is_named_or_skipped_whole(table_device):
    job = hg.mapper(input=hg.Table(), key="k", reduce=fussy, counters=["rows"])(each_row)
    table = pa.table({"k": [1, 2, 1, 3, 3, 3], "w": [""] * 6, "t": [0] * 6, "n": range(6)})
    with pytest.raises(
        hg.Error, match=r"test_compiled_reducers.py:\d+ raised IndexError: index out of range: k=2 "
    ):
        hg.Dataset(table, device=table_device).run(job)
    result = hg.Dataset(table, device=table_device, settings=settings_of(on_bad_record="skip")).run(job)
    assert (result.columns["n"].tolist(), result.skipped, result.counters) == (
        [2, 4],
        1,
        {"rows": 5, "groups": 2},
    )


def test_sort_needs_no_reducer_and_a_reducer_no_key():
    ordered = hg.try_job(hg.mapper(input=hg.Table(), key="k", sort="-n")(each_row), ROWS)
    assert ordered == sorted(ROWS, key=lambda row: (row["k"] is None, row["k"] or 0, -row["n"]))
    whole = job_of(lambda key, rows, out: out.emit(n=rows[0].n, rows=len(rows)), key=None, sort="-n")
    assert hg.try_job(whole, ROWS) == [{"n": 299, "rows": 300}]


SKEWED = """
import hadoop_gpu as hg

@hg.reducer
def steps(key, rows, out):
    last = 0
    for row in rows:
        out.emit(k=key.k, step=row.n - last, w=row.w)
        last = row.n

@hg.mapper(input=hg.Table(), key="k", sort="n", reduce=steps)
def job(row, out):
    out.emit(k=row.k, n=row.n, w=row.w)
"""


def skewed(count):
    """Half the rows have the key 0."""
    numbers = np.random.default_rng(0).permutation(count)
    words = pa.array(["some text"]).take(np.zeros(count, int))
    return pa.table({"k": np.where(numbers % 2, numbers % 1000, 0), "n": numbers, "w": words})


def check_steps(table, count):
    keys, steps = table["k"].to_numpy(), table["step"].to_numpy()
    assert (
        len(table) == count
        and (np.diff(keys) >= 0).all()
        and table["w"].unique().to_pylist() == ["some text"]
    )
    is_first = np.diff(keys, prepend=-1) > 0
    assert (steps == np.where(is_first, keys, np.where(keys, 1000, 2))).all()


@pytest.mark.parametrize("memory", [0, 8 << 20])
def test_one_key_with_half_the_rows(memory, table_device):
    exec(SKEWED, scope := {"__name__": "skewed"})
    settings = settings_of(memory_bytes=memory, gpu_bytes=8 * memory)
    check_steps(
        hg.Dataset(skewed(400_000), device=table_device, settings=settings).map(scope["job"]).to_arrow(),
        400_000,
    )


def held_megabytes(*words):
    """Runs `hadoop-gpu`. Returns the most memory of its own, and the most that it held for long with mapped files.

    A timer hands back the pages of a spill file, so their peak depends on the machine's load.
    """
    samples = []
    with subprocess.Popen([*COMMAND, *map(str, words), "-Dhadoop_gpu.threads=2"]) as process:
        while process.poll() is None:
            found = re.findall(r"(?:VmRSS|RssAnon):\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            samples += [[int(each) >> 10 for each in found]] * bool(found)
            time.sleep(0.01)
    assert process.returncode == 0
    resident, own = np.transpose(samples)
    return np.array([own.max(), np.percentile(resident, 90)])


@pytest.mark.slow
def test_a_key_may_have_more_rows_than_memory_holds(write, tmp_path):
    job, peaks = write(SKEWED, "job.py"), []
    for name, count in (("warm", 1_000_000), ("small", 1_000_000), ("large", 8_000_000)):
        pq.write_table(skewed(count), tmp_path / "in.parquet", row_group_size=100_000)
        flags = ["--device", "cpu", "-Dhadoop_gpu.memory.bytes=64m"]
        peaks.append(held_megabytes("run", job, tmp_path / "in.parquet", "-o", tmp_path / name, *flags))
    check_steps(pyarrow.csv.read_csv(tmp_path / "large/part-00000.csv"), 8_000_000)
    assert (peaks[2] < peaks[1] + 150).all(), peaks


def test_a_very_large_output_of_one_key_goes_through_a_file(monkeypatch):
    def many(key, rows, out):
        for number in range(100_000 if key.k == 1 else 1):
            out.emit(n=number, w=(rows[0].w or "") + "!", big=(key.k or 0) ** 20 % 7)

    monkeypatch.setattr("hadoop_gpu.operators.compiled_mapper._LEAST_ON_DISK", 0)
    with hg.Dataset(
        pa.Table.from_pylist(ROWS), device="cpu", settings=settings_of(memory_bytes=1 << 20)
    ) as data:
        assert data.map(job_of(many)).to_arrow().to_pylist() == by_python(many)


def reduces(key, rows, out):
    out.emit(k=key.k)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: hg.reducer(lambda key, rows: None), "a reducer takes (key, rows, out)"),
        (lambda: hg.reducer(lambda key, rows, out: len(rows)), "what a reducer returns is dropped"),
        (lambda: job_of(reduces, key=None, sort=None), "needs a key, or else a sort"),
        (lambda: job_of(reduces, combine={"n": "sum"}), "goes with neither sort nor reduce"),
        (lambda: job_of(reduces, key=int, value=int), "are for named fields"),
        (lambda: job_of(reduces, sort="time"), "emits no field 'time'"),
        (lambda: job_of(lambda key, rows, out: out.emit(n=key.n)), "the key has no column 'n'"),
        (lambda: job_of(lambda key, rows, out: out.emit(n=rows.n)), "have no `n`; loop over them"),
        (lambda: hg.mapper(input=hg.Table(), key="k", reduce=reduces)(each_row), "needs @hg.reducer"),
    ],
)
def test_mistakes_are_named(declare, message):
    with pytest.raises(hg.Error, match=re.escape(message)):
        hg.try_job(declare(), ROWS)
