"""Every format is read and written where only Java reaches, and gives what a local run on local files gives."""

import base64
import bz2
import functools
import gzip
import random
import subprocess
import time
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import status_of
from storage_fixtures import HADOOP, S3, VIEWFS, Store
from support import COMMAND, JOBS, as_csv, cli
from typed_tables import DECIMALS, random_rows, save

import hadoop_gpu as hg
from hadoop_gpu.storage import load_configuration
from hadoop_gpu.storage.compression import compress
from hadoop_gpu.task.job_files import load_job

pytest_plugins = ["cluster_fixtures", "storage_fixtures"]
SITE = pytest.mark.site
PARQUET = ["--format", "parquet", "--partition-by", "year"]
TEXT_OUTPUTS = {
    "local": ["--format", "tsv", "--compress", "gzip"],
    "streaming": ["--format", "jsonl", "--compress", "zstd"],
    "pipes": ["--format", "csv", "--compress", "snappy"],
}
HOSTS = ("local", "streaming", "pipes")
CLASS_PATH = "mapreduce.application.classpath"


def cases(*in_ci):
    """Each store and host. Only ViewFS on the hosts that are named is quick enough for CI."""
    marks = {("viewfs", on): HADOOP for on in in_ci}
    every = [pytest.param(*case, marks=marks.get(case, SITE)) for case in product(("viewfs", "s3"), HOSTS)]
    return pytest.mark.parametrize(("store", "on"), every, indirect=["store"])


def local_contents(folder):
    return Store("file:/", {}, {}).contents(f"file:{folder}")


def make_tables(folder, split="20k"):
    for number, suffix in enumerate(["csv", "jsonl", "parquet", "orc", "avro", "csv.gz", "jsonl.zst"]):
        (inner := folder / f"year={2020 + number}").mkdir(parents=True)
        rows = [row for row in random_rows(number, 300) if row["word"] not in ("\x01", "")]
        plain = save(rows, inner / f"t é.{suffix.partition('.')[0]}")
        plain.rename(packed := inner / f"t é.{suffix}").write_bytes(
            compress(packed.name, packed.read_bytes())
        )
    return ["run", JOBS / "typed_summary.py", "--schema", DECIMALS, "--reducers", 2, "--split-size", split]


@cases("local")
@pytest.mark.parametrize("output", ["parquet", pytest.param("text", marks=SITE)])
def test_typed_tables(store, on, output, tmp_path):
    words = [*make_tables(tmp_path / "data/in"), *(PARQUET if output == "parquet" else TEXT_OUTPUTS[on])]
    store.put(tmp_path / "data")
    assert status_of(*words[:2], tmp_path / "data/in", *words[2:], "-o", tmp_path / "expected") == 0
    places = [f"{store.root}/in", "-o", f"{store.root}/out", "--on", on, *store.flags]
    assert status_of(*words[:2], *places, *words[2:]) == 0
    assert store.contents(f"{store.root}/out") == local_contents(tmp_path / "expected")


def make_points(folder):
    """`hadoop fs -text` would take the first two for a SequenceFile and for Avro."""
    folder.mkdir(parents=True)
    parts = np.random.default_rng(0).normal(size=(5, 500, 2))
    (folder / "a.csv").write_text("SEQN,y\n" + as_csv(parts[0]))
    (folder / "b.csv.bz2").write_bytes(bz2.compress(f"SEQN,y\n{as_csv(parts[1])}".encode()))
    np.save(folder / "c.npy", parts[2])
    np.save(folder / "d.npy", np.asfortranarray(parts[3]))
    pq.write_table(
        pa.table({"SEQN": parts[4, :, 0], "y": parts[4, :, 1]}), folder / "e.parquet", row_group_size=99
    )


@cases("local")
def test_k_means_and_its_saved_model(store, on, tmp_path):
    make_points(tmp_path / "data/in")
    (start := tmp_path / "start.csv").write_text("0,0\n1,1\n")
    store.put(tmp_path / "data")
    for root, flags in ((tmp_path / "data", []), (store.root, ["--on", on, *store.flags])):
        options = ["--columns", "SEQN,y", "--init", start, "--max-iter", 1]
        assert status_of("kmeans", f"{root}/in", "-o", f"{root}/model", *options, *flags) == 0
        assert status_of("label", f"{root}/model", f"{root}/in", "-o", f"{root}/labels", *flags) == 0
    model, labels = (store.contents(f"{store.root}/{name}") for name in ("model", "labels"))
    assert model["centers.csv"] == (tmp_path / "data/model/centers.csv").read_bytes()
    lines = b"".join(labels.values()).splitlines()
    assert (
        len(lines) == 2500
        and lines == b"".join(local_contents(tmp_path / "data/labels").values()).splitlines()
    )


@cases("pipes")
def test_text(store, on, tmp_path, capsys):
    (folder := tmp_path / "data/in").mkdir(parents=True)
    text = "".join(f"w{number % 97} é\n" for number in range(5000))
    (folder / "a [1],b").write_text(text)
    (folder / "b.gz").write_bytes(gzip.compress(text.encode()))
    (folder / "c").write_bytes(text.encode("utf-16"))
    store.put(tmp_path / "data")
    words = ["run", "wordcount", "--reducers", 2]
    assert status_of(*words[:2], folder, *words[2:], "-o", tmp_path / "expected") == 0
    places = [f"{store.root}/in", "-o", f"{store.root}/out", "--on", on, *store.flags]
    assert status_of(*words[:2], *places, *words[2:]) == 0
    assert store.contents(f"{store.root}/out") == local_contents(tmp_path / "expected")
    assert on == "local" or "splits read through Java: 3" in capsys.readouterr().err


@pytest.mark.parametrize("store", [VIEWFS, S3], indirect=True)
def test_a_dataset_sees_a_file_that_was_rewritten_at_once(store):
    def put(number):
        store.files.delete(url)
        with store.files.create(url) as file:
            file.write(b"n,m\n%d,x\n" % number)

    url, job = f"{store.root}/t.csv", load_job(str(JOBS / "typed_total.py"))
    put(0)
    with hg.Dataset(url, device="cpu", settings=store.settings) as data:
        for number in range(1, 4):
            before = store.files.stamps([url])
            put(number)
            assert store.files.stamps([url]) != before
            assert data.run(job).columns["n"].tolist() == [number]


def peak_megabytes(*words):
    """Runs `hadoop-gpu`, and returns the most that its own process held."""
    with subprocess.Popen([*COMMAND, *map(str, words)], stderr=subprocess.PIPE, text=True) as process:
        peak = 0
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
            time.sleep(0.05)
        assert process.returncode == 0, process.stderr.read()
    return peak >> 10


@SITE
@pytest.mark.parametrize("store", ["viewfs", "s3"], indirect=True)
@pytest.mark.timeout(1800)
def test_files_are_larger_than_the_memory_of_python_and_java(store, monkeypatch, request):
    """Every JVM has a small heap, and each file holds 1 GB."""
    request.addfinalizer(functools.partial(store.files.delete, store.root))
    lines = base64.encodebytes(random.Random(0).randbytes(57 * 100_000))
    copies = 10**9 // len(lines)
    for name, data in {"a": lines, "b.gz": gzip.compress(lines, 1)}.items():
        with store.files.create(f"{store.root}/in/{name}") as file:
            for _ in range(copies):
                file.write(data)
    numbers = pa.table({"n": np.random.default_rng(0).integers(1 << 30, size=1 << 20)})
    with (
        store.files.create(f"{store.root}/t.parquet") as file,
        pq.ParquetWriter(file, numbers.schema, compression="none", use_dictionary=False) as writer,
    ):
        for _ in range(120):
            writer.write_table(numbers)
    monkeypatch.setenv("HADOOP_CLIENT_OPTS", "-Xmx400m")
    settings = {"threads": 2, "memory.bytes": "128m", "resident.bytes": 0}
    flags = [
        "--device",
        "cpu",
        *(f"-Dhadoop_gpu.{name}={value}" for name, value in settings.items()),
        *store.flags,
    ]
    for on in HOSTS:
        copy, total = f"{store.root}/copy", f"{store.root}/total-{on}"
        grep = ["grep", f"{store.root}/in", "--param", "pattern=", "-o", copy]
        for words in (grep, [JOBS / "typed_total.py", f"{store.root}/t.parquet", "-o", total]):
            peak = peak_megabytes("run", *words, "--on", on, *flags)
            print(on, words[0], peak, "MB")
            assert peak < 800
        assert sum(entry.size for entry in store.files.list(copy)) == 2 * copies * len(lines)
        assert store.contents(total)["part-00000.csv"] == b"n\n%d\n" % (120 * numbers["n"].to_numpy().sum())
        store.files.delete(copy)


@SITE
@pytest.mark.parametrize("store", ["viewfs", "s3", "java"], indirect=True)
@pytest.mark.parametrize("on", ["streaming", "pipes"])
def test_typed_tables_on_yarn(store, cluster, on, tmp_path):
    """For "java", the tasks read WebHDFS under Kerberos, with nothing but the job's tokens."""
    words = [*make_tables(tmp_path / "data/in", "1m"), *PARQUET, "--device", "cpu"]
    store.put(tmp_path / "data")
    cli(*words[:2], tmp_path / "data/in", *words[2:], "-o", tmp_path / "expected")
    flags = ["--on", on, *store.flags]
    if jars := store.env.get("HADOOP_CLASSPATH"):
        for container in ("yarn.app.mapreduce.am", "mapreduce.map", "mapreduce.reduce"):
            flags.append(f"-D{container}.env.AWS_EC2_METADATA_DISABLED=true")
        usual = load_configuration(cluster.env["HADOOP_CONF_DIR"])[CLASS_PATH]
        flags.append(f"-D{CLASS_PATH}={usual},{jars.replace(':', ',')}")
    done = cli(*words[:2], f"{store.root}/in", *words[2:], "-o", f"{store.root}/out", *flags, env=cluster.env)
    assert store.contents(f"{store.root}/out") == local_contents(tmp_path / "expected")
    assert "splits read through Java" in done.stderr and "splits read directly" not in done.stderr
