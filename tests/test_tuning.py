"""`tune` and `--tune`, with real calibrations."""

import gzip
import io
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hadoop_gpu.jobs.wordcount import wordcount
from support import as_csv, cli, dataset, read_model, read_parts

import hadoop_gpu as hg
from hadoop_gpu.tuning.sample import write_sample

POINTS = np.random.default_rng(41).normal(size=(20_000, 3)).round(4)
TABLE = f"A title\n\nx,y,z\n{as_csv(POINTS)}"
TEXT = b"".join(
    b"w%d x%d\n" % tuple(pair) for pair in np.random.default_rng(42).integers(0, 3000, (200_000, 2))
)


@hg.batch_mapper(input=hg.Rows(), key=int, value=list[float], order="input")
def copy(rows, out):
    out.emit(np.zeros(len(rows), int), rows)


@hg.mapper(input=hg.Table())
def named(row, out):
    out.emit(x=row.x, z=row.z, day=row.day)


def sampled(path, job, folder, size):
    data = dataset(path, "cpu")
    return write_sample(data._runner, data._prepare(job, {}), folder, size)


def stored(save):
    save(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "t.csv": TABLE.encode(),
    "t.csv.gz": gzip.compress(TABLE.encode()),
    "wide.csv": TABLE.encode("utf-16"),
    "t.npy": stored(lambda file: np.save(file, POINTS)),
    "f.npy": stored(lambda file: np.save(file, np.asfortranarray(POINTS))),
    "t.parquet": stored(lambda file: pq.write_table(pa.table(dict(zip("xyz", POINTS.T, strict=True))), file)),
}


@pytest.mark.parametrize("name", FILES)
def test_a_sample_is_the_top_of_the_input_in_its_own_format(name, write, tmp_path):
    small, parts = sampled(write(FILES[name], name), copy, f"file:{tmp_path}", 80_000)
    few, *more = (dataset(part.urls, "cpu").run(copy).values for part in (small, *parts))
    assert few.tolist() == POINTS[: len(few)].tolist() and 3 < len(more[0]) / len(few) < 5
    assert np.concatenate(more).tolist() == POINTS[: sum(map(len, more))].tolist() and len(more) == 4
    assert (
        parts[0].urls[0].endswith(".gz") == name.endswith(".gz")
        and sum(part.size for part in parts) < 200_000
    )


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "groups.parquet"])
def test_a_sample_of_a_table_keeps_its_header_and_its_partition_folders(name, write, tmp_path):
    table = pa.table(dict(zip("xyz", POINTS.T, strict=True)))
    content = FILES.get(name) or stored(lambda file: pq.write_table(table, file, 100))
    (tmp_path / "in").mkdir()
    write(content, f"in/day=7/{name}")
    _, parts = sampled(tmp_path / "in", named, f"file:{tmp_path}", 80_000)
    found = [dataset(part.urls, "cpu").run(named).columns for part in parts]
    assert len(found) == 4 and all(set(each["day"]) == {7} for each in found)
    column = np.concatenate([each["z"] for each in found])
    assert len(column) > 2000 and column.tolist() == POINTS[: len(column), 2].tolist()


@pytest.mark.slow
def test_a_job_with_a_lookup_and_a_compiled_reducer_is_tuned_on_parquet(write, tmp_path):
    job = """if True:
        import hadoop_gpu as hg

        @hg.reducer
        def first(key, rows, out):
            out.emit(name=key.name, x=rows[0].x)

        @hg.mapper(input=hg.Table(), key=["name"], sort=["x"], reduce=first)
        def job(row, out, names=hg.Lookup("sign")):
            out.emit(name=names[int(row.y > 0)].name, x=row.x)
    """
    names = write("sign,name\n0,low\n1,high\n", "names.csv")
    words = [write(job, "job.py"), write(FILES["t.parquet"], "t.parquet"), "--param", f"names={names}"]
    answer = json.loads(cli("tune", *words, "--device", "cpu", "--json").stdout)
    assert answer["phases_s"]["sort"] > 0 and answer["phases_s"]["reduce"] > 0
    done = cli("run", *words, "--device", "cpu", "--tune", "-o", tmp_path / "out")
    assert "Using a calibration" in done.stderr
    lowest = {name: POINTS[(POINTS[:, 1] > 0) == sign, 0].min() for sign, name in enumerate(["low", "high"])}
    (part,) = read_parts(tmp_path / "out").values()
    assert part.decode().split() == ["name,x", *(f"{name},{lowest[name]}" for name in sorted(lowest))]


def test_small_files_are_their_own_sample(write, tmp_path):
    paths = [write("a\n" * 50, f"in/{number:02}") for number in range(40)]
    small, parts = sampled(tmp_path / "in", wordcount, "unused:", 1600)
    assert [url.rpartition("/")[2] for part in parts for url in part.urls] == [
        path[-2:] for path in paths[:16]
    ]
    assert small.size == 100


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["wordcount", "empty"], "holds no records"),
        (["wordcount", "text", "-k", "3"], "-k is for the job kmeans"),
        (["wordcount", "text", "--device", "python"], "cannot be tuned"),
        (["kmeans", "text"], "centers"),
        (["grep", "text", "--param", "pattern=1", "--reducers", "2"], "can have no reducers"),
        (["histogram", "bad", "--device", "cpu"], "failed on a sample of the input: bad record"),
        (["wordcount", "text", "--what-if", "racks=1"], "names among nodes"),
    ],
)
def test_what_cannot_be_tuned_is_refused(words, message, write, tmp_path):
    write("", "empty"), write("1,2\n", "text"), write("1\n2\nnan\n" * 99, "bad")
    assert message in cli("tune", *words, cwd=tmp_path, check=False).stderr


@pytest.mark.slow
def test_kmeans_tunes_itself_here_and_gives_the_same_model(device, write, tmp_path):
    path, flags = write(TABLE), ["-k", 4, *["--device", "cpu"] * (device == "cpu")]
    log = cli("kmeans", path, "-o", tmp_path / "tuned", "--tune", "--profile", *flags).stderr
    assert "s a pass, against" in log and "Bottleneck" in log and ("device=cpu" in log) == (device == "cpu")
    cli("kmeans", path, "-o", tmp_path / "plain", *flags)
    assert read_model(tmp_path / "tuned")[0].tolist() == read_model(tmp_path / "plain")[0].tolist()
    done = cli("tune", "kmeans", path, "--json", *flags)
    assert "Using a calibration" in done.stderr
    assert ("at best" if device == "gpu" else "No GPU was measured") in json.loads(done.stdout)["gpu"]


@pytest.mark.slow
@pytest.mark.hadoop
def test_under_hadoop_the_settings_run_and_nothing_is_left(write, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    words = ["wordcount", write(TEXT, "a b"), "--on", "streaming", "--device", "cpu"]
    env = {"TMPDIR": str(scratch)}
    answer = json.loads(cli("tune", *words, "--json", env=env).stdout)
    assert 0 < answer["predicted_s"] <= answer["default_predicted_s"] and not answer["what_if"]
    assert sum(answer["phases_s"].values()) == pytest.approx(answer["predicted_s"], abs=0.02)
    done = cli("run", *words, "-o", tmp_path / "out", "--tune", "--reducers", 2, env=env)
    assert "Using a calibration" in done.stderr and "-D mapreduce.job.reduces=2" in done.stderr
    parts = read_parts(tmp_path / "out")
    counts = dict(line.split(b"\t") for part in parts.values() for line in part.splitlines())
    assert len(parts) == 2 and counts == {word: b"%d" % n for word, n in Counter(TEXT.split()).items()}
    many = json.loads(
        cli("tune", *words, "--json", "--what-if", "nodes=100,gpus=4,input=100t", env=env).stdout
    )
    assert many["what_if"] and int(many["settings"]["hadoop_gpu.split.bytes"]) <= 64 << 30
    assert not list(scratch.glob("hadoop-gpu-*"))
