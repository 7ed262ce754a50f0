"""Jobs on typed tables under real Hadoop, which must write what a local run writes."""

import subprocess

import pytest
from support import JOBS, cli
from typed_tables import DECIMALS, random_rows, run, save

import hadoop_gpu as hg
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.task.job_files import load_job

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]
JOB = JOBS / "typed_summary.py"


def files_in(folder):
    assert (folder / "_SUCCESS").exists()
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("part-*")}


@pytest.mark.parametrize(
    ("on", "flags"),
    [("streaming", ["--partition-by", "word"]), ("pipes", ["--format", "parquet", "--route", "blocks"])],
)
def test_the_output_is_a_local_runs(on, flags, device, tmp_path):
    """On the blocks route, the line breaks inside quotes make the job start again."""
    suffixes = ["csv", "jsonl"] + ["parquet", "orc"] * ("blocks" not in flags)
    for number, suffix in enumerate(suffixes):
        (folder := tmp_path / f"in/year={2020 + number}").mkdir(parents=True)
        rows = [row for row in random_rows(number, 300) if row["word"] not in ("\x01", "")]
        save(rows, folder / f"t.{suffix}")
    words = ["run", JOB, tmp_path / "in", "--schema", DECIMALS, "--reducers", 2, "--device", device, *flags]
    words += ["--param", "since=1930-01-01", "--param", "without=é", "--split-size", 20_000]
    cli(*(word for word in words if word not in ("--route", "blocks")), "-o", tmp_path / "local")
    cli(*words, "-o", tmp_path / "out", "--on", on)
    assert files_in(tmp_path / "out") == files_in(tmp_path / "local") != {}


def test_a_task_that_meets_a_fraction_has_the_job_start_again(write, device):
    rows = [f"{number},x\n" for number in range(60_000)]
    rows[5000] = "0.5,x\n"
    job = load_job(f"{JOBS / 'typed_total.py'}")
    with hg.Dataset(write("n,m\n" + "".join(rows)), on="streaming", device=device) as data:
        assert data.run(job).columns["n"].tolist() == [sum(range(60_000)) - 5000 + 0.5]


@pytest.mark.parametrize("kind", ["NONE", "RECORD", "BLOCK"])
def test_hadoops_own_sequence_files(kind, write, tmp_path):
    hadoop, lines = find_hadoop(), [f"k{number}\t{number}\t{'é' * (number % 90)}" for number in range(3000)]
    settings = {"compress": str(kind != "NONE").lower(), "compress.type": kind}
    words = [f"-Dmapreduce.output.fileoutputformat.{name}={value}" for name, value in settings.items()]
    words += [
        "-input",
        write("\n".join(lines)),
        "-output",
        str(tmp_path / "seq"),
        "-mapper",
        "cat",
        "-reducer",
        "NONE",
    ]
    words += ["-outputformat", "org.apache.hadoop.mapred.SequenceFileOutputFormat"]
    subprocess.run(
        hadoop.command("hadoop", "jar", hadoop.streaming_jar, *words), check=True, capture_output=True
    )
    job, schema = load_job(f"{JOBS / 'typed_total.py'}"), "k string, n bigint, m string"
    assert run(job, tmp_path / "seq", schema=schema) == [{"n": sum(range(3000))}]
    part = tmp_path / "seq/part-00000"
    if kind == "BLOCK":
        with hg.Dataset(part, on="pipes", device="cpu", settings={"hadoop_gpu.schema": schema}) as data:
            assert data.run(job).records == 3000
    part.write_bytes(part.read_bytes()[:-5])
    with pytest.raises(hg.Error, match="SequenceFile that is damaged or cut off"):
        run(job, part, schema=schema)
