"""The CPU and the GPU together, and the choice between them."""

import functools
import math
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import hadoop_gpu as hg
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed
from hadoop_gpu.devices.sizing import usable_cores

_FIRST_NUMBER, _NUMBERS, _LINE_BYTES = 10**10, 10_000_000, 12
_CHUNKS = {"2m": 2 << 20, "16m": 16 << 20, "128m": 128 << 20}


@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum")
def primes(line: Any, out: Any) -> None:
    """By trial division. Few records are long, so a warp gains little, and the CPU stays within reach."""
    number, divisor = hg.to_int(line), 3
    while number & 1 and divisor * divisor <= number and number % divisor:
        divisor += 2
    out.emit(int(divisor * divisor > number), 1)


def _sieve(count: int) -> np.ndarray:
    is_prime = np.ones(count, bool)
    for divisor in range(2, math.isqrt(_FIRST_NUMBER + count) + 1):
        is_prime[-_FIRST_NUMBER % divisor :: divisor] = False
    return is_prime


class _Primes:
    def __init__(self, bench: Bench) -> None:
        self._bench, self.count = bench, int(_NUMBERS * bench.scale)
        self._order = np.random.default_rng(5).permutation(self.count)
        self._is_prime = _sieve(self.count)[self._order]
        self._text = b"\n".join((self._order + _FIRST_NUMBER).astype("S11").tolist()) + b"\n"
        self._paths: dict[tuple[int, int], Path] = {}

    def prepare(self, device: str, start: int, stop: int, chunk: int = 0, threads: int = 0) -> Any:
        """Returns a function that runs the job on these records, checks it and gives its seconds."""
        if (start, stop) not in self._paths:
            self._paths[start, stop] = self._bench.new_path()
            self._paths[start, stop].write_bytes(self._text[start * _LINE_BYTES : stop * _LINE_BYTES])
        settings = {
            "hadoop_gpu.resident.bytes": 0,
            "hadoop_gpu.batch.bytes": chunk,
            "hadoop_gpu.threads": threads,
        }
        data = hg.Dataset(self._paths[start, stop], device=device, settings=settings)
        data._runner.executor_here(data._prepare(primes, {}))
        expected = np.bincount(self._is_prime[start:stop]).tolist()

        def run() -> float:
            started = time.perf_counter()
            assert data.run(primes).values.tolist() == expected
            return time.perf_counter() - started

        return run


def hybrid(bench: Bench) -> None:
    """Ten million primality tests, start-up excluded."""
    work, threads = _Primes(bench), max(usable_cores() - 2, 1)
    count = work.count
    work.prepare("hybrid", 0, count // 50)()
    fifth = work.prepare("cpu", 0, count // 5, 32 << 10, threads)
    on_cpu = count // 5 / bench.median(f"CPU, {threads} threads, a fifth", fifth, 1, False)
    on_gpu = count / bench.median("GPU", work.prepare("gpu", 0, count), 1, False)
    fixed = []
    for name, chunk in _CHUNKS.items():
        for lean in (0.9, 1.0, 1.1) if chunk == max(_CHUNKS.values()) else (1.0,):
            cut = int(count * lean * on_cpu / (on_cpu + on_gpu))
            sides = work.prepare("cpu", 0, cut, 32 << 10, threads), work.prepare("gpu", cut, count, chunk)
            title = f"fixed split, {cut / count:.1%} to the CPU, GPU chunks of {name}"
            once = functools.partial(_side_by_side, sides)
            fixed.append((bench.median(title, once, 1, False), once))
    # The least of single runs would be a lucky one.
    best = bench.median("the best of those", min(fixed, key=lambda each: each[0])[1], warm_up=False)
    together = bench.median("hybrid", work.prepare("hybrid", 0, count), warm_up=False)
    conclude(
        f"Hybrid, where the GPU is {on_gpu / on_cpu:.1f}x the CPU",
        f"{count / together / (on_cpu + on_gpu):.0%} of their sum",
        "85%",
    )
    conclude("Hybrid against the best fixed split", f"{together / best:.3f}x the time", "at most 1x")


def _side_by_side(sides: tuple[Any, ...]) -> float:
    with ThreadPoolExecutor() as pool:
        return max(pool.map(lambda run: run(), sides))


def auto_choice(bench: Bench) -> None:
    """One K-means pass as a whole local command, from 1 MB to 8 GB."""
    unit, answers = bench.workload.file(1), dict[Any, bytes]()

    def once(inputs: tuple[Path, ...], device: str) -> float:
        output, centers = bench.new_path(), f"centers={bench.workload.centers}"
        seconds, _ = timed(
            [*TOOLKIT, "run", "kmeans", *inputs, "-o", output, "--param", centers, "--device", device]
        )
        found = (output / "part-00000").read_bytes()
        assert found == answers.setdefault(inputs, found)
        return seconds

    once((bench.workload.centers,), "hybrid")
    for size in (1 << 20, 16 << 20, 128 << 20, 256 << 20, unit.stat().st_size, 8 * unit.stat().st_size):
        inputs = tuple(bench.new_path() for _ in range(max(size // unit.stat().st_size, 1)))
        for path in inputs:
            if size < unit.stat().st_size:
                with open(unit, "rb") as file:
                    path.write_bytes(file.read(size) + file.readline())
            else:
                path.symlink_to(unit)
        times = {
            device: bench.median(
                f"{size >> 20:,} MiB, {device}", functools.partial(once, inputs, device), warm_up=False
            )
            for device in ("cpu", "gpu", "hybrid", "auto")
        }
        conclude(
            f"auto on {size >> 20:,} MiB", f"{times.pop('auto') / min(times.values()):.2f}x the best", "1.15x"
        )
    bench.workload.check_step(answers[inputs].decode(), 8)
