"""A stable sort of byte strings, in Hadoop's order.

Each string is carried with its first seven bytes and its length up to eight, as one integer. A GPU radix-sorts
those, which is often enough. Otherwise a merge sort, which looks at whole strings on ties, finishes the work.
"""

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import Int64s, bytes_at, first_thread, shift_left, thread_count
from hadoop_gpu.wsp.pairs.radix import sort_integers
from hadoop_gpu.wsp.pairs.strings import Pairs, Strings, compare
from hadoop_gpu.wsp.totals import SIGN_BIT

_PREFIX_BYTES = 7
_MERGED_PER_THREAD = 16


def sort_pairs(pairs: Pairs) -> Pairs:
    return pairs.take(order_of(pairs.keys))


def order_of(strings: Strings) -> Array:
    device, count = strings.lengths.device, len(strings)
    texts = strings.addresses, strings.lengths
    prefixes, order = device.empty(count, np.int64), device.empty(count, np.int64)
    device.launch(_take_prefixes, count, *texts, count, prefixes, order)
    if device.kind == "gpu":
        prefixes, order = sort_integers(prefixes)
    is_unsorted = device.zeros(1, np.int64)
    device.launch(_check_order, count, *texts, count, prefixes, order, is_unsorted)
    if is_unsorted.item(0):
        for width in (1 << power for power in range((count - 1).bit_length())):
            share = min(2 * width, _MERGED_PER_THREAD) if device.kind == "gpu" else 2 * width
            merged = device.empty(count, np.int64), device.empty(count, np.int64)
            device.launch(_merge, -(-count // share), *texts, count, width, share, prefixes, order, *merged)
            prefixes, order = merged
    return order


def _take_prefixes(addresses: Int64s, lengths: Int64s, count: int, prefixes: Int64s, order: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        text, prefix = bytes_at(addresses[index]), min(lengths[index], _PREFIX_BYTES + 1)
        for at in range(min(lengths[index], _PREFIX_BYTES)):
            prefix |= shift_left(text[at], 56 - 8 * at)
        prefixes[index], order[index] = prefix ^ SIGN_BIT, index


def _precedes(addresses: Int64s, lengths: Int64s, prefixes: Int64s, order: Int64s, a: int, b: int) -> bool:
    if prefixes[a] != prefixes[b] or prefixes[a] & 255 <= _PREFIX_BYTES:
        return prefixes[a] < prefixes[b]
    a, b = order[a], order[b]
    return compare(addresses[a], lengths[a], addresses[b], lengths[b], _PREFIX_BYTES) < 0


def _check_order(
    addresses: Int64s, lengths: Int64s, count: int, prefixes: Int64s, order: Int64s, is_unsorted: Int64s
) -> None:
    for index in range(first_thread() + 1, count, thread_count()):
        if _precedes(addresses, lengths, prefixes, order, index, index - 1):
            is_unsorted[0] = 1
            return


def _merge(
    addresses: Int64s,
    lengths: Int64s,
    count: int,
    width: int,
    share: int,
    prefixes: Int64s,
    order: Int64s,
    new_prefixes: Int64s,
    new_order: Int64s,
) -> None:
    """Merges neighbouring runs of `width`. Each thread finds where its share of the output starts in both."""
    for first in range(first_thread() * share, count, thread_count() * share):
        start = first & -2 * width
        middle, end = min(start + width, count), min(start + 2 * width, count)
        left, high = max(start, first - (end - middle)), min(first, middle)
        while left < high:
            probe = (left + high) >> 1
            if _precedes(addresses, lengths, prefixes, order, middle + first - probe - 1, probe):
                high = probe
            else:
                left = probe + 1
        right = middle + first - left
        for target in range(first, min(first + share, end)):
            from_right = left == middle or (
                right < end and _precedes(addresses, lengths, prefixes, order, right, left)
            )
            source = right if from_right else left
            new_prefixes[target], new_order[target] = prefixes[source], order[source]
            right += from_right
            left += 1 - from_right


KERNELS = (_take_prefixes, _check_order, _merge)
