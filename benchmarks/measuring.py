"""Timing whole processes, and printing what was found."""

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

from benchmarks.workload import Workload

TOOLKIT = [sys.executable, "-m", "hadoop_gpu"]
PEERS = Path(__file__).parent / "peers"


@dataclass
class Bench:
    workload: Workload
    scratch: Path
    device: str
    repeats: int
    peers_jar: str | None
    _numbers: Any = field(default_factory=itertools.count)

    def new_path(self) -> Path:
        return self.scratch / f"output-{next(self._numbers)}"

    def median(
        self, name: str, once: Callable[[], float], repeats: int | None = None, warm_up: bool = True
    ) -> float:
        """`once` runs the contender, checks its result and returns its seconds."""
        if warm_up:
            once()
        times = [once() for _ in range(repeats or self.repeats)]
        middle = statistics.median(times)
        print(
            f"  {name:<58}{middle:9.3f} s   ({min(times):.3f} to {max(times):.3f}, {len(times)} runs)",
            flush=True,
        )
        return middle


def timed(words: Sequence[Any], env: Mapping[str, str] | None = None, **options: Any) -> tuple[float, str]:
    """Returns a process's seconds and its output."""
    started = time.perf_counter()
    done = subprocess.run(
        list(map(str, words)), env=os.environ | dict(env or {}), capture_output=True, check=False, **options
    )
    seconds = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(f"{words} failed:\n{done.stderr.decode(errors='replace')[-3000:]}")
    return seconds, done.stdout.decode()


def conclude(measure: str, figure: str, target: str = "") -> None:
    print(f"=> {measure}: {figure}" + (f"   (target: {target})" if target else ""), flush=True)
