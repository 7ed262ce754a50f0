"""The one-pass summary, and the quality that it gives in four passes."""

import numpy as np
import pytest
from support import as_csv, cli, cluster, dataset, read_model

import hadoop_gpu as hg
from hadoop_gpu.kmeans import grid, summary
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.kmeans.sample import Sample
from hadoop_gpu.operators import summaries

# The columns, k, and the best inertia that the folder's README records.
BEST = {
    "kmeans/gmd5x5.csv": ("", 25, 12.68006429),
    "kmeans/sq6x6-2x2.csv": ("", 36, 8.418367347),
    "kmeans/mk1.data": ("", 3, 578.0474927),
    "kmeans/g2mg_128_50.data": ("", 2, 4.160050934e10),
    "csv/iris.csv": ("", 3, 78.85144143),
    "csv/winequality-red.csv": ("0-10", 6, 177325.1379),
    "csv/penguins.csv": ("2-5", 3, 29178323.56),
    "csv/airports.csv": ("5-6", 10, 103484.9377),
}


def survey(points, device, wanted, **settings):
    reader = Reader(dataset(points, device, **settings))
    state = reader.survey("", **wanted)
    return reader.executor_here().device, Sample(*state["sample"]), grid.Grid(*state["grid"])


def inertia_around_means(groups):
    return sum(np.square(group - group.mean(axis=0)).sum() for group in groups)


@pytest.mark.parametrize("name", BEST)
def test_within_a_hundredth_of_the_best_known(device, name, shared):
    columns, k, best = BEST[name]
    model = cluster(shared / "data" / name, device, k, columns=columns, on_bad_record="skip")
    assert 0.999 * best < model.inertia < 1.01 * best
    assert len(model.history) <= 3


@pytest.mark.parametrize("columns", [1, 2, 8, 40])
@pytest.mark.parametrize("seed", range(3))
def test_tiny_distant_clusters_survive_in_sorted_input(device, columns, seed, small_summary):
    random = np.random.default_rng([columns, seed])
    sizes = [60_000, 20_000, 3000, 200, 9, 3, 1]
    directions = random.normal(size=(len(sizes), columns))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    groups = [random.normal(size=(n, columns)) + 30 * 3**i * directions[i] for i, n in enumerate(sizes)]
    model = cluster(np.concatenate(groups), device, len(sizes), seed=seed)
    assert sorted(model.sizes, reverse=True) == sizes
    assert model.inertia == pytest.approx(inertia_around_means(groups))


@pytest.mark.slow
def test_uneven_clusters_of_embeddings(device):
    random, k = np.random.default_rng(0), 150
    shares = 1 / np.arange(1, k + 1)
    labels = np.concatenate([np.arange(k), random.choice(k, 15_000, p=shares / shares.sum())])
    points = random.normal(size=(k, 768))[labels] + random.normal(0, 0.5, (len(labels), 768))
    best = inertia_around_means(points[labels == label] for label in range(k))
    assert cluster(points, device, k).inertia < 1.01 * best


@pytest.mark.parametrize("seed", range(3))
def test_a_point_with_many_copies_keeps_its_weight(device, seed):
    points = np.random.default_rng(seed).normal(size=(60_000, 30))
    points[::2] = 0.5
    found = summary.summarise(
        *survey(points, device, {"points": 2048, "cells": 256, "seed": seed}), np.zeros(30), np.ones(30)
    )
    assert found.weights.sum() == pytest.approx(len(points))
    assert found.weights[np.abs(found.points - 0.5).max(axis=1) < 0.2].sum() > 29_000


def test_the_sample_and_the_grid_count_every_copy(any_device):
    points = np.random.default_rng(1).integers(-12, 12, (900, 2)) / 4
    device, sample, cells = survey(points, any_device, {"points": 40, "cells": 30}, batch_bytes=4000)
    assert len(np.unique(sample.points, axis=0)) == 40
    assert list(sample.copies) == [(points == point).all(axis=1).sum() for point in sample.points]
    homes = cells.cells_of(
        grid.Projection(device, np.zeros(2), np.ones(2))(device.from_host(points)).to_host()
    )
    assert 8 < len(cells.counts) <= 30
    assert list(cells.counts) == list(np.bincount(homes))
    assert cells.terms[:, 0].T.tolist() == [list(np.bincount(homes, x)) for x in points.T]


def test_states_cross_the_shuffle_whole_or_not_at_all():
    state = {"a": (np.arange(60_000.0).reshape(-1, 3), np.array(7)), "b": (np.zeros((0, 2), np.int32),)}
    values = summaries.to_values(state)
    np.testing.assert_equal(summaries.from_values(values[::-1]), state)
    for damaged in (values[1:], values[:-1], [values[0], *values], [b"?"], [b""]):
        with pytest.raises(hg.Error, match="damaged"):
            summaries.from_values(damaged)


@pytest.mark.hadoop
@pytest.mark.slow
@pytest.mark.parametrize("host", ["streaming", "pipes"])
def test_hadoop_gives_the_local_bytes_in_four_jobs(device, host, write, tmp_path):
    path = write(as_csv(np.random.default_rng(6).normal(size=(90_000, 3)).round(4)))
    flags = ["kmeans", path, "-k", 5, "--standardize" if host == "pipes" else "-q"]
    cli(*flags, "-o", tmp_path / "here", "--device", "cpu")
    cli(*flags, "-o", tmp_path / host, "--device", device, "--on", host, "--split-size", "800k")
    (expected, ours), (centers, theirs) = read_model(tmp_path / "here"), read_model(tmp_path / host)
    assert centers.tobytes() == expected.tobytes()
    assert theirs == ours | {"device": device} and theirs["passes"] <= 4
