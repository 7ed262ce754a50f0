"""The pseudo-cluster with its real daemons."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from cluster_fixtures import free_base_port

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster import Cluster
from hadoop_gpu.pseudo_cluster.distribution import pinned_home
from hadoop_gpu.pseudo_cluster.layout import load_plan

pytest_plugins = ["cluster_fixtures"]
pytestmark = [pytest.mark.hadoop, pytest.mark.cluster, pytest.mark.slow]

NOBODY = 65534
# Root's Python may be unreadable to others, so everything is imported before the user changes.
COMMAND_AS_ORDINARY_USER = f"""
import argparse, encodings.idna, os, sys
import hadoop_gpu.pseudo_cluster
from hadoop_gpu.cli.cluster import add_parser
parser = argparse.ArgumentParser()
add_parser(parser.add_subparsers())
args = parser.parse_args(["cluster", *sys.argv[1:]])
if os.geteuid() == 0:
    os.setgroups([])
    os.setgid({NOBODY})
    os.setuid({NOBODY})
sys.exit(args.run(args))
"""


def run(cluster, *command, **options):
    result = subprocess.run(command, env=os.environ | cluster.env, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


def processes_working_in(folder):
    """Command lines, by pid."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found[int(process.name)] = (process / "cmdline").read_bytes()
    return found


def listening_addresses(pid):
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets.add(os.readlink(descriptor))
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
                host, port = row[1].split(":")
                yield host, int(port, 16)


def test_a_streaming_job_runs_on_yarn_and_its_logs_are_aggregated(cluster):
    run(cluster, "hdfs", "dfs", "-put", "-", "words", input="b\t1\na\t2\n")
    paths = ["-input", "words", "-output", "sorted", "-mapper", "bash -c 'echo from$((6*7)) >&2; cat'"]
    job = run(cluster, "hadoop", "jar", cluster.env["HADOOP_STREAMING_JAR"], *paths)
    output = run(cluster, "hadoop", "fs", "-cat", f"{cluster.webhdfs_url}/user/*/sorted/part-*")
    assert output.stdout == "a\t2\nb\t1\n"

    application = re.search(r"application_\d+_\d+", job.stderr)[0]
    # A node deletes its copy of the logs once they are in HDFS.
    wait_for(lambda: not list(Path(cluster.folder).glob(f"nodes/*/logs/{application}")))
    logs = run(cluster, "yarn", "logs", "-applicationId", application, "-log_files", "stderr").stdout
    assert "from42" in logs
    assert "LogAggregationType: AGGREGATED" in logs


def test_up_again_restarts_only_what_died(cluster):
    before = cluster.status().pids
    cluster.up(nodes=2)
    assert cluster.status().pids == before
    with pytest.raises(Error, match="running with another choice of nodes"):
        cluster.up(nodes=3)

    os.kill(before.pop("datanode-2"), signal.SIGKILL)
    wait_for(cluster.stopped_daemons)
    assert cluster.status().obstacle == "not running: datanode-2"
    cluster.up()
    assert cluster.status().obstacle is None
    assert before.items() < cluster.status().pids.items()


def test_only_the_shuffle_listens_beyond_loopback(cluster):
    addresses = [address for pid in cluster.status().pids.values() for address in listening_addresses(pid)]
    base = load_plan(cluster.folder).base_port
    assert len(addresses) >= 24
    assert {port for host, port in addresses if host != "0100007F"} == {base + 16, base + 26}


def test_a_daemon_that_cannot_start_is_named_and_nothing_stays(tmp_path):
    cluster = Cluster(tmp_path)
    settings = {"dfs.datanode.handler.count": "many", "hadoop.service.shutdown.timeout": "1s"}
    try:
        with pytest.raises(Error, match=r"datanode-1 exited: .*many.*datanode-1\.log"):
            cluster.up(base_port=free_base_port(), settings=settings)
        assert not processes_working_in(tmp_path)
    finally:
        cluster.down()


@pytest.fixture
def ordinary_user():
    """A home folder with the jars in its cache, and the Popen options that run a program as its owner."""
    with tempfile.TemporaryDirectory(prefix="hadoop_gpu-user-") as home:
        jars = Path(pinned_home())
        # A moved class archive is of no use, and keeps a JVM from using the JDK's own.
        copy = Path(home, ".cache/hadoop_gpu/hadoop", jars.name)
        shutil.copytree(jars, copy, ignore=shutil.ignore_patterns("classes.jsa"))
        subprocess.run(["chmod", "-R", "go-w", home], check=True)
        kept = ("PATH", "JAVA_HOME", "HADOOP_OPTS", "HADOOP_GPU_HADOOP_VERSION")
        env = {name: os.environ[name] for name in kept if name in os.environ}
        identity = {}
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
            identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            env["PATH"] = os.defpath + os.pathsep + env["PATH"]
        try:
            yield {"cwd": home, "env": env | {"HOME": home}, "text": True}, identity
        finally:
            Cluster(Path(home, ".local/share/hadoop_gpu/cluster")).down()


def test_an_ordinary_users_down_ends_running_tasks_and_keeps_the_data(ordinary_user):
    place, identity = ordinary_user
    folder = Path(place["cwd"], ".local/share/hadoop_gpu/cluster")
    command = [sys.executable, "-c", COMMAND_AS_ORDINARY_USER]

    subprocess.run([*command, "up", "--base-port", str(free_base_port())], check=True, **place)
    exports = subprocess.check_output([*command, "env"], **place)
    script = """echo kept | hdfs dfs -put - note
        exec mapred streaming -D mapreduce.job.maps=1 -input note -output out -mapper 'sleep 600'"""
    with subprocess.Popen(["bash", "-ec", exports + script], **place, **identity) as job:
        try:
            wait_for(lambda: job.poll() or b"sleep\x00600" in b"".join(processes_working_in(folder).values()))
            assert job.poll() is None
        finally:
            job.kill()
    subprocess.run([*command, "down"], check=True, **place)
    assert not processes_working_in(folder)
    assert subprocess.run([*command, "status"], **place).returncode == 1

    with subprocess.Popen([*command, "up", "--foreground"], stdout=subprocess.PIPE, **place) as foreground:
        try:
            assert any(line.startswith("Ready") for line in foreground.stdout)
            cat = ["bash", "-ec", exports + "hdfs dfs -cat note"]
            assert subprocess.check_output(cat, **place, **identity) == "kept\n"
        finally:
            foreground.terminate()
    assert foreground.returncode == 0
    assert not processes_working_in(folder)
