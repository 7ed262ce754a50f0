"""Faults on real HDFS and YARN with two nodes. Each job meets several, as a job takes long to start."""

import os
import subprocess

import pytest
from faults import LINES, TEXT, Gated, answer, kill, own_scratch, processes_of
from submitting import LENGTHS, counters, fetch_parts, names_in, new_url, wait_for
from support import cli

from hadoop_gpu.pseudo_cluster.layout import load_plan
from hadoop_gpu.storage.configuration import login_name

pytest_plugins = ["cluster_fixtures"]
pytestmark = [pytest.mark.hadoop, pytest.mark.cluster, pytest.mark.slow]

TASK_FOR_EACH_FILE = f"-Dhadoop_gpu._task.bytes={len(TEXT)}"
TWO_COPIES = "-Ddfs.replication=2"


def containers(cluster, node=None):
    """Every process in a container, on one node or on any."""
    nodes = [node] if node else [1, 2]
    return {pid for n in nodes for pid in processes_of(f"{cluster.folder}/nodes/{n}/local/usercache")}


def application(cluster, run):
    name = run.job_id.replace("job", "application")
    return cluster.ask("resourcemanager", f"ws/v1/cluster/apps/{name}")["app"]


def map_attempts(cluster, run):
    """How each map task's attempts ended, by Hadoop's own history."""
    tasks = f"ws/v1/history/mapreduce/jobs/{run.job_id}/tasks"
    found = [
        cluster.ask("historyserver", f"{tasks}/{task['id']}/attempts")["taskAttempts"]["taskAttempt"]
        for task in cluster.ask("historyserver", f"{tasks}?type=m")["tasks"]["task"]
    ]
    return [each if isinstance(each, list) else [each] for each in found]  # A lone one comes bare.


def check_success(run, output, copies):
    assert run.wait() == 0, run.stderr
    assert fetch_parts(output) == answer(copies)
    assert sorted(names_in(output)) == ["_SUCCESS", "part-00000"]
    assert counters(run) == {"records on cpu": copies * LINES, "splits read directly": copies}
    assert f"lines seen: {copies * LINES:,}\n" in run.stderr


@pytest.fixture
def env(cluster, tmp_path):
    with own_scratch(tmp_path / "scratch") as scratch:
        yield cluster.env | scratch
    wait_for(lambda: not containers(cluster))
    assert not names_in(f"{cluster.hdfs_url}/user/{login_name()}/.hadoop-gpu")


def test_a_killed_pipes_task_is_retried_and_its_speculative_twin_counts_once(cluster, env, write, tmp_path):
    sources, output = [write(TEXT, name) for name in "ab"], new_url(cluster)
    flags = ["--on", "pipes", TASK_FOR_EACH_FILE, "-Dmapreduce.task.progress-report.interval=200"]
    flags += ["-Dmapreduce.job.speculative.retry-after-no-speculate=200"]
    run = Gated(tmp_path, *sources, "-o", output, *flags, env=env)
    killed, straggler = run.wait_for_arrivals(2)
    kill([killed])
    (retry,) = run.wait_for_arrivals(3) - {killed, straggler}
    run.release(retry)  # Hadoop speculates only once some task has ended.
    run.wait_for_arrivals(4)
    run.release()  # The twins race to the end.
    check_success(run, output, 2)
    attempts = map_attempts(cluster, run)
    assert [len(each) for each in attempts] == [2, 2]
    assert [attempt["state"] for each in attempts for attempt in each].count("FAILED") == 1


def test_a_node_is_lost_and_a_streaming_task_on_the_other_is_killed(cluster, env, write, tmp_path):
    source, output = new_url(cluster), new_url(cluster)
    for name in "abcd":
        write(TEXT, f"in/{name}")
    put = ["hadoop", "fs", TWO_COPIES, "-put", tmp_path / "in", source]
    subprocess.run(put, env=os.environ | env, check=True)
    flags = ["--on", "streaming", TASK_FOR_EACH_FILE, TWO_COPIES, "-Dmapreduce.map.speculative=false"]
    # A node has room for two tasks. By default the master calls a dead node for three minutes.
    memory = cluster.ask("resourcemanager", "ws/v1/cluster/metrics")["clusterMetrics"]["totalMB"]
    flags += [
        f"-Dmapreduce.map.memory.mb={memory // 5}",
        "-Dyarn.client.nodemanager-connect.max-wait-ms=1000",
    ]
    flags += ["-Dyarn.client.nodemanager-connect.retry-interval-ms=500"]
    run = Gated(tmp_path, source, "-o", output, *flags, env=env)
    tasks = run.wait_for_arrivals(4)
    masters_node = application(cluster, run)["amHostHttpAddress"]
    lost = 2 if masters_node == load_plan(cluster.folder).address("nodemanager", "web", 1) else 1
    finished, _ = tasks & containers(cluster, lost)
    killed, _ = tasks - containers(cluster, lost)
    # This one's records are counted before its output goes with the node.
    run.release(finished)
    reported = f"proxy/{application(cluster, run)['id']}/ws/v1/mapreduce/jobs/{run.job_id}"
    wait_for(lambda: cluster.ask("resourcemanager", reported)["job"]["mapsCompleted"])
    daemons = cluster.status().pids
    try:
        kill([daemons[f"nodemanager-{lost}"], daemons[f"datanode-{lost}"]])
        kill([*containers(cluster, lost), killed])
        run.release()
        check_success(run, output, 4)
        attempts = [attempt for each in map_attempts(cluster, run) for attempt in each]
        succeeded = [attempt["nodeHttpAddress"] for attempt in attempts if attempt["state"] == "SUCCEEDED"]
        assert succeeded == [masters_node] * 4, attempts
        assert len(attempts) >= 4 + 3, attempts
        assert any("failed with code 137" in attempt["diagnostics"] for attempt in attempts), attempts
    finally:
        cluster.up()


def test_a_killed_drivers_job_is_killed_and_the_next_run_sweeps_hdfs(cluster, env, write, tmp_path):
    source, output = write(TEXT), new_url(cluster)
    run = Gated(tmp_path, source, "-o", output, "--on", "streaming", env=env)
    run.wait_for_arrivals(1)
    run.process.kill()
    run.wait()
    wait_for(lambda: not containers(cluster) and not processes_of(tmp_path / "scratch"))
    assert application(cluster, run)["finalStatus"] == "KILLED"
    assert "_SUCCESS" not in names_in(output)
    assert names_in(f"{cluster.hdfs_url}/user/{login_name()}/.hadoop-gpu")
    flags = ["--on", "streaming", "-Dmapreduce.framework.name=local", "--device", "cpu"]
    cli("run", LENGTHS, source, "-o", tmp_path / "next", *flags, env=env)
    assert run.job_id not in names_in(f"{cluster.hdfs_url}/tmp/hadoop-yarn/staging/{login_name()}/.staging")
