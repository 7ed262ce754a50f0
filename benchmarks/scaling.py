"""Distinct keys under a fixed memory budget."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.corpus import write_distinct
from benchmarks.keyed import warm_up
from benchmarks.measuring import PEAK_MEMORY, TOOLKIT, Bench, conclude, timed

_BUDGET = 1 << 30


@contextlib.contextmanager
def _gpu_memory(bench: Bench) -> Iterator[list[int]]:
    """Gives a list, which afterwards holds the MiB in use on the card every 10 ms."""
    readings: list[int] = []
    if bench.device != "gpu":
        yield readings
        return
    words = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "-lms", "10"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout
        watcher.stdout.readline()
        try:
            yield readings
        finally:
            watcher.terminate()
            readings += map(int, watcher.stdout.read().split())


def scaling(bench: Bench) -> None:
    """Word count of ten and of a hundred million distinct words, with 1 GiB each of host and GPU memory."""
    flags = [
        "--device",
        bench.device,
        f"-Dhadoop_gpu.memory.bytes={_BUDGET}",
        f"-Dhadoop_gpu.gpu.bytes={_BUDGET}",
    ]
    warm_up(bench, "wordcount", *flags)

    def run(source: Path) -> tuple[float, np.ndarray, Path]:
        output = bench.new_path()
        with _gpu_memory(bench) as readings:
            seconds, peak = timed([*PEAK_MEMORY, *TOOLKIT, "run", "wordcount", source, "-o", output, *flags])
        return seconds, np.array([int(peak) >> 10, max(readings, default=0)]), output / "part-00000"

    idle, times = run(bench.workload.centers)[1], []
    for count in (int(words * bench.scale) // 12 * 12 for words in (10**7, 10**8)):
        write_distinct(source := bench.new_path(), count)
        seconds, peak, part = run(source)
        # Every word once, each with `TAB 1` added.
        assert part.stat().st_size == source.stat().st_size + 2 * count
        assert timed(["sort", "--check", "--unique", part], {"LC_ALL": "C"})[1] == ""
        times.append(seconds)
        conclude(
            f"{count:,} keys in {seconds:.2f} s",
            "{} MiB on the host and {} MiB on the GPU above an idle run".format(*peak - idle),
            "1,024 MiB each",
        )
    conclude("Ten times the keys", f"{times[1] / times[0]:.1f}x the time", "at most 12x")
