"""Iterations on rows that a GPU holds give the same bits as whole passes do."""

import math

import numpy as np
import pytest
from support import cluster, dataset, open_device
from test_scheduling import gpu  # noqa: F401

from hadoop_gpu.errors import OutOfDeviceMemory
from hadoop_gpu.kmeans import resident
from hadoop_gpu.kmeans.fitting import FitOptions, Progress, fit
from hadoop_gpu.kmeans.running_sums import RunningSums

RANDOM = np.random.default_rng(21)
POINTS = RANDOM.normal(size=(40_000, 40)) + RANDOM.integers(0, 3, (40_000, 1))
# K-means refuses points that are this close in every column.
TINY = [1e-148, 1e-158, 1e-158]


def facts(model):
    return (
        model.centers.tobytes(),
        model.inertia,
        len(model.history),
        model.sizes.tolist(),
        model.iterations,
        model.converged,
    )


@pytest.fixture
def steps(monkeypatch):
    """How many passes each stay on the GPU made."""
    counts = []
    monkeypatch.setattr(resident, "_LONGEST_SECONDS", math.inf)
    count = resident.Reader.count_resident_passes
    monkeypatch.setattr(
        resident.Reader, "count_resident_passes", lambda *given: (counts.append(given[2]), count(*given))
    )
    return counts


CASES = {
    "to its end": (POINTS[:, :3], POINTS[:5, :3], {}),
    "to the limit, on tensor cores": (POINTS, POINTS[:100], {"max_iter": 7}),
    "scaled": (
        POINTS[:, :4] * [1, 10, 100, 1e-3],
        POINTS[:6, :4] * [1, 10, 100, 1e-3],
        {"standardize": True, "max_iter": 9},
    ),
    "with an empty cluster": (POINTS[:, :2], np.array([[0, 0], [1, 1], [99, 99.0]]), {}),
    "tight clusters far apart": (
        POINTS[:, :2] + 1e7 * (np.arange(len(POINTS)) % 3)[:, None],
        POINTS[:7, :2] + 1e7 * (np.arange(7) % 3)[:, None],
        {"max_iter": 6, "tol": 0},
    ),
    "with squares that underflow": (POINTS[:, :3] * TINY, POINTS[:5, :3] * TINY, {"max_iter": 5}),
    "far from zero": (POINTS[:, :2] + 1e13, POINTS[:3, :2] + 1e13, {"max_iter": 4}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_model_is_the_cpus_to_the_bit(gpu, case, steps):  # noqa: F811
    points, start, options = CASES[case]
    expected = cluster(points, "cpu", start, **options)
    found = cluster(points, "gpu", start, batch_bytes=300_000, **options)
    assert facts(found) == facts(expected)
    np.testing.assert_allclose(found.history, expected.history, 1e-11)
    assert not steps if case == "far from zero" else max(steps) > 1


def test_a_far_starting_centre_does_not_send_every_iteration_to_the_host(gpu, steps):  # noqa: F811
    model = cluster(POINTS[:, :4], "gpu", np.vstack([POINTS[:7, :4], [1000] * 4]))
    assert model.iterations > 3 * len(steps)


def test_without_room_the_passes_go_on_as_usual(gpu, steps, monkeypatch):  # noqa: F811
    update, calls = RunningSums.update, []

    def failing(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise OutOfDeviceMemory("it is full")
        return update(*arguments)

    monkeypatch.setattr(RunningSums, "update", failing)
    points, start, _ = CASES["to its end"]
    assert facts(cluster(points, "gpu", start)) == facts(cluster(points, "cpu", start))
    assert (len(calls), steps) == (3, [])


def test_running_sums_are_rounded_once_whatever_moves(device):
    device, random = open_device(device), np.random.default_rng(22)
    rows = random.normal(size=(3000, 5)) * 10.0 ** random.integers(-320, 150, (3000, 5))
    rows[:, 1] = random.choice([0, 1, -1, 2**-53, 2**53, -(2**53)], 3000)
    rows[:, 2] = random.normal(size=3000)
    rows[:, 3] = random.integers(-9, 9, 3000) * 5e-324
    squares = rows[:, 4] ** 2
    sums, labels = RunningSums(*map(device.from_host, (rows, squares)), 400, False), np.zeros(len(rows), int)
    for share in (1, 1, 0.1, 0):
        labels = np.where(random.random(len(rows)) < share, random.integers(0, 399, len(rows)), labels)
        found = sums.update(device.from_host(labels)).to_host()
        table = np.column_stack([rows, np.ones(len(rows)), squares])
        expected = [[math.fsum(column) for column in table[labels == label].T] for label in range(400)]
        assert found.tolist() == expected


@pytest.mark.parametrize("lack", ["budget", "memory"])
def test_rows_that_fit_only_once_get_whole_passes(gpu, lack, steps, monkeypatch):  # noqa: F811
    points, empty = (POINTS[:, :3] * 20 + 100).astype(np.uint8), gpu.empty

    def unless_whole(device, shape, dtype):
        if shape == points.shape:
            raise OutOfDeviceMemory("it is full")
        return empty(device, shape, dtype)

    expected = facts(cluster(points, "cpu", points[:4], 3))
    monkeypatch.setattr(gpu, "empty", unless_whole)
    settings = {"resident_bytes": 12 * points.size} if lack == "budget" else {}
    with dataset(points, "gpu", batch_bytes=30_000, **settings) as data:
        (model,) = fit(reader := resident.Reader(data), FitOptions(points[:4], 3, 1e-4, 0, False), Progress())
    assert (facts(model), steps, reader.passes) == (expected, [], 4 if lack == "budget" else 5)
