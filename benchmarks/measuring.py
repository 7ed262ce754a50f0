"""Timing whole processes, and printing what was found."""

import csv
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import java_peers
from benchmarks.corpus import Corpus
from benchmarks.workload import Workload

TOOLKIT = [sys.executable, "-m", "hadoop_gpu"]
PEERS = Path(__file__).parent / "peers"
# A child inherits its parent's peak, so a small process stands between the benchmark and the task.
_MEASURE_PEAK = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
PEAK_MEMORY = [sys.executable, "-c", _MEASURE_PEAK]


@dataclass
class Bench:
    workload: Workload
    scratch: Path
    device: str
    repeats: int
    scale: float
    jars: Path
    draws: int
    figures: Path
    shows_profiles: bool = False
    # Those that the running section was asked for. With none, it runs all.
    cases: Sequence[str] = ()
    _corpora: dict[tuple[str, float], Corpus] = field(default_factory=dict)
    _numbers: Any = field(default_factory=itertools.count)

    def wants(self, case: str) -> bool:
        return case in self.cases or not self.cases

    def new_path(self) -> Path:
        return self.scratch / f"output-{next(self._numbers)}"

    def jar(self, name: str) -> str:
        if not (self.jars / f"{name}.jar").exists():
            java_peers.build(self.jars)
        return str(self.jars / f"{name}.jar")

    def corpus(self, draw: str, units: float) -> Corpus:
        if (draw, units) not in self._corpora:
            (folder := self.new_path()).mkdir()
            self._corpora[draw, units] = Corpus(folder, draw, units * self.scale)
        return self._corpora[draw, units]

    def median(
        self, name: str, once: Callable[[], float], repeats: int | None = None, warm_up: bool = True
    ) -> float:
        """`once` runs the contender, checks its result and returns its seconds."""
        if warm_up:
            once()
        times = [once() for _ in range(repeats or self.repeats)]
        middle = statistics.median(times)
        print(
            f"  {name:<58}{middle:9.4g} s   ({min(times):.4g} to {max(times):.4g}, {len(times)} runs)",
            flush=True,
        )
        return middle

    def in_turns(self, contenders: Mapping[str, Callable[[], float]], warm_up: bool = True) -> list[float]:
        """Returns each one's median. They take turns, so that a slow spell of the machine falls on all."""
        turns = [[once() for once in contenders.values()] for _ in range(warm_up + self.repeats)]
        return [
            self.median(name, iter(own).__next__, warm_up=warm_up)
            for name, own in zip(contenders, zip(*turns, strict=True), strict=True)
        ]

    def compare(self, measure: str, peer: str, own: float, theirs: float, target: str) -> float:
        """Prints and returns the ratio of two times."""
        conclude(f"{measure}, against {peer}", f"{theirs / own:.2f}x as fast", target)
        return theirs / own

    def table(self, name: str) -> list[dict[str, Any]]:
        path = self.figures / f"{name}.csv"
        return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []

    def keep_table(self, name: str, rows: list[dict[str, Any]]) -> None:
        self.figures.mkdir(parents=True, exist_ok=True)
        with open(self.figures / f"{name}.csv", "w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def timed(words: Sequence[Any], env: Mapping[str, str] | None = None, **options: Any) -> tuple[float, str]:
    """Returns a process's seconds and its output."""
    return timed_with_messages(words, env, **options)[:2]


def timed_with_messages(
    words: Sequence[Any], env: Mapping[str, str] | None = None, **options: Any
) -> tuple[float, str, str]:
    """Also returns its standard error."""
    started = time.perf_counter()
    done = subprocess.run(
        list(map(str, words)), env=os.environ | dict(env or {}), capture_output=True, check=False, **options
    )
    seconds = time.perf_counter() - started
    messages = done.stderr.decode(errors="replace")
    if done.returncode:
        raise RuntimeError(f"{words} failed:\n{messages[-3000:]}")
    return seconds, done.stdout.decode(), messages


def conclude(measure: str, figure: str, target: str = "") -> None:
    print(f"=> {measure}: {figure}" + (f"   (target: {target})" if target else ""), flush=True)
