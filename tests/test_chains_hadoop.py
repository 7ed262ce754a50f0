"""Chains, reducers and lookups under real Hadoop."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import chains
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chains import Tables, in_any_order, random_chain, settings_of, tuples
from submitting import names_in, upload
from test_chains import products, written
from test_compiled_reducers import ROWS, by_python, job_of, long_hash
from test_lookups import rare_words
from typed_tables import read_csv

import hadoop_gpu as hg
from hadoop_gpu.storage.configuration import login_name

pytest_plugins = ["cluster_fixtures"]
pytestmark = [pytest.mark.hadoop, pytest.mark.slow]
SHUFFLED = {"broadcast_bytes": 0, "split_bytes": 20_000, "reducers": 2}


def opened(inputs, on, device, **settings):
    return hg.Dataset(inputs, on=on, device=device, settings=settings_of(**settings))


def left_behind(data):
    return [path.name for path in Path(data._runner._staging.local).rglob("part-*")]


@pytest.mark.parametrize(("on", "way"), [("streaming", SHUFFLED), ("pipes", {})])
def test_a_chain_gives_duckdbs_rows_in_few_jobs(on, way, device, tmp_path):
    tables = Tables(tmp_path, 3)
    with (
        opened(tables.paths[0], on, device, **way) as left,
        opened(tables.paths[1], on, device, **way) as right,
    ):
        merged = left.map(chains.thinned).join(right, ["k", "w"], "left").map(chains.merged)
        chain = (
            merged.map(chains.totals)
            .map(chains.thinned, every=2)
            .sort("-x", "k", "w", limit=None if way else 20)
        )
        rows = written(chain, tmp_path / "out")
        assert len(left._runner.profiles()) == chain.explain().count("a Hadoop job") == (3 if way else 2)
        assert not left_behind(left)
    query = """
        select t.k, t.w, sum(coalesce(o.other, t.x)) x, sum((t.id + coalesce(o.id, 0)) % 1000)::bigint total
        from one t left join other o using (k, w) where t.id % 3 != 0 group by all
        having total % 2 order by x desc, 1, 2
    """
    assert rows == tables.answer(query)[: None if way else 20]


@pytest.mark.site
@pytest.mark.parametrize("seed", range(12))
def test_random_chains(seed, tmp_path):
    tables, on, way = Tables(tmp_path, seed), ["streaming", "pipes"][seed % 2], [{}, SHUFFLED][seed // 2 % 2]
    with (
        opened(tables.paths[0], on, "cpu", **way) as left,
        opened(tables.paths[1], on, "cpu", **way) as right,
    ):
        chain, query, is_sorted = random_chain(seed, left, right)
        rows, expected = written(chain, tmp_path / "out"), tables.answer(query)
    assert (rows == expected) if is_sorted else (in_any_order(rows) == in_any_order(expected))


def test_one_task_reads_both_sides_each_in_its_own_way(write, device):
    """The second side's sampled types prove wrong, so the job starts again."""
    numbers = [f"{number};{number}\n" for number in range(60_000)]
    numbers[5000] = "5000;0.5\n"
    left = opened(write("k,b\n1,2\n5000,2\n"), "pipes", device, broadcast_bytes=0, delimiter=",")
    right = opened(write("k;a\n" + "".join(numbers), "right.csv"), "pipes", device)
    result = left.join(right, "k").run(products)
    assert (result.columns["product"].tolist(), result.records) == ([3.0], 60_002)


@pytest.mark.parametrize("on", ["streaming", "pipes"])
def test_a_reducer_that_gets_no_rows_still_gives_its_own(on, write, device, tmp_path):
    with opened(write("k,w,x,id\n1,a,0.5,3\n"), on, device) as data:
        data.map(chains.thinned).map(counting).map(echo).write(tmp_path / "out")
    assert read_csv(tmp_path / "out/part-00000.csv") == [["n"], ["0"]]


@pytest.mark.site
@pytest.mark.parametrize("on", ["streaming", "pipes"])
def test_stages_that_give_no_rows(on, write):
    with opened(write("k,w,x,id\n1,a,0.5,3\n"), on, "cpu", broadcast_bytes=0) as data:
        nothing = data.map(chains.thinned).map(chains.totals)
        counted = nothing.join(nothing, "k").join(data, "k", suffix="2").map(counting).map(echo)
        assert tuples(counted.to_arrow()) == [(0,)]


@hg.mapper(input=hg.Table(), combine={"n": "size"})
def counting(row, out):
    out.emit(n=1)


@hg.mapper(input=hg.Table())
def echo(row, out):
    out.emit(n=row.n)


ON_YARN = """
import sys
import hadoop_gpu as hg

@hg.mapper(input=hg.Table())
def named(row, out, words=hg.Lookup("k"), file=hg.FileName()):
    out.emit(k=row.k, word=words[row.k].word, file=file)

local, remote, output = sys.argv[1:]
options = {"on": "streaming", "device": "cpu", "settings": {"hadoop_gpu.broadcast.bytes": 0}}
with hg.Dataset(local, **options) as left, hg.Dataset(remote, **options) as right:
    left.map(named, words=remote).join(right, "k").sort("-k").write(output)
"""


@pytest.mark.site
@pytest.mark.cluster
def test_a_script_joins_a_local_file_with_one_on_hdfs(cluster, write, tmp_path):
    remote, local = (
        upload(cluster, Path(write("k,word\n1,one\n2,two\n", "remote/words.csv")).parent),
        write("k\n1\n2\n"),
    )
    words = [sys.executable, write(ON_YARN, "script.py"), local, remote, str(tmp_path / "out")]
    subprocess.run(words, env=os.environ | cluster.env, check=True)
    assert read_csv(tmp_path / "out/part-00000.csv")[1:] == [
        ["2", "two", local, "two"],
        ["1", "one", local, "one"],
    ]
    assert not names_in(f"{cluster.hdfs_url}/user/{login_name()}/.hadoop-gpu")


def test_a_reducer_has_the_interpreter_in_a_task(device):
    with opened(pa.Table.from_pylist(ROWS), "streaming", device, split_bytes=2000) as data:
        result = data.run(job_of(long_hash))
    assert (
        result.columns["n"].tolist() == [row["n"] for row in by_python(long_hash)] and result.interpreted == 1
    )


@pytest.mark.parametrize(("on", "route"), [("streaming", "lines"), ("pipes", "direct")])
def test_a_task_has_global_sets_and_the_name_of_each_file(on, route, write, device):
    with opened([write("the end of it\n", "a.txt"), write("it\n", "b.txt")], on, device, route=route) as data:
        assert data.run(rare_words).keys.tolist() == [b"a.txt end", b"a.txt it", b"b.txt it"]


def test_a_lookup_travels_with_the_job(device, tmp_path):
    tables = Tables(tmp_path, 4)
    pq.write_table(
        tables.sql.sql("select k, w, max(x) x from one group by all").to_arrow_table(), tmp_path / "best"
    )
    chain = [
        opened(tables.paths[0], on, device).map(chains.looked_up, best=tmp_path / "best")
        for on in ("local", "streaming")
    ]
    assert tuples(chain[0].to_arrow()) == tuples(chain[1].to_arrow()) != tables.answer("from one")


SCRIPT = """
import pathlib, signal, sys, time
import hadoop_gpu as hg

@hg.batch_mapper(input=hg.Table(), key=int, value=None)
def stuck(batch, out):
    pathlib.Path(folder, "reached").touch()
    time.sleep(120)

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell ignores it for a job in the background.
folder = sys.argv[1]
data = hg.Dataset(sys.argv[2], on="streaming", device="cpu")
try:
    data.sort("k").map(stuck).write(folder + "/out")
finally:
    print(list(pathlib.Path(data._runner._staging.local).rglob("part-*")))
"""


def test_an_interrupt_leaves_no_rows_between_stages(write, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    words = [sys.executable, write(SCRIPT, "script.py"), str(tmp_path), write("k\n2\n1\n")]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(scratch)}) as script:
        while not (tmp_path / "reached").exists() and script.poll() is None:
            time.sleep(0.1)
        assert list(scratch.rglob("part-*.parquet"))
        script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=60)[0] == b"[]\n"
    assert not (tmp_path / "out").exists() and not list(scratch.glob("hadoop-gpu-*"))
