"""Turns the calibration's runs into rates. Hadoop's own come from the gaps between the tasks' clocks."""

import math
import statistics
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.runners.profiles import SHUFFLED_BYTES
from hadoop_gpu.tuning.model import SHUFFLE, SPILLS, Model
from hadoop_gpu.tuning.problem import MB, Problem
from hadoop_gpu.tuning.rates import (
    INTAKE,
    OUTPUT,
    HadoopRates,
    Line,
    Rates,
    Start,
    growth_through,
    line_through,
)
from hadoop_gpu.tuning.task_rates import core_seconds, fit_tasks, working
from hadoop_gpu.tuning.trials import NOTABLE_SHUFFLE, Trial, part_of

_MOST_CROWDING = 1.5
# Of a job's memory, about so much more comes from the host after a pause than in the calibration's runs.
RECLAIMED_SHARE = 0.4


class Memory(NamedTuple):
    """The seconds to fill a byte that a process has just been given, to fill it again, and to fill one long unused."""

    new: float
    again: float
    unused: float


def fit(problem: Problem, trials: list[Trial], memory: Memory) -> Rates:
    """The calibration's runs follow each other closely, so each finds most of the memory that the last has freed."""
    rates = _fit_runs(problem, trials, memory)
    errors = [
        math.log(sum(_phases(problem, rates, trial).values()) / trial.seconds)
        for trial in trials
        if trial.name != "feed"
    ]
    return rates._replace(
        reclaim_seconds=RECLAIMED_SHARE * max(memory.unused - memory.new, 0),
        scatter=math.hypot(*errors) / len(errors) ** 0.5,
    )


def _fit_runs(problem: Problem, trials: list[Trial], memory: Memory) -> Rates:
    own = [trial for trial in trials if trial.name != "feed"]
    devices = list(dict.fromkeys(trial.knobs.device for trial in own))
    named = {trial.name: trial for trial in own if trial.knobs.device == devices[0]}
    small, whole, turns = named["small"], named["whole"], named["turns"]
    rates = Rates(
        _command(problem, own, small, whole),
        growth_through([(each.task_input, each.task_output) for each in (small, turns, whole)]),
        {
            device: fit_tasks(problem, [each for each in own if each.knobs.device == device])
            for device in devices
        },
        {whole.knobs.route: Start(0, 0)}
        | {each.knobs.route: _feed(each) for each in trials if each.name == "feed"},
        HadoopRates(memory.new, memory.again),
    )
    if problem.host == "local":
        return rates
    rates = _with_shuffle(problem, rates, small, whole, named["again"])
    rates = _with_launches(problem, rates, own, turns)
    return _with_crowding(problem, rates, named["crowd"], turns) if "crowd" in named else rates


def _phases(problem: Problem, rates: Rates, trial: Trial) -> dict[str, float]:
    phases = Model(part_of(problem, trial.size), rates).phases(trial.knobs)
    return {name: float(seconds) for name, seconds in phases.items()}


def _with(rates: Rates, **hadoops: Any) -> Rates:
    return rates._replace(hadoop=rates.hadoop._replace(**hadoops))


def _own(trial: Trial) -> float:
    """The command's time outside Hadoop's client, or outside its own phases."""
    return trial.seconds - (trial.profile.ended - trial.profile.began or trial.profile.maps.seconds("task"))


def _command(problem: Problem, trials: list[Trial], small: Trial, whole: Trial) -> Line:
    per_byte = (
        line_through((small.size, _own(small)), (whole.size, _own(whole))).per_byte * problem.copies_input
    )
    fixed = statistics.median(
        _own(each) - per_byte * each.size for each in trials if each.knobs.reducers <= 1
    )
    return Line(max(fixed, 0), per_byte)


def _feed(trial: Trial) -> Start:
    """One Java thread is busy for as long as the task, which does next to nothing, takes to get its input."""
    maps = trial.profile.maps
    return Start(working(maps) / trial.task_input, (working(maps) + core_seconds(maps)) / trial.task_input)


def _with_shuffle(problem: Problem, rates: Rates, small: Trial, whole: Trial, again: Trial) -> Rates:
    """The time between a map task's end and the reducer's start is a launch, and passes over the output."""

    def bytes_in(trial: Trial, rate: str) -> float:
        phases = _phases(problem, rates._replace(hadoop=HadoopRates(0, 0, **{rate: 1})), trial)  # type: ignore[arg-type]
        return phases[SPILLS] / trial.knobs.tasks + phases.get(SHUFFLE, 0)

    passed, more_passed = bytes_in(small, "pass_seconds"), bytes_in(whole, "pass_seconds")
    each_pass = rates.hadoop.touch_seconds
    if more_passed - passed > NOTABLE_SHUFFLE:
        each_pass = (whole.profile.between - small.profile.between) / (more_passed - passed)
        each_pass = max(each_pass, rates.hadoop.touch_seconds / 2)
    launches = [each.profile.between - each_pass * bytes_in(each, "pass_seconds") for each in (small, whole)]
    rates = _with(rates, pass_seconds=each_pass, reduce_launch_seconds=max(statistics.mean(launches), 0))
    if not again.knobs.compress:
        return rates
    return _with(
        rates,
        codec_seconds=max(again.profile.between - whole.profile.between, 0)
        / bytes_in(again, "codec_seconds"),
        codec_ratio=again.profile.counters[SHUFFLED_BYTES] / whole.profile.counters[SHUFFLED_BYTES],
    )


def _with_launches(problem: Problem, rates: Rates, trials: list[Trial], turns: Trial) -> Rates:
    """Tasks that ran in turn show what Hadoop takes between two of them."""
    maps, gaps = turns.profile.maps, max(turns.profile.maps.tasks - 1, 1)
    first_buffer = turns.knobs.sort_mb * MB * rates.hadoop.touch_seconds
    later_buffers = Model(problem, rates).buffer_seconds(turns.knobs, maps.tasks, 1) - first_buffer
    spills = _phases(problem, rates, turns)[SPILLS] * gaps / maps.tasks
    launch = max(maps.span - maps.tasks * maps.seconds("task") - max(later_buffers, 0) - spills, 0) / gaps
    around = statistics.median(
        each.profile.around - Model(problem, rates).buffer_seconds(each.knobs, 1, 1)
        for each in trials
        if each.knobs.slots == 1
    )
    return _with(rates, job_seconds=float(around - launch), launch=Start(float(launch), float(launch)))


def _crowded(start: Start, seconds: float, tasks_per_core: float) -> Start:
    """With every core taken, Java's share of them shows too."""
    seen = min(seconds / tasks_per_core, 2 * start.seconds) if tasks_per_core >= 1 else 0
    return start._replace(core_seconds=max(seen, start.core_seconds))


def _with_crowding(problem: Problem, rates: Rates, crowd: Trial, turns: Trial) -> Rates:
    """Tasks that ran at once show how far they hold each other up."""
    maps = crowd.profile.maps
    reduces = crowd.profile.reduces
    device = crowd.knobs.device
    slots = crowd.knobs.slots
    rates = _with(
        rates, cuts_seconds=max(_own(crowd) - rates.command(crowd.size), 0) * (problem.plan.order == "total")
    )
    if slots == 1:
        return rates
    task = rates.devices[device]
    if device == "gpu":
        slower = max(maps.seconds("start-up") - task.start.seconds, 0)
        task = task._replace(context_seconds=slower / max(slots / problem.shape.gpus - 1, 1))
    else:
        task = task._replace(
            start=_crowded(task.start, maps.seconds("start-up"), slots / problem.shape.cores),
            reduce_start=_crowded(
                task.reduce_start, reduces.span - working(reduces), reduces.tasks / problem.shape.cores
            ),
        )
    rates = rates._replace(devices=rates.devices | {device: task})

    def over_model(trial: Trial) -> float:
        phases, waves = _phases(problem, rates, trial), -(-trial.knobs.tasks // trial.knobs.slots)
        return working(trial.profile.maps) * waves / sum(phases[name] for name in INTAKE + OUTPUT)

    # The tasks that ran in turn were as large, so the model's own error cancels.
    rates = _with(rates, crowding=min(max(over_model(crowd) / over_model(turns), 1), _MOST_CROWDING))
    launch = rates.hadoop.launch.seconds
    # A new JVM may keep more than one core busy.
    shares = [_with(rates, launch=Start(launch, share * launch)) for share in np.linspace(1, 2, 11).tolist()]
    return min(shares, key=lambda each: abs(sum(_phases(problem, each, crowd).values()) - crowd.seconds))
