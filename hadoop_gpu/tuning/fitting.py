"""Turns the calibration's runs into rates. Nearly all are read straight off the tasks' counters."""

import mmap
import statistics
import time

import numpy as np

from hadoop_gpu.runners.profiles import SHUFFLED_BYTES, Side
from hadoop_gpu.tuning.model import SHUFFLE, SPILLS, Model
from hadoop_gpu.tuning.problem import MB, Problem
from hadoop_gpu.tuning.rates import (
    INTAKE,
    OUTPUT,
    HadoopRates,
    Line,
    Rates,
    Start,
    TaskRates,
    Work,
    growth_through,
    line_through,
)
from hadoop_gpu.tuning.trials import NOTABLE_SHUFFLE, Trial, part_of
from hadoop_gpu.wsp.engine import MAX_READERS


def touch_seconds() -> float:
    """What this machine takes for each byte of memory that is new to a process."""

    def once() -> float:
        began = time.perf_counter()
        with mmap.mmap(-1, 32 * MB, flags=mmap.MAP_PRIVATE) as memory:
            np.frombuffer(memory, np.uint8).fill(1)
            return (time.perf_counter() - began) / len(memory)

    return statistics.median(once() for _ in range(3))


def fit(problem: Problem, trials: list[Trial], touch: float) -> Rates:
    named = {(trial.name, trial.knobs.device): trial for trial in trials}
    devices = list(dict.fromkeys(trial.knobs.device for trial in trials if trial.name == "whole"))
    small, whole, turns = (named[name, devices[0]] for name in ("small", "whole", "turns"))
    output = growth_through([(_input(each), _output(each)) for each in (small, turns, whole)])
    feeds = {whole.knobs.route: Start(0, 0)}
    feeds |= {trial.knobs.route: _feed(trial) for trial in trials if trial.name == "feed"}
    tasks = {
        device: _task_rates(
            problem, [trial for trial in trials if trial.knobs.device == device and trial.name != "feed"]
        )
        for device in devices
    }
    rates = Rates(
        _command(problem, trials, small, whole), output, tasks, feeds, HadoopRates(touch_seconds=touch)
    )
    if problem.host == "local":
        return rates
    rates = rates._replace(hadoop=_launches(rates.hadoop, trials, turns))
    rates = _with_shuffle(problem, rates, small, whole, named.get(("codec", devices[0])))
    crowd = named.get(("crowd", devices[0]))
    return _with_crowding(problem, rates, crowd) if crowd else rates


def _input(trial: Trial) -> float:
    return trial.size / trial.profile.maps.tasks


def _output(trial: Trial) -> float:
    return trial.profile.maps.amount("emit bytes")


def _shuffled(trial: Trial) -> float:
    return _output(trial) * trial.profile.maps.tasks


def _own(trial: Trial) -> float:
    """The command's time outside Hadoop's client, or outside its own phases."""
    return trial.seconds - (trial.profile.ended - trial.profile.began or trial.profile.maps.seconds("task"))


def _command(problem: Problem, trials: list[Trial], small: Trial, whole: Trial) -> Line:
    alike = [trial for trial in trials if trial.knobs.reducers <= 1 and trial.name != "feed"]
    per_byte = (
        line_through((small.size, _own(small)), (whole.size, _own(whole))).per_byte * problem.copies_input
    )
    return Line(max(statistics.median(_own(trial) - per_byte * trial.size for trial in alike), 0), per_byte)


def _start(sides: list[Side]) -> Start:
    return Start(
        *(statistics.median(side.seconds(name) for side in sides) for name in ("start-up", "start-up cpu"))
    )


def _seconds(side: Side, names: tuple[str, ...]) -> float:
    return sum(map(side.seconds, names))


def _lines(names: tuple[str, ...], small: tuple[float, Side], large: tuple[float, Side]) -> dict[str, Line]:
    """The phases share one line, as their sum is steadier than any one. They also share the time outside them."""

    def total(side: Side) -> float:
        busy = _seconds(side, INTAKE + OUTPUT)
        return _seconds(side, names) * (side.seconds("task") - side.seconds("start-up")) / busy if busy else 0

    line, whole = (
        line_through((small[0], total(small[1])), (large[0], total(large[1]))),
        _seconds(large[1], names),
    )
    shares = {name: large[1].seconds(name) / whole if whole else 1 / len(names) for name in names}
    return {name: Line(line.fixed * share, line.per_byte * share) for name, share in shares.items()}


def _task_rates(problem: Problem, trials: list[Trial]) -> TaskRates:
    named = {trial.name: trial for trial in trials}
    small, whole, turns = named["small"], named["whole"], named["turns"]
    on_gpu, maps, reduces = whole.knobs.device == "gpu", whole.profile.maps, whole.profile.reduces
    threads = min(
        problem.fixed_threads or maps.amount("cores"),
        maps.amount("cores"),
        MAX_READERS + 1 if on_gpu else 1 << 20,
    )

    def work(phases: dict[str, Line], side: Side, cores: float) -> Work:
        busy = side.seconds("computing") / max(_seconds(side, INTAKE + OUTPUT), 1e-6)
        return Work(phases, threads, min(max(cores, 1), threads), min(max(busy, 1e-3), 1) * on_gpu)

    intake, output = (
        _lines(names, *((size(each), each.profile.maps) for each in (small, whole)))
        for names, size in ((INTAKE, _input), (OUTPUT, _output))
    )
    # The input's phases get the cores first, and the output's at least one.
    taking, giving = _sum(intake, _input(whole)) + 1e-6, _sum(output, _output(whole)) + 1e-6
    cores = maps.seconds("cpu") - maps.seconds("start-up cpu")
    taken = work(intake, maps, (cores - giving) / taking)
    given = work(output, maps, (cores - taken.cores * taking) / giving)
    slower = _seconds(turns.profile.maps, INTAKE) - _sum(intake, _input(turns))
    batches = turns.profile.maps.amount("batches") - maps.amount("batches") * _input(turns) / _input(whole)
    reducing = _lines(INTAKE + OUTPUT, *((_shuffled(each), each.profile.reduces) for each in (small, whole)))
    reduce_cores = (reduces.seconds("cpu") - reduces.seconds("start-up cpu")) / (
        _sum(reducing, _shuffled(whole)) + 1e-6
    )
    merging = _seconds(turns.profile.reduces, INTAKE + OUTPUT) - _sum(reducing, _shuffled(turns))
    merging += reducing["emit"].per_byte * (_shuffled(turns) - _shuffled(whole))
    alone = [small, whole, turns]
    return TaskRates(
        _start([each.profile.maps for each in alone]),
        taken,
        given,
        float(whole.knobs.batch_bytes),
        max(slower, 0) / batches if batches > 4 else 0,
        _start([each.profile.reduces for each in alone]),
        work(reducing, reduces, reduce_cores),
        max(merging, 0) / max(_shuffled(turns) * (1 - 1 / turns.knobs.tasks), NOTABLE_SHUFFLE),
    )


def _sum(phases: dict[str, Line], size: float) -> float:
    return sum(line(size) for line in phases.values())


def _feed(trial: Trial) -> Start:
    """One Java thread is busy for as long as the task, which does next to nothing, takes to get its input."""
    maps = trial.profile.maps
    seconds = maps.seconds("task") - maps.seconds("start-up")
    return Start(
        seconds / _input(trial),
        (seconds + maps.seconds("cpu") - maps.seconds("start-up cpu")) / _input(trial),
    )


def _buffer(hadoop: HadoopRates, trial: Trial) -> float:
    return hadoop.touch_seconds * trial.knobs.sort_mb * MB * bool(trial.knobs.reducers)


def _launches(hadoop: HadoopRates, trials: list[Trial], turns: Trial) -> HadoopRates:
    """Tasks that ran in turn show what Hadoop takes between two of them, with the first one's spill for now."""
    maps = turns.profile.maps
    launch = max(maps.span - maps.tasks * maps.seconds("task"), 0) / max(maps.tasks - 1, 1)
    around = [
        trial.profile.around - _buffer(hadoop, trial)
        for trial in trials
        if trial.knobs.slots == 1 and trial.knobs.reducers == turns.knobs.reducers
    ]
    return hadoop._replace(
        job_seconds=statistics.median(around), launch=Start(launch - _buffer(hadoop, turns), 0)
    )


def _with_shuffle(problem: Problem, rates: Rates, small: Trial, whole: Trial, codec: Trial | None) -> Rates:
    """The time between a map task's end and the reducer's start is a launch, and passes over the output."""

    def between(trial: Trial, **changes: float) -> float:
        model = Model(part_of(problem, trial.size), rates._replace(hadoop=HadoopRates(**changes)))  # type: ignore[arg-type]
        phases = model.phases(trial.knobs)
        return float(phases[SPILLS] / trial.knobs.tasks + phases.get(SHUFFLE, 0))

    hadoop = rates.hadoop
    passed, more_passed = (between(each, pass_seconds=1) for each in (small, whole))
    each_pass = hadoop.touch_seconds
    if more_passed - passed > NOTABLE_SHUFFLE:
        each_pass = max(
            (whole.profile.between - small.profile.between) / (more_passed - passed), each_pass / 4
        )
    launch = max(
        hadoop.launch.seconds - each_pass * rates.output(whole.size / 4) * bool(whole.knobs.reducers), 0
    )
    hadoop = hadoop._replace(
        job_seconds=hadoop.job_seconds - launch,
        launch=Start(launch, launch),
        reduce_launch_seconds=max(small.profile.between - each_pass * passed, 0),
        pass_seconds=each_pass,
    )
    if codec:
        slower = max(codec.profile.between - whole.profile.between, 0)
        hadoop = hadoop._replace(
            codec_seconds=slower / between(codec, codec_seconds=1),
            codec_ratio=codec.profile.counters[SHUFFLED_BYTES] / whole.profile.counters[SHUFFLED_BYTES],
        )
    return rates._replace(hadoop=hadoop)


def _with_crowding(problem: Problem, rates: Rates, crowd: Trial) -> Rates:
    """Tasks that ran at once show how far they hold each other up, in opening the GPU and in being launched."""
    maps, device = crowd.profile.maps, crowd.knobs.device
    cuts = max(_own(crowd) - rates.command(crowd.size), 0) * (problem.job._order == "total")
    rates = rates._replace(hadoop=rates.hadoop._replace(cuts_seconds=cuts))
    if device == "gpu" and crowd.knobs.slots > 1:
        waves = -(-maps.tasks // crowd.knobs.slots)
        opening = max(maps.span / waves - _seconds(maps, INTAKE + OUTPUT), maps.seconds("start-up"))
        context = opening * min(problem.shape.gpus, crowd.knobs.slots) / crowd.knobs.slots
        task = rates.devices[device]
        rates = rates._replace(
            devices=rates.devices | {device: task._replace(context_seconds=min(context, task.start.seconds))}
        )
    launch = rates.hadoop.launch.seconds

    def taking(share: float) -> Rates:
        return rates._replace(hadoop=rates.hadoop._replace(launch=Start(launch, share * launch)))

    def error(share: float) -> float:
        return abs(Model(part_of(problem, crowd.size), taking(share)).seconds(crowd.knobs) - crowd.seconds)

    # A new JVM may keep more than one core busy.
    return taking(min(np.linspace(1, 2, 11).tolist(), key=error))
