"""Merges sorted runs of any size, by cutting them into ranges of keys that each fit the device."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from hadoop_gpu.wsp.pairs.runs import Run

Slice = tuple[Run, int, int]
# With thousands of runs, smaller windows would cost more in searching than they save in memory.
LEAST_WINDOW = 16 << 10


def key_ranges(runs: Sequence[Run], weight: int, whole_keys: bool) -> Iterator[list[Slice]]:
    """Slices that, joined in order and sorted stably, continue the merged sequence.

    With `whole_keys`, all of a key's pairs are in one range, which suits runs that have few for each key.
    """
    cursors = [_Cursor(run, max(weight // len(runs), min(weight, LEAST_WINDOW))) for run in runs if len(run)]
    while cursors:
        limiting = min((cursor for cursor in cursors if cursor.limit is not None), key=_limit, default=None)
        slices, includes_bound = [], True
        bound = limiting.limit if limiting else None
        for cursor in cursors:
            start = cursor.start
            if bound is None:
                cursor.advance(len(cursor.run))
            elif cursor is limiting and not whole_keys:
                # Later runs' pairs with this key must wait for the rest of this run's.
                cursor.advance(cursor.stop)
                includes_bound = False
            elif cursor.first <= bound:
                search = bisect_right if includes_bound else bisect_left
                end = len(cursor.run) if cursor.limit == bound else cursor.stop
                cursor.advance(search(range(end), bound, start, key=cursor.run.keys.item))
            if cursor.start > start:
                slices.append((cursor.run, start, cursor.start))
        cursors = [cursor for cursor in cursors if cursor.start < len(cursor.run)]
        yield slices


class _Cursor:
    """A window on a run. `limit` is its last key, if the run goes on past it."""

    def __init__(self, run: Run, weight: int) -> None:
        self.run, self._weight = run, weight
        self.advance(0)

    def advance(self, start: int) -> None:
        self.start = start
        if start < len(self.run):
            self.stop = self.run.reach(start, self._weight)
            self.first = self.run.keys.item(start)
            self.limit = self.run.keys.item(self.stop - 1) if self.stop < len(self.run) else None


def _limit(cursor: _Cursor) -> bytes:
    return cursor.limit or b""
