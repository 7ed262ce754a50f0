"""The rates of a job's tasks on one device, read off their counters."""

import statistics
from typing import NamedTuple

from hadoop_gpu.runners.profiles import Side
from hadoop_gpu.tuning.model import runs_to_merge
from hadoop_gpu.tuning.problem import Problem
from hadoop_gpu.tuning.rates import INTAKE, OUTPUT, Line, Start, TaskRates, Work, line_through
from hadoop_gpu.tuning.trials import NOTABLE_SHUFFLE, Trial, part_of
from hadoop_gpu.wsp.loading import MAX_READERS

_ALL = INTAKE + OUTPUT
_FEW_BATCHES = 4


class _Point(NamedTuple):
    size: float
    tasks: Side

    def seconds(self, names: tuple[str, ...]) -> float:
        """With their share of the time outside any phase."""
        busy = sum(map(self.tasks.seconds, _ALL))
        return sum(map(self.tasks.seconds, names)) * working(self.tasks) / busy if busy else 0


def working(tasks: Side) -> float:
    return tasks.seconds("task") - tasks.seconds("start-up")


def core_seconds(tasks: Side) -> float:
    return tasks.seconds("cpu") - tasks.seconds("start-up cpu")


def fit_tasks(problem: Problem, trials: list[Trial]) -> TaskRates:
    named = {trial.name: trial for trial in trials}
    small = named["small"]
    whole = named["whole"]
    turns = named["turns"]
    twins = (named["whole"], named["again"])
    # Whatever else a machine does can only slow a run down.
    maps = min((each.profile.maps for each in twins), key=working)
    reduces = min((each.profile.reduces for each in twins), key=working)
    on_gpu, cores = whole.knobs.device == "gpu", maps.amount("cores")
    threads = min(problem.fixed_threads or cores, cores, MAX_READERS + 1 if on_gpu else cores)

    def work(phases: dict[str, Line], tasks: Side, cores: float, piped: tuple[str, ...]) -> Work:
        """Java is as busy as the task is, at the other end of a pipe."""
        busy, own = (max(sum(map(tasks.seconds, names)), 1e-6) for names in (_ALL, tuple(phases)))
        gpu_share = min(max(tasks.seconds("computing") / busy, 1e-3), 1) * on_gpu
        java_share = sum(map(tasks.seconds, piped)) / own * (problem.host != "local")
        return Work(phases, threads, min(max(cores, 1), threads), java_share, gpu_share)

    intake = _lines(INTAKE, _Point(small.task_input, small.profile.maps), _Point(whole.task_input, maps))
    output = _lines(OUTPUT, _Point(small.task_output, small.profile.maps), _Point(whole.task_output, maps))
    reducing = _lines(_ALL, _Point(small.shuffled, small.profile.reduces), _Point(whole.shuffled, reduces))
    # The input's phases get the cores first, and the output's at least one.
    taking, giving = _seconds(intake, whole.task_input), _seconds(output, whole.task_output)
    is_fed = whole.knobs.route != "direct"
    taken = work(intake, maps, (core_seconds(maps) - giving) / taking, ("read",) * is_fed)
    given = work(output, maps, (core_seconds(maps) - taken.cores * taking) / giving, ("emit",))
    slower = _Point(0, turns.profile.maps).seconds(INTAKE) - _seconds(intake, turns.task_input)
    batches = (
        turns.profile.maps.amount("batches") - maps.amount("batches") * turns.task_input / whole.task_input
    )
    merging = working(turns.profile.reduces) - _seconds(reducing, turns.shuffled)
    merging += reducing["emit"].per_byte * (turns.shuffled - whole.shuffled)
    more_runs = runs_to_merge(part_of(problem, whole.size), turns.knobs, whole.knobs.batch_bytes)
    usual_runs = runs_to_merge(part_of(problem, whole.size), whole.knobs, whole.knobs.batch_bytes)
    alone = [each.profile for each in (small, *twins, turns) for _ in range(each.profile.maps.tasks)]
    return TaskRates(
        _start([each.maps for each in alone]),
        taken,
        given,
        float(whole.knobs.batch_bytes),
        max(slower, 0) / batches if batches > _FEW_BATCHES else 0,
        _start([each.profile.reduces for each in (small, *twins, turns)]),
        work(reducing, reduces, core_seconds(reduces) / _seconds(reducing, whole.shuffled), ("read", "emit")),
        max(merging, 0) / max(turns.shuffled * (more_runs - usual_runs), NOTABLE_SHUFFLE),
        float(usual_runs),
    )


def _start(sides: list[Side]) -> Start:
    seconds, cpu = (
        statistics.median(side.seconds(name) for side in sides) for name in ("start-up", "start-up cpu")
    )
    return Start(seconds, cpu)


def _lines(names: tuple[str, ...], small: _Point, large: _Point) -> dict[str, Line]:
    """The phases share one line, as their sum is steadier than any one."""
    line = line_through((small.size, small.seconds(names)), (large.size, large.seconds(names)))
    total = large.seconds(names)
    shares = {name: large.seconds((name,)) / total if total else 1 / len(names) for name in names}
    return {name: Line(line.fixed * share, line.per_byte * share) for name, share in shares.items()}


def _seconds(phases: dict[str, Line], size: float) -> float:
    return sum(line(size) for line in phases.values()) + 1e-6
