"""Decimal text becomes the nearest float64."""

import random
import struct
from fractions import Fraction

import numpy as np
import pytest
from support import open_device

from hadoop_gpu.formats.pieces import Source
from hadoop_gpu.formats.records import find_records
from hadoop_gpu.kernels import numbers
from hadoop_gpu.kernels.language import Bytes, Float64s, Int32s, first_thread, thread_count
from hadoop_gpu.kernels.numbers import parse_float


def parse_each(text: Bytes, starts: Int32s, ends: Int32s, count: int, values: Float64s):
    for index in range(first_thread(), count, thread_count()):
        value, end = parse_float(text, starts[index] + 0, ends[index] + 0, 46)
        values[index] = value if end == ends[index] else np.nan


def parse(device_name, texts):
    device = open_device(device_name)
    records = find_records(
        device.from_host(np.frombuffer("\n".join([*texts, ""]).encode(), np.uint8)), Source("")
    )
    values = device.empty(len(texts), np.float64)
    device.launch(parse_each, len(texts), *records.arrays, len(texts), values)
    return values.to_host()


def assert_same_as_python(device, texts):
    expected = np.array([float(text) for text in texts])
    wrong = np.flatnonzero(parse(device, texts).view(np.int64) != expected.view(np.int64))
    assert [texts[index] for index in wrong[:5]] == []


def random_floats(count, rng):
    return [struct.unpack("d", struct.pack("q", rng.randrange(0x7FEF << 48)))[0] for _ in range(count)]


def around_halfway(value):
    half = (Fraction(value) + Fraction(np.nextafter(value, np.inf))) / 2
    places = half.denominator.bit_length() - 1
    digits = half.numerator * 5**places
    cut = [f"{str(digits)[:n]}e{len(str(digits)[n:]) - places}" for n in (17, 19, 20, 30)]
    return [f"{digits}e-{places}", f"{digits}.0001e-{places}", f"{digits - 1}.9999e-{places}", *cut]


def test_the_published_cases(device, shared):
    lines = (shared / "data/floats/parse-number.txt").read_text().splitlines()
    found = parse(device, [line[31:] for line in lines]).view(np.uint64).tolist()
    assert len(lines) == 7189
    assert [line for line, bits in zip(lines, found, strict=True) if bits != int(line[14:30], 16)] == []


def test_random_and_halfway_numbers(device):
    rng = random.Random(1)
    values = random_floats(3000, rng) + [rng.uniform(0, 10 ** rng.randint(-5, 22)) for _ in range(3000)]
    values += [5e-324 * rng.randrange(2 ** rng.randint(1, 53)) for _ in range(300)]
    texts = [form % value for value in values for form in ("%r", "-%.18e", "%.4f", "%.25g")]
    assert_same_as_python(device, texts + [text for value in values for text in around_halfway(value)])


def test_edges(any_device):
    texts = [
        "0",
        "-0",
        "+.5",
        "5.",
        "1e23",
        "1E+2",
        "9007199254740993",
        "4503599627370497.5",
        "1e-400",
        "1e400",
    ]
    texts += [
        "0." + "0" * 400 + "1e401",
        "0" * 30 + "12.5",
        "1e-99999999999999999999",
        "18446744073709551616",
    ]
    texts += [*around_halfway(0.0), *around_halfway(0.1), "1.7976931348623158e308", "1.7976931348623159e308"]
    assert_same_as_python(any_device, texts)


def test_what_is_not_a_number(any_device):
    texts = ["", "-", ".", "e5", "1e", "1e+", "1.2.3", "--1", "0x10", "1_000", "nan", "inf", "1f", "١"]  # noqa: RUF001
    assert np.isnan(parse(any_device, texts)).all()


def test_up_to_19_digits_never_need_the_slow_comparison(monkeypatch):
    monkeypatch.setattr(numbers, "_side_of_half", lambda *_: pytest.fail("the slow path ran"))
    rng = random.Random(2)
    texts = [form % value for value in random_floats(2000, rng) for form in ("%.16e", "%.17e", "%.18e")]
    texts += [str(rng.randrange(10**16, 10 ** rng.randint(17, 19))) for _ in range(3000)]
    texts += [f"{rng.randrange(2**52, 2**53)}.5" for _ in range(100)]
    texts += [f"0.000{rng.randrange(10**18, 10**19)}" for _ in range(100)]
    assert [text for text in texts if parse_float(text.encode(), 0, len(text), 46)[0] != float(text)] == []
