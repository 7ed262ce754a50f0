"""Lloyd's iterations on three shapes of data, against flash-kmeans. It needs PyTorch and a GPU."""

import functools
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import hadoop_gpu as hg
from benchmarks.measuring import PEERS, TOOLKIT, Bench, conclude, timed
from benchmarks.workload import CLUSTERS, COLUMNS, UNIT_ROWS, Workload
from hadoop_gpu.kmeans.fitting import FitOptions, Progress, fit
from hadoop_gpu.kmeans.reading import Reader

# Rows, columns and centres.
SHAPES = (UNIT_ROWS, COLUMNS, CLUSTERS), (2_000_000, 128, 1024), (500_000, 768, 4096)
_ITERATIONS = 20


def _workload(bench: Bench, rows: int, columns: int, clusters: int) -> Workload:
    if columns == COLUMNS:
        return bench.workload
    (folder := bench.workload.folder / f"{columns}-columns").mkdir(exist_ok=True)
    return Workload(folder, bench.scale * rows / UNIT_ROWS, columns, clusters)


def _inertia(points: Any, centres: np.ndarray) -> float:
    """In float64, apart from both contenders."""
    import torch

    own = torch.from_numpy(centres).cuda().double()
    return sum(
        float(torch.cdist(part.double(), own).min(dim=1).values.square().sum())
        for part in points.split(1 << 16)
    )


def step(bench: Bench) -> None:
    """The mean of the first 20 iterations from the same centres, on rows that are on the GPU."""
    for shape in SHAPES:
        _step_on(bench, _workload(bench, *shape), "{:,} x {}, k = {:,}".format(*shape))


def _step_on(bench: Bench, workload: Workload, name: str) -> None:
    import torch
    from flash_kmeans import batch_kmeans_Euclid

    points, found = workload.points(), {}
    exact = torch.from_numpy(points).cuda()
    narrowed, start = exact.float()[None], torch.from_numpy(workload.start).cuda().float()[None]

    def theirs() -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        centres = batch_kmeans_Euclid(narrowed, len(workload.start), _ITERATIONS, init_centroids=start)[1]
        torch.cuda.synchronize()
        seconds, found["theirs"] = time.perf_counter() - began, centres[0].cpu().numpy()
        return seconds / _ITERATIONS

    def ours(reader: Reader) -> float:
        """With packing the rows, summing them all once, and the centres' way to the GPU and back."""
        began, passes = time.perf_counter(), reader.passes
        found["ours"] = fit(reader, FitOptions(workload.start, _ITERATIONS, 0, 0, False), Progress())[0]
        return (time.perf_counter() - began) / (reader.passes - passes)

    peer = bench.median(f"flash-kmeans, {name}", theirs)
    with hg.Dataset(points, device="gpu") as data:
        own = bench.median(f"hadoop_gpu, {name}", functools.partial(ours, Reader(data)))
    inertias = _inertia(exact, found["ours"].centers), _inertia(exact, found["theirs"])
    np.testing.assert_allclose(found["ours"].inertia, inertias[0], 1e-9)
    np.testing.assert_allclose(*inertias, 0.02)
    conclude("Iterations before no row moved, or the limit", str(found["ours"].iterations))
    bench.compare(f"One step on the GPU, {name}", "flash-kmeans", own, peer, "1.5x")


def from_file(bench: Bench) -> None:
    """Whole commands from CSV to centres, with at most 20 iterations from the same centres."""
    for shape in SHAPES:
        _from_file(bench, _workload(bench, *shape), "{:,} x {}, k = {:,}".format(*shape))


def _from_file(bench: Bench, workload: Workload, name: str) -> None:
    source, outputs = workload.file(1), list[Path]()

    def ours() -> float:
        outputs.append(bench.new_path())
        flags = ["--init", workload.centers, "--max-iter", _ITERATIONS, "--tol", 0, "--device", "gpu"]
        return timed([*TOOLKIT, "kmeans", source, "-o", outputs[-1], *flags])[0]

    own = bench.median(f"hadoop-gpu kmeans, {name}", ours)
    iterations = json.loads((outputs[-1] / "summary.json").read_text())["iterations"]
    result = f"{bench.new_path()}.npy"
    words = [sys.executable, PEERS / "flash_kmeans_file.py", source, workload.centers, iterations, result]
    peer = bench.median(f"pyarrow + flash-kmeans, {name}", lambda: timed(words)[0])
    # Rounding sends a few points another way, and an empty cluster is treated differently.
    apart = np.abs(np.loadtxt(outputs[-1] / "centers.csv", delimiter=",") - np.load(result)).max(axis=1)
    assert np.median(apart) < 0.1, np.median(apart)
    conclude("Iterations of each", str(iterations))
    bench.compare(f"File to centres, {name}", "pyarrow + flash-kmeans", own, peer, "3x")
