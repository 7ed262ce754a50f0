"""Real Hadoop Pipes under LocalJobRunner: hand-written commands as docs/clusters.md gives them, and `--on pipes`."""

import bz2
import os
import subprocess
import sys

import pytest
from submitting import LENGTHS, ROWS, make_points
from support import cli, read_parts

from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.runners.submit.bundle import INPUT_FORMAT_JAR

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]
TOKEN = b"HDTS\0\1\10JobToken\0\6secret\15mapreduce.job\0\0"
ROUTES = {
    "directly": [],
    "as lines": ["-inputformat", "org.apache.hadoop.mapred.TextInputFormat"],
    "as blocks": ["-inputformat", "hadoop_gpu.BlockInputFormat"],
}


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    return make_points(tmp_path_factory.mktemp("pipes"))


def kmeans_program(folder):
    program = folder / "kmeans.sh"
    program.write_text("#!/bin/bash\nexec hadoop-gpu pipes kmeans\n")
    program.chmod(0o755)
    return program


def mapred_pipes(folder, program, source, settings, more=()):
    (folder / "token").write_bytes(TOKEN)
    settings = settings | {
        "mapreduce.pipes.isjavarecordwriter": "true",
        "mapreduce.pipes.executable.interpretor": program,
        "mapreduce.job.credentials.binary": folder / "token",
        "hadoop_gpu.device": "cpu",
    }
    words = ["-libjars", INPUT_FORMAT_JAR, *(f"-D{name}={value}" for name, value in settings.items())]
    words += ["-input", str(source), "-output", "out", "-program", str(program), *more]
    env = {
        "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"],
        "HADOOP_CLIENT_OPTS": f"-Dyarn.app.container.log.dir={folder}",
        "LC_ALL": "C.UTF-8",
    }
    command = find_hadoop().command("mapred", "pipes", *words)
    log = subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=200
    ).stderr
    assert "completed successfully" in log, log[-3000:]
    return log


@pytest.mark.parametrize("route", ROUTES)
def test_a_hand_written_command_on_each_route(points, tmp_path, route):
    settings = {"hadoop_gpu.param.centers": points.centers, "fs.local.block.size": 120_000}
    log = mapred_pipes(tmp_path, kmeans_program(tmp_path), points.folder, settings, ROUTES[route])
    assert read_parts(tmp_path / "out") == points.expected
    assert f"records on cpu={ROWS}" in log and f"splits read {route}=4" in log


def test_the_job_file_is_the_program(write, tmp_path):
    log = mapred_pipes(tmp_path, LENGTHS, write("a\n\nbb\nc\n"), {"fs.local.block.size": 4})
    assert read_parts(tmp_path / "out") == {"part-00000": b"0\t1\n1\t2\n2\t1\n"}
    assert "empty lines=1" in log


def test_a_reducer_may_get_no_keys(write, tmp_path):
    flags = ["-o", tmp_path / "out", "--on", "pipes", "--reducers", 2, "--device", "cpu"]
    cli("run", "wordcount", write("a a\n"), *flags)
    assert sorted(read_parts(tmp_path / "out").values()) == [b"", b"a\t2\n"]


def test_on_pipes_needs_no_cluster(device, points, tmp_path):
    points.run(points.folder, tmp_path / "out", "--on", "pipes", "--device", device)
    assert read_parts(tmp_path / "out") == points.expected


@pytest.mark.parametrize("route", ROUTES)
def test_a_bzip2_file_cut_into_splits_loses_and_repeats_nothing(points, write, tmp_path, route):
    (plain,) = points.folder.glob("*.csv")
    points.run(plain, tmp_path / "local", "--device", "cpu")
    source = write(bz2.compress(plain.read_bytes(), compresslevel=1), "points.csv.bz2")
    settings = {
        "hadoop_gpu.param.centers": points.centers,
        "fs.local.block.size": os.path.getsize(source) // 3,
    }
    log = mapred_pipes(tmp_path, kmeans_program(tmp_path), source, settings, ROUTES[route])
    assert "number of splits:3" in log
    assert read_parts(tmp_path / "out") == read_parts(tmp_path / "local")
