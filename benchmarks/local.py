"""The local runner and the executor."""

import contextlib
import dataclasses
import functools
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from hadoop_gpu.jobs.kmeans import kmeans

from benchmarks.measuring import PEERS, TOOLKIT, Bench, conclude, timed
from benchmarks.peers import simple_kernels
from benchmarks.workload import COLUMNS
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.formats.pieces import InputReader
from hadoop_gpu.formats.tables import dialect, parsing
from hadoop_gpu.plan.job import bind
from hadoop_gpu.settings import Settings
from hadoop_gpu.storage import Split
from hadoop_gpu.wsp.executor import open_executor

_ITERATIONS, _READ_BYTES = 20, (2 << 20, 8 << 20)


def whole_command(bench: Bench) -> None:
    """One unit, 20 iterations, against pyarrow and scikit-learn."""
    source, start = bench.workload.file(1), bench.workload.centers
    found: dict[str, np.ndarray] = {}

    def theirs() -> float:
        seconds, output = timed([sys.executable, PEERS / "sklearn_kmeans.py", source, start, _ITERATIONS])
        iterations, *rows = output.splitlines()
        assert int(iterations) == _ITERATIONS
        found["peer"] = np.loadtxt(rows, delimiter=",")
        return seconds

    def ours(device: str) -> float:
        output = bench.new_path()
        flags = ["--init", start, "--max-iter", _ITERATIONS, "--tol", 0, "--device", device]
        seconds, _ = timed([*TOOLKIT, "kmeans", source, "-o", output, *flags])
        assert json.loads((output / "summary.json").read_text())["iterations"] == _ITERATIONS
        centers = np.loadtxt(output / "centers.csv", delimiter=",")
        np.testing.assert_array_equal(centers, found.setdefault("ours", centers))
        # The peer's float32 sends near ties another way, and twenty iterations carry that along.
        assert np.median(np.abs(centers - found["peer"])) < 0.01
        return seconds

    timed([sys.executable, "-c", "import pyarrow.csv, sklearn.cluster"])
    peer = bench.median("pyarrow + scikit-learn (float32)", theirs, warm_up=False)
    for device in dict.fromkeys([bench.device, "cpu"]):
        seconds = bench.median(f"hadoop-gpu kmeans --device {device}", lambda device=device: ours(device))  # type: ignore[misc]
        measure, target = f"20 iterations from a file, {device.upper()}", "8x" if device == "gpu" else "1.5x"
        bench.compare(measure, "pyarrow + scikit-learn", seconds, peer, target)


def seeded(bench: Bench) -> None:
    """One unit from the file to centres, with no starting centres."""

    def once(device: str) -> float:
        output = bench.new_path()
        flags = ["-k", len(bench.workload.start), "-o", output, "--device", device]
        seconds, _ = timed([*TOOLKIT, "kmeans", bench.workload.file(1), *flags])
        summary = json.loads((output / "summary.json").read_text())
        # Points lie around their true means with a variance of 100 in each column.
        assert summary["inertia"] < 1.01 * 100 * COLUMNS * summary["records"] and summary["passes"] <= 4
        return seconds

    for device in dict.fromkeys([bench.device, "cpu"]):
        bench.median(f"hadoop-gpu kmeans -k 256 --device {device}", functools.partial(once, device))


class _Pass:
    """K-means passes in this process, so that start-up is left out."""

    def __init__(self, bench: Bench, units: int, piece_bytes: int = 0) -> None:
        self.path = bench.workload.file(units)
        self._settings = Settings(device=bench.device, batch_bytes=piece_bytes)
        self._job = bind(kmeans, {"centers": bench.workload.start})
        self._executor = open_executor(self._job, self._settings)

    def run(self, length: int) -> tuple[float, "_Found"]:
        started, executor = time.perf_counter(), self._executor
        reader = InputReader(self._settings, {}, True, executor.piece_bytes(self._job.plan, length))
        outcome = executor.map(self._job, reader.split(Split(f"file:{self.path}", 0, length)))
        lines = b"".join(
            bytes(text) for _, text in executor.results(self._job, outcome.runs, outcome.tally).lines()
        )
        return time.perf_counter() - started, _Found(lines.decode(), outcome.records)


class _Found(NamedTuple):
    lines: str
    records: int


def _check(bench: Bench, outcome: _Found, units: int) -> None:
    bench.workload.check_step(outcome.lines, units)


def one_pass(bench: Bench) -> None:
    """Eight units from the page cache."""
    passes, unit = _Pass(bench, 8), bench.workload.file(1).stat().st_size

    def from_file() -> float:
        seconds, outcome = passes.run(8 * unit)
        _check(bench, outcome, 8)
        return seconds

    seconds = bench.median(f"one pass over {8 * unit / 1e9:.1f} GB", from_file)
    conclude("One pass over cached CSV", f"{8 * unit / seconds / 1e9:.1f} GB/s")
    if bench.device == "gpu":
        least = min(
            bench.median(
                f"only reading it, {threads} threads, {step >> 20} MiB at a time",
                functools.partial(_only_read, passes.path, 8 * unit, threads, step),
            )
            for threads in (usable_cores() // 2, usable_cores())
            for step in _READ_BYTES
        )
        conclude("Against only reading it into pinned memory", f"{least / seconds:.0%} of that rate")
        bus = bench.median("only copying as much over the bus", functools.partial(_only_copy, 8 * unit))
        conclude("Against the bus", f"{bus / seconds:.0%} of its {8 * unit / bus / 1e9:.1f} GB/s", "90%")


def _only_copy(size: int) -> float:
    import cupy

    (source,), target = _pinned(1, 256 << 20), cupy.empty(256 << 20, np.uint8)
    cupy.cuda.runtime.deviceSynchronize()
    started = time.perf_counter()
    for at in range(0, size, len(source)):
        target.data.copy_from_host_async(source.ctypes.data, min(size - at, len(source)))
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - started


@functools.cache
def _pinned(threads: int, size: int) -> np.ndarray:
    import cupyx

    return cupyx.empty_pinned((threads, size), np.uint8)


def _only_read(path: Path, size: int, threads: int, step: int) -> float:
    def read(thread: int) -> int:
        starts = range(thread * step, size, threads * step)
        return sum(os.preadv(file.fileno(), [buffers[thread, : size - at].data], at) for at in starts)

    buffers, started = _pinned(threads, step), time.perf_counter()
    with open(path, "rb") as file, ThreadPoolExecutor(threads) as pool:
        assert sum(pool.map(read, range(threads))) == size
    return time.perf_counter() - started


def validation(bench: Bench) -> None:
    """A pass over one unit, against the same with the dialect known and a parser that checks nothing."""
    path = bench.workload.file(1)
    with open(path, "rb") as file:
        known = dialect.detect(str(path), b"".join(file.readlines(1 << 16)), Settings())

    def once(passes: _Pass, is_trusting: bool) -> float:
        with contextlib.ExitStack() as stack:
            if is_trusting:
                stack.enter_context(mock.patch.object(dialect, "detect", lambda *_: known))
                stack.enter_context(mock.patch.object(parsing, "_parse", simple_kernels.trusting_parser))
            seconds, outcome = passes.run(path.stat().st_size)
        _check(bench, outcome, 1)
        return seconds

    for device in dict.fromkeys([bench.device, "cpu"]):
        passes = _Pass(dataclasses.replace(bench, device=device), 1)
        # By turns, after one of each to warm up.
        times = [
            [once(passes, is_trusting) for is_trusting in (False, True)] for _ in range(1 + 3 * bench.repeats)
        ]
        ours, bare = np.median(times[1:], axis=0)
        conclude(
            f"Detection and validation on the {device.upper()} ({ours * 1e3:.1f} against {bare * 1e3:.1f} ms)",
            f"{ours / bare - 1:.1%} of a pass, start-up excluded",
            "at most 10%",
        )


def batch_sizes(bench: Bench) -> None:
    """Whole-split passing against handing the device a few records at a time."""
    count, unit = bench.workload.rows, bench.workload.file(1).stat().st_size
    rates = {}
    for records in (0, 100_000, 1000, 1):
        passes = _Pass(bench, 1, 1 if records == 1 else records * unit // count)
        # Small batches get a thousand of them, not the whole unit.
        length = min(unit, 1000 * records * unit // count) if records else unit
        expected = _Pass(bench, 1).run(length)[1]

        def once(passes: _Pass = passes, length: int = length, expected: _Found = expected) -> float:
            seconds, outcome = passes.run(length)
            assert outcome == expected
            return seconds

        if not records:
            _check(bench, expected, 1)
        name = f"{records:,} records at a time" if records else "whole split"
        rates[records] = expected.records / bench.median(f"{name}, {expected.records:,} records", once)
        conclude(
            name, f"{rates[records]:,.0f} records/s, {rates[0] / rates[records]:,.1f}x the whole split's time"
        )
