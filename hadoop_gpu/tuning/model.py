"""The time of each phase of a job, from rates, the cluster's shape and settings. `docs/model.md` has the formulas.

Any of the settings' numbers may be an array, so that one call predicts for many.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.operators.merging import LEAST_WINDOW
from hadoop_gpu.runners.submit.options import FETCH_SHARE
from hadoop_gpu.tuning.problem import MB, Knobs, Problem
from hadoop_gpu.tuning.rates import Rates, Start, Work

COMMAND = "the command itself"
JOB = "starting and ending the job"
LAUNCHES = "launching tasks"
START_UP = "start-up"
NEW_MEMORY = "getting memory from the host"
SPILLS, SHUFFLE, REDUCERS = "spills and merges", "shuffle", "reduce tasks"
# Hadoop's own: how full a reducer's buffer for fetched output gets before a merge.
_MERGE_SHARE = 0.66
_SHARPNESS = 12
Phases = dict[str, Any]


class Exact:
    @staticmethod
    def most(*values: Any) -> Any:
        return functools.reduce(np.maximum, values)

    @staticmethod
    def least(one: Any, other: Any) -> Any:
        return np.minimum(one, other)

    @staticmethod
    def count(value: Any) -> Any:
        return np.maximum(np.ceil(value - 1e-9), 1)

    @staticmethod
    def rounds(files: Any, factor: Any) -> Any:
        return np.ceil(np.log(files) / np.log(factor) - 1e-9)


class Smooth(Exact):
    """The same without corners or steps, so that it has a gradient."""

    @staticmethod
    def most(*values: Any) -> Any:
        return (sum(value**_SHARPNESS for value in values) + 1e-200) ** (1 / _SHARPNESS)

    @staticmethod
    def least(one: Any, other: Any) -> Any:
        return one * other / Smooth.most(one, other)

    @staticmethod
    def count(value: Any) -> Any:
        return Smooth.most(value, 1.0)

    @staticmethod
    def rounds(files: Any, factor: Any) -> Any:
        return (1 - files**-4.0) * Smooth.count(np.log(files) / np.log(factor))


class Model(NamedTuple):
    problem: Problem
    rates: Rates
    form: type[Exact] = Exact

    def seconds(self, knobs: Knobs) -> Any:
        return sum(self.phases(knobs).values())

    def phases(self, knobs: Knobs) -> Phases:
        """Each phase's share of the whole command's wall time."""
        problem, hadoop, form = self.problem, self.rates.hadoop, self.form
        found = {COMMAND: self.rates.command(problem.total_bytes), JOB: hadoop.job_seconds}
        per_node = form.count(knobs.tasks / problem.shape.nodes)
        at_once = form.least(knobs.slots * 1.0, per_node)
        threads = problem.fixed_threads or problem.shape.cores / at_once
        threads = form.least(threads * 1.0, float(problem.shape.cores))
        found |= self._waves(per_node, at_once, functools.partial(self._map_wave, knobs, threads))
        found[LAUNCHES] = found[LAUNCHES] + self.buffer_seconds(knobs, per_node, at_once)
        found[NEW_MEMORY] = self.rates.reclaim_seconds * self._footprint(knobs, per_node, at_once)
        if np.any(knobs.reducers):
            if problem.plan.order == "total":
                found[COMMAND] = found[COMMAND] + hadoop.cuts_seconds * form.least(knobs.reducers - 1.0, 1.0)
            per_node = form.count(knobs.reducers / problem.shape.nodes)
            at_once = form.least(float(problem.most_slots("reduce", knobs.device)), per_node)
            found |= self._waves(per_node, at_once, functools.partial(self._reduce_wave, knobs, threads))
        return found

    def buffer_seconds(self, knobs: Knobs, tasks: Any, at_once: Any) -> Any:
        """Each map task fills its sort buffer with zeros. LocalJobRunner's heap comes round after two waves.

        The collector's threads need cores too, so half of them count.
        """
        hadoop, size = self.rates.hadoop, knobs.sort_mb * MB * bool(np.any(knobs.reducers))
        new = tasks if self.problem.shape.on_yarn else self.form.least(tasks * 1.0, 2.0 * at_once)
        seconds = size * (new * hadoop.touch_seconds + (tasks - new) * hadoop.clear_seconds)
        return seconds / self.form.least(at_once * 1.0, max(self.problem.shape.cores / 2, 1))

    def _footprint(self, knobs: Knobs, tasks: Any, at_once: Any) -> Any:
        """A node's new memory: the running tasks' buffers and runs, and all output as files and in the reducers."""
        shuffles, output = (
            bool(np.any(knobs.reducers)),
            self.rates.output(self.problem.total_bytes / knobs.tasks),
        )
        size = at_once * (knobs.sort_mb * MB * shuffles + output) + tasks * output * (1 + shuffles)
        return self.form.least(size, float(self.problem.shape.memory))

    def _waves(self, tasks: Any, at_once: Any, wave: Any) -> Phases:
        full = wave(at_once)
        if self.form is Smooth:
            return {name: seconds * tasks / at_once for name, seconds in full.items()}
        waves, rest = np.divmod(tasks, at_once)
        last = wave(np.maximum(rest, 1))
        return {name: waves * seconds + (rest > 0) * last[name] for name, seconds in full.items()}

    def _map_wave(self, knobs: Knobs, threads: Any, at_once: Any) -> Phases:
        problem, shape, hadoop, form = self.problem, self.problem.shape, self.rates.hadoop, self.form
        task, feed = self.rates.devices[knobs.device], self.rates.feeds[knobs.route]
        size = problem.total_bytes / knobs.tasks
        output = self.rates.output(size)
        found = {
            LAUNCHES: self._step(hadoop.launch, at_once),
            START_UP: self._start_up(task.start, task.context_seconds, at_once),
        }
        # Each batch has a cost, and one worker is left alone with the last.
        batch = form.least(knobs.batch_bytes * 1.0, size)
        per_byte = sum(line.per_byte for line in task.intake.phases.values())
        idle = task.intake.gpu_share if knobs.device == "gpu" else (task.intake.threads - 1) / 2
        usual = form.least(task.batch_bytes, size)
        batching = task.batch_seconds * size * (1 / batch - 1 / usual) + idle * per_byte * (batch - usual)
        limits = [feed.seconds * size, at_once * size / self._disk]
        limits += [at_once * size / shape.pcie / shape.gpus] if knobs.device == "gpu" else []
        found |= self._work(task.intake, size, threads, at_once, batching, feed.core_seconds * size, limits)
        found |= self._work(task.output, output, threads, at_once)
        found[SPILLS] = self._overflow(output, at_once)
        if np.any(knobs.reducers):
            spills = form.count(output / (knobs.sort_mb * MB * knobs.spill_percent))
            rounds = form.rounds(spills, knobs.merge_factor)
            # What the buffer has left while it spills lets the task go on.
            hidden = (1 - 1 / spills) * (1 - knobs.spill_percent)
            found[SPILLS] = found[SPILLS] + self._passes(knobs, output, rounds, at_once, hidden)
        return found

    def _reduce_wave(self, knobs: Knobs, threads: Any, at_once: Any) -> Phases:
        problem, shape, hadoop, form = self.problem, self.problem.shape, self.rates.hadoop, self.form
        task = self.rates.devices[knobs.device]
        size = knobs.tasks * self.rates.output(problem.total_bytes / knobs.tasks) / knobs.reducers
        result = self.rates.output(problem.total_bytes) / knobs.reducers
        room = problem.heap_mb * MB * FETCH_SHARE / (1 if shape.on_yarn else at_once)
        files = form.count(size / (room * _MERGE_SHARE))
        to_disk = 0 if problem.heap_held_mb else form.most(form.rounds(files, knobs.merge_factor), 1.0)
        sent = size * self._ratio(knobs) * (1 - 1 / shape.nodes) * at_once / shape.network
        fetch = self._passes(knobs, size, to_disk, at_once)
        launch = Start(hadoop.reduce_launch_seconds, hadoop.launch.core_seconds)
        merging = (
            task.merge_seconds * size * (runs_to_merge(problem, knobs, task.batch_bytes, form) - task.runs)
        )
        # Each map task's share is a batch at least.
        merging = merging + task.batch_seconds * (knobs.tasks - 1)
        emitting = task.reduce.phases["emit"].per_byte * (result - size)
        limits = [at_once * result / self._disk]
        work = self._work(task.reduce, size, threads, at_once, merging + emitting, 0, limits)
        return {
            SHUFFLE: self._step(launch, at_once) + form.most(fetch, sent),
            REDUCERS: self._start_up(task.reduce_start, task.context_seconds, at_once)
            + sum(work.values())
            + self._overflow(size, at_once),
        }

    def _step(self, step: Start, at_once: Any) -> Any:
        return self.form.most(step.seconds, at_once * step.core_seconds / self.problem.shape.cores)

    def _start_up(self, start: Start, context_seconds: float, at_once: Any) -> Any:
        others = self.form.most(at_once / max(self.problem.shape.gpus, 1), 1.0) - 1
        return self._step(start, at_once) + context_seconds * others

    def _work(
        self,
        work: Work,
        size: Any,
        threads: Any,
        at_once: Any,
        more: Any = 0,
        java: Any = 0,
        limits: Any = (),
    ) -> Phases:
        """`more` adds to the time that was measured, and `java` to the cores' alone."""
        shape, parts = self.problem.shape, {name: line(size) for name, line in work.phases.items()}
        measured = sum(parts.values()) + 1e-9
        alone = np.maximum(measured + more, measured / 4)
        # Amdahl's law, from how many cores the calibration kept busy.
        serial = (work.threads - work.cores) / (work.threads - 1) if work.threads > 1 else 0
        useful = self.form.least(threads, work.threads) if work.gpu_share else threads
        seconds = self.form.most(
            alone * (serial + (work.cores - serial) / useful),
            at_once * (alone * (work.cores + work.java_share * (1 - 1 / at_once)) + java) / shape.cores,
            at_once * alone * work.gpu_share / max(shape.gpus, 1),
            *limits,
        ) * (1 + (self.rates.hadoop.crowding - 1) * self.form.least(at_once - 1.0, 1.0))
        return {name: part * seconds / measured for name, part in parts.items()}

    def _passes(self, knobs: Knobs, size: Any, rounds: Any, at_once: Any, hidden: Any = 0) -> Any:
        """One spill or fetch, and so many merges, each of which reads and writes, and expands and compresses."""
        hadoop = self.rates.hadoop
        seconds = size * (
            (1 + 2 * rounds) * hadoop.pass_seconds + (0.5 + rounds) * hadoop.codec_seconds * knobs.compress
        )
        step = Start(seconds - hidden * size * hadoop.pass_seconds, seconds * hadoop.crowding)
        return self.form.most(
            self._step(step, at_once), at_once * size * self._ratio(knobs) * (1 + 2 * rounds) / self._disk
        )

    def _overflow(self, size: Any, at_once: Any) -> Any:
        """Runs past half of a task's budget are written out, and read again."""
        room = self.problem.task_memory / 2 / (1 if self.problem.shape.on_yarn else at_once)
        spilled = self.form.most(size, room) - room
        seconds = 2 * spilled * self.rates.hadoop.touch_seconds
        return self.form.most(
            self._step(Start(seconds, seconds), at_once), 2 * at_once * spilled / self._disk
        )

    def _ratio(self, knobs: Knobs) -> float:
        return self.rates.hadoop.codec_ratio or 1.0 if knobs.compress else 1.0

    @property
    def _disk(self) -> float:
        return np.inf if is_cached(self.problem) else self.problem.shape.disk


def runs_to_merge(problem: Problem, knobs: Knobs, usual_batch: float, form: type[Exact] = Exact) -> Any:
    """What a reducer's merging follows. Uncombined, each batch is a run to search, until the windows are least."""
    if not problem.plan.is_uncombined:
        return 1 - 1 / knobs.tasks
    return form.least(problem.total_bytes / knobs.batch_bytes + knobs.tasks, 2 * usual_batch / LEAST_WINDOW)


def is_cached(problem: Problem) -> bool:
    return problem.total_bytes <= problem.shape.memory * problem.shape.nodes
