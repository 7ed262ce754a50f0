"""The settings that carry a job's pairs through Hadoop: as blocks, unless text is asked for."""

import os
from collections.abc import Mapping

from hadoop_gpu.devices.cpu import host_free_bytes
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.errors import Error
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.sampling import choose_cuts
from hadoop_gpu.runners.submit import options
from hadoop_gpu.task.setting_rules import needs_single_pairs
from hadoop_gpu.task.shuffle import FILES_OUTPUT_FORMAT, LINE_OUTPUT_FORMAT
from hadoop_gpu.wsp.executor import open_executor

OUTPUT_FORMAT = "mapred.output.format.class"
# Blocks are few and large, so that one round can merge all of a task's spills.
MERGING = {"mapreduce.task.io.sort.factor": "100"}
_LEAST_HELD_BYTES, _MOST_BUFFER_MB = 64 << 20, 2047


def arrange(
    runner: Runner,
    protocol: str,
    job: BoundJob,
    reducers: int,
    sizing: options.TaskSizing,
    given: Mapping[str, str],
) -> tuple[BoundJob, dict[str, str], dict[str, str]]:
    """Returns the job with its plan completed, the tasks' own settings, and Hadoop's."""
    plan, has_single_pairs = job.plan, needs_single_pairs(given)
    is_text = has_single_pairs or (
        runner.settings.shuffle == "text" and plan.map.kind != "summary" and plan.grouping is None
    )
    if options.is_local(runner.configuration):
        memory = (
            host_free_bytes() // 4 // max(usable_cores() // sizing.threads, min(reducers, usable_cores()))
        )
    else:
        name = "mapreduce.map.memory.mb"
        memory = (int(runner.given.get(name) or sizing.options[name]) << 20) // 3
    own = {
        "hadoop_gpu.shuffle": "text" if is_text else "blocks",
        "hadoop_gpu.memory.bytes": str(runner.settings.memory_bytes or memory),
    }
    if plan.order == "total" and reducers > 1:
        if is_text:
            raise Error("a total order over several reducers needs the block shuffle")
        cuts = choose_cuts(runner, open_executor(job, runner.settings._replace(device="cpu")), job, reducers)
        job = job.writing(cuts=tuple(cut.hex() for cut in cuts))
    if has_single_pairs:
        return job, own, {}
    output_format = (
        FILES_OUTPUT_FORMAT if plan.write.output and not plan.write.is_read_back else LINE_OUTPUT_FORMAT
    )
    chosen = {OUTPUT_FORMAT: output_format, **MERGING, "io.file.buffer.size": str(1 << 20)}
    if protocol == "streaming":
        binary = (
            ["reduce.output", *["map.output", "reduce.input"] * (not is_text)] if reducers else ["map.output"]
        )
        chosen |= {f"stream.{name}": "rawbytes" for name in binary}
    if options.MAP_GPUS in sizing.options and not plan.shuffles_totals:
        chosen[options.REDUCE_GPUS] = sizing.options[options.MAP_GPUS]
    return job, own, chosen


def heap_is_the_users() -> bool:
    return any(map(os.environ.get, ("HADOOP_CLIENT_OPTS", "HADOOP_HEAPSIZE", "HADOOP_HEAPSIZE_MAX")))


def heap_to_hold(plan: Plan | None, total_bytes: int) -> int:
    """The megabytes in which LocalJobRunner can hold a job's uncombined pairs, or 0 if it should not try."""
    heap_mb = (4 * total_bytes >> 20) + 1024
    shuffles_all = plan and plan.is_uncombined and plan.order != "input"
    has_room = heap_mb << 20 <= host_free_bytes() // 2 and not heap_is_the_users()
    return heap_mb if shuffles_all and total_bytes >= _LEAST_HELD_BYTES and has_room else 0


def hold_in_memory(sizing: options.TaskSizing, load: options.Load, heap_mb: int) -> options.TaskSizing:
    """Lets the pairs cross with one write to disk."""
    if not heap_mb:
        return sizing
    buffer_mb = (min(sizing.task_bytes, load.total_bytes) * 9 // 8 >> 20) + 32
    held = {
        options.SORT_BUFFER: str(min(buffer_mb, _MOST_BUFFER_MB)),
        "mapreduce.map.sort.spill.percent": "0.99",
        "mapreduce.reduce.input.buffer.percent": "1.0",
        "mapreduce.reduce.shuffle.merge.percent": "0.99",
    }
    java = f"-Xms{heap_mb}m", f"-Xmx{heap_mb}m", "-XX:+UseTransparentHugePages"
    return sizing._replace(options=sizing.options | held, java_options=java)
