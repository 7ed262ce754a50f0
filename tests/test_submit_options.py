"""The containers that a job asks YARN for, and the cause that is picked from a failed job's log."""

import pytest
from support import cli, read_parts

from hadoop_gpu.runners.submit import options
from hadoop_gpu.runners.submit.diagnosis import probable_cause
from hadoop_gpu.runners.submit.options import plan_on_yarn
from hadoop_gpu.settings import Settings
from hadoop_gpu.task.job_files import load_job

GPUS = {"yarn.resource-types": "yarn.io/fpga, yarn.io/gpu"}
GPU_REQUEST = "mapreduce.map.resource.yarn.io/gpu"


def plan(site, given=None, device="auto"):
    return plan_on_yarn("direct", Settings(device=device), site | (given or {}), given or {})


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
    assert chosen.options["mapreduce.map.java.opts"] == "-Xmx3g -Dsite=1 -Xmx868m"


def test_the_innermost_telling_exception_is_the_cause():
    log = [
        "Error: java.io.IOException: Broken pipe",
        "\tat java.io.FileOutputStream.writeBytes(Native Method)",
        "Caused by: java.io.IOException: org.apache.hadoop.security.AccessControlException: Permission denied",
    ]
    assert probable_cause(log) == "Permission denied"


def test_with_no_cause_in_the_log_the_task_logs_are_named():
    log = [
        "INFO mapreduce.Job: Job job_17_0004 failed with state FAILED due to: Task failed task_17_0004_m_000000",
        'Exception in thread "main" java.io.IOException: Job failed!',
    ]
    assert probable_cause(log).endswith("see `yarn logs -applicationId application_17_0004`")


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
