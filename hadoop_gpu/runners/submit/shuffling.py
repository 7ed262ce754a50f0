"""The settings that carry a general job's pairs through Hadoop: as blocks, unless text is asked for."""

import json
import os
from typing import Any

from hadoop_gpu.devices.cpu import host_free_bytes
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.errors import Error
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.sampling import choose_cuts
from hadoop_gpu.runners.submit import options
from hadoop_gpu.settings import CUTS
from hadoop_gpu.task.shuffle import LINE_OUTPUT_FORMAT
from hadoop_gpu.wsp.engine import open_engine
from hadoop_gpu.wsp.job import Job

OUTPUT_FORMAT = "mapred.output.format.class"
# Blocks are few and large, so that one round can merge all of a task's spills.
MERGING = {"mapreduce.task.io.sort.factor": "100"}
_LEAST_HELD_BYTES, _MOST_BUFFER_MB = 64 << 20, 2047


def task_settings(
    runner: Runner, job: Job, parameters: dict[str, Any], reducers: int, plan: options.TaskSizing
) -> dict[str, str]:
    settings = {"hadoop_gpu.shuffle": runner.settings.shuffle or "blocks"}
    if options.is_local(runner.configuration):
        memory = host_free_bytes() // 4 // max(usable_cores() // plan.threads, min(reducers, usable_cores()))
    else:
        name = "mapreduce.map.memory.mb"
        memory = (int(runner.given.get(name) or plan.options[name]) << 20) // 3
    settings["hadoop_gpu.memory.bytes"] = str(runner.settings.memory_bytes or memory)
    if job._order == "total" and reducers > 1:
        if runner.settings.shuffle == "text":
            raise Error("a total order over several reducers needs the block shuffle")
        engine = open_engine(job, parameters, runner.settings._replace(device="cpu"))
        cuts = choose_cuts(runner, engine, job, parameters, reducers)
        settings[CUTS] = json.dumps([cut.hex() for cut in cuts])
    return settings


def hadoop_options(runner: Runner, protocol: str, reducers: int, plan: options.TaskSizing) -> dict[str, str]:
    chosen = {OUTPUT_FORMAT: LINE_OUTPUT_FORMAT, **MERGING, "io.file.buffer.size": str(1 << 20)}
    if protocol == "streaming":
        binary = ["reduce.output"] if reducers else ["map.output"]
        if reducers and runner.settings.shuffle != "text":
            binary += ["map.output", "reduce.input"]
        chosen |= {f"stream.{name}": "rawbytes" for name in binary}
    gpus = plan.options.get(f"mapreduce.map.resource.{options.GPU_RESOURCE}")
    return chosen | ({f"mapreduce.reduce.resource.{options.GPU_RESOURCE}": gpus} if gpus else {})


def heap_is_the_users() -> bool:
    return any(map(os.environ.get, ("HADOOP_CLIENT_OPTS", "HADOOP_HEAPSIZE", "HADOOP_HEAPSIZE_MAX")))


def heap_to_hold(job: Job | None, total_bytes: int) -> int:
    """The megabytes in which LocalJobRunner can hold a job's uncombined pairs, or 0 if it should not try."""
    heap_mb = (4 * total_bytes >> 20) + 1024
    shuffles_all = job and job._is_uncombined and job._order != "input"
    has_room = heap_mb << 20 <= host_free_bytes() // 2 and not heap_is_the_users()
    return heap_mb if shuffles_all and total_bytes >= _LEAST_HELD_BYTES and has_room else 0


def hold_in_memory(plan: options.TaskSizing, load: options.Load, heap_mb: int) -> options.TaskSizing:
    """Lets the pairs cross with one write to disk."""
    if not heap_mb:
        return plan
    buffer_mb = (min(plan.task_bytes, load.total_bytes) * 9 // 8 >> 20) + 32
    held = {
        options.SORT_BUFFER: str(min(buffer_mb, _MOST_BUFFER_MB)),
        "mapreduce.map.sort.spill.percent": "0.99",
        "mapreduce.reduce.input.buffer.percent": "1.0",
        "mapreduce.reduce.shuffle.merge.percent": "0.99",
    }
    java = f"-Xms{heap_mb}m", f"-Xmx{heap_mb}m", "-XX:+UseTransparentHugePages"
    return plan._replace(options=plan.options | held, java_options=java)
