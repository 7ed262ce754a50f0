"""Hash tables and the balanced fold, against dictionaries."""

import functools
import math
import random

import numpy as np
import pytest
from support import open_device

import hadoop_gpu as hg
from hadoop_gpu.wsp.pairs import folding, hash_kernels, hashing, runs, strings
from hadoop_gpu.wsp.pairs.strings import Pairs
from hadoop_gpu.wsp.totals import Combiner

FOLDS = {"sum": sum, "min": min, "max": max}


def as_pairs(device, keys, values):
    return Pairs(
        strings.from_host(device, keys),
        device.from_host(np.array(values).reshape(len(keys), -1).view(np.int64)),
    )


def hashed(device_name, combiner, keys, values, budget=1 << 30, batches=3):
    """Every total that the table gave up, by key."""
    device, found = open_device(device_name), {}

    def deliver(pairs):
        run = runs.download(pairs)
        for key, value in zip(run.keys.items(), run.values.view(combiner.number)[:, 0].tolist(), strict=True):
            found.setdefault(key, []).append(value)

    table, step = hashing.HashTable(device, combiner, False, budget, deliver), -(-len(keys) // batches)
    for start in range(0, len(keys), step):
        table.add(as_pairs(device, keys[start : start + step], values[start : start + step]))
    table.finish()
    return found


def grouped(keys, values):
    groups = {}
    for key, value in zip(keys, values, strict=True):
        groups.setdefault(key, []).append(value)
    return groups


def skewed_keys(count, rng):
    """Of every length around the limits of an entry, often alike but for the last byte or a zero."""
    pool = [b"\0" * size for size in range(18)] + [
        b"k" * rng.randrange(20) + b"%d" % n for n in range(count // 5)
    ]
    return [pool[min(int(rng.paretovariate(0.3)), rng.randrange(len(pool))) - 1] for _ in range(count)]


@pytest.mark.parametrize("budget", [1 << 14, 1 << 30])
@pytest.mark.parametrize(
    "combiner",
    [*(Combiner(name, int) for name in FOLDS), Combiner("sum", float), Combiner("min", float)],
    ids=str,
)
def test_totals_by_key(device, combiner, budget):
    rng = random.Random(19)
    keys = skewed_keys(40_000, rng)
    values = [rng.randrange(-(2**45), 2**45) if combiner.number is int else rng.gauss(0, 1e6) for _ in keys]
    fold = math.fsum if combiner == ("sum", float) else FOLDS[combiner.operation]
    found = hashed(device, combiner, keys, values, budget)
    assert {key: fold(parts) for key, parts in found.items()} == {
        key: fold(parts) for key, parts in grouped(keys, values).items()
    }


@pytest.mark.parametrize("operation", FOLDS)
def test_the_warp_and_block_stages_on_few_keys(any_device, operation):
    rng = random.Random(20)
    keys, values = skewed_keys(150, rng), [rng.randrange(-(2**40), 2**40) for _ in range(150)]
    expected = {key: [FOLDS[operation](parts)] for key, parts in grouped(keys, values).items()}
    assert hashed(any_device, Combiner(operation, int), keys, values, batches=1) == expected


def test_long_keys_with_the_same_hash_stay_apart(device):
    rng, seen, twins = random.Random(21), {}, None
    # The hash is 32 bits wide, so some hundred thousand keys hold twins.
    while twins is None:
        key = rng.randbytes(15)
        other = seen.setdefault(hash_kernels.key_words(np.frombuffer(key, np.uint8).ctypes.data, 15)[0], key)
        twins = None if other == key else [key, other]
    assert hashed(device, Combiner("sum", int), twins * 300, [1, 2] * 300) == {
        twins[0]: [300],
        twins[1]: [600],
    }


def then(first, second):
    """Composes two maps x -> a * x + b: associative, but not commutative."""
    return first[0] * second[0] % 1009, (first[1] * second[0] + second[1]) % 1009


@hg.mapper(input=hg.Lines(), key=bytes, value=list[int], combine=then)
def composing(line, out):
    out.emit(line, (1, 0))


def check_fold(device_name, sizes):
    keys = [b"%05d" % group for group, size in enumerate(sizes) for _ in range(size)]
    values = np.random.default_rng(22).integers(1, 1009, (len(keys), 2)).tolist()
    run = runs.download(
        folding.fold_sorted(composing, as_pairs(open_device(device_name), keys, values), True)
    )
    expected = {key: list(functools.reduce(then, parts)) for key, parts in grouped(keys, values).items()}
    assert dict(zip(run.keys.items(), run.values.tolist(), strict=True)) == expected


def test_one_key_with_half_the_values_is_folded_in_order(device):
    check_fold(device, [1, 31, 32, 33, 1024, 70_000, 1025, *[3, 1, 50] * 1000])


def test_the_fold_kernel_on_few_values(any_device):
    check_fold(any_device, [1, 31, 33, 1100, 2])
