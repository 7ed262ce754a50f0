"""Jobs from HDFS under YARN, which counts the machine's GPUs. The cluster uses Kerberos."""

import functools
import shutil
from concurrent.futures import ThreadPoolExecutor

from benchmarks.hadoop import cluster_here, kmeans_step
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.pseudo_cluster import Cluster

_MAPS, _COPIES = 3, 4
_SETTINGS = {
    "yarn.resource-types": "yarn.io/gpu",
    "yarn.nodemanager.resource-type.yarn.io/gpu": "1",
    "yarn.scheduler.capacity.resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
    "mapreduce.job.reduce.slowstart.completedmaps": "0.05",
}


def counted_gpu(bench: Bench) -> None:
    """K-means and word count with more maps than GPUs, and the rate from HDFS beside `hdfs dfs -cat` on all cores."""
    points, corpus = bench.workload.file(1), bench.corpus("zipf", 1)
    with cluster_here(bench, with_yarn=True, settings=_SETTINGS) as cluster:
        for source, name in ((points, "points"), (corpus.path, "words"), (bench.workload.centers, "little")):
            timed(["hdfs", "dfs", "-put", source, f"/{name}"])

        def words() -> float:
            output = bench.new_path()
            flags = ["--device", bench.device, "--split-size", corpus.path.stat().st_size // _MAPS + 1]
            seconds, _ = timed(
                [*TOOLKIT, "run", "wordcount", "hdfs:///words", "-o", output, "--on", "pipes", *flags]
            )
            corpus.check_counts(output.glob("part-*"))
            shutil.rmtree(output)
            return seconds

        split = "--split-size", str(points.stat().st_size // _MAPS + 1)
        step = functools.partial(kmeans_step, bench, "hdfs:///points", 1, "streaming", *split)
        for name, once in (("K-means under Streaming", step), ("Word count under Pipes", words)):
            bench.median(f"{name}, {_MAPS} maps", once, warm_up=False)
            conclude(f"{name}, the last job", f"{_gpu_seconds(cluster)} GPU seconds by YARN's count")
        _rates(bench, points.stat().st_size)


def _gpu_seconds(cluster: Cluster) -> int:
    last = max(cluster.ask("resourcemanager", "ws/v1/cluster/apps")["apps"]["app"], key=lambda job: job["id"])
    entries = last["resourceSecondsMap"]["entry"]
    entries = entries if isinstance(entries, list) else [entries]
    return sum(int(entry["value"]) for entry in entries if entry["key"] == "yarn.io/gpu")


def _rates(bench: Bench, size: int) -> None:
    """The peer reads the file once on every core. The time for a file of 256 records is left out."""
    cores = usable_cores()

    def cat(name: str) -> float:
        with ThreadPoolExecutor(cores) as pool:
            command = ["sh", "-c", f"exec hdfs dfs -cat /{name} > /dev/null"]
            return max(seconds for seconds, _ in pool.map(timed, [command] * cores))

    def little(*flags: str) -> float:
        words = ["run", "kmeans", "hdfs:///little", "-o", bench.new_path(), "--device", bench.device, *flags]
        return timed([*TOOLKIT, *words, "--param", f"centers={bench.workload.centers}"])[0]

    def rate(name: str, total: int, whole: functools.partial[float], idle: functools.partial[float]) -> float:
        overhead = bench.median(f"{name}, 256 records", idle)
        return total / (bench.median(name, whole, warm_up=False) - overhead) / 1e9

    peer = rate(
        "hdfs dfs -cat", cores * size, functools.partial(cat, "points"), functools.partial(cat, "little")
    )
    timed(["hdfs", "dfs", "-mkdir", "/copies"])
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(timed, (["hdfs", "dfs", "-cp", "/points", f"/copies/{copy}"] for copy in range(_COPIES)))
        )
    for client in ("hdfs-native", "java"):
        flag = f"-Dhadoop_gpu.hdfs.client={client}"
        whole = functools.partial(kmeans_step, bench, "hdfs:///copies", _COPIES, "local", flag)
        own = rate(f"hadoop-gpu through {client}", _COPIES * size, whole, functools.partial(little, flag))
        conclude(
            f"From HDFS to the {bench.device.upper()} through {client}", f"{own:.2f} GB/s", f"{peer:.2f} GB/s"
        )
