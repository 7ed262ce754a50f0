"""The device prints numbers as Python does."""

import math

import numpy as np
import pytest
from batches import stored
from support import cli, open_device

from hadoop_gpu.columns.block import Stored, download_column, upload_column
from hadoop_gpu.columns.types import FLOAT, INT128
from hadoop_gpu.formats.printing import printed

EDGES = [
    0.0,
    -0.0,
    5e-324,
    2.2250738585072014e-308,
    1.7976931348623157e308,
    math.inf,
    -math.inf,
    math.nan,
    -math.nan,
]
EDGES += [
    1e16,
    9999999999999998.0,
    1e15,
    0.0001,
    0.00001234,
    1e22,
    1e23,
    0.3,
    -2.5,
    100.0,
    123456.789,
    1e-100,
    2.0**63,
]
LONG = [0, -1, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 2**64, -(2**64), 10**30, 2**127 - 1, -(2**127)]


def texts_of(device_name, column):
    found = download_column(printed(upload_column(open_device(device_name), [column])))
    return [text.decode() for text in found.to_numpy()]


def test_the_edges(any_device):
    assert texts_of(any_device, stored(EDGES)) == list(map(repr, EDGES))
    assert texts_of(any_device, Stored.of_numbers(INT128, LONG)) == list(map(repr, LONG))
    assert texts_of(any_device, stored([[1.5, -2.0], [0.1, 1e300]])) == ["1.5,-2.0", "0.1,1e+300"]


def test_floats_of_every_size_and_length(device):
    rng = np.random.default_rng(23)
    powers = np.concatenate(
        [np.ldexp(1.0, np.arange(-1074, 1024)), [float(f"1e{power}") for power in range(-323, 309)]]
    )
    short = [
        float(f"{rng.integers(10 ** rng.integers(1, 18))}e{rng.integers(-330, 291)}") for _ in range(20_000)
    ]
    any_bits = rng.integers(-(2**63), 2**63, 200_000).view(np.float64)
    usual = np.concatenate(
        [rng.integers(10**7, size=50_000) / 100, rng.normal(size=50_000), rng.integers(2**60, size=9999)]
    )
    tiny = np.arange(5000).view(np.float64)
    numbers = np.concatenate(
        [powers, np.nextafter(powers, 0), np.nextafter(powers, math.inf), short, any_bits, usual, tiny]
    )
    assert texts_of(device, Stored.of_numbers(FLOAT, numbers)) == list(map(repr, numbers.tolist()))


def test_long_integers(device):
    rng = np.random.default_rng(24)
    numbers = [int.from_bytes(rng.bytes(16), signed=True) >> int(rng.integers(128)) for _ in range(5000)]
    assert texts_of(device, Stored.of_numbers(INT128, numbers)) == list(map(repr, numbers))


@pytest.mark.parametrize("line", [b"x\t1", b"1\t", b"1\tnan", b"1\t1,2", b"1\t1_0"])
def test_a_reducer_names_a_line_that_it_cannot_read(line, write):
    source = """import hadoop_gpu as hg
@hg.mapper(input=hg.Lines(), key=int, value=float, combine="sum")
def job(line, out): pass"""
    failed = cli("reduce", write(source, "job.py"), "--device", "cpu", stdin=b"0\t1.5\n" + line, check=False)
    assert (
        f"the reducer needs an integer, a TAB and 1 finite float, but got {line.decode()!r}" in failed.stderr
    )
