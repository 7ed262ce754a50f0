"""Sums are exact, and so do not depend on order, batches or the way through text."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import open_device

from hadoop_gpu import Error
from hadoop_gpu.wsp import text, totals
from hadoop_gpu.wsp.table import Columns, Table
from hadoop_gpu.wsp.totals import Combiner

COMBINERS = [Combiner(operation, number) for operation in ("sum", "min", "max") for number in (int, float)]


def expected(combiner, keys, values):
    fold = {"sum": math.fsum if combiner.number is float else sum, "min": min, "max": max}[combiner.operation]
    return {
        key: [fold(column) for column in values[keys == key].T.tolist()] for key in sorted(set(keys.tolist()))
    }


def as_dict(result):
    return dict(zip(result.keys.tolist(), result.values().tolist(), strict=True))


def through_text(combiner, result):
    keys, values = zip(*text.partial_pairs(result), strict=True)
    return totals.combine(text.parse_pairs(combiner, True, keys, values))


def hard_values(combiner, shape, rng):
    if combiner.number is int:
        return rng.integers(-(2**63), 2**63, shape) >> rng.integers(0, 3, shape) * 30
    return (
        rng.normal(size=shape)
        * 10.0 ** rng.choice([-320, -30, 0, 0, 0, 5, 25, 300], shape)
        * (rng.random(shape) > 0.1)
    )


def combine(device_name, combiner, batches):
    device = open_device(device_name)
    table = Table(device, combiner)
    for keys, values in batches:
        table.add(
            device.from_host(keys), [Columns(device.from_host(values), values.shape[1], values.shape[1])]
        )
    return totals.combine(table.finish())


@pytest.mark.parametrize("combiner", COMBINERS, ids=lambda c: f"{c.operation}-{c.number.__name__}")
def test_dense_growing_and_sparse_keys(any_device, combiner):
    rng = np.random.default_rng(5)
    keys = np.concatenate(
        [rng.integers(0, 3, 150), rng.integers(0, 40, 150), rng.choice([-7, 2, 2**62], 100), [1] * 50]
    )
    values = hard_values(combiner, (len(keys), 3), rng)
    batches = zip(np.split(keys, [150, 300, 400]), np.split(values, [150, 300, 400]), strict=True)
    result = combine(any_device, combiner, batches)
    assert as_dict(result) == as_dict(through_text(combiner, result)) == expected(combiner, keys, values)


@pytest.mark.parametrize("width", [1, 16, 70])
def test_many_pairs_on_few_keys(device, width):
    rng, combiner = np.random.default_rng(6), Combiner("sum", float)
    keys, values = rng.integers(0, 5, 40_000), rng.normal(1e9, 1e9, (40_000, width))
    assert as_dict(combine(device, combiner, [(keys, values)])) == expected(combiner, keys, values)


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=30), st.integers(0, 30))
def test_partial_sums_merge_to_the_rounded_exact_sum(numbers, cut):
    combiner = Combiner("sum", float)
    parts = [np.array(part)[:, None] for part in (numbers[:cut], numbers[cut:]) if part]
    merged = [
        totals.merge([totals.from_values(combiner, np.zeros(len(part), np.int64), part)]) for part in parts
    ]
    shares = [share for each in merged for share in through_text(combiner, each)]
    assert as_dict(totals.combine(shares)) == {0: [math.fsum(numbers)]}


@pytest.mark.parametrize(
    "numbers", [[1.0, 2**-53], [1.0, 2**-53, 2**-600], [-1.0, -(2**-53), 2**-900], [1 + 2**-52, 2**-53]]
)
def test_ties_in_rounding(numbers):
    result = totals.merge(
        [totals.from_values(Combiner("sum", float), np.zeros(len(numbers), np.int64), np.c_[numbers])]
    )
    assert as_dict(result) == {0: [math.fsum(numbers)]}


def test_counts_pass_32_and_64_bits():
    for count in (2**31, 2**63, -(2**80)):
        parsed = text.parse_pairs(Combiner("sum", int), False, [b"0", b"0"], [b"%d" % count] * 2)
        assert list(text.final_pairs(totals.combine(parsed))) == [(b"0", b"%d" % (2 * count))]


def test_limbs_that_billions_of_values_have_filled_do_not_wrap():
    # As a table holds 2**29 values of -1.
    cells = np.array([[[(2**32 - 1) * 2**29], [-(2**29)]]])
    part = totals.Totals(Combiner("sum", int), np.zeros(1, np.int64), cells)
    assert as_dict(totals.combine([part] * 16)) == {0: [-(2**33)]}


def test_floats_of_a_rare_size_give_other_keys_no_more_limbs(any_device, monkeypatch):
    monkeypatch.setattr("hadoop_gpu.wsp.table._LEAST_CELLS_FOR_STRAYS", 0)
    combiner, keys = Combiner("sum", float), np.arange(1200) % 600
    values = np.random.default_rng(7).normal(size=(len(keys), 2))
    values[[5, 605, 7, 607, 9], [0, 0, 1, 1, 1]] = 1e300, -1e300, 1e-300, 0, 5e-324
    for names in (keys, keys * 2**40):
        result = combine(any_device, combiner, [(names, values)])
        for each in (result, through_text(combiner, result)):
            assert as_dict(each) == expected(combiner, names, values)
            assert each.usual.cells.shape[1] < 10 and len(each.rare.keys) < 20


def test_a_value_that_is_not_finite_names_its_key(any_device):
    with pytest.raises(Error, match="key 7 is infinite or NaN"):
        combine(any_device, Combiner("sum", float), [(np.array([1, 7]), np.array([[1.0], [np.nan]]))])


@pytest.mark.parametrize("pair", [(b"x", b"1"), (b"1", b""), (b"1", b"nan"), (b"1", b"1,2"), (b"1", b"1_0")])
def test_a_reducer_names_a_line_it_cannot_read(pair):
    with pytest.raises(Error, match="the reducer needs an integer, a TAB and finite float, but got"):
        text.parse_pairs(Combiner("sum", float), False, [b"0", pair[0]], [b"1.5", pair[1]])


def test_partitions_match_hadoops(shared):
    import json

    for case in json.loads((shared / "hadoop-vectors.json").read_text())["text_hash"]:
        assert text.partition(bytes.fromhex(case["key_hex"]), 7) == case["partition_of_7"]
