"""A single map task: its start-up and its memory."""

import subprocess
import sys
from urllib.parse import quote

from benchmarks.measuring import PEAK_MEMORY, PEERS, TOOLKIT, Bench, conclude, timed
from hadoop_gpu.task.routes import DIRECT_FORMAT


def _task(bench: Bench, device: str) -> list[str]:
    return [*TOOLKIT, "map", "kmeans", "--device", device, "--param", f"centers={bench.workload.centers}"]


def start_up(bench: Bench) -> None:
    """A map task of one record, with the cache warm."""
    record = bench.workload.centers.read_bytes().splitlines()[5]

    def task(device: str) -> float:
        seconds, output = timed(_task(bench, device), input=record)
        assert output.startswith("5\t1.0,0.0,")
        return seconds

    bench.median("map task on the CPU", lambda: task("cpu"), 7)
    if bench.device == "gpu":
        bare = bench.median(
            "bare CUDA context", lambda: timed([sys.executable, PEERS / "bare_context.py"])[0], 7
        )
        ours = bench.median("map task on the GPU", lambda: task("gpu"), 7)
        conclude("Map task of one record", f"{ours / bare:.2f}x a bare context", "at most 1.5x")


def memory(bench: Bench) -> None:
    """The peak resident memory of a task over one unit and over ten."""
    for device in dict.fromkeys([bench.device, "cpu"]):
        words = [*PEAK_MEMORY, *_task(bench, device)]
        timed(_task(bench, device), stdin=subprocess.DEVNULL)
        for units in (1, 10):
            path = bench.workload.file(units)
            frame = f"range 0 {path.stat().st_size} 0 {quote(f'file:{path}')}\t\n".encode()
            outputs = {"direct": timed(words, {"mapred_input_format_class": DIRECT_FORMAT}, input=frame)[1]}
            with open(path, "rb") as file:
                outputs["lines"] = timed(words, stdin=file)[1]
            for route, output in outputs.items():
                pairs, _, peak = output.rstrip().rpartition("\n")
                bench.workload.check_step(pairs, units)
                name = f"Task memory, {device.upper()}, {route}, {path.stat().st_size / 1e9:.1f} GB"
                conclude(name, f"{int(peak) * 1024 / 1e6:.0f} MB", "under 1 GB")
