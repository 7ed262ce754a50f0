"""A job on a cluster: the settings that can be turned, their defaults, and the values that its containers hold."""

import contextlib
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hadoop_gpu.devices.sizing import is_small
from hadoop_gpu.errors import Error
from hadoop_gpu.plan.job import Job
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.runners.profiles import Side
from hadoop_gpu.runners.submit import options, shuffling
from hadoop_gpu.settings import Settings, read_settings
from hadoop_gpu.storage.configuration import integer_setting
from hadoop_gpu.tuning.shape import Shape
from hadoop_gpu.wsp.processors import CPU_BATCH_BYTES, GPU_BATCH_BYTES, most_batch_bytes

MB = 1 << 20
_CLUSTER_SLOTS = "mapreduce.job.running.map.limit"
_CODEC = {"mapreduce.map.output.compress.codec": "org.apache.hadoop.io.compress.SnappyCodec"}
_NAMES = {
    "tasks": "hadoop_gpu.split.bytes",
    "slots": options.LOCAL_SLOTS,
    "reducers": "mapreduce.job.reduces",
    "sort_mb": options.SORT_BUFFER,
    "spill_percent": "mapreduce.map.sort.spill.percent",
    "merge_factor": "mapreduce.task.io.sort.factor",
    "batch_bytes": "hadoop_gpu.batch.bytes",
    "compress": "mapreduce.map.output.compress",
    "route": "hadoop_gpu.route",
    "device": "hadoop_gpu.device",
}
# The calibration chooses these itself, whatever the user gave.
OVERRIDDEN = {_CLUSTER_SLOTS, *_NAMES.values()} - {_NAMES["route"], _NAMES["device"]}
# Python with its libraries, and a CUDA context, beside what the task's budget covers.
_PROCESS_MB, _MOST_TASKS_PER_GPU = 384, 8
# A larger task would lose too much when it fails.
_LEAST_SPLIT, _MOST_CLUSTER_SPLIT = 8 * MB, 64 << 30
# Hadoop's last split may be so much longer than the others.
_SLOP = 0.1


class Knobs(NamedTuple):
    """The first seven are numbers, or arrays of them. `slots` is how many map tasks a node runs at once."""

    tasks: Any
    slots: Any
    reducers: Any
    sort_mb: Any
    spill_percent: Any
    merge_factor: Any
    batch_bytes: Any
    compress: bool
    route: str
    device: str


NUMBERS = Knobs._fields[:7]


@dataclass(frozen=True, eq=False)
class Problem:
    job: Job
    # That of the job's last stage, with the types that the input gave it.
    plan: Plan
    host: str
    shape: Shape
    total_bytes: int
    files: int
    is_compressed: bool
    # Whether the command must first copy it up to the cluster.
    copies_input: bool
    site: Mapping[str, str]
    given: Mapping[str, str]

    @functools.cached_property
    def _settings(self) -> Settings:
        return read_settings({**self.site, **self.given})

    def _sizing(self, route: str) -> options.TaskSizing:
        if self.shape.on_yarn:
            return options.plan_on_yarn(route, self._settings, {**self.site, **self.given}, self.given)
        load = options.Load(self.plan, route, self.total_bytes, self.is_compressed)
        sizing = options.plan_locally(self.host, load, self._settings, self.given, self.shape.cores)
        return shuffling.hold_in_memory(sizing, load, self.heap_held_mb)

    @functools.cached_property
    def _direct_sizing(self) -> options.TaskSizing:
        return self._sizing("direct")

    def _number(self, name: str, default: int = 0) -> int:
        return integer_setting({**self.site, **self._direct_sizing.options, **self.given}, name, default)

    @functools.cached_property
    def heap_held_mb(self) -> int:
        return 0 if self.shape.on_yarn else shuffling.heap_to_hold(self.plan, self.total_bytes)

    @functools.cached_property
    def heap_mb(self) -> int:
        """Under LocalJobRunner all the tasks share it, and under YARN it is a reducer's."""
        return options.HEAP_MB if self.shape.on_yarn else self.heap_held_mb or self.shape.memory // 4 // MB

    @functools.cached_property
    def fixed_threads(self) -> int:
        """Or 0, where the tasks that run at once share the cores out."""
        return self._settings.threads or (self._direct_sizing.threads if self.shape.on_yarn else 0)

    @functools.cached_property
    def task_memory(self) -> int:
        """The budget of each task under YARN, and of all of them together elsewhere."""
        if self.shape.on_yarn:
            return self._settings.memory_bytes or self._number("mapreduce.map.memory.mb") * MB // 3
        return self._settings.memory_bytes or self.shape.memory // 4

    @functools.cache  # noqa: B019
    def most_slots(self, side: str, device: str) -> int:
        shape = self.shape
        if self.host == "local" or (self.host == "pipes" and not shape.on_yarn):
            return 1
        if not shape.on_yarn:
            return max(min(shape.cores, shape.memory // 2 // (_PROCESS_MB * MB)), 1)
        room = shape.memory // MB - self._number("yarn.app.mapreduce.am.resource.mb", 1536) // shape.nodes
        container = self._number(f"mapreduce.{side}.memory.mb")
        if not 0 < container <= shape.memory // MB:
            raise Error(f"a node's {shape.memory // MB:,} MB cannot hold a container of {container:,} MB")
        slots = max(room // container, 1)
        # YARN hands out whole GPUs.
        return min(slots, max(shape.gpus, 1)) if device == "gpu" and options.offers_gpus(self.site) else slots

    def as_seen_by(self, tasks: Side) -> "Problem":
        """With the cores and GPUs that these map tasks found."""
        gpus = self.shape.gpus or math.ceil(tasks.amount("gpus"))
        return replace(self, shape=self.shape._replace(cores=round(tasks.amount("cores")), gpus=gpus))

    @property
    def is_map_only(self) -> bool:
        return (
            self.host == "local"
            or self.plan.order == "input"
            or integer_setting(self.given, _NAMES["reducers"], 1) == 0
        )

    @property
    def needs_one_reducer(self) -> bool:
        return self.plan.order == "total" and self._settings.shuffle == "text"

    def name_of(self, knob: str) -> str:
        return _CLUSTER_SLOTS if knob == "slots" and self.shape.on_yarn else _NAMES[knob]

    def is_given(self, knob: str) -> bool:
        return self.given.get(self.name_of(knob), "auto") != "auto"

    def defaults(self, devices: list[str], device: str | None = None) -> Knobs:
        """What the toolkit does with the user's own settings alone."""
        route = "direct" if self._settings.route == "auto" else self._settings.route
        is_left_shut = self.host == "local" and is_small(self.total_bytes) and "cpu" in devices
        device = device or ("cpu" if is_left_shut else devices[0])
        batch = self._settings.batch_bytes or self._batches(device)[1]
        if self.host == "local":
            return Knobs(1, 1, 0, 0, 1.0, 2, batch, False, route, device)
        sizing = self._sizing(route)
        chosen = {
            **self.site,
            **sizing.options,
            **shuffling.MERGING,
            **self.given,
        }
        tasks = max(
            math.ceil(self.total_bytes / (self._settings.split_bytes or sizing.task_bytes) - _SLOP), 1
        )
        limit = integer_setting(chosen, self.name_of("slots"), 0)
        slots = self.most_slots("map", device)
        load = options.Load(self.plan, route, self.total_bytes, self.is_compressed)
        return Knobs(
            self._possible_tasks(tasks, route),
            (min(-(-limit // self.shape.nodes), slots) if self.shape.on_yarn else limit)
            if limit > 0
            else slots,
            integer_setting(
                self.given,
                _NAMES["reducers"],
                options.usual_reducers(self.host, load, self._settings, self.shape.on_yarn, self.shape.cores),
            ),
            int(_within(chosen, "sort_mb", 100, 1, 2047)),
            _within(chosen, "spill_percent", 0.8, 0.01, 1),
            int(_within(chosen, "merge_factor", 10, 2, 2**31)),
            batch,
            chosen.get(_NAMES["compress"], "").strip().lower() == "true",
            route,
            device,
        )

    def _possible_tasks(self, tasks: int, route: str) -> int:
        tasks = min(tasks, self.files) if self.is_compressed else tasks
        return max(tasks, self.files) if route == "lines" else tasks

    def _batches(self, device: str) -> tuple[int, int]:
        """The calibration tries these two. A larger batch may outgrow a cache, which it could not foresee."""
        least, usual = (8 * MB, GPU_BATCH_BYTES) if device == "gpu" else (256 << 10, CPU_BATCH_BYTES)
        return least, most_batch_bytes(self.plan, usual, device == "gpu")

    def ladders(self, defaults: Knobs, route: str, device: str) -> dict[str, list[Any]]:
        """For each number, the values that are tried."""
        shape, (least_batch, most_batch) = self.shape, self._batches(device)
        if device == "cpu":  # Each thread holds a batch and all that is made of it.
            threads = self.fixed_threads or shape.cores
            most_batch = min(most_batch, max(self.task_memory // 16 // threads, least_batch))
        elif self._settings.gpu_bytes or shape.on_yarn:
            most_batch = min(most_batch, (self._settings.gpu_bytes or 1 << 60) // 32, self.task_memory // 8)
        found: dict[str, list[Any]] = {
            "batch_bytes": [least_batch << n for n in range(8) if least_batch << n <= most_batch]
        }
        if self.host != "local":
            per_gpu = _MOST_TASKS_PER_GPU * shape.gpus if device == "gpu" else 1 << 30
            slots, reducers = (min(self.most_slots(side, device), per_gpu) for side in ("map", "reduce"))
            fewest = self.total_bytes // _MOST_CLUSTER_SPLIT if shape.on_yarn else 0
            most = max(min(self.total_bytes // _LEAST_SPLIT, max(8 * slots * shape.nodes, 4 * fewest)), 1)
            counts = {*_steps(most), *(count * shape.nodes for count in _steps(most // shape.nodes))}
            found["tasks"] = [self._possible_tasks(count, route) for count in counts if count >= fewest]
            found["slots"] = _steps(slots)
        if defaults.reducers:
            reducers *= 4 if shape.on_yarn else 1
            counts = {*_steps(shape.nodes), *(count * shape.nodes for count in _steps(reducers))}
            found["reducers"] = [] if self.needs_one_reducer else list(counts)
            found["sort_mb"] = [
                mb for mb in (32, 64, 128, 256, 512, 768, 1024, 1536, 2047) if mb <= self._most_sort_mb
            ]
            found |= {"spill_percent": [0.6, 0.8, 0.99], "merge_factor": [10, 30, 100, 300]}
        usual = self.defaults([device], device)._asdict() | {
            "tasks": self._possible_tasks(defaults.tasks, route)
        }
        return {
            name: sorted({usual[name], *([] if self.is_given(name) else found.get(name, []))})
            for name in NUMBERS
        }

    @property
    def _most_sort_mb(self) -> int:
        if not self.shape.on_yarn:
            return 0 if shuffling.heap_is_the_users() else self.heap_mb // 2
        if "mapreduce.map.java.opts" in self.given:
            return 0
        return (
            self._number("mapreduce.map.memory.mb") - self.task_memory // MB - _PROCESS_MB - options.HEAP_MB
        )

    def overload(self, knobs: Knobs) -> Any:
        """Above 1 if the sort buffers that share LocalJobRunner's heap would take over half of it."""
        return knobs.slots * knobs.sort_mb * (not self.shape.on_yarn) / (self.heap_mb / 2)

    def spell(self, knobs: Knobs, name: str) -> str:
        value = getattr(knobs, name)
        if name == "tasks":
            value = -(-self.total_bytes // int(value))
        elif name == "slots":
            value *= self.shape.nodes
        elif name == "device" and value == "gpu" and self.shape.on_yarn:
            value = "auto"  # Some of a cluster's nodes may have none.
        return str(value).lower()

    def settings(self, knobs: Knobs, defaults: Knobs) -> dict[str, str]:
        """For `-D`. Those whose defaults follow from the others are given even if they are unchanged."""
        usual = defaults._replace(batch_bytes=self.defaults([knobs.device], knobs.device).batch_bytes)
        always = ["tasks", *["slots"] * (not self.shape.on_yarn)] if self.host != "local" else []
        always += ["reducers", "sort_mb", "spill_percent", "merge_factor"] if knobs.reducers else []
        found = {
            self.name_of(name): self.given[self.name_of(name)]
            if self.is_given(name)
            else self.spell(knobs, name)
            for name in Knobs._fields
            if name in always or self.is_given(name) or getattr(knobs, name) != getattr(usual, name)
        }
        return found | ({} if not knobs.compress or _CODEC.keys() <= {*self.site, *self.given} else _CODEC)


def _within(settings: Mapping[str, str], knob: str, default: float, least: float, most: float) -> float:
    text = settings.get(_NAMES[knob], default)
    with contextlib.suppress(ValueError):
        if least <= float(text) <= most:
            return float(text)
    raise Error(f"{_NAMES[knob]} is {text!r}, but must be a number from {least} to {most}")


def _steps(most: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12 and so on, up to that."""
    found = {count << doubling for count in (1, 3) for doubling in range(most.bit_length())}
    return sorted({count for count in found if count < most} | {max(most, 1)})
