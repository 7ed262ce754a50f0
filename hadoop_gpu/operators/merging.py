"""Cuts sorted runs of any size into partitions, each a range of keys that fits the device."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from hadoop_gpu.columns.block import Block

Slice = tuple[Block, int, int]
# With thousands of runs, smaller windows would cost more in searching than they save in memory.
LEAST_WINDOW = 16 << 10


def key_ranges(runs: Sequence[Block], weight: int, whole_keys: bool) -> Iterator[list[Slice]]:
    """Gives slices that, joined in order and sorted stably, continue the merged sequence.

    With `whole_keys`, no run has a key twice, and all of a key's rows come in one range.
    """
    window = max(weight // max(len(runs), 1), min(weight, LEAST_WINDOW))
    # For each run: the rows that have been given, and the window in which the next cut will fall.
    given, lows, highs = [0] * len(runs), [0] * len(runs), [0] * len(runs)

    def last_keys(number: int) -> Iterator[tuple[bytes, int, int]]:
        for _, stop, size in runs[number].windows(window):
            highs[number] = stop
            yield runs[number].key(stop - 1), number, size

    def cut(number: int, bound: bytes, bounding: int) -> int:
        run, low, high = runs[number], max(lows[number], given[number]), highs[number]
        if low >= high or run.key(low) > bound:
            return low
        # Later runs' rows with this key must wait for the rest of the bounding run's.
        search = bisect_right if whole_keys or number < bounding else bisect_left
        return search(range(high), bound, low, key=run.key)

    def slices_to(stops: list[int]) -> Iterator[list[Slice]]:
        slices = [each for each in zip(runs, given, stops, strict=True) if each[1] < each[2]]
        given[:] = stops
        return iter([slices] * bool(slices))

    held, left = 0, sum(run.weight(len(run)) for run in runs)
    for bound, bounding, size in heapq.merge(*map(last_keys, range(len(runs)))):
        if left + held <= weight:
            break
        lows[bounding], held, left = highs[bounding], held + size, left - size
        if held + window > weight:
            yield from slices_to([cut(number, bound, bounding) for number in range(len(runs))])
            held = 0
    yield from slices_to(list(map(len, runs)))
