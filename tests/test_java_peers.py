import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from hadoop_gpu.pseudo_cluster.distribution import pinned_home

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers")
    runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/java_peers.py"))["build"](folder)
    return folder / "peers.jar"


@pytest.mark.parametrize("job", ["TypicalKMeans", "TunedKMeans"])
def test_one_iteration_agrees_with_numpy(jar, tmp_path, job):
    rng = np.random.default_rng(0)
    centres = rng.uniform(-100, 100, (37, 6)).round(2)
    points = (centres[rng.integers(0, 37, 30_000)] + rng.normal(0, 3, (30_000, 6))).round(4)
    lines = [",".join(format(x, ".4f" if row % 50 else ".8e") for x in p) for row, p in enumerate(points)]
    (tmp_path / "points.csv").write_text("\n".join(lines))
    np.savetxt(tmp_path / "centres.csv", centres, delimiter=",")
    split_bytes = sum(len(line) + 1 for line in lines[:7000])  # the first cut falls exactly on a line's start
    settings = [
        "-Dmapreduce.client.completion.pollinterval=50",
        f"-Dmapreduce.input.fileinputformat.split.maxsize={split_bytes}",
    ]
    paths = [tmp_path / "centres.csv", f"file:{tmp_path}/points.csv", f"file:{tmp_path}/out"]
    subprocess.run([f"{pinned_home()}/bin/hadoop", "jar", jar, job, *settings, *paths], check=True)

    found = np.loadtxt((tmp_path / "out/part-r-00000").read_text().replace("\t", ",").split(), delimiter=",")
    labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    assert found[:, :2].tolist() == [[cluster, size] for cluster, size in enumerate(np.bincount(labels))]
    np.testing.assert_allclose(found[:, 2:], [points[labels == c].mean(axis=0) for c in range(37)], atol=1e-5)
