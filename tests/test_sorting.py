"""Sorting, merging and partitioning, against Python's and NumPy's own."""

import json
import random

import numpy as np
import pytest
from batches import as_batch, as_block, as_rows
from hypothesis import given
from hypothesis import strategies as st
from support import open_device

from hadoop_gpu import Error
from hadoop_gpu.columns import arrays, block
from hadoop_gpu.operators import merging, radix
from hadoop_gpu.operators.partitioning import Partitioner, hash_partition
from hadoop_gpu.operators.runs import RunStore
from hadoop_gpu.operators.sorting import order_of, sort_integers


def check_integers(device_name, keys):
    device = open_device(device_name)
    ordered, order = sort_integers(device.from_host(keys))
    np.testing.assert_array_equal(order.to_host(), np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(ordered.to_host(), np.sort(keys))


def check_strings(device_name, items):
    found = order_of(as_batch(open_device(device_name), key=items)["key"]).to_host().tolist()
    assert found == sorted(range(len(items)), key=items.__getitem__)


@pytest.mark.parametrize("count", [1, 4607, 4609, 4_900_000])
def test_integers_sort_stably(device, count):
    keys = np.random.default_rng(count).integers(-(2**63), 2**63, count)
    check_integers(device, np.where(np.arange(count) % 3, keys, keys >> 62 ^ 2**63 - 1))
    check_integers(device, keys % 5)
    if device == "gpu":
        np.testing.assert_array_equal(
            radix.sort(open_device(device).from_host(keys), False)[0].to_host(), np.sort(keys)
        )


def test_integer_keys_sort_as_their_text(device):
    rng = random.Random(16)
    keys = [sign * (10**power + step) for sign in (1, -1) for power in range(19) for step in (-1, 0, 1)]
    keys += [2**63 - 1, -(2**63), 1 - 2**63, 922337203685477581, -922337203685477581, 93 * 10**16]
    keys += [rng.randrange(-(2**63), 2**63) >> rng.randrange(64) for _ in range(20_000)]
    found = order_of(as_batch(open_device(device), key=keys)["key"]).to_host().tolist()
    assert found == sorted(range(len(keys)), key=lambda row: str(keys[row]))


@pytest.mark.slow
def test_the_radix_kernels_on_few_keys(any_device):
    check_integers(any_device, np.random.default_rng(17).integers(-100, 100, 9300) << 56)


@pytest.mark.parametrize("count", [1, 2, 17, 50_001])
@pytest.mark.parametrize("stem", [b"", b"http://example/", b"long/" * 30])
def test_bytes_sort_stably_and_unsigned(device, count, stem, monkeypatch):
    monkeypatch.setattr("hadoop_gpu.operators.sorting._FEWEST_FOR_RADIX", 1000)
    rng = random.Random(count)
    check_strings(device, [stem + bytes(rng.choices(b"\0a\xff", k=rng.randrange(12))) for _ in range(count)])


@pytest.mark.slow
@pytest.mark.parametrize("fewest", [1, 1000])
def test_both_ways_to_sort_beyond_the_prefix(any_device, fewest, monkeypatch):
    monkeypatch.setattr("hadoop_gpu.operators.sorting._FEWEST_FOR_RADIX", fewest)
    rng = random.Random(18)
    check_strings(
        any_device, [b"the same stem" + bytes(rng.choices(b"ab", k=rng.randrange(5))) for _ in range(150)]
    )


def test_hadoops_order_and_partitions(device, shared):
    vectors = json.loads((shared / "hadoop-vectors.json").read_text())
    keys = [bytes.fromhex(case["key_hex"]) for case in vectors["text_hash"]]
    texts = as_batch(open_device(device), key=keys)["key"]
    assert [keys[index].hex() for index in order_of(texts).to_host()] == vectors["text_sort_order"]

    def shares(partitioner, keys):
        split = partitioner.split(as_batch(open_device(device), key=keys))
        return {key.hex(): number for number, share in split for (key,) in as_rows(share)}

    assert [hash_partition(key, 7) for key in keys] == [
        case["partition_of_7"] for case in vectors["text_hash"]
    ]
    assert shares(Partitioner(7), keys) == {
        case["key_hex"]: case["partition_of_7"] for case in vectors["text_hash"]
    }
    total = vectors["total_order"]
    by_range = Partitioner(3, tuple(map(bytes.fromhex, total["cut_keys_hex"])))
    assert shares(by_range, [bytes.fromhex(key) for key, _ in total["partitions"]]) == dict(
        total["partitions"]
    )


@given(
    st.lists(st.lists(st.sampled_from([b"", b"a", b"ab", b"b", b"c"]), min_size=1), min_size=1, max_size=5),
    st.integers(1, 600),
    st.booleans(),
)
def test_ranges_of_spilled_runs_make_a_stable_merge(key_lists, weight, whole_keys):
    store, key_lists = RunStore(100), [set(keys) for keys in key_lists] if whole_keys else key_lists
    for place, keys in reversed(list(enumerate(key_lists))):
        store.add_block(
            place, as_block(key=sorted(keys), value=range(1000 * place, 1000 * place + len(keys)))
        )
    ranges = [
        sorted(row for run, start, stop in slices for row in as_rows(run.part(start, stop)))
        for slices in merging.key_ranges(store.on_host(), weight, whole_keys)
    ]
    everything = [
        (key, 1000 * place + at)
        for place, keys in enumerate(key_lists)
        for at, key in enumerate(sorted(keys))
    ]
    assert [pair for found in ranges for pair in found] == sorted(everything)
    if whole_keys:
        assert sum(len({key for key, _ in found}) for found in ranges) == len({key for key, _ in everything})


def test_runs_of_different_keys_still_fill_their_ranges():
    runs = [
        as_block(key=[b"%07d" % n for n in range(first, first + 5000)]) for first in range(0, 200_000, 5000)
    ]
    sizes = [
        sum(stop - start for _, start, stop in slices) for slices in merging.key_ranges(runs, 1 << 20, True)
    ]
    assert sum(sizes) == 200_000 and len(sizes) < 16 and max(sizes) * runs[0].weight(1) <= 2 << 20


@given(st.lists(st.binary(max_size=9), min_size=1), st.sampled_from([b"text", 7, 0.5, [1, 2]]), st.data())
def test_a_block_comes_back_whole_and_a_cut_one_is_refused(keys, value, data):
    values = [value, *(value if key or isinstance(value, list) else None for key in keys[1:])]
    encoded = block.encode(as_block(key=keys, value=values))
    assert as_rows(block.decode(encoded)) == list(zip(keys, values, strict=True))
    with pytest.raises(Error, match="expects blocks"):
        block.decode(encoded[: data.draw(st.integers(0, len(encoded) - 1))])


@pytest.mark.parametrize("count", [0, 1, 16, 17, 1039, 1040, 1041, 17_000])
def test_prefix_sums_at_the_ends_of_spans_and_levels(any_device, count):
    counts = np.random.default_rng(count).integers(0, 1 << 40, count)
    offsets = arrays.offsets_of(open_device(any_device).from_host(counts))
    np.testing.assert_array_equal(offsets.to_host(), [0, *np.cumsum(counts)])
