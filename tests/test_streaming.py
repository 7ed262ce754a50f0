"""Real Hadoop Streaming under LocalJobRunner: hand-written commands, and `--on streaming`."""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
from hadoop_gpu.jobs.histogram import histogram
from support import COMMAND, JOBS, as_csv, cli, read_parts

import hadoop_gpu as hg
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.runners.submit.bundle import INPUT_FORMAT_JAR

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]
LENGTHS = JOBS / "line_lengths.py"
FORMATS = {"lines": None, "blocks": "hadoop_gpu.BlockInputFormat", "direct": "hadoop_gpu.DirectInputFormat"}


def hadoop_jar(tmp_path, source, mapper, reducer, settings, route="lines", more=(), check=True):
    hadoop = find_hadoop()
    words = [f"-D{name}={value}" for name, value in settings.items()]
    words += ["-libjars", INPUT_FORMAT_JAR, "-inputformat", FORMATS[route]] if FORMATS[route] else []
    words += [
        "-input",
        source,
        "-output",
        str(tmp_path / "out"),
        "-mapper",
        mapper,
        "-reducer",
        reducer,
        *more,
    ]
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        hadoop.command("hadoop", "jar", hadoop.streaming_jar, *words),
        cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True,
    )  # fmt: skip
    assert (done.returncode == 0) == check, done.stderr[-4000:]
    return done.stderr


def task(*words):
    return " ".join(map(str, [*COMMAND, *words]))


@pytest.fixture
def table(write):
    """A table with a header, centres for it, and what one local pass makes of them."""
    points = np.random.default_rng(16).normal(size=(3000, 3))
    return write("\ufeffx,y,z\r\n" + as_csv(points).replace("\n", "\r\n")), write(
        as_csv(points[:12]), "centers.csv"
    )


@pytest.mark.parametrize("route", FORMATS)
def test_a_hand_written_command_on_each_route(device, table, tmp_path, route):
    path, centers = table
    cli(
        "run",
        "kmeans",
        path,
        "-o",
        tmp_path / "local",
        "--param",
        f"centers={centers}",
        "--reducers",
        2,
        "--device",
        "cpu",
    )
    settings = {
        "fs.local.block.size": os.path.getsize(path) // 3,
        "mapreduce.job.reduces": 2,
        "hadoop_gpu.param.centers": centers,
        "hadoop_gpu.device": device,
    }
    log = hadoop_jar(tmp_path, path, task("map", "kmeans"), task("reduce", "kmeans"), settings, route)
    assert read_parts(tmp_path / "out") == read_parts(tmp_path / "local")
    assert f"records on {device}=3000" in log
    assert f"splits read {'directly' if route == 'direct' else 'as ' + route}=3" in log


def test_the_job_file_is_mapper_combiner_and_reducer(device, write, tmp_path):
    mapper, reducer = f"{LENGTHS} map --device {device}", f"{LENGTHS} reduce"
    log = hadoop_jar(
        tmp_path,
        write("a\n\nbb\nc\n"),
        mapper,
        reducer,
        {"fs.local.block.size": 4},
        more=["-combiner", reducer],
    )
    assert read_parts(tmp_path / "out") == {"part-00000": b"0\t1\n1\t2\n2\t1\n"}
    assert "empty lines=1" in log


@pytest.mark.parametrize("route", FORMATS)
def test_a_bad_record_is_named_on_each_route(write, tmp_path, route):
    path = write("x,y\n" + "1,2\n" * 100 + "3,NA\n", "odd name.csv")
    flags = [
        "--on",
        "streaming",
        "--route",
        route,
        "--split-size",
        300,
        "--param",
        "centers=" + write("0,0\n"),
    ]
    done = cli("run", "kmeans", path, "-o", tmp_path / "out", *flags, check=False)
    assert (
        f"bad record in {path} at byte 404: column y holds 'NA', not a finite number: '3,NA'" in done.stderr
    )
    assert "java" not in done.stderr.lower()
    assert not (tmp_path / "out/_SUCCESS").exists()


def test_skipped_records_are_counted_through_hadoop(device, write, tmp_path):
    flags = [
        "--on",
        "streaming",
        "--device",
        device,
        "--on-bad-record",
        "skip",
        "--param",
        "centers=" + write("0,0\n", "c"),
    ]
    done = cli("run", "kmeans", write("0,0\nnan,2\n10,10\n"), "-o", tmp_path / "out", *flags)
    assert read_parts(tmp_path / "out") == {"part-00000": b"0\t2.0,200.0,10.0,10.0\n"}
    assert "Used 2 records and skipped 1" in done.stderr


def test_a_dry_run_prints_a_command_that_works(write, tmp_path):
    done = cli(
        "run",
        LENGTHS,
        write("ab\n"),
        "-o",
        tmp_path / "out",
        "--on",
        "streaming",
        "--dry-run",
        "-D",
        "a.b=c d",
    )
    command = done.stdout.decode()
    assert {"jar", "-mapper", "a.b=c d"} <= set(shlex.split(command))
    assert not (tmp_path / "out").exists()
    subprocess.run(command, shell=True, check=True, capture_output=True)
    subprocess.run(["rm", "-r", shlex.split(command)[1].rpartition("/")[0]], check=True)
    assert read_parts(tmp_path / "out") == {"part-00000": b"2\t1\n"}


def test_results_come_back_whatever_the_settings_for_output(write):
    settings = {"mapreduce.output.fileoutputformat.compress": True, "mapreduce.job.reduces": 0}
    settings["mapreduce.output.textoutputformat.separator"] = ","
    path, options = write("1\n1\n1\n5\n"), {"on": "streaming", "device": "cpu"}
    with hg.Dataset(path, settings=settings | {"hadoop_gpu.split.bytes": 3}, **options) as data:
        result = data.run(histogram)
    assert (result.keys.tolist(), result.values.tolist()) == ([1, 5], [3, 1])
    assert hg.KMeans(1, init=[[0]], max_iter=0, settings=settings, **options).fit(path).inertia_ == 28
