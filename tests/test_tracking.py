"""Labels that follow moving centres are those of a whole search, and their bounds are true."""

import numpy as np
import pytest
from support import cluster, open_device
from test_nearest import nearest, tensor_cores  # noqa: F401
from test_resident import facts

from hadoop_gpu.operators.nearest import Centres, tracking
from hadoop_gpu.operators.nearest.exact import SCALE


@pytest.fixture(autouse=True)
def _free_launches(monkeypatch):
    monkeypatch.setattr(tracking, "_LAUNCH_WORK", 0)


def follow(rows, sets):
    """Checks each set's labels and bounds. Returns how many rows were in doubt, or None where all were searched."""
    device, counts, before = open_device("gpu"), [], None
    first = Centres(device, sets[0])
    tracker = tracking.Tracker(first.prepare(device.from_host(rows)))
    scale = first.frame.to_host()[SCALE]
    for centres in sets:
        doubted, *_ = tracker.follow(first.moved_to(device.from_host(centres)))
        labels = tracker.labels.to_host().copy()
        np.testing.assert_array_equal(labels, nearest("cpu", rows, centres)[0])
        if doubted is not None:
            assert set(np.flatnonzero(labels != before)) <= set(doubted.to_host())
        distances = np.stack([np.linalg.norm((rows - each) * scale, axis=1) for each in centres], axis=1)
        upper, lower = tracker._found.bounds.to_host().T
        assert (distances[np.arange(len(rows)), labels] <= upper).all()
        distances[np.arange(len(rows)), labels] = np.inf
        assert (distances.min(axis=1) >= lower).all()
        before = labels
        counts.append(None if doubted is None else len(doubted))
    return counts


def test_only_rows_near_a_moving_border_are_searched_again(tensor_cores):  # noqa: F811
    random, count = np.random.default_rng(30), 40 * tensor_cores
    sets = [random.normal(size=(200, 19))]
    rows = sets[0][random.integers(200, size=count)] + random.normal(0, 0.2, (count, 19))
    sets += [sets[0], sets[0] + random.normal(0, 1e-3, (200, 19))]
    sets.append(sets[-1] + random.normal(size=(200, 19)) * (np.arange(200) % 10 == 3)[:, None] * 0.2)
    sets[-1][199] = rows[0]
    first, still, creeping, jumping, shuffled = follow(rows, [*sets, random.permutation(sets[-1])])
    assert (first, still, creeping, shuffled) == (None, 0, 0, None)
    assert 0 < jumping < count / 10


def moves(kind, columns, count, random):
    """Rows that lie almost on borders, and centres that move by about as much as decides them."""
    sets = [random.normal(size=(130, columns))]
    rows = sets[0][random.integers(130, size=(2, count))].mean(axis=0)
    rows += random.normal(size=rows.shape) * 10.0 ** random.integers(-16, 0, (count, 1))
    for size in (1e-15, 1e-4, 1e-2):
        step = random.normal(size=sets[0].shape) * size
        step[random.integers(130, size=9)] *= 100
        sets.append(sets[-1] + step)
    if kind == "repeated":
        sets[1][:20], sets[2][100:] = sets[1][110:], sets[2][:30]
    elif kind == "far centre":
        sets[1][5] *= 1e3
        sets[2][5] *= 1e7
    elif kind == "wild rows":
        rows[::3] *= 10.0 ** random.integers(1, 60, (len(rows[::3]), 1))
    offset, scale = {"far from zero": (1e9, 1), "tiny": (0, 1e-150), "huge": (0, 1e152)}.get(kind, (0, 1))
    return rows * scale + offset, [each * scale + offset for each in sets]


def force_tiles(monkeypatch, scored):
    monkeypatch.setattr(tracking, "_costs", lambda drifts, _: np.abs(np.arange(len(drifts)) - scored))


def test_bounds_hold_among_near_ties(tensor_cores, monkeypatch):  # noqa: F811
    force_tiles(monkeypatch, 1)
    assert None not in follow(*moves("wild rows", 7, 12 * tensor_cores, np.random.default_rng(31)))[1:]


@pytest.mark.gpu
@pytest.mark.parametrize(
    "kind", ["plain", "repeated", "far centre", "wild rows", "far from zero", "tiny", "huge"]
)
@pytest.mark.parametrize(("columns", "scored"), [(6, 2), (16, 0), (16, 1), (130, 1), (777, 2)])
def test_bounds_hold_on_every_shape(kind, columns, scored, monkeypatch):
    monkeypatch.setattr("hadoop_gpu.operators.nearest._TENSOR_WORK", 0)
    force_tiles(monkeypatch, scored)
    follow(*moves(kind, columns, 40_000 // columns + 200, np.random.default_rng(32)))


@pytest.mark.gpu
@pytest.mark.parametrize("columns", [16, 100])
def test_a_model_from_partial_searches_is_the_cpus_to_the_bit(columns, monkeypatch):
    random, doubted, in_doubt = np.random.default_rng(33), [], tracking.Tracker._in_doubt

    def noting(*given):
        doubted.append(in_doubt(*given))
        return doubted[-1]

    monkeypatch.setattr(tracking.Tracker, "_in_doubt", noting)
    points = random.uniform(-5, 5, (300, columns))[random.integers(300, size=40_000)]
    points += random.normal(0, (columns / 16) ** 0.5, points.shape)
    found, expected = (cluster(points, device, points[:300], 15, tol=0) for device in ("gpu", "cpu"))
    assert facts(found) == facts(expected)
    assert sum(each is not None and len(each) < len(points) / 4 for each in doubted) > 5


@pytest.mark.gpu
@pytest.mark.parametrize("crowd", [500, 6000])
def test_rows_that_half_precision_cannot_settle_reach_the_sums(crowd):
    """Forty centres share a speck, in which every row has more candidates than a list holds."""
    random = np.random.default_rng(34)
    points = random.uniform(-5, 5, (200, 16))[random.integers(200, size=50_000)] + random.normal(
        0, 0.1, (50_000, 16)
    )
    points = np.vstack([random.normal(9, 1e-4, (crowd, 16)), points])
    start = points[crowd - 40 : crowd + 200]
    assert facts(cluster(points, "gpu", start, 8, tol=0)) == facts(cluster(points, "cpu", start, 8, tol=0))
