"""`--on streaming` and `--on pipes` on real HDFS and YARN with two nodes. Each job proves several things."""

import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from submitting import (
    AWKWARD,
    LENGTHS,
    ROWS,
    as_text,
    counters,
    fetch_parts,
    make_environment,
    make_points,
    names_in,
    new_url,
    upload,
    wait_for,
)
from support import COMMAND, JOBS, cli, read_model, read_parts

from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.storage.configuration import load_configuration, login_name
from hadoop_gpu.tuning.shape import ask_yarn

pytest_plugins = ["cluster_fixtures"]
pytestmark = [pytest.mark.hadoop, pytest.mark.cluster, pytest.mark.slow]

ON_CPU = ["--device", "cpu"]
TWO_SPLITS = ["--split-size", "120k"]
MAP_ONLY = ["--reducers", 0, *ON_CPU]
# Python's WebHDFS client has no Kerberos.
THROUGH_JAVA = {"splits read through Java": 4}
ONE_ATTEMPT = ["-Dmapreduce.map.maxattempts=1"]


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    return make_points(tmp_path_factory.mktemp("yarn"))


@pytest.fixture(scope="module")
def on_hdfs(cluster, points):
    return upload(cluster, points.folder)


@pytest.fixture(autouse=True)
def _nothing_is_left_behind(cluster, tmp_path_factory, monkeypatch):
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    yield
    assert not names_in(f"{cluster.hdfs_url}/user/{login_name()}/.hadoop-gpu")
    assert not list(temporary.glob("hadoop-gpu-*"))


@pytest.mark.parametrize(
    ("protocol", "route", "spelling", "splits"),
    [
        ("streaming", "direct", "webhdfs", THROUGH_JAVA),
        pytest.param("streaming", "blocks", "hdfs:///", {"splits read as blocks": 4}, marks=pytest.mark.site),
        pytest.param("streaming", "lines", "hdfs:///", {"splits read as lines": 4}, marks=pytest.mark.site),
        ("pipes", "direct", "hdfs:///", {"splits read directly": 4}),
        pytest.param("pipes", "blocks", "webhdfs", {"splits read as blocks": 4}, marks=pytest.mark.site),
        pytest.param("pipes", "lines", "hdfs:///", {"splits read as lines": 4}, marks=pytest.mark.site),
    ],
)
def test_every_route_gives_the_local_runners_bytes(
    cluster, points, on_hdfs, protocol, route, spelling, splits
):
    output = f"{new_url(cluster)} {AWKWARD if route == 'blocks' else AWKWARD.replace('${x}', '')}"
    root = cluster.webhdfs_url if spelling == "webhdfs" else "hdfs://"
    source, target = (url.replace(cluster.hdfs_url, root) for url in (on_hdfs, output))
    flags = ["--on", protocol, "--route", route, *TWO_SPLITS, *ON_CPU]
    done = points.run(source, target, *flags, env=cluster.env)
    assert fetch_parts(output) == points.expected
    assert counters(done) == {"records on cpu": ROWS, **splits}
    assert re.search(r"job_\d+_\d+: map 100% reduce 100%", done.stderr)


@pytest.mark.site
def test_kmeans_from_a_packed_environment_without_numba_or_an_hdfs_client(cluster, points, tmp_path):
    python = make_environment(tmp_path / "small", ["numpy", "llvmlite"])
    words = ["kmeans", points.folder, "--init", points.centers, "--max-iter", 1, *ON_CPU]
    cli(*words, "-o", tmp_path / "local")

    # The submitter borrows this Python's packages. Tasks get no variable of its, so they have only the archive.
    packages = sysconfig.get_path("purelib")
    start = f"import site; site.addsitedir({packages!r}); from hadoop_gpu.cli import main; main()"
    words += ["-o", tmp_path / "out", "--on", "pipes", "--env", "pack"]
    env = os.environ | cluster.env | {"PYTHONPATH": packages}
    done = subprocess.run([python, "-c", start, *map(str, words)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/centers.csv").read_bytes() == (tmp_path / "local/centers.csv").read_bytes()
    assert read_model(tmp_path / "out")[1] == read_model(tmp_path / "local")[1]
    assert counters(done)["splits read through Java"] == 3
    assert done.stderr.count("Packing ") == done.stderr.count("Copying the local input") == 1


def test_unchanged_scripts(cluster, write):
    mapper = write(
        "import sys\nSTOP = open('stop words').read().split()\nfor line in sys.stdin:\n"
        "    sys.stderr.write('reporter:counter:Own,lines,1\\n')\n"
        "    for word in line.split():\n        if word not in STOP:\n            print(word, 1, sep='\\t')\n",
        "mapper.py",
    )
    reducer = write('#!/bin/sh\nwhile read -r line; do echo "$line $1 $OWN"; done\n', "reducer.sh")
    source, output = write("the cat\r\nnaïve cat\nthe"), new_url(cluster)
    flags = [
        "--mapper",
        mapper,
        "--combine",
        "sum",
        "--reducer",
        f"{reducer} '$x y'",
        "--cmdenv",
        f"OWN={AWKWARD}",
    ]
    flags += ["--files", write("the\n", "stop.txt") + "#stop words", "--on", "streaming", *ON_CPU]
    done = cli("stream", source, "-o", output, *flags, env=cluster.env)
    assert fetch_parts(output) == {"part-00000": f"cat\t2 $x y {AWKWARD}\nnaïve\t1 $x y {AWKWARD}\n".encode()}
    assert "Compiled mapper.py" in done.stderr and "Own: lines: 3" in done.stderr


def test_parameters_helpers_and_settings_arrive_intact(cluster, write, tmp_path):
    output, side = tmp_path / f"out {AWKWARD}", write(AWKWARD, f"side {AWKWARD}")
    variables = "mapreduce_map_memory_mb mapreduce_job_name mapreduce_reduce_java_opts"
    flags = [f"--param=text={AWKWARD}", f"--param=side={side}", f"--param=variables={variables}"]
    flags += ["-Dmapreduce.map.memory.mb=1280", f"-Dmapreduce.job.name={AWKWARD}", "--on", "streaming"]
    source = write("a\n", f"in {AWKWARD}")
    cli("run", f"{JOBS}/observing.py:echo", source, "-o", output, *flags, *MAP_ONLY, env=cluster.env)
    (part,) = read_parts(output).values()
    assert as_text(part).split("|") == [AWKWARD, AWKWARD, "1280", AWKWARD, "-Xmx400m"]


def test_java_stands_in_where_python_has_no_client(cluster, points, on_hdfs):
    output = f"{new_url(cluster)} {AWKWARD}"
    flags = ["-Dhadoop_gpu.hdfs.client=java", "-Dmapreduce.framework.name=local", "--on", "streaming"]
    done = points.run(on_hdfs, output, *flags, *ON_CPU, env=cluster.env | {"LC_ALL": "C"})
    assert fetch_parts(output) == points.expected
    assert counters(done)["splits read through Java"] == 3


def test_a_job_file_is_a_pipes_program(cluster, write):
    source, output = upload(cluster, write("ab\n\nc\n" * 20_000)), new_url(cluster)
    settings = {"executable.interpretor": sys.executable, "isjavarecordwriter": "true"}
    command = ["mapred", "pipes", *(f"-Dmapreduce.pipes.{name}={value}" for name, value in settings.items())]
    command += ["-input", source, "-output", output, "-program", upload(cluster, LENGTHS)]
    done = subprocess.run(command, env=os.environ | cluster.env, capture_output=True, text=True)
    assert "splits read directly=2" in done.stderr and "empty lines=20000" in done.stderr, done.stderr
    assert fetch_parts(output) == {"part-00000": b"0\t20000\n1\t20000\n2\t20000\n"}


def test_a_hand_written_command_finds_the_toolkit(cluster, write):
    source, output = upload(cluster, write("b a b\n")), new_url(cluster)
    command = [
        "mapred",
        "streaming",
        "-Dmapreduce.job.maps=1",
        *ONE_ATTEMPT,
        "-input",
        source,
        "-output",
        output,
    ]
    command += ["-mapper", "hadoop-gpu map wordcount --device cpu", "-reducer", "NONE"]
    done = subprocess.run(command, env=os.environ | cluster.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert b"".join(fetch_parts(output).values()) == b"a\t1\nb\t2\n"


@pytest.mark.parametrize("protocol", [pytest.param("streaming", marks=pytest.mark.site), "pipes"])
def test_a_busy_task_outlives_the_timeout(cluster, write, tmp_path, protocol):
    flags = ["-Dmapreduce.task.timeout=10000", "-Dmapreduce.task.timeout.check-interval-ms=200", *MAP_ONLY]
    # The timeout also covers the start of the JVM and of Python, which takes seconds on a loaded machine.
    flags += ["--param=seconds=15"]
    job = f"{JOBS}/misbehaving.py:slow"
    cli("run", job, write("a\n"), "-o", tmp_path / "out", "--on", protocol, *flags, env=cluster.env)
    assert read_parts(tmp_path / "out") == {"part-00000": b"0\t1\n"}


def test_an_error_at_a_tasks_end_shows_the_users_traceback(cluster, write):
    output, job = new_url(cluster), JOBS / "misbehaving.py"
    flags = ["-o", output, "--on", "pipes", *MAP_ONLY, *ONE_ATTEMPT]
    done = cli("run", f"{job}:fails_last", write("a\n"), *flags, env=cluster.env, check=False)
    report = done.stderr[done.stderr.index("hadoop-gpu: ") :].splitlines()
    assert (
        report[0]
        == f"hadoop-gpu: a task failed on {socket.gethostname()}: Traceback (most recent call last):"
    )
    assert re.fullmatch(rf'  File "{re.escape(str(job))}", line \d+, in fails_last', report[1])
    assert report[2:] == [
        '    raise RuntimeError("the last batch broke")',
        "RuntimeError: the last batch broke",
    ]
    assert not names_in(output)


def test_a_bad_record_in_a_local_file_is_named_without_another_attempt(cluster, write, tmp_path):
    path, centers = write("x,y\n1,2\n3,NA\n", f"{AWKWARD}.csv"), write("0,0\n", "centers.csv")
    flags = ["-o", tmp_path / "out", "--on", "streaming", f"--param=centers={centers}", *ON_CPU]
    done = cli("run", "kmeans", path, *flags, env=cluster.env, check=False)
    assert f"bad record in {path} at byte 8" in done.stderr.splitlines()[-1]
    assert "Killing job_" in done.stderr and "an attempt failed" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_workers_without_python_are_named_in_one_line(cluster, write):
    flags = ["-o", new_url(cluster), "--on", "pipes", "--python", "/no/python", *MAP_ONLY, *ONE_ATTEMPT]
    done = cli("run", LENGTHS, write("a\n"), "--quiet", *flags, env=cluster.env, check=False)
    (line,) = done.stderr.splitlines()
    assert f"on {socket.gethostname()}: Python 3.11 or later is missing (tried /no/python)" in line


def test_ctrl_c_kills_the_job_and_leaves_nothing_on_a_silent_site(cluster, write, tmp_path):
    mark, output, env = tmp_path / "mark", new_url(cluster), os.environ | cluster.env
    env["HADOOP_OPTS"] += " -Dhadoop.root.logger=OFF,console"
    words = ["run", f"{JOBS}/observing.py:waits", write("a\n"), "-o", output, "--param", f"mark={mark}"]
    with subprocess.Popen(
        [*COMMAND, *words, "--on", "streaming", *ON_CPU],
        env=env,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background commands with this signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for(lambda: process.poll() is not None or (mark.exists() and mark.read_text()))
        finally:
            process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130 and "warning" not in said, said
    job = re.search(r"Killing job(_\w+)", said)[1]
    wait_for(lambda: not Path("/proc", mark.read_text(), "cwd").exists())
    status = subprocess.run(
        ["yarn", "application", "-status", f"application{job}"], env=env, capture_output=True
    )
    assert b"Final-State : KILLED" in status.stdout
    assert not names_in(output)
    assert f"job{job}" not in names_in(f"{cluster.hdfs_url}/tmp/hadoop-yarn/staging/{login_name()}/.staging")


def test_doctor_checks_the_workers(cluster, tmp_path):
    python = make_environment(tmp_path / "bare", [])
    done = cli("doctor", "--on", "streaming", "--tasks", 2, "--python", python, env=cluster.env, check=False)
    here, worker = done.stdout.decode().split(f"Worker {socket.gethostname()}\n")
    assert "failed" not in here and "ok      Virtual memory: YARN does not check it" in here
    assert f"at {python}" in worker
    assert "Kernel cache: /" in worker  # Not the container's own, which would start with a dot.
    assert "warning Read route: through the task's JVM" in worker and "ok      Reach" in worker
    assert re.search(r"failed  NumPy: No module named 'numpy'\n +-> pip install numpy, or ship", worker)


def test_the_tuner_learns_the_clusters_shape(cluster, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    found, site = ask_yarn(find_hadoop(), {}), load_configuration(find_hadoop().conf_dir)
    assert (found.nodes, found.gpus, found.memory >> 20) == (
        1,
        0,
        2 * int(site["yarn.nodemanager.resource.memory-mb"]),
    )
