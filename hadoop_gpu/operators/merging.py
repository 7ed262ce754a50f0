"""Cuts sorted runs of any size into partitions, each a range of keys that fits the device."""

import heapq
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence

from hadoop_gpu.columns.block import Block

Slice = tuple[Block, int, int]
# With thousands of runs, smaller windows would cost more in searching than they save in memory.
LEAST_WINDOW = 16 << 10
# A range ends up to one window short of its weight.
_FEWEST_WINDOWS = 8


def overlap(runs: Sequence[Block]) -> int:
    """Returns the most runs whose keys span any one key."""
    firsts, lasts = sorted(run.key(0) for run in runs), sorted(run.key(len(run) - 1) for run in runs)
    return max((count - bisect_left(lasts, first) for count, first in enumerate(firsts, 1)), default=1)


def key_ranges(runs: Sequence[Block], weight: int, whole_keys: bool) -> Iterator[list[Slice]]:
    """Gives slices that, joined in order and sorted stably, continue the merged sequence.

    With `whole_keys`, no run has a key twice, and all of a key's rows come in one range.
    """
    window = max(weight // max(overlap(runs), _FEWEST_WINDOWS), min(weight, LEAST_WINDOW))
    # For each run: the rows that have been given, and the window in which the next cut will fall.
    given, lows, highs = [0] * len(runs), [0] * len(runs), [0] * len(runs)
    # Only the runs that have begun and have rows left are searched.
    waiting = sorted(((run.key(0), number) for number, run in enumerate(runs)), reverse=True)
    begun = [waiting.pop()[1]] if runs else []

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

    def slices_to(stops: dict[int, int]) -> Iterator[list[Slice]]:
        slices = [
            (runs[number], given[number], stop) for number, stop in stops.items() if given[number] < stop
        ]
        for number, stop in stops.items():
            given[number] = stop
        return iter([slices] * bool(slices))

    held, left = 0, sum(run.weight(len(run)) for run in runs)
    for bound, bounding, size in heapq.merge(*map(last_keys, range(len(runs)))):
        if left + held <= weight:
            break
        lows[bounding], held, left = highs[bounding], held + size, left - size
        if held + window > weight:
            while waiting and waiting[-1][0] <= bound:
                insort(begun, waiting.pop()[1])
            yield from slices_to({number: cut(number, bound, bounding) for number in begun})
            begun, held = [number for number in begun if given[number] < len(runs[number])], 0
    yield from slices_to(dict(enumerate(map(len, runs))))
