"""One Lloyd iteration on YARN, against pydoop, which builds only on Hadoop 3.3 and refuses LocalJobRunner."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from benchmarks.measuring import PEERS, TOOLKIT, Bench, conclude, timed
from hadoop_gpu import storage
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.pseudo_cluster import Cluster
from hadoop_gpu.pseudo_cluster.distribution import java_home_for
from hadoop_gpu.runners.base import MAPS, MIN_SPLIT
from hadoop_gpu.runners.submit.results import take_parts

_HADOOP_VERSION = "3.3.4"
_PYDOOP = [sys.executable, "-c", "import sys, pydoop.app.main as app; app.main(sys.argv[1:])", "submit"]
# From the output's url to a command line.
Contender = Callable[[str], list[Any]]


def against_pydoop(bench: Bench) -> None:
    """One unit on a one-node YARN cluster, against per-record mappers under pydoop and Streaming."""
    if importlib.util.find_spec("pydoop") is None:
        print("  skipped: pydoop is not installed; docs/clusters.md says how to build it")
        return
    cluster, source = Cluster(bench.scratch / "yarn"), bench.workload.file(1)
    try:
        cluster.up(version=_HADOOP_VERSION, base_port=23500)
        env = cluster.env | {"JAVA_HOME": java_home_for(_HADOOP_VERSION)}
        url = f"{cluster.hdfs_url}/points.csv"
        timed(["hadoop", "fs", "-put", source, url], env)

        def once(contender: Contender, has_sums: bool) -> float:
            output = f"{cluster.hdfs_url}/{bench.new_path().name}"
            seconds, _ = timed(contender(output), env)
            parts = take_parts(lambda url: storage.file_system(url, {}), output)
            bench.workload.check_step(b"".join(parts).decode(), 1, has_sums)
            return seconds

        ours, peers = _ours(bench, url), _peers(bench, url, source.stat().st_size)
        # Only the first has anything to warm: the kernels, the daemons and the page cache.
        seconds = {
            name: bench.median(name, functools.partial(once, contender, name in ours), warm_up=not number)
            for number, (name, contender) in enumerate((ours | peers).items())
        }
    finally:
        cluster.down()
    for name in ours:
        conclude(name, ", ".join(f"{seconds[peer] / seconds[name]:.1f}x the {peer}" for peer in peers))


def _ours(bench: Bench, url: str) -> dict[str, Contender]:
    run = [
        *TOOLKIT,
        "run",
        "kmeans",
        url,
        f"--param=centers={bench.workload.centers}",
        f"--device={bench.device}",
    ]
    bridge = [
        "--do-not-use-java-record-reader",
        "-Dhadoop_gpu.job=kmeans",
        f"-Dhadoop_gpu.device={bench.device}",
    ]
    bridge += ["-Dhadoop_gpu.param.centers=centers.csv", f"-D{MIN_SPLIT}={1 << 40}", *_pydoop_flags(bench)]
    return {
        "hadoop-gpu --on streaming": lambda output: [*run, "-o", output, "--on", "streaming"],
        "hadoop-gpu --on pipes": lambda output: [*run, "-o", output, "--on", "pipes"],
        "pydoop submit hadoop_gpu.pydoop": lambda output: [
            *_PYDOOP,
            "hadoop_gpu.pydoop",
            url,
            output,
            *bridge,
        ],
    }


def _peers(bench: Bench, url: str, size: int) -> dict[str, Contender]:
    cores, plain = usable_cores(), PEERS / "plain_mapper.py"
    tasks = [
        f"-D{MIN_SPLIT}={size // cores + 1}",
        f"-D{MAPS}={cores}",
        "-Dmapreduce.map.env=OPENBLAS_NUM_THREADS=1",
    ]
    # Hadoop's newer API, which pydoop uses, ignores the number of maps.
    pydoop = [
        *tasks,
        f"-Dmapreduce.input.fileinputformat.split.maxsize={size // cores + 1}",
        *_pydoop_flags(bench),
    ]
    pydoop += [f"--upload-file-to-cache={path}" for path in (plain, PEERS / "pydoop_mapper.py")]
    streaming = ["mapred", "streaming", *tasks, "-input", url, "-reducer", f"{sys.executable} {plain} reduce"]
    streaming += ["-mapper", f"{sys.executable} {plain} map {bench.workload.centers}"]
    return {
        "per-record pydoop mapper": lambda output: [*_PYDOOP, "pydoop_mapper", url, output, *pydoop],
        "per-record Streaming mapper": lambda output: [*streaming, "-output", output],
    }


def _pydoop_flags(bench: Bench) -> list[str]:
    return [f"--python-program={sys.executable}", f"--upload-file-to-cache={bench.workload.centers}"]
