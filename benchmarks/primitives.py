"""The GPU's sort on data that is already there."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from hadoop_gpu.jobs.wordcount import wordcount

from benchmarks.corpus import DRAWS
from benchmarks.measuring import Bench, conclude, timed
from hadoop_gpu.columns import block, strings
from hadoop_gpu.columns.batch import KEY, Batch
from hadoop_gpu.devices.base import Device
from hadoop_gpu.operators import radix
from hadoop_gpu.operators.sorting import sort_batch
from hadoop_gpu.plan.job import bind
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.settings import Settings
from hadoop_gpu.wsp.executor import open_executor


def _device(bench: Bench) -> Device:
    device = open_executor(bind(wordcount, {}), Settings(device=bench.device)).device
    device.pool_limit = 1 << 40
    return device


def _time(device: Device, work: Callable[[], Any], check: Callable[[Any], None]) -> float:
    device.synchronize()
    started = time.perf_counter()
    result = work()
    device.synchronize()
    seconds = time.perf_counter() - started
    check(result)
    return seconds


def _as_lines(device: Device, text: np.ndarray) -> block.Block:
    ends = np.flatnonzero(text == ord("\n"))
    starts = device.from_host(np.append(0, ends[:-1] + 1))
    return block.download(
        Batch({KEY: strings.within(device.from_host(text), starts, device.from_host(ends))})
    )


def integer_sort(bench: Bench) -> None:
    """2^27 random int64, against CuPy."""
    import cupy

    device = _device(bench)
    keys = cupy.asarray(np.random.default_rng(4).integers(-(2**63), 2**63, int(2**27 * bench.scale)))
    expected, own = cupy.sort(keys), device.adopt(keys, np.int64)

    def check(found: Any) -> None:
        assert bool((cupy.asarray(found) == expected).all())

    peer = bench.median("cupy.sort", lambda: _time(device, lambda: cupy.sort(keys), check), 5)
    ours = bench.median(
        "radix sort", lambda: _time(device, lambda: device.export(radix.sort(own, False)[0]), check), 5
    )
    conclude(f"Sorting int64 in {ours * 1e3:.1f} ms", f"{ours / peer:.2f}x CuPy's time", "at most 1.2x")


def map_side_sort(bench: Bench) -> None:
    """The 100 MB of lines that fill Hadoop's sort buffer, from host memory and back."""
    device = _device(bench)
    for draw in DRAWS:
        corpus = bench.corpus(draw, 0.1)
        run = _as_lines(device, np.fromfile(corpus.path, np.uint8))
        expected = sorted(run[KEY].to_numpy())

        def check(found: block.Block, expected: list[bytes] = expected) -> None:
            assert found[KEY].to_numpy().tolist() == expected

        def work(run: block.Block = run) -> block.Block:
            return block.download(sort_batch(block.upload(device, [run])))

        ours = bench.median(
            f"sorting {len(run):,} pairs, {draw}", functools.partial(_time, device, work, check)
        )
        java = float(
            timed(
                find_hadoop().command("hadoop", "jar", bench.jar("peers"), "MapSideSort", str(corpus.path))
            )[1]
        )
        conclude(f"Against Hadoop's map-side sort ({java:.3f} s), {draw}", f"{java / ours:.1f}x faster", "8x")
