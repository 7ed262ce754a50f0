"""One Lloyd iteration as a whole Hadoop job, under LocalJobRunner."""

import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmarks.measuring import PEERS, TOOLKIT, Bench, conclude, timed
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.pseudo_cluster import Cluster
from hadoop_gpu.runners.base import MAPS, MIN_SPLIT
from hadoop_gpu.runners.installation import find_hadoop

_UNITS, _JAVA_UNITS = 4, 8
_JAVA_HEAP = {"HADOOP_CLIENT_OPTS": "-XX:+UseParallelGC -Xms4g -Xmx4g"}
_PROTOCOLS = ("streaming", "pipes")


def _output(folder: Path) -> str:
    assert (folder / "_SUCCESS").exists()
    return "".join(part.read_text() for part in folder.glob("part-*"))


def kmeans_step(bench: Bench, source: str, units: int, protocol: str, *flags: str) -> float:
    output = bench.new_path()
    words = ["run", "kmeans", source, "-o", output, "--param", f"centers={bench.workload.centers}"]
    seconds, _ = timed([*TOOLKIT, *words, "--on", protocol, "--device", bench.device, *flags])
    bench.workload.check_step(_output(output), units)
    return seconds


def every_core(size: int, tasks_per_core: int = 1, slots: int = 0) -> list[str]:
    """A slot for each core, unless their number is given, and splits that fill whole waves of them."""
    cores = slots or usable_cores()
    settings = {
        "mapreduce.local.map.tasks.maximum": cores,
        MIN_SPLIT: size // (cores * tasks_per_core) + 1,
        MAPS: cores * tasks_per_core,
        "mapreduce.task.io.sort.mb": 4,
        "mapreduce.client.progressmonitor.pollinterval": 20,
        "mapreduce.client.completion.pollinterval": 20,
    }
    return [f"-D{name}={value}" for name, value in settings.items()]


def _java(bench: Bench, name: str, tasks_per_core: int) -> float:
    source, output = bench.workload.file(_JAVA_UNITS), bench.new_path()
    words = find_hadoop().command(
        "hadoop", "jar", bench.jar("peers"), name, *every_core(source.stat().st_size, tasks_per_core)
    )
    seconds, _ = timed([*words, bench.workload.centers, source, output], _JAVA_HEAP, cwd=bench.scratch)
    bench.workload.check_step(_output(output), _JAVA_UNITS, has_sums=False)
    return seconds


def _against_tuned_java(
    bench: Bench, target: str, repeats: int | None, splits: tuple[int, ...]
) -> dict[str, float]:
    """Returns the toolkit's seconds under each protocol."""
    source = str(bench.workload.file(_JAVA_UNITS))
    ours = {
        protocol: bench.median(
            f"hadoop-gpu run kmeans --on {protocol}",
            functools.partial(kmeans_step, bench, source, _JAVA_UNITS, protocol),
        )
        for protocol in _PROTOCOLS
    }
    tuned = min(
        bench.median(
            f"tuned Java, {waves} split per core",
            functools.partial(_java, bench, "TunedKMeans", waves),
            repeats,
            False,
        )
        for waves in splits
    )
    _compare(bench, ours, "tuned Java", tuned, target)
    return ours


def _compare(bench: Bench, ours: dict[str, float], peer: str, theirs: float, target: str) -> None:
    for protocol, seconds in ours.items():
        measure = f"One iteration under {protocol.title()}, k = {len(bench.workload.start):,}"
        bench.compare(measure, peer, seconds, theirs, target)


def against_java(bench: Bench) -> None:
    """Eight units, against the typical and the tuned Java job."""
    ours = _against_tuned_java(bench, "2x", None, (1, 2))
    typical = bench.median("typical Java", lambda: _java(bench, "TypicalKMeans", 1), 1, warm_up=False)
    _compare(bench, ours, "typical Java", typical, "20x")


def many_centres(bench: Bench) -> None:
    """Eight units with k = 4,096, against the tuned Java job with the splits that suit it best at k = 256."""
    _against_tuned_java(
        dataclasses.replace(bench, workload=bench.workload.with_centres(4096)), "10x", 1, (1,)
    )


@contextlib.contextmanager
def cluster_here(bench: Bench, **choices: object) -> Iterator[Cluster]:
    """Runs a pseudo-cluster from the Hadoop in use, which may be a packed one, for this process's commands."""
    cluster = Cluster(bench.new_path())
    try:
        cluster._up(home=os.path.abspath(find_hadoop().home), base_port=23400, **choices)
        with mock.patch.dict(os.environ, cluster.env):
            yield cluster
    finally:
        cluster.down()


@contextlib.contextmanager
def _on_hdfs(bench: Bench, source: Path) -> Iterator[str]:
    with cluster_here(bench, with_yarn=False) as cluster:
        timed(["hadoop", "fs", "-put", source, "/points.csv"])
        yield f"{cluster.hdfs_url}/points.csv"


def _plain_python(bench: Bench, url: str, size: int) -> float:
    hadoop, output, script = find_hadoop(), bench.new_path(), f"{sys.executable} {PEERS / 'plain_mapper.py'}"
    words = hadoop.command(
        "hadoop", "jar", hadoop.streaming_jar, *every_core(size), "-input", url, "-output", str(output)
    )
    words += ["-mapper", f"{script} map {bench.workload.centers}", "-reducer", f"{script} reduce"]
    seconds, _ = timed(
        words, {"OPENBLAS_NUM_THREADS": "1", "HADOOP_CLIENT_OPTS": "-Xmx2g"}, cwd=bench.scratch
    )
    bench.workload.check_step(_output(output), _UNITS, has_sums=False)
    return seconds


def routes(bench: Bench) -> None:
    """Four units on HDFS, one task, by each protocol and route."""
    source = bench.workload.file(_UNITS)
    size = source.stat().st_size
    with _on_hdfs(bench, source) as url:
        for protocol in _PROTOCOLS:
            # What a job costs with nothing to read, which leaves the time that feeding takes.
            idle = bench.median(f"{protocol}, 256 records", functools.partial(_idle, bench, protocol))
            rates = {}
            for route in ("lines", "blocks", "direct"):
                flags = [
                    "--route",
                    route,
                    "--split-size",
                    str(size),
                    f"-Dhadoop_gpu.threads={usable_cores()}",
                ]
                once = functools.partial(kmeans_step, bench, url, _UNITS, protocol, *flags)
                seconds = bench.median(
                    f"{protocol}, {route}", once, 1 if route == "lines" else None, warm_up=False
                )
                rates[route] = size / (seconds - idle) / 1e9
            shown = ", ".join(f"{route} {rate:.2f} GB/s" for route, rate in rates.items())
            conclude(
                f"Feeding a {protocol} task from HDFS ({shown})",
                f"{max(rates.values()) / rates['lines']:.1f}x lines",
                "3x",
            )


def plain_mapper(bench: Bench) -> None:
    """Four units on HDFS, through an ordinary per-record Python mapper with a task on every core."""
    source = bench.workload.file(_UNITS)
    with _on_hdfs(bench, source) as url:
        once = functools.partial(_plain_python, bench, url, source.stat().st_size)
        bench.median("per-record Python mapper", once, 1, warm_up=False)


def _idle(bench: Bench, protocol: str) -> float:
    centers, output = bench.workload.centers, bench.new_path()
    words = ["run", "kmeans", centers, "-o", output, "--param", f"centers={centers}", "--on", protocol]
    seconds, _ = timed([*TOOLKIT, *words, "--device", bench.device])
    assert _output(output).count("\t1.0,0.0,") == len(bench.workload.start)
    return seconds
