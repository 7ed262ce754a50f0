"""What the InputFormats send for files that are not local."""

import base64
import gzip
import os
import random
import subprocess
import sys
import uuid

import pytest
from frames import JAR, PROGRAMS, content, of_kind, parse_frames, run_streaming

from hadoop_gpu.runners.site import open_site
from hadoop_gpu.storage import file_system

pytest_plugins = ["cluster_fixtures"]
pytestmark = [pytest.mark.cluster, pytest.mark.slow]

DATA = base64.encodebytes(random.Random(0).randbytes(450_000))
ONE_TASK = {"hadoop_gpu._task.bytes": "1g", "hadoop_gpu.block.bytes": "200k"}


@pytest.fixture(scope="module")
def folder(cluster):
    url = f"{cluster.hdfs_url}/{uuid.uuid4()}"
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cluster.env.items():
            patch.setenv(name, value)
        for name, data in {"a é,1": DATA, "b": b"second\n", "c.gz": gzip.compress(b"third\n")}.items():
            file_system(url, open_site()).write_bytes(f"{url}/{name}", data)
        yield url


def outline(frames):
    return [(frame.kind, frame.url.rpartition("/")[2]) for frame in frames]


def test_a_task_on_yarn_is_lent_the_file_systems_once(cluster, folder, tmp_path):
    urls = [folder, f"{folder.replace(cluster.hdfs_url, cluster.webhdfs_url)}/b"]
    env = {**os.environ, **cluster.env, "LC_ALL": "C.UTF-8"}
    result, tasks = run_streaming(env["HADOOP_HOME"], tmp_path, "DirectInputFormat", urls, ONE_TASK, env)
    assert result.returncode == 0, result.stderr
    (frames,) = tasks
    assert outline(frames) == [
        *[("files", "a é,1"), ("range", "a é,1"), ("range", "b"), ("range", "c.gz")],
        ("range", "b"),
    ]
    assert "Data-local map tasks=1" in result.stderr
    assert of_kind("range", frames)[0] == ("range", 0, len(DATA), f"{folder}/a é,1", b"")


def test_frames_travel_bare_through_pipes(cluster, folder, tmp_path):
    files, job = file_system(folder, open_site()), f"{folder}-job"
    with files.create(f"{job}/program") as program:
        program.write(f"#!/bin/bash\nexec {sys.executable} {PROGRAMS}/frame_pipes.py\n".encode())
    settings = ONE_TASK | {
        "test.frames": tmp_path,
        "mapreduce.pipes.isjavarecordwriter": "true",
        "mapreduce.map.maxattempts": 1,
    }
    command = ["mapred", "pipes", "-libjars", JAR, *(f"-D{name}={value}" for name, value in settings.items())]
    command += ["-input", folder, "-output", f"{job}/out", "-program", f"{job}/program", "-reduces", "0"]
    command += ["-inputformat", "hadoop_gpu.BlockInputFormat"]
    result = subprocess.run(
        command, env={**os.environ, **cluster.env}, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    frames = parse_frames((tmp_path / "0").read_bytes())
    assert outline(frames)[:2] == [("files", "a é,1"), ("head", "a é,1")]
    assert content(frames) == DATA + b"second\nthird\n"
    assert f"frames={len(frames)}" in result.stderr
    assert files.status(f"{job}/out/part-00000").size == len(b"key\tvalue\n")
