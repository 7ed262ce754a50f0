"""The quick search for the nearest centre gives the plain float64 search's answer."""

import numpy as np
import pytest
from support import open_device

from hadoop_gpu.wsp.nearest import Centres


def nearest(device_name, rows, centres):
    device = open_device(device_name)
    return [array.to_host() for array in Centres(device, centres).nearest(device.from_host(rows))]


def check(device_name, rows, centres):
    squares = np.stack([np.square(rows - centre).sum(axis=1) for centre in centres], axis=1)
    labels, distances = nearest(device_name, rows, centres)
    np.testing.assert_array_equal(labels, squares.argmin(axis=1))
    np.testing.assert_allclose(distances, squares.min(axis=1), rtol=1e-13)


@pytest.mark.parametrize(
    ("count", "columns", "k"), [(1, 1, 1), (5000, 2, 25), (3001, 16, 256), (300, 777, 37)]
)
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-120), (0, 1e120)])
def test_shapes_and_places_on_the_number_line(device, count, columns, k, offset, scale):
    rng = np.random.default_rng(7)
    check(device, rng.normal(offset, scale, (count, columns)), rng.normal(offset, scale, (k, columns)))


def test_ties_go_to_the_lowest_centre(any_device):
    rng = np.random.default_rng(8)
    check(any_device, rng.integers(0, 5, (70, 3)).astype(float), rng.integers(0, 3, (40, 3)) * 2.0)


def test_near_ties_that_float32_cannot_see(device):
    rng = np.random.default_rng(9)
    centres = rng.normal(size=(20, 8))
    pairs = rng.integers(0, 20, (2, 20_000))
    check(
        device,
        centres[pairs].mean(axis=0)
        + rng.normal(size=(20_000, 8)) * 10.0 ** rng.integers(-11, -4, (20_000, 1)),
        centres,
    )


def test_fine_clusters_far_apart_and_wild_rows(any_device):
    rng = np.random.default_rng(10)
    rows, centres = (rng.normal(size=(count, 2)) + rng.choice([0, 1e9], (count, 1)) for count in (60, 9))
    check(any_device, np.vstack([rows, [[1e60, -1e60]]]), centres)


def test_more_rows_times_centres_than_32_bits_count(device):
    labels, _ = nearest(device, np.arange(65_537.0)[:, None] / 2 + 0.125, np.arange(32_768.0)[:, None])
    np.testing.assert_array_equal(labels, np.minimum((np.arange(65_537) + 1) // 2, 32_767))


@pytest.mark.gpu
def test_the_gpu_and_the_cpu_give_the_same_bits():
    rng = np.random.default_rng(11)
    rows, centres = rng.normal(size=(50_000, 19)), rng.normal(size=(100, 19))
    for on_gpu, on_cpu in zip(nearest("gpu", rows, centres), nearest("cpu", rows, centres), strict=True):
        np.testing.assert_array_equal(on_gpu, on_cpu)
