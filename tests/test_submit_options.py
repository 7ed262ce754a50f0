"""The containers that a job asks YARN for, and the cause that is picked from a failed job's log."""

import re
import subprocess

import pytest
from support import cli, read_parts

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.java import find_java_home
from hadoop_gpu.runners.submit import options
from hadoop_gpu.runners.submit.diagnosis import probable_cause
from hadoop_gpu.runners.submit.options import plan_on_yarn
from hadoop_gpu.runners.submit.staging import as_uri
from hadoop_gpu.settings import Settings
from hadoop_gpu.task.failure import describe
from hadoop_gpu.task.job_files import load_job

GPUS = {"yarn.resource-types": "yarn.io/fpga, yarn.io/gpu"}
GPU_REQUEST = "mapreduce.map.resource.yarn.io/gpu"


def plan(site, given=None, device="auto", final=()):
    return plan_on_yarn("direct", Settings(device=device), site, given or {}, final)


@pytest.mark.parametrize(
    ("site", "device", "wanted"), [(GPUS, "auto", "1"), (GPUS, "cpu", None), ({}, "gpu", None)]
)
def test_a_gpu_is_requested_only_where_offered_and_of_use(site, device, wanted):
    assert plan(site, device=device).options.get(GPU_REQUEST) == wanted


def test_containers_fit_a_small_cluster():
    small = plan(
        {"yarn.scheduler.maximum-allocation-mb": "1024", "yarn.nodemanager.resource.cpu-vcores": "2"}
    )
    assert small.options["mapreduce.map.memory.mb"] == "1024"
    assert small.options["mapreduce.map.cpu.vcores"] == "1"


def test_threads_and_heap_follow_what_the_user_gave():
    site = {"mapreduce.map.java.opts": "-Xmx3g -Dsite=1"}
    chosen = plan(site, {"mapreduce.map.cpu.vcores": "12", "mapreduce.task.io.sort.mb": "500"})
    assert chosen.threads == 12
    assert chosen.options["mapreduce.map.java.opts"] == "-Dsite=1 -Xmx868m"


@pytest.mark.hadoop
@pytest.mark.parametrize("name", ["mapreduce.map.java.opts", "mapreduce.admin.map.child.java.opts"])
def test_a_tasks_jvm_starts_whatever_heap_the_site_chose(name):
    site = {name: "-Xms1g -Xmn600m -Xmx3g -Dsite=-Xms"}
    own = plan(site).options["mapreduce.map.java.opts"]
    words = f"{site.get('mapreduce.admin.map.child.java.opts', '')} {own}".split()
    said = subprocess.check_output(
        [f"{find_java_home(8)}/bin/java", *words, "-XX:+PrintFlagsFinal", "-version"]
    )
    assert re.search(rb"MaxHeapSize +:?= 419430400\b", said) and b"[warning]" not in said
    assert "-Dsite=-Xms" in words


def test_containers_are_planned_around_final_settings():
    site = {
        options.SORT_BUFFER: "1024",
        "mapreduce.map.cpu.vcores": "2",
        "mapreduce.reduce.memory.mb": "1024",
    }
    chosen = plan(site, {options.SORT_BUFFER: "8"}, final=site)
    assert chosen.threads == 2 and chosen.options.items() >= site.items()
    assert chosen.options["mapreduce.map.java.opts"] == "-Xmx1392m"
    assert chosen.options["mapreduce.map.memory.mb"] == "3040"


def test_reducers_that_take_a_gpu_wait_for_every_map():
    assert (
        options.maps_first({options.REDUCE_GPUS: "1"})["mapreduce.job.reduce.slowstart.completedmaps"] == "1"
    )
    assert options.maps_first({options.REDUCE_GPUS: "0", options.MAP_GPUS: "1"}) == {}


def test_an_azure_url_keeps_its_authority():
    url = "abfss://box@account.dfs.core.windows.net/my env@1#2.tar"
    assert as_uri(url) == "abfss://box@account.dfs.core.windows.net/my%20env%401%232.tar"


def test_the_innermost_telling_exception_is_the_cause():
    log = [
        "Error: java.io.IOException: Broken pipe",
        "\tat java.io.FileOutputStream.writeBytes(Native Method)",
        "Caused by: java.io.IOException: org.apache.hadoop.security.AccessControlException: Permission denied",
    ]
    assert probable_cause(log) == "Permission denied"


def test_a_full_hdfs_is_named_whoever_was_writing():
    text = "File /a could only be written to 0 of the 1 minReplication nodes. There are 2 datanode(s) running"
    assert probable_cause([f"Error: java.io.IOException: {text}"]).startswith("HDFS is full")
    assert describe(Error(text)).startswith("HDFS is full")


def test_hadoops_summary_beats_only_messages_that_tell_nothing():
    log = ["Error: java.io.IOException: Broken pipe"]
    assert probable_cause(log, "Task failed") == "Task failed"
    assert probable_cause([*log, "java.io.IOException: Bad block"], "Task failed") == "Bad block"


@pytest.mark.hadoop
@pytest.mark.slow
@pytest.mark.parametrize("host", ["streaming", "pipes"])
def test_a_large_local_shuffle_is_held_in_memory(host, write, tmp_path):
    lines = [b"%04d" % (number * 37 % 700) + b"x" * 100_000 + b"\n" for number in range(700)]
    words = ["run", "sort", write(b"".join(lines)), "-o", tmp_path / "out", "--on", host, "--device", "cpu"]
    assert b"mapreduce.reduce.input.buffer.percent=1.0" in cli(*words, "--dry-run").stdout
    cli(*words)
    assert read_parts(tmp_path / "out") == {"part-00000": b"".join(sorted(lines))}


@pytest.mark.parametrize(
    ("job", "gigabytes", "protocol", "on_cluster", "reducers"),
    [
        ("sort", 1, "streaming", False, 4),
        ("sort", 100, "streaming", False, 8),
        ("sort", 100, "pipes", False, 1),
        ("sort", 100, "pipes", True, 50),
        ("sort", 0, "pipes", True, 1),
        ("wordcount", 100, "streaming", True, 1),
        ("grep", 100, "streaming", True, 0),
    ],
)
def test_only_a_large_uncombined_job_gets_more_reducers(job, gigabytes, protocol, on_cluster, reducers):
    load = options.Load(load_job(job)._plan, "direct", gigabytes << 30, False)
    assert options.usual_reducers(protocol, load, Settings(), on_cluster, 16) == reducers


def test_small_splits_share_the_cores():
    load = options.Load(load_job("wordcount"), "direct", 4 << 30, False)
    plan = options.plan_locally("streaming", load, Settings(split_bytes=128 << 20), {}, 16)
    assert (plan.options[options.LOCAL_SLOTS], plan.threads) == ("8", 2)
