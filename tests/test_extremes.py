"""Long sums, infinities and signed zeros come out the same however the work is shared."""

import math
from fractions import Fraction

import numpy as np
import pytest
from example_jobs import extremes
from support import JOBS, cli, dataset, read_parts

import hadoop_gpu as hg

MOST, LARGE, INF = 2**63 - 1, 1.7e308, math.inf
# Each key's values, in the order of three stretches of the input.
INTEGERS = {1: [MOST, MOST, -MOST], 2: [MOST] * 3, 3: [-MOST, -MOST, 5]}
FLOATS = {1: [LARGE, LARGE, -LARGE], 2: [1e300, 1e-300, -1e300], 3: [1.0, 2**-53, 1e-300], 4: [-0.0] * 3}
ORDERED = {1: [INF, 2.5, INF], 2: [INF] * 3, 3: [0.0, -INF, 1.0], 4: [0.0, -0.0, 0.0], 5: [-0.0, 0.0, -0.0]}


def exact_sum(values):
    return float(sum(map(Fraction, values)))


def zeros_in_order(choose):
    return lambda values: choose(values, key=lambda value: (value, math.copysign(1, value)))


def with_negative(fold):
    return lambda values: [fold(values), fold([-value for value in values])]


CASES = {
    "byte_sums": (INTEGERS, sum),
    "vector_sums": (INTEGERS, with_negative(sum)),
    "int_sums": (INTEGERS, sum),
    "reduced_sums": (INTEGERS, sum),
    "ordered_sums": (INTEGERS, sum),
    "byte_float_sums": (FLOATS, exact_sum),
    "int_float_sums": (FLOATS, with_negative(exact_sum)),
    "byte_least": (ORDERED, with_negative(zeros_in_order(min))),
    "int_least": (ORDERED, with_negative(zeros_in_order(min))),
    "byte_greatest": (ORDERED, zeros_in_order(max)),
    "int_greatest": (ORDERED, zeros_in_order(max)),
    "reduced_least": (ORDERED, zeros_in_order(min)),
    "own_least": ({1: ORDERED[1], 2: ORDERED[2], 3: ORDERED[3], 4: [math.nan] * 3}, min),
}


def stretches(name, other_keys):
    """Three texts and the lines that they make. The other keys fill a small budget's tables between them."""
    groups, fold = CASES[name]
    groups = groups | dict.fromkeys(range(10, 10 + other_keys), [type(groups[1][0])(1)] * 3)
    texts = ["".join(f"{key} {values[at]!r}\n" for key, values in groups.items()) for at in range(3)]
    return texts, sorted(f"{key}\t{spelled(fold(values))}" for key, values in groups.items())


def spelled(value):
    if isinstance(value, list):
        return ",".join(map(spelled, value))
    return value.decode() if isinstance(value, bytes) else repr(value)


def as_lines(result):
    pairs = zip(result.keys.tolist(), result.values.tolist(), strict=True)
    return sorted(f"{spelled(key)}\t{spelled(value)}" for key, value in pairs)


@pytest.mark.parametrize("name", CASES)
def test_any_budget_gives_pythons_answer(device, write, name):
    texts, expected = stretches(name, 1500)
    path = write("".join(texts))
    small = {"memory_bytes": "128k", "batch_bytes": "4k"}
    for settings in ({}, small | {"threads": 1}, small | {"threads": 3}):
        assert as_lines(dataset(path, device, **settings).run(getattr(extremes, name))) == expected


@pytest.mark.parametrize("name", ["byte_sums", "reduced_sums", "int_float_sums", "byte_least", "int_least"])
def test_partial_results_cross_the_text_shuffle(name):
    (first, second, third), expected = stretches(name, 2)
    job = f"{JOBS}/extremes.py:{name}", "--device", "cpu"
    shuffled = b"".join(cli("map", *job, stdin=text.encode()).stdout for text in (first + second, third))
    assert cli("reduce", *job, stdin=shuffled).stdout.decode().splitlines() == expected


def test_pairs_that_are_not_combined_keep_every_float():
    lines = b"a\tinf\nb\t-inf\nc\tnan\nd\t-0.0\n"
    job = f"{JOBS}/extremes.py:uncombined", "--device", "cpu"
    assert cli("reduce", *job, stdin=cli("map", *job, stdin=lines).stdout).stdout == lines


@pytest.mark.hadoop
@pytest.mark.slow
@pytest.mark.parametrize(("host", "name"), [("streaming", "byte_sums"), ("pipes", "byte_float_sums")])
def test_partial_sums_cross_hadoops_block_shuffle(write, tmp_path, host, name):
    (first, second, third), expected = stretches(name, 5)
    paths = write(first + second, "a"), write(third, "b")
    flags = "--on", host, "--reducers", 2, "--device", "cpu"
    cli("run", f"{JOBS}/extremes.py:{name}", *paths, "-o", tmp_path / "out", *flags)
    assert sorted(b"".join(read_parts(tmp_path / "out").values()).decode().splitlines()) == expected


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("byte_float_sums", ["7 inf"], "key b'7' is infinite or NaN"),
        ("int_float_sums", ["7 -inf"], "key 7 is infinite or NaN"),
        ("byte_greatest", ["7 nan"], "key b'7' is NaN, of which there is no max"),
        ("int_least", ["7 nan"], "key 7 is NaN, of which there is no min"),
        ("byte_float_sums", ["7 1e308"] * 5, "too large for a 64-bit float"),
        ("int_float_sums", ["7 1e308"] * 5, "too large for a 64-bit float"),
    ],
)
def test_what_has_no_total_is_refused(device, name, lines, message):
    with pytest.raises(hg.Error, match=message):
        hg.try_job(getattr(extremes, name), lines, device=device)


def test_kmeans_refuses_numbers_whose_squares_underflow(device):
    points = np.array([[0, 0], [1, 0], [10, 0], [11, 0]])
    fitted = hg.KMeans(2, standardize=True, device=device).fit(points * 1e-150)
    np.testing.assert_allclose(fitted.scale_, [points[:, 0].std() * 1e-150, 1], rtol=1e-14)
    with pytest.raises(hg.Error, match="distances between the points are so small"):
        hg.KMeans(2, device=device).fit(points * 1e-200)
    with pytest.raises(hg.Error, match="one of the columns are so small"):
        hg.KMeans(2, standardize=True, device=device).fit(np.c_[points * 1e-200, [1, 2, 3, 5]])


@pytest.mark.parametrize("key", [int, bytes])
def test_a_compiled_mapper_emits_infinities_and_long_counts(device, write, key):
    @hg.mapper(input=hg.Lines(), key=key, value=list[float], combine="min", counters=["large"])
    def least_positive(line, out):
        number = hg.to_float(line)
        out.emit(0, (number if number > 0 else math.inf, math.inf))
        out.count("large", 2**62)

    result = dataset(write("-1\n2.5\n3\n-4\n"), device).run(least_positive)
    assert (result.values.tolist(), result.counters) == ([[2.5, INF]], {"large": 2**64})
