"""Hadoop's settings for a job of ours: few, large tasks in containers that fit them."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.runners.base import WHOLE_FILES
from hadoop_gpu.settings import Settings
from hadoop_gpu.storage.configuration import integer_setting
from hadoop_gpu.task import routes

GPU_RESOURCE = "yarn.io/gpu"
MAP_GPUS, REDUCE_GPUS = (f"mapreduce.{phase}.resource.{GPU_RESOURCE}" for phase in ("map", "reduce"))
LOCAL_SLOTS, SORT_BUFFER = "mapreduce.local.map.tasks.maximum", "mapreduce.task.io.sort.mb"
# A task's JVM under YARN, with the usual sort buffer in it.
HEAP_MB, _BUFFER_MB = 400, 32
# Hadoop's own: a reducer's share of the heap for fetched output.
FETCH_SHARE = 0.7
# The optimising compiler takes half of a short JVM's processor time, and repays it only on the records' path.
QUICK_START = "-XX:TieredStopAtLevel=1"
INPUT_FORMATS = {"direct": routes.DIRECT_FORMAT, "blocks": routes.BLOCK_FORMAT, "lines": routes.LINE_FORMAT}
# What a task reads in a few seconds on each route, against the second or two that it takes to start.
_CLUSTER_TASK_BYTES = {"direct": 4 << 30, "blocks": 2 << 30, "lines": 512 << 20}
_SMALLEST_LOCAL_TASK = {"direct": 256 << 20, "blocks": 256 << 20, "lines": 64 << 20}
_CLUSTER_REDUCER_BYTES, _MOST_USUAL_REDUCERS = 2 << 30, 999
_MAP_MEMORY, _REDUCE_MEMORY, _MAP_CORES = 2048, 1536, 4
# A JVM will not start, or has no room for lasting objects, if one of these is too large for its -Xmx.
_HEAP_SIZE = re.compile(r"(?<!\S)(-Xm[snx]|-XX:(Initial|Min|Max)HeapSize=|-XX:(Max)?NewSize=)\w+\s*")


class TaskSizing(NamedTuple):
    task_bytes: int
    threads: int
    options: dict[str, str]
    # For the client's JVM, in which LocalJobRunner runs the tasks.
    java_options: tuple[str, ...] = ()


class Load(NamedTuple):
    plan: Plan | None
    route: str
    total_bytes: int
    is_compressed: bool

    @property
    def is_uncombined(self) -> bool:
        return bool(self.plan and self.plan.is_uncombined)


def is_local(configuration: Mapping[str, str]) -> bool:
    return configuration.get("mapreduce.framework.name", "local").strip() == "local"


def offers_gpus(configuration: Mapping[str, str]) -> bool:
    return GPU_RESOURCE in configuration.get("yarn.resource-types", "").replace(",", " ").split()


def checks_virtual_memory(configuration: Mapping[str, str]) -> bool:
    return configuration.get("yarn.nodemanager.vmem-check-enabled", "true").strip().lower() != "false"


def plan_locally(
    protocol: str, load: Load, settings: Settings, given: Mapping[str, str], cores: int
) -> TaskSizing:
    """One task reads as fast as the machine can. Where Java feeds it, or carries as much out, several are needed."""
    # LocalJobRunner can run only one Pipes task at a time.
    most = 1 if protocol == "pipes" else integer_setting(given, LOCAL_SLOTS, max(cores // 2, 1))
    tasks = 1
    if settings.split_bytes:
        tasks = -(-load.total_bytes // settings.split_bytes)
    elif load.route != "direct" or load.is_compressed or load.is_uncombined:
        tasks = min(most, load.total_bytes // _SMALLEST_LOCAL_TASK[load.route])
    at_once = max(min(most, tasks), 1)
    task_bytes = settings.split_bytes or (WHOLE_FILES if tasks <= 1 else -(-load.total_bytes // tasks))
    return TaskSizing(task_bytes, max(cores // at_once, 1), _common(poll_ms=20) | {LOCAL_SLOTS: str(at_once)})


def reduce_locally(reducers: int, cores: int) -> dict[str, str]:
    """Streaming's reducers run side by side. They share one heap, which each would take for its own."""
    at_once = max(min(reducers, cores), 1)
    return {
        "mapreduce.local.reduce.tasks.maximum": str(at_once),
        "mapreduce.reduce.shuffle.input.buffer.percent": f"{FETCH_SHARE / at_once:.4f}",
    }


def usual_reducers(protocol: str, load: Load, settings: Settings, on_cluster: bool, cores: int) -> int:
    """One, unless all of a large input crosses the shuffle."""
    if load.plan and load.plan.order == "input":
        return 0
    most = _MOST_USUAL_REDUCERS if on_cluster else 1 if protocol == "pipes" else cores // 2
    share = _CLUSTER_REDUCER_BYTES if on_cluster else _SMALLEST_LOCAL_TASK["direct"]
    # The text shuffle cannot keep a total order over several.
    return max(min(load.total_bytes // share, most) * load.is_uncombined * (settings.shuffle != "text"), 1)


def plan_on_yarn(
    route: str,
    settings: Settings,
    site: Mapping[str, str],
    given: Mapping[str, str],
    final: Collection[str] = (),
) -> TaskSizing:
    """`final` names the site's settings that no job can override."""
    fixed = {name: site[name] for name in final if name in site}
    configuration, decided = {**site, **given, **fixed}, {**given, **fixed}
    most_memory = integer_setting(configuration, "yarn.scheduler.maximum-allocation-mb", 8192)
    most_cores = integer_setting(configuration, "yarn.scheduler.maximum-allocation-vcores", 4)
    if (node_cores := integer_setting(configuration, "yarn.nodemanager.resource.cpu-vcores", 0)) > 1:
        # Where YARN counts cores, a task as wide as the only node would wait for its own master to end.
        most_cores = min(most_cores, node_cores - 1)
    cores = integer_setting(decided, "mapreduce.map.cpu.vcores", min(_MAP_CORES, most_cores))
    options = _common(poll_ms=250) | {
        "mapreduce.map.cpu.vcores": str(cores),
        "mapreduce.job.ubertask.enable": "false",
    }
    more_heap = integer_setting(decided, SORT_BUFFER, _BUFFER_MB) - _BUFFER_MB
    # Whoever chooses a buffer for one job chooses its container too.
    more_memory = max(more_heap, 0) if SORT_BUFFER in fixed else 0
    for phase, memory, heap in (
        ("map", _MAP_MEMORY + more_memory, HEAP_MB + more_heap),
        ("reduce", _REDUCE_MEMORY, HEAP_MB),
    ):
        name = f"mapreduce.{phase}.memory.mb"
        options[name] = str(min(max(integer_setting(configuration, name, 0), memory), most_memory))
        options[f"mapreduce.{phase}.java.opts"] = _java_options(configuration, phase, heap)
    if settings.device != "cpu" and offers_gpus(configuration):
        options[MAP_GPUS] = "1"
    return TaskSizing(_CLUSTER_TASK_BYTES[route], cores, {n: fixed.get(n, v) for n, v in options.items()})


def maps_first(configuration: Mapping[str, str]) -> dict[str, str]:
    """Hadoop's scheduler does not count GPUs, so it would let reducers hold those that maps are waiting for."""
    if not integer_setting(configuration, REDUCE_GPUS, 0):
        return {}
    return {
        "mapreduce.job.reduce.slowstart.completedmaps": "1",
        # A map that must run again, as after the loss of a node, would otherwise wait five minutes.
        "mapreduce.job.reducer.unconditional-preempt.delay.sec": "20",
    }


def _java_options(configuration: Mapping[str, str], phase: str, heap_mb: int) -> str:
    """The site's, but with a small heap, as the container's limit covers the JVM and Python together."""
    site = configuration.get(f"mapreduce.{phase}.java.opts") or configuration.get(
        "mapred.child.java.opts", ""
    )
    words = [_HEAP_SIZE.sub("", site).strip(), f"-Xmx{heap_mb}m"]
    # The administrator's options come first on the command line, where the last of a kind wins.
    if _HEAP_SIZE.search(configuration.get(f"mapreduce.admin.{phase}.child.java.opts", "")):
        words += [f"-Xms{heap_mb // 4}m", f"-Xmn{heap_mb // 8}m"]
    return " ".join(filter(None, words))


def _common(poll_ms: int) -> dict[str, str]:
    return {
        "mapreduce.client.progressmonitor.pollinterval": str(poll_ms),
        "mapreduce.client.completion.pollinterval": str(poll_ms),
        SORT_BUFFER: str(_BUFFER_MB),
    }
