"""Hadoop 3.3.4, whose Pipes variables have dots and which pydoop builds on.

This cluster also offers a GPU and checks virtual memory, so that one start serves those tests too.
"""

import os
import subprocess
import sys

import pytest
from cluster_fixtures import ONE_COUNTED_GPU, running_cluster
from pydoop_build import HADOOP_VERSION, pydoop_command
from submitting import ROWS, as_text, counters, fetch_parts, make_points, names_in, new_url, upload, wait_for
from support import JOBS, cli

from hadoop_gpu.pseudo_cluster.distribution import java_home_for

pytestmark = [pytest.mark.hadoop, pytest.mark.site, pytest.mark.slow]
needs_pydoop = pytest.mark.skipif(sys.version_info >= (3, 12), reason="pydoop builds only up to Python 3.11")
SETTINGS = {
    **ONE_COUNTED_GPU,
    "yarn.nodemanager.resource.cpu-vcores": "4",
    "yarn.nodemanager.vmem-check-enabled": "true",
    # Otherwise this Hadoop leaves every limit to cgroups, even where there are none.
    "yarn.nodemanager.resource.memory.enforced": "false",
    # Room for JVMs on a machine of any size.
    "yarn.nodemanager.vmem-pmem-ratio": "100",
}
WARNING = "warning: YARN's check of virtual memory is on"


@pytest.fixture(scope="module")
def old():
    with running_cluster(version=HADOOP_VERSION, settings=SETTINGS) as started:
        yield started


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    return make_points(tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def on_hdfs(old, points):
    return upload(old, points.folder)


def test_hadoops_own_commands_run_a_job(old):
    script = """hdfs dfs -put - /in
        mapred streaming -D mapreduce.job.maps=1 -input /in -output /out
        hdfs dfs -cat /out/part-00000"""
    printed = subprocess.check_output(
        ["bash", "-ec", script], input=b"b\t1\na\t2\n", env=os.environ | old.env
    )
    assert b"a\t2" in printed


@pytest.mark.parametrize("protocol", ["streaming", "pipes"])
def test_each_protocol_gives_the_local_runners_bytes(old, points, on_hdfs, protocol):
    output = new_url(old)
    done = points.run(on_hdfs, output, "--on", protocol, "--device", "cpu", env=old.env)
    assert fetch_parts(output) == points.expected
    assert counters(done)["records on cpu"] == ROWS and WARNING not in done.stderr


def test_a_gpu_is_requested_where_yarn_offers_one(old, write):
    output, empty = new_url(old), write("", "empty")
    flags = ["--param=text=", f"--param=side={empty}", "--param=variables=mapreduce_map_resource_yarn_io_gpu"]
    flags += ["--on", "streaming", "--reducers", 0]
    cli("run", f"{JOBS}/observing.py:echo", write("a\n"), "-o", output, *flags, env=old.env)
    assert as_text(fetch_parts(output)["part-00000"]) == "||1"


def test_the_virtual_memory_check_is_foretold_and_then_named(old, write):
    flags = ["-o", new_url(old), "--on", "pipes", "-Dmapreduce.map.maxattempts=2"]
    said = cli("run", f"{JOBS}/observing.py:reserves", write("a\n"), *flags, env=old.env, check=False).stderr
    assert said.index(WARNING) < said.index("Submitted job_")
    assert "the Hadoop job failed: YARN killed a task for its virtual memory" in said.splitlines()[-1]
    report = cli("doctor", env=old.env).stdout.decode()
    assert "warning Virtual memory" in report and "each map task asks for one yarn.io/gpu" in report


def pydoop_submit(old, source, output, *words):
    command = [pydoop_command(), "submit", "hadoop_gpu.pydoop", source, output, *words]
    command += ["--python-program", sys.executable, "-D", "hadoop_gpu.device=cpu"]
    env = os.environ | old.env | {"JAVA_HOME": java_home_for(HADOOP_VERSION)}
    return subprocess.run(command, env=env, capture_output=True, text=True)


@needs_pydoop
@pytest.mark.parametrize("reader", [[], ["--do-not-use-java-record-reader"]], ids=["lines", "direct"])
def test_a_job_runs_under_pydoop_submit(old, points, on_hdfs, reader):
    output = new_url(old)
    words = ["-D", "hadoop_gpu.job=kmeans", "-D", "hadoop_gpu.param.centers=centers.csv", *reader]
    words += ["-D", "mapreduce.input.fileinputformat.split.minsize=120000"]
    words += ["--upload-file-to-cache", points.centers]
    done = pydoop_submit(old, on_hdfs, output, *words)
    assert done.returncode == 0, done.stderr
    assert list(fetch_parts(output).values()) == list(points.expected.values())
    assert f"splits read {'directly' if reader else 'as lines'}=4" in done.stderr


@needs_pydoop
def test_an_error_at_a_tasks_end_fails_pydoop_submit(old, write):
    output = new_url(old)
    words = ["-D", "hadoop_gpu.job=misbehaving.py:fails_last", "-D", "mapreduce.map.maxattempts=1"]
    words += ["--upload-file-to-cache", JOBS / "misbehaving.py"]
    done = pydoop_submit(old, upload(old, write("a\n")), output, *words)
    assert done.returncode and "failed with state FAILED" in done.stderr, done.stderr
    assert "_SUCCESS" not in names_in(output)
    application = "application_" + done.stderr.split("Running job: job_")[1].split()[0]
    logs = ["yarn", "logs", "-applicationId", application, "-log_files", "stderr"]
    env = os.environ | old.env
    wait_for(lambda: b"the last batch broke" in subprocess.run(logs, env=env, capture_output=True).stdout)
