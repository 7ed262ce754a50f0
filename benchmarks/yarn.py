"""Jobs from HDFS under YARN, which counts the machine's GPUs. The cluster uses Kerberos."""

import functools
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.hadoop import cluster_here, kmeans_step
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.pseudo_cluster import Cluster

# More than there are GPUs.
_MAPS = 3
_DEFAULT_PACKETS = {"io.file.buffer.size": "4096"}
_SETTINGS = {
    "yarn.resource-types": "yarn.io/gpu",
    "yarn.nodemanager.resource-type.yarn.io/gpu": "1",
    "yarn.scheduler.capacity.resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
    "mapreduce.job.reduce.slowstart.completedmaps": "0.05",
}


def counted_gpu(bench: Bench) -> None:
    """The rate from HDFS beside `hdfs dfs -cat` on all cores, a probe, then K-means and word count."""
    points = bench.workload.file(1)
    with cluster_here(bench, with_yarn=False, settings=_DEFAULT_PACKETS):
        _rates(bench, "Hadoop's default packets")
    with cluster_here(bench, with_yarn=True, settings=_SETTINGS) as cluster:
        _rates(bench, "the pseudo-cluster's packets")
        print(timed([*TOOLKIT, "doctor", "--on", "streaming"])[1], flush=True)
        corpus = bench.corpus("zipf", 1)
        timed(["hdfs", "dfs", "-put", corpus.path, "/words"])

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
            bench.median(f"{name}, {_MAPS} maps", once, 1, warm_up=False)
            conclude(f"{name}, the last job", f"{_gpu_seconds(cluster)} GPU seconds by YARN's count")


def _gpu_seconds(cluster: Cluster) -> int:
    last = max(cluster.ask("resourcemanager", "ws/v1/cluster/apps")["apps"]["app"], key=lambda job: job["id"])
    entries = last["resourceSecondsMap"]["entry"]
    entries = entries if isinstance(entries, list) else [entries]
    return sum(int(entry["value"]) for entry in entries if entry["key"] == "yarn.io/gpu")


def _rates(bench: Bench, packets: str) -> None:
    """Both read one file once for each core. The toolkit also runs an iteration of K-means."""
    cores, points, centers = usable_cores(), bench.workload.file(1), bench.workload.centers
    for source, name in ((points, "/points"), (centers, "/little")):
        timed(["hdfs", "dfs", "-put", source, name])

    def cat(name: str) -> float:
        with ThreadPoolExecutor(cores) as pool:
            command = ["sh", "-c", f"exec hdfs dfs -cat /{name} > /dev/null"]
            return max(seconds for seconds, _ in pool.map(timed, [command] * cores))

    def own(name: str, client: str = "") -> float:
        output = bench.new_path()
        words = ["run", "kmeans", *[f"hdfs:///{name}"] * cores, "-o", output, "--param", f"centers={centers}"]
        flags = [f"-Dhadoop_gpu.hdfs.client={client}"] if client else []
        seconds, _ = timed([*TOOLKIT, *words, "--device", bench.device, *flags])
        if name == "points":
            bench.workload.check_step("".join(part.read_text() for part in output.glob("part-*")), cores)
        return seconds

    def rates(name: str, read: Callable[[str], float]) -> str:
        idle = bench.median(f"{name}, 256 records", functools.partial(read, "little"), warm_up=False)
        whole = bench.median(name, functools.partial(read, "points"), warm_up=False)
        size = cores * points.stat().st_size / 1e9
        return f"{size / (whole - idle):.2f} GB/s, or {size / whole:.2f} with start-up"

    own("points")  # This compiles the kernels, and warms the DataNode for both.
    peer = rates("hdfs dfs -cat", cat)
    for client in ("", "hdfs-native", "java"):
        route = f"through {client or 'the default client'}"
        found = rates(f"hadoop-gpu {route}", functools.partial(own, client=client))
        conclude(f"From HDFS to the {bench.device.upper()} {route}, with {packets}", found, peer)
