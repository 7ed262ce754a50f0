"""What a job's profile counters say, and the breakdown that `--profile` prints."""

import json
import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hadoop_gpu.profiling import PHASES, age

# By this the tuner asks the commands that it runs for their profiles.
FILE_VARIABLE = "_HADOOP_GPU_PROFILE"

SHUFFLED_BYTES = "Map output materialized bytes"
_OWN, _JOB, _LAUNCHES = "the command itself", "Hadoop: starting and ending jobs", "Hadoop: launching tasks"
_SHUFFLE, _OTHER = "Hadoop: spill, merge and shuffle", "other"
_ADVICE = {
    _OWN: "that is imports, compiling, staging files, and work between passes",
    _JOB: "no setting shortens it, but `--on local` avoids it",
    _LAUNCHES: "use larger splits",
    _SHUFFLE: "combine more, or use a larger sort buffer and more reducers",
    "start-up": "use fewer tasks; a job's first run also compiles",
    "read": "prefer the direct route and uncompressed input",
    "emit": "combine more, or use more tasks",
    "reduce": "use more reducers, or a combiner",
}


class Side(NamedTuple):
    """A job's map or reduce tasks. Times are in seconds."""

    name: str
    counters: dict[str, int]

    @property
    def tasks(self) -> int:
        return self.counters.get(f"{self.name} tasks", 0)

    def amount(self, name: str) -> float:
        """For the mean task."""
        return self.counters.get(f"{self.name} {name}", 0) / max(self.tasks, 1)

    def seconds(self, name: str) -> float:
        return self.amount(f"{name} us") / 1e6

    def clock(self, name: str) -> float:
        return self.counters.get(f"{self.name} {name} us", 0) / 1e6

    @property
    def span(self) -> float:
        """From the first task's start to the last one's end."""
        began, ended = self.clock("first began"), self.clock("last ended")
        return max(ended - began if began and ended else 0, self.seconds("task"))


class JobProfile(NamedTuple):
    """`began` and `ended` are the clock's readings around Hadoop's client, or 0 for work in this process."""

    counters: dict[str, int]
    began: float = 0.0
    ended: float = 0.0

    @property
    def maps(self) -> Side:
        return Side("map", self.counters)

    @property
    def reduces(self) -> Side:
        return Side("reduce", self.counters)

    @property
    def between(self) -> float:
        """From the end of the map tasks to the start of the reduce tasks."""
        gap = self.reduces.clock("first began") - self.maps.clock("last ended")
        return min(max(gap, 0), self.ended - self.began) if self.reduces.tasks else 0.0

    @property
    def around(self) -> float:
        """Before the first task and after the last."""
        return max(self.ended - self.began - self.maps.span - self.between - self.reduces.span, 0)


def report(jobs: Sequence[JobProfile], is_wanted: bool) -> None:
    if is_wanted:
        print(breakdown(jobs, age()), file=sys.stderr)
    if path := os.environ.get(FILE_VARIABLE):
        with open(path, "w") as file:
            json.dump(jobs, file)


def breakdown(jobs: Sequence[JobProfile], total: float) -> str:
    """Tasks that ran side by side share their time, so that the rows add up to the command's `total`."""
    seconds: dict[str, float] = {}
    sizes: Counter[str] = Counter()

    def add(row: str, more: float) -> None:
        seconds[row] = seconds.get(row, 0) + more

    for job in jobs:
        for side in filter(lambda side: side.tasks, (job.maps, job.reduces)):
            in_turn = min(side.tasks, side.span / side.seconds("task"))
            prefix = f"{side.name} tasks: " if job.began else ""
            for name in PHASES:
                add(prefix + name, side.seconds(name) * in_turn)
                sizes[prefix + name] += round(side.amount(f"{name} bytes") * side.tasks)
            if job.began:
                add(prefix + _OTHER, (side.seconds("task") - sum(map(side.seconds, PHASES))) * in_turn)
                add(_LAUNCHES, side.span - side.seconds("task") * in_turn)
        if job.began:
            add(_SHUFFLE, job.between)
            add(_JOB, job.around)
    add(_OWN, total - sum(seconds.values()))
    lines = [f"{'Phase':<34}{'Seconds':>9}{'Share':>7}{'MB':>11}"]
    for row, spent in seconds.items():
        if spent >= 0.0005 or sizes[row]:
            size = f"{sizes[row] / 1e6:,.1f}" if sizes[row] else ""
            lines.append(f"{row:<34}{spent:>9.3f}{spent / total:>7.0%}{size:>11}".rstrip())
    worst = max(seconds, key=seconds.__getitem__)
    advice = _ADVICE.get(worst) or _ADVICE.get(worst.rpartition(": ")[2])
    verdict = f"Bottleneck: {worst}, {seconds[worst] / total:.0%} of {total:.2f} s"
    return "\n".join([*lines, verdict + (f"; {advice}" if advice else "")])
