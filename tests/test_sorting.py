"""Sorting, merging and partitioning, against Python's and NumPy's own."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import open_device

from hadoop_gpu import Error
from hadoop_gpu.wsp.pairs import merging, runs, strings
from hadoop_gpu.wsp.pairs.partitioning import Partitioner
from hadoop_gpu.wsp.pairs.radix import sort_integers
from hadoop_gpu.wsp.pairs.runs import Packed, Run, RunStore
from hadoop_gpu.wsp.pairs.sorting import order_of
from hadoop_gpu.wsp.pairs.strings import Pairs


def check_integers(device_name, keys):
    device = open_device(device_name)
    ordered, order = sort_integers(device.from_host(keys))
    np.testing.assert_array_equal(order.to_host(), np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(ordered.to_host(), np.sort(keys))


def check_strings(device_name, items):
    found = order_of(strings.from_host(open_device(device_name), items)).to_host().tolist()
    assert found == sorted(range(len(items)), key=items.__getitem__)


def as_run(keys, first_value=0):
    packed = Packed(np.cumsum([0, *map(len, keys)]), np.frombuffer(b"".join(keys), np.uint8))
    return Run(packed, np.arange(first_value, first_value + len(keys))[:, None])


@pytest.mark.parametrize("count", [1, 4095, 4097, 4_400_000])
def test_integers_sort_stably(device, count):
    keys = np.random.default_rng(count).integers(-(2**63), 2**63, count)
    check_integers(device, np.where(np.arange(count) % 3, keys, keys >> 62 ^ 2**63 - 1))
    check_integers(device, keys % 5)
    np.testing.assert_array_equal(
        sort_integers(open_device(device).from_host(keys), False)[0].to_host(), np.sort(keys)
    )


@pytest.mark.slow
def test_the_radix_kernels_on_few_keys(any_device):
    check_integers(any_device, np.random.default_rng(17).integers(-100, 100, 700) << 56)


@pytest.mark.parametrize("count", [1, 2, 17, 50_001])
@pytest.mark.parametrize("stem", [b"", b"http://example/"])
def test_bytes_sort_stably_and_unsigned(device, count, stem):
    rng = random.Random(count)
    check_strings(device, [stem + bytes(rng.choices(b"\0a\xff", k=rng.randrange(12))) for _ in range(count)])


@pytest.mark.slow
def test_the_merge_kernel_on_few_keys(any_device):
    rng = random.Random(18)
    check_strings(
        any_device, [b"the same stem" + bytes(rng.choices(b"ab", k=rng.randrange(5))) for _ in range(150)]
    )


def test_hadoops_order_and_partitions(device, shared):
    vectors = json.loads((shared / "hadoop-vectors.json").read_text())
    keys = [bytes.fromhex(case["key_hex"]) for case in vectors["text_hash"]]
    texts = strings.from_host(open_device(device), keys)
    assert [keys[index].hex() for index in order_of(texts).to_host()] == vectors["text_sort_order"]

    def shares(partitioner, keys):
        texts = strings.from_host(open_device(device), keys)
        split = partitioner.split(Pairs(texts, texts))
        return {key.hex(): number for number, share in split for key in runs.download(share).keys.items()}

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
    store = RunStore(budget=100)
    for place, keys in reversed(list(enumerate(key_lists))):
        store.add(place, as_run(sorted(keys), 1000 * place))
    ranges = []
    for slices in merging.key_ranges(store.runs(), weight, whole_keys):
        parts = [run.part(start, stop) for run, start, stop in slices]
        ranges.append(
            sorted(pair for part in parts for pair in zip(part.keys.items(), part.values[:, 0], strict=True))
        )
    everything = [
        (key, 1000 * place + at)
        for place, keys in enumerate(key_lists)
        for at, key in enumerate(sorted(keys))
    ]
    assert [pair for found in ranges for pair in found] == sorted(everything)
    if whole_keys:
        assert sum(len({key for key, _ in found}) for found in ranges) == len({key for key, _ in everything})


@given(st.lists(st.binary(max_size=9), min_size=1), st.booleans(), st.data())
def test_a_block_comes_back_whole_and_a_cut_one_is_refused(keys, has_text_values, data):
    run = as_run(keys)
    block = runs.encode_block(Run(run.keys, run.keys) if has_text_values else run)
    back = runs.decode_block(block)
    assert back.keys.items() == keys
    assert back.values.items() == keys if has_text_values else (back.values == run.values).all()
    with pytest.raises(Error, match="expects blocks"):
        runs.decode_block(block[: data.draw(st.integers(0, len(block) - 1))])
