"""The GPU's sort, hash tables and reduce on data that is already there."""

import functools
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from hadoop_gpu.jobs.wordcount import wordcount

from benchmarks.corpus import DRAWS
from benchmarks.measuring import Bench, conclude, timed
from benchmarks.peers import simple_kernels
from hadoop_gpu.devices.base import Device
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.settings import Settings
from hadoop_gpu.wsp.crew import combiner_of
from hadoop_gpu.wsp.engine import open_engine
from hadoop_gpu.wsp.pairs import folding, hash_kernels, hashing, runs, strings
from hadoop_gpu.wsp.pairs.hashing import HashTable
from hadoop_gpu.wsp.pairs.radix import sort_integers
from hadoop_gpu.wsp.pairs.sorting import sort_pairs
from hadoop_gpu.wsp.pairs.strings import Pairs

_BATCHES = 4


def _device(bench: Bench) -> Device:
    device = open_engine(wordcount, {}, Settings(device=bench.device)).device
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


def _as_pairs(device: Device, text: np.ndarray, separators: bytes) -> Pairs:
    ends = np.flatnonzero(functools.reduce(np.logical_or, (text == mark for mark in separators)))
    keys = strings.within(*map(device.from_host, (text, np.append(0, ends[:-1] + 1), ends)))
    return Pairs(keys, device.from_host(np.ones((len(ends), 1), np.int64)))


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
        "radix sort", lambda: _time(device, lambda: device.export(sort_integers(own, False)[0]), check), 5
    )
    conclude(f"Sorting int64 in {ours * 1e3:.1f} ms", f"{ours / peer:.2f}x CuPy's time", "at most 2x")


def map_side_sort(bench: Bench) -> None:
    """The 100 MB of lines that fill Hadoop's sort buffer, from host memory and back."""
    device = _device(bench)
    for draw in DRAWS:
        corpus = bench.corpus(draw, 0.1)
        run = runs.download(_as_pairs(device, np.fromfile(corpus.path, np.uint8), b"\n"))
        expected = sorted(run.keys.items())

        def check(found: runs.Run, expected: list[bytes] = expected) -> None:
            assert found.keys.items() == expected

        def work(run: runs.Run = run) -> runs.Run:
            return runs.download(sort_pairs(runs.upload(device, [run])))

        ours = bench.median(
            f"sorting {len(run):,} pairs, {draw}", functools.partial(_time, device, work, check)
        )
        java = float(
            timed(
                find_hadoop().command("hadoop", "jar", bench.jar("peers"), "MapSideSort", str(corpus.path))
            )[1]
        )
        conclude(f"Against Hadoop's map-side sort ({java:.3f} s), {draw}", f"{java / ours:.1f}x faster", "8x")


def contention(bench: Bench) -> None:
    """Four batches of 27 million words: combining them in hash tables, and reducing them once sorted."""
    device, found = _device(bench), {}
    for draw in DRAWS:
        corpus = bench.corpus(draw, 1)
        pairs, counts = (
            _as_pairs(device, np.fromfile(corpus.path, np.uint8), b" \n"),
            np.sort(corpus.counts[corpus.counts > 0]),
        )
        found[draw] = _combine(bench, draw, pairs, counts), _reduce(bench, draw, sort_pairs(pairs), counts)
    for phase, (even, _), (ours, simple) in zip(("Combining", "Reducing"), *found.values(), strict=True):
        conclude(f"{phase} skewed keys", f"{simple / ours:.1f}x faster than the simple kernel", "4x")
        conclude(f"{phase}, skewed against even", f"{ours / even:.2f}x the time", "at most 1.3x")


def _combine(bench: Bench, draw: str, pairs: Pairs, counts: np.ndarray) -> tuple[float, float]:
    bounds = [len(pairs) * batch // _BATCHES for batch in range(_BATCHES + 1)]
    batches = list(map(pairs.part, bounds, bounds[1:]))

    def median(name: str) -> float:
        firsts = []

        def once() -> float:
            delivered: list[Any] = []
            table = HashTable(pairs.device, combiner_of(wordcount), False, 1 << 32, delivered.append)
            times = [
                _time(pairs.device, functools.partial(table.add, each), lambda _: None) for each in batches
            ]
            table.finish()
            np.testing.assert_array_equal(np.sort(delivered[0].values.to_host()[:, 0]), counts)
            firsts.append(times[0])
            return sum(times)

        seconds = bench.median(f"{name}, {draw}", once, 5)
        print(
            f"    {seconds * 1e3:.2f} ms; the first batch, which fills the table, {np.median(firsts) * 1e3:.2f} ms"
        )
        return seconds

    ours = median("warp, block and global tables")
    with (
        mock.patch.object(hash_kernels, "combining_kernel", lambda *_: simple_kernels.one_global_table),
        mock.patch.object(hashing, "BLOCK", 256),
    ):
        return ours, median("one global table")


def _reduce(bench: Bench, draw: str, pairs: Pairs, counts: np.ndarray) -> tuple[float, float]:
    device, (groups, heads) = pairs.device, folding.find_groups(pairs.keys)

    def once(is_balanced: bool) -> float:
        values = device.from_host(np.ones((len(pairs), 1), np.int64))

        def work() -> None:
            if is_balanced:
                folding.fold_into_heads(wordcount, groups, heads, values)
            else:
                device.launch(
                    simple_kernels.one_thread_per_key, len(heads), heads, len(heads), len(values), values
                )

        return _time(
            device,
            work,
            lambda _: np.testing.assert_array_equal(np.sort(values.to_host()[heads.to_host(), 0]), counts),
        )

    return bench.median(f"balanced reduce, {draw}", lambda: once(True)), bench.median(
        f"one thread per key, {draw}", lambda: once(False)
    )
