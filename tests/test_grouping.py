"""Grouping against dictionaries. Sums are exact, and so do not depend on order, batches or budgets."""

import functools
import math
import random

import numpy as np
import pytest
from batches import as_batch, as_rows, stored
from hypothesis import given
from hypothesis import strategies as st
from support import dataset, open_device

import hadoop_gpu as hg
from hadoop_gpu import Error
from hadoop_gpu.columns import block
from hadoop_gpu.columns.types import FLOAT
from hadoop_gpu.operators import grouping, key_table, merging
from hadoop_gpu.operators.aggregates import OWN, Aggregate, float_sums
from hadoop_gpu.operators.job_code import Functions, JobCode
from hadoop_gpu.operators.runs import RunStore
from hadoop_gpu.operators.shared_groups import SharedGroups

BUILT_IN = [(how, number) for how in ("sum", "min", "max") for number in (int, float)]


def then(first, second):
    """Composes two maps x -> a * x + b, which is associative but not commutative."""
    return first[0] * second[0] % 1009, (first[1] * second[0] + second[1]) % 1009


CODE = JobCode("job", lambda: Functions(None, then))


def fold(how, values):
    values = [value for value in values if value is not None]
    if not values or how == OWN:
        return list(functools.reduce(then, values)) if values else None
    if np.ndim(values[0]):
        return [fold(how, column) for column in zip(*values, strict=True)]
    return {"sum": math.fsum if isinstance(values[0], float) else sum, "min": min, "max": max}[how](values)


def expected(hows, keys, values):
    groups = {}
    for key, value in zip(keys, values, strict=True):
        groups.setdefault(key, []).append(value)
    in_order = sorted(groups, key=lambda key: key if isinstance(key, bytes) else b"%d" % key)
    return [(key, *(fold(how, groups[key]) for how in hows)) for key in in_order]


def runs_of(device, aggregates, keys, values, budget, batches):
    store, step = RunStore(budget), -(-len(keys) // batches)
    grouper = grouping.Grouper(store, aggregates, CODE, budget)
    whole = as_batch(device, key=keys, value=values)
    for start in range(0, len(keys), step):
        grouper.add(whole.part(start, start + step))
    grouper.finish()
    return store.on_host(), store


def grouped(device_name, hows, keys, values, budget=1 << 30, batches=3):
    """The runs also pass through a spill file, if the budget is small, and the shuffle's encoding."""
    device, kind = open_device(device_name), stored(values).type
    aggregates = [Aggregate(how, "value", how, kind.with_width(0)) for how in hows]
    runs, _store = runs_of(device, aggregates, keys, values, budget, batches)
    runs, found = [block.decode(block.encode(run.part(0, len(run)))) for run in runs], []
    for slices in merging.key_ranges(runs, max(budget, 1 << 18), whole_keys=True):
        states = block.upload(device, [run.part(start, stop) for run, start, stop in slices])
        found += as_rows(grouping.merge(states, aggregates, CODE, len(slices) == 1, is_final=True))
    return found


def hard_values(number, shape, rng):
    if number is int:
        return (rng.integers(-(2**63), 2**63, shape) >> rng.integers(0, 3, shape) * 30).tolist()
    sizes = 10.0 ** rng.choice([-320, -30, 0, 0, 0, 5, 25, 300], shape)
    return (rng.normal(size=shape) * sizes * (rng.random(shape) > 0.1) + 0.0).tolist()


def skewed_keys(kind, count, rng):
    """Strings have every length around the limits of an entry, and often differ only in the last byte or a zero."""
    pool = [b"\0" * size for size in range(18)] + [
        b"k" * rng.randrange(20) + b"%d" % n for n in range(count // 5)
    ]
    if kind is int:
        pool = [
            0,
            -1,
            2**63 - 1,
            -(2**63),
            1 << 56,
            *(rng.randrange(-(2**63), 2**63) >> rng.randrange(64) for _ in pool),
        ]
    return [pool[min(int(rng.paretovariate(0.3)), rng.randrange(len(pool))) - 1] for _ in range(count)]


@pytest.mark.parametrize("budget", [1 << 17, 1 << 30])
@pytest.mark.parametrize("kind", [bytes, int])
@pytest.mark.parametrize("number", [int, float])
def test_several_aggregates_of_skewed_keys(device, number, kind, budget):
    keys = skewed_keys(kind, 40_000, random.Random(19))
    values = hard_values(number, 40_000, np.random.default_rng(5))
    hows = ["sum", "min", "max"]
    assert grouped(device, hows, keys, values, budget) == expected(hows, keys, values)


@pytest.mark.parametrize(("number", "kind", "hows"), [(int, bytes, ["sum", "min"]), (float, int, ["sum"])])
def test_the_kernels_on_few_rows(any_device, number, kind, hows):
    keys = skewed_keys(kind, 400, random.Random(20))
    values = hard_values(number, (400, 2), np.random.default_rng(5))
    values[:200] = [[number(1), number(2)]] * 200  # So that a later batch needs more limbs.
    assert grouped(any_device, hows, keys, values, batches=2) == expected(hows, keys, values)


@pytest.mark.parametrize("shape", [(1500,), (1500, 2)])
def test_integer_sums_of_few_groups(any_device, shape):
    """The last batch brings too many groups for a thread's own sums."""
    keys = [row % (5 if row < 1000 else 11) for row in range(1500)]
    values = hard_values(int, shape, np.random.default_rng(6))
    assert grouped(any_device, ["sum"], keys, values) == expected(["sum"], keys, values)


@pytest.mark.parametrize("width", [1, 16, 70])
def test_many_rows_on_few_keys(device, width):
    rng = np.random.default_rng(6)
    keys, values = rng.integers(0, 5, 20_000).tolist(), rng.normal(1e9, 1e9, (20_000, width)).tolist()
    assert grouped(device, ["sum"], keys, values) == expected(["sum"], keys, values)


@pytest.mark.parametrize("budget", ["64m", "2g"])
@pytest.mark.parametrize("key", [int, bytes])
def test_threads_share_their_groups_when_nearly_every_key_is_new(key, budget, write, monkeypatch):
    @hg.mapper(input=hg.Lines(), key=key, value=float, combine="sum")
    def tenths(line, out):
        out.emit(hg.to_int(line), 0.1)

    shared, add = [], SharedGroups.add
    monkeypatch.setattr(
        SharedGroups, "add", lambda groups, batch: (shared.append(len(batch)), add(groups, batch))
    )
    numbers = np.random.default_rng(10).integers(400_000, size=500_000) * 10**10
    result = dataset(write("\n".join(map(str, numbers))), "cpu", threads=3, memory_bytes=budget).run(tenths)
    keys, counts = np.unique(numbers, return_counts=True)
    sums = [math.fsum([0.1] * count) for count in range(99)]
    assert dict(zip(map(int, result.keys), result.values, strict=True)) == dict(
        zip(keys, np.take(sums, counts), strict=True)
    )
    assert len(result.keys) == len(keys) and sum(shared) > 200_000


def test_every_key_gets_a_number_of_its_own_when_lanes_diverge(device):
    """Short and long keys take different paths through the table. A race here shows in a few keys of a million."""
    rng, count = np.random.default_rng(11), 1_000_000 if device == "gpu" else 10_000
    texts = [b"/pages/%0*d" % (6 + number % 8, number) for number in range(count)]
    keys = as_batch(open_device(device), key=texts)["key"]
    for _ in range(5):
        rows, table = rng.integers(count, size=8 * count), key_table.KeyTable(keys.device, keys.type)
        groups = table.number(keys.take(keys.device.from_host(rows))).to_host()
        assert table.groups == np.count_nonzero(np.bincount(rows)) == np.count_nonzero(np.bincount(groups))
        (row_of := np.zeros(table.groups, np.int64))[groups] = rows
        assert (row_of[groups] == rows).all()


def test_a_table_that_grows_many_times(device):
    keys = np.random.default_rng(8).permutation(np.arange(600_000) // 2).tolist()
    assert grouped(device, ["sum"], keys, keys, batches=40) == [
        (key, 2 * key) for key in sorted(range(300_000), key=str)
    ]


@pytest.mark.parametrize(("hows", "value"), [(["sum", "max"], 2), (["sum", "min"], 0.5), ([OWN], [3, 4])])
def test_nulls_are_passed_over_and_no_values_give_null(device, hows, value):
    keys = [b"early"] * 5 + [b"none", b"some", b"late", b"some", b"none"] * 2
    values = [value] * 5 + [None, value, None, None, None, None, value, value, None, None]
    for budget in (1, 1 << 20):
        found = grouped(device, hows, keys, values, budget)
        nulls = (
            [value and [None] * len(value) for _ in hows] if isinstance(value, list) else [None] * len(hows)
        )
        assert found[2] == (b"none", *nulls)
        assert [*found[:2], found[3]] == [row for row in expected(hows, keys, values) if row[0] != b"none"]


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=30), st.integers(1, 30))
def test_partial_sums_merge_to_the_rounded_exact_sum(numbers, batches):
    assert grouped("cpu", ["sum"], [0] * len(numbers), numbers, 1, batches) == [(0, math.fsum(numbers))]


def test_ties_in_rounding(device):
    cases = [
        [1.0, 2**-53],
        [1.0, 2**-53, 2**-600],
        [-1.0, -(2**-53), 2**-900],
        [1 + 2**-52, 2**-53],
        [5e-324] * 3,
    ]
    keys = [key for key, case in enumerate(cases) for _ in case]
    values = [each for case in cases for each in case]
    assert grouped(device, ["sum"], keys, values) == list(enumerate(map(math.fsum, cases)))


def test_limbs_are_carried_before_they_could_wrap(device, monkeypatch):
    monkeypatch.setattr(float_sums, "_ROWS_BEFORE_CARRY", 150)
    keys, values = [1, 2, 3] * 300, hard_values(float, 900, np.random.default_rng(9))
    assert grouped(device, ["sum"], keys, values, batches=9) == expected(["sum"], keys, values)


def test_a_float_of_a_rare_size_costs_little(device):
    def sizes(first):
        aggregates = [Aggregate("value", "value", "sum", FLOAT)]
        values = [first, *np.linspace(0.01, 999, 19_999).tolist()]
        (run,), _ = runs_of(open_device(device), aggregates, list(range(10_000)) * 2, values, 1 << 30, 1)
        return run["value"].data.nbytes

    assert sizes(1e-300) - 16 <= sizes(1.0) <= 16 * 10_000


def test_a_value_that_is_not_finite_names_its_key(device):
    with pytest.raises(Error, match="key 7 is infinite or NaN"):
        grouped(device, ["sum"], [1, 7], [1.0, math.nan], batches=1)


def test_long_keys_with_the_same_hash_stay_apart(device):
    rng, seen, twins = random.Random(21), {}, None
    # The hash is 32 bits wide, so some hundred thousand keys hold twins.
    while twins is None:
        key = rng.randbytes(15)
        other = seen.setdefault(
            key_table._words_of_text([np.frombuffer(key, np.uint8).ctypes.data, 15], 0)[0], key
        )
        twins = None if other == key else sorted([key, other])
    assert grouped(device, ["sum"], twins * 300, [1, 2] * 300) == [(twins[0], 300), (twins[1], 600)]


def check_fold(device_name, sizes, batches):
    keys = [b"%05d" % group for group, size in enumerate(sizes) for _ in range(size)]
    random.Random(22).shuffle(keys)
    values = np.random.default_rng(22).integers(1, 1009, (len(keys), 2)).tolist()
    assert grouped(device_name, [OWN], keys, values, batches=batches) == expected([OWN], keys, values)


def test_one_key_with_half_the_values_is_folded_in_order(device):
    check_fold(device, [1, 31, 32, 33, 1024, 70_000, 1025, *[3, 1, 50] * 1000], 3)


@pytest.mark.slow
def test_the_fold_kernel_on_few_values(any_device):
    check_fold(any_device, [1, 31, 33, 1100, 2], 1)
