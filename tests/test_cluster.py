"""The pseudo-cluster with its real daemons."""

import contextlib
import http.client
import itertools
import os
import re
import shutil
import signal
import ssl
import subprocess
import sys
import tarfile
import tempfile
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cluster_fixtures import free_base_port, running_cluster

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster import Cluster
from hadoop_gpu.pseudo_cluster.distribution import pinned_home
from hadoop_gpu.pseudo_cluster.layout import load_plan
from hadoop_gpu.pseudo_cluster.security import TICKET_SECONDS, owner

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


def answer(url, method="GET", opener=None):
    """The status and the text, or None if the connection itself is refused."""
    unverified = urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
    opener = opener or urllib.request.build_opener(urllib.request.ProxyHandler({}), unverified)
    try:
        with opener.open(urllib.request.Request(url, method=method), timeout=30) as reply:
            return reply.status, reply.read().decode(errors="replace")
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode(errors="replace")
    except (OSError, http.client.HTTPException):
        return None


def assert_closed_to_strangers(cluster, file):
    """They know the owner's name and every port, but cannot read the cluster's folder."""
    assert os.stat(cluster.folder).st_mode & 0o077 == 0
    plan, name = load_plan(cluster.folder), f"user.name={owner()}"
    read = f"webhdfs/v1{file}?op=OPEN&{name}&namenoderpcaddress={plan.address('namenode', 'rpc')}"
    for port in filter(None, (plan.ports(daemon).get("web") for daemon in plan.daemons())):
        for path in ("", "conf", "jmx", "logs/", f"stacks?{name}", "jmx?key=", f"jmx?key={'0' * 48}", read):
            assert answer(f"http://localhost:{port}/{path}")[0] in (401, 403), (port, path)
    new_application = f"{cluster.web_pages['resourcemanager']}/ws/v1/cluster/apps/new-application?{name}"
    assert answer(new_application, "POST")[0] == 401

    masters = [pid for pid, line in processes_working_in(cluster.folder).items() if b"MRAppMaster" in line]
    ports = {port for pid in masters for _, port in listening_addresses(pid)}
    assert len(ports) == 3
    for port, scheme in itertools.product(ports, ("http", "https")):
        assert (answer(f"{scheme}://localhost:{port}/conf") or [400])[0] >= 400

    stranger = os.environ | {"HADOOP_USER_NAME": owner()}
    for program, *words in (
        ("hdfs", "dfs", "-cat", cluster.hdfs_url + file),
        (
            "yarn",
            "application",
            f"-Dyarn.resourcemanager.address={plan.address('resourcemanager', 'rpc')}",
            "-list",
        ),
    ):
        done = subprocess.run(
            [f"{plan.home}/bin/{program}", *words], env=stranger, capture_output=True, text=True
        )
        assert done.returncode and "SIMPLE authentication is not enabled" in done.stderr


def assert_the_owner_sees_the_jobs_page(cluster):
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    page = cluster.web_pages["resourcemanager"]
    assert answer(f"{page}/?key={cluster.page_key}", opener=browser)[0] == 200
    (application,) = cluster.ask("resourcemanager", "ws/v1/cluster/apps?states=RUNNING")["apps"]["app"]
    status, text = answer(application["trackingUrl"], opener=browser)
    assert status == 200 and application["id"].replace("application", "job") in text


def test_a_job_runs_on_yarn_for_its_owner_alone_and_its_logs_are_aggregated(cluster, tmp_path):
    run(cluster, "hdfs", "dfs", "-put", "-", "words", input="b\t1\na\t2\n")
    show = "echo from$((6*7)) $KRB5CCNAME >&2; $JAVA_HOME/bin/java -XshowSettings:properties -version"
    mapper = f"bash -c '{show}; touch {tmp_path}/begun; until rm {tmp_path}/go; do sleep 0.1; done; cat'"
    paths = ["-D", "mapreduce.job.maps=1", "-input", "words", "-output", "sorted", "-mapper", mapper]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, cluster, "hadoop", "jar", cluster.env["HADOOP_STREAMING_JAR"], *paths)
        try:
            wait_for(lambda: running.done() or (tmp_path / "begun").exists())
            assert_closed_to_strangers(cluster, f"/user/{owner()}/words")
            assert_the_owner_sees_the_jobs_page(cluster)
        finally:
            (tmp_path / "go").touch()
        job = running.result()
    output = run(cluster, "hadoop", "fs", "-cat", f"{cluster.webhdfs_url}/user/*/sorted/part-*")
    assert output.stdout == "a\t2\nb\t1\n"

    application = re.search(r"application_\d+_\d+", job.stderr)[0]
    # A node deletes its copy of the logs once they are in HDFS.
    wait_for(lambda: not list(Path(cluster.folder).glob(f"nodes/*/logs/{application}")))
    logs = run(cluster, "yarn", "logs", "-applicationId", application, "-log_files", "stderr").stdout
    assert "from42 MEMORY:" in logs
    assert f"java.security.krb5.conf = {cluster.env['KRB5_CONFIG']}" in logs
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
    assert len(addresses) >= 25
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
    """A home folder with the jars and a stored cluster, and the Popen options that run a program as its owner."""
    with tempfile.TemporaryDirectory(prefix="hadoop_gpu-user-") as home:
        jars = Path(pinned_home())
        # A moved class archive is of no use, and keeps a JVM from using the JDK's own.
        copy = Path(home, ".cache/hadoop_gpu/hadoop", jars.name)
        shutil.copytree(jars, copy, ignore=shutil.ignore_patterns("classes.jsa"))
        with tarfile.open(Path(__file__).parent / "stored/cluster-format-1.tar.xz") as stored:
            stored.extractall(Path(home, ".local/share/hadoop_gpu/cluster"), filter="data")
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


def test_an_ordinary_user_opens_a_cluster_in_format_1_and_its_end_takes_the_tasks_along(ordinary_user):
    place, identity = ordinary_user
    folder = Path(place["cwd"], ".local/share/hadoop_gpu/cluster")
    command = [sys.executable, "-c", COMMAND_AS_ORDINARY_USER]
    up = [*command, "up", "--foreground", "--base-port", str(free_base_port())]
    script = """[[ $(hdfs dfs -cat /stored.txt) == stored ]]
        exec mapred streaming -D mapreduce.job.maps=1 -input /stored.txt -output out -mapper 'sleep 600'"""

    with contextlib.ExitStack() as stack:
        foreground = stack.enter_context(subprocess.Popen(up, stdout=subprocess.PIPE, **place))
        stack.callback(foreground.terminate)
        assert any(line.startswith("Ready") for line in foreground.stdout)
        assert folder.stat().st_mode & 0o077 == 0
        exports = subprocess.check_output([*command, "env"], **place)
        job = stack.enter_context(subprocess.Popen(["bash", "-ec", exports + script], **place, **identity))
        stack.callback(job.kill)
        wait_for(lambda: job.poll() or b"sleep\x00600" in b"".join(processes_working_in(folder).values()))
        assert job.poll() is None
    assert foreground.returncode == 0
    assert not processes_working_in(folder)
    assert subprocess.run([*command, "status"], **place).returncode == 1


@pytest.mark.site
def test_nothing_is_typed_after_a_tickets_lifetime_or_the_kdcs_end(monkeypatch):
    settings = {TICKET_SECONDS: "20", "hadoop.kerberos.min.seconds.before.relogin": "1"}
    with running_cluster(settings=settings) as cluster:
        for name, value in cluster.env.items():
            monkeypatch.setenv(name, value)

        def read(path):
            files = storage.file_system(cluster.hdfs_url, storage.load_configuration())
            return files.read_bytes(cluster.hdfs_url + path)

        run(cluster, "hdfs", "dfs", "-put", "-", "/note", input="kept\n")
        assert read("/note") == b"kept\n"
        time.sleep(400)  # Kerberos allows for clocks that are five minutes apart.
        run(cluster, "mapred", "streaming", "-input", "/note", "-output", "/out", "-mapper", "cat")
        assert read("/out/part-00000") == b"kept\t\n"

        os.kill(cluster.status().pids["kdc"], signal.SIGKILL)
        wait_for(cluster.stopped_daemons)
        cluster.up()
        assert run(cluster, "hdfs", "dfs", "-cat", "/note").stdout == "kept\n"
