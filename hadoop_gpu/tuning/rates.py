"""What the calibration measures: the rates that the model's formulas take."""

import math
from typing import Any, NamedTuple

import numpy as np

# A map task's phases: those that follow its input's size, and those that follow its output's.
INTAKE, OUTPUT = ("read", "copy", "parse", "map", "combine"), ("sort", "reduce", "emit")


class Line(NamedTuple):
    """Seconds for so many bytes."""

    fixed: float = 0.0
    per_byte: float = 0.0

    def __call__(self, size: Any) -> Any:
        return self.fixed + self.per_byte * size


def line_through(small: tuple[float, float], large: tuple[float, float]) -> Line:
    """Each is bytes and seconds. It meets the larger, and neither of its terms is negative."""
    (size, seconds), (more_size, more_seconds) = small, large
    if more_size < 1.5 * size or not more_size:
        return Line((seconds + more_seconds) / 2)
    per_byte = min(max((more_seconds - seconds) / (more_size - size), 0), more_seconds / more_size)
    return Line(more_seconds - per_byte * more_size, per_byte)


class Growth(NamedTuple):
    """A map task's output for a size of input. A combiner makes it grow ever more slowly, as keys repeat."""

    size: float
    output: float
    # The exponent at `size`, and how fast it falls for each factor of e.
    exponent: float
    decay: float

    def __call__(self, size: Any) -> Any:
        steps = np.log(size / self.size)
        if self.decay < 1e-3:
            return self.output * np.exp(self.exponent * steps)
        # Going back, the exponent rises to 1 and stays there.
        bend = min(math.log(self.exponent) / self.decay, 0)
        bent = np.maximum(steps, bend)
        return self.output * np.exp(-self.exponent * np.expm1(-self.decay * bent) / self.decay + steps - bent)


def growth_through(points: list[tuple[float, float]]) -> Growth:
    """From three sizes in ascending order, each with its output."""
    (first, _), (middle, _), (size, output) = points
    if middle < 1.5 * first or size < 1.5 * middle or not all(each for _, each in points):
        return Growth(size, max(output, 1), 1.0, 0.0)
    sizes, outputs = np.log(points).T
    early, late = np.clip(np.diff(outputs) / np.diff(sizes), 1e-4, 1).tolist()
    if late > 0.97:
        return Growth(size, output, 1.0, 0.0)
    decay, last = max(math.log(early / late), 0) * 2 / math.log(size / first), math.log(size / middle)
    return Growth(size, output, late * (decay * last / math.expm1(decay * last) if decay else 1), decay)


class Work(NamedTuple):
    """Some phases of a task that had the machine to itself."""

    phases: dict[str, Line]
    threads: float
    # How many cores they kept busy, and for what share of their time a Java thread, and the GPU.
    cores: float
    java_share: float
    gpu_share: float


class Start(NamedTuple):
    seconds: float
    core_seconds: float


class TaskRates(NamedTuple):
    start: Start
    intake: Work
    output: Work
    batch_bytes: float
    batch_seconds: float
    reduce_start: Start
    reduce: Work
    # For each byte, what a reducer takes longer for each run more than the calibration's.
    merge_seconds: float
    runs: float
    # How much longer a start-up takes for each other task that opens the same GPU.
    context_seconds: float = 0.0


class HadoopRates(NamedTuple):
    # For each byte: filling new memory, and used; a pass of a spill, merge or fetch; compressing and expanding.
    touch_seconds: float
    clear_seconds: float
    pass_seconds: float = 0.0
    codec_seconds: float = 0.0
    # What is left of a byte once compressed, or 0 if that was not measured.
    codec_ratio: float = 0.0
    job_seconds: float = 0.0
    launch: Start = Start(0, 0)
    reduce_launch_seconds: float = 0.0
    # Sampling the keys for a total order.
    cuts_seconds: float = 0.0
    # How much longer work takes beside other tasks than its share of the cores explains.
    crowding: float = 1.0


class Rates(NamedTuple):
    command: Line
    output: Growth
    devices: dict[str, TaskRates]
    # For each byte on each route: the time in which Hadoop hands it over, and the cores' time.
    feeds: dict[str, Start]
    hadoop: HadoopRates
    # What a byte takes longer if it has been free for a while, and a virtual machine must get it back from its host.
    reclaim_seconds: float = 0.0
    # How far the calibration's own runs lie from the model, as a standard deviation of the logarithm.
    scatter: float = 0.0
