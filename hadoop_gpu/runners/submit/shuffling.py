"""The settings that carry a general job's pairs through Hadoop: as blocks, unless text is asked for."""

import json
from typing import Any

from hadoop_gpu.devices.cpu import host_free_bytes
from hadoop_gpu.errors import Error
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.sampling import choose_cuts
from hadoop_gpu.runners.submit import options
from hadoop_gpu.task.shuffle import LINE_OUTPUT_FORMAT
from hadoop_gpu.wsp.engine import open_engine, usable_cores
from hadoop_gpu.wsp.job import Job

OUTPUT_FORMAT = "mapred.output.format.class"


def task_settings(
    runner: Runner, job: Job, parameters: dict[str, Any], reducers: int, plan: options.Plan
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
        settings["hadoop_gpu.cuts"] = json.dumps([cut.hex() for cut in cuts])
    return settings


def hadoop_options(runner: Runner, protocol: str, reducers: int, plan: options.Plan) -> dict[str, str]:
    # Blocks are few and large, so that one round can merge all of a task's spills.
    chosen = {OUTPUT_FORMAT: LINE_OUTPUT_FORMAT, "mapreduce.task.io.sort.factor": "100"}
    if protocol == "streaming":
        binary = ["reduce.output"] if reducers else ["map.output"]
        if reducers and runner.settings.shuffle != "text":
            binary += ["map.output", "reduce.input"]
        chosen |= {f"stream.{name}": "rawbytes" for name in binary}
        if options.is_local(runner.configuration):
            chosen["mapreduce.local.reduce.tasks.maximum"] = str(max(min(reducers, usable_cores()), 1))
    gpus = plan.options.get(f"mapreduce.map.resource.{options.GPU_RESOURCE}")
    return chosen | ({f"mapreduce.reduce.resource.{options.GPU_RESOURCE}": gpus} if gpus else {})
