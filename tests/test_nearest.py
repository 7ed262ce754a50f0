"""The quick search for the nearest centre gives the plain float64 search's answer."""

import numpy as np
import pytest
import simulator
from support import GPU, open_device

from hadoop_gpu.operators.nearest import Centres, exact, halves, packing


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


@pytest.fixture(params=["simulator", GPU])
def tensor_cores(request, monkeypatch):
    """Makes any search use them, and gives how many times larger than the simulator's an input may be."""
    for name in ("_TENSOR_COLUMNS", "_TENSOR_CENTRES", "_TENSOR_WORK"):
        monkeypatch.setattr(f"hadoop_gpu.operators.nearest.{name}", 0)
    monkeypatch.setattr(
        "hadoop_gpu.operators.nearest._FEW_ROWS", 10 if request.param == "simulator" else 2048
    )
    if request.param == "gpu":
        return 300
    simulator.install(monkeypatch, runs_radix_sort=False)
    return 1


def check_bits(rows, centres):
    """Against the plain search, in which a tie is one of its own sums."""
    cpu = open_device("cpu")
    plain = cpu.empty(len(rows), np.int64), cpu.empty(len(rows), np.float64)
    every_row = cpu.from_host(np.arange(len(rows), dtype=np.int32))
    exact.settle(cpu.from_host(rows), cpu.from_host(centres), every_row, *plain)
    for found, expected in zip(nearest("gpu", rows, centres), plain, strict=True):
        np.testing.assert_array_equal(found, expected.to_host())


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("columns", "k"), [(1, 1), (7, 63), (16, 256), (17, 65), (128, 300), (200, 130), (777, 330)]
)
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-120)])
def test_tensor_cores_on_every_shape(columns, k, offset, scale, monkeypatch):
    for name in ("_TENSOR_COLUMNS", "_TENSOR_CENTRES", "_TENSOR_WORK"):
        monkeypatch.setattr(f"hadoop_gpu.operators.nearest.{name}", 0)
    rng = np.random.default_rng(12)
    check("gpu", rng.normal(offset, scale, (2001, columns)), rng.normal(offset, scale, (k, columns)))


@pytest.mark.parametrize(
    "kind", ["two", "many", "repeated", "rounded one way", "far centre", "wild rows", "overflow"]
)
def test_tensor_cores_on_adversarial_ties(tensor_cores, kind):
    rng, count = np.random.default_rng(13), 20 * tensor_cores
    columns = 19 if tensor_cores == 1 else 300
    centres = rng.normal(size=(70, columns))
    if kind == "rounded one way":  # Every number lies just short of halfway between two 16-bit floats.
        centres = np.sign(centres) * (0.5 + (rng.integers(0, 2, centres.shape) + 0.499) * 2.0**-11)
    rows = centres[rng.integers(0, 70, (2, count))].mean(axis=0)
    rows += rng.normal(size=rows.shape) * 10.0 ** rng.integers(-16, -1, (count, 1))
    if kind == "many":  # More than a list holds are equally near.
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        rows *= 10.0 ** rng.integers(-9, 0, (count, 1))
    elif kind == "repeated":
        centres[40:] = centres[:30]
    elif kind == "far centre":
        centres[5] *= 1e7
    elif kind == "wild rows":
        rows[::3] *= 10.0 ** rng.integers(3, 60, (len(rows[::3]), 1))
    elif kind == "overflow":
        rows, centres = rows * 1e155, centres * 1e155
    check_bits(rows, centres)


@pytest.mark.gpu
def test_tensor_cores_settle_nearly_all_of_an_ordinary_input():
    device, rng = open_device("gpu"), np.random.default_rng(14)
    rows, centres = (device.from_host(rng.normal(size=(count, 128))) for count in (20_000, 1024))
    frame = device.from_host(np.concatenate([[0.125], np.zeros(128)]))
    packed, weights = packing.pack(rows, frame, 1), packing.pack(centres, frame, -1)
    assert (
        len(halves.label(rows, packed, centres, frame, weights, halves.Found.for_rows(rows), None).rows())
        == 0
    )
