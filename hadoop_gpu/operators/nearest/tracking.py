"""The labels of the same rows while the centres move, from as few scores as prove them.

Each row keeps two bounds: its centre is no farther than the upper, and no other is nearer than the lower. Only the
centres that moved most are scored. The others' moves widen the bounds, and a row whose bounds meet is searched again.
"""

import math
from collections.abc import Iterator

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import (
    Float32s,
    Float64s,
    Int32s,
    Int64s,
    bit_count,
    first_thread,
    take_places,
    thread_count,
    trailing_zeros,
)
from hadoop_gpu.kernels.warps import TILE
from hadoop_gpu.operators.nearest import Centres, Points, halves, packing
from hadoop_gpu.operators.nearest.exact import SCALE, squared_distance
from hadoop_gpu.operators.nearest.margins import (
    LONGEST,
    SHORTEST,
    at_least,
    at_most,
    best_of_ways,
    is_sound,
    length_of,
    radius_for,
    score_error,
    store_bounds,
)

# So many rows' bounds, a large prime apart, predict how many rows a move will put in doubt.
_SAMPLED_ROWS, _SAMPLE_STEP = 512, 2_654_435_761
# A score costs as much as so many more columns would, and gathering a row as much as scoring it on so many tiles.
_COLUMNS_PER_SCORE, _TILES_PER_GATHER = 48, 3
# The further launches of a partial search take as long as so many multiplications.
_LAUNCH_WORK = 2e10


class Tracker:
    """All the centres that it is given must come from `Centres.moved_to`, as those that prepared the points did."""

    labels: Array

    def __init__(self, points: Points) -> None:
        self._points, device = points, points.rows.device
        self._centres: Centres | None = None
        if points.packed:
            self._found = halves.Found.for_rows(points.rows)
            self._doubted, self._count = device.empty(len(points.rows), np.int32), device.empty(1, np.int64)
            self.labels = self._found.labels

    def follow(self, centres: Centres) -> Iterator[Array | None]:
        """Brings `labels` up to date. After each change it gives the rows that it may concern, or None for all.

        There is seldom a second change, so the caller can queue its own work before the host waits to learn that.
        """
        if not self._points.packed:
            self.labels = centres.labels(self._points)
            yield None
            return
        before, self._centres = self._centres, centres
        doubted = self._in_doubt(before, centres) if before else None
        left = centres.search(self._points, self._found, doubted) if doubted is None or len(doubted) else None
        yield doubted
        if left and len(rows := left.rows()):
            centres.settle(self._points.rows, self._found, rows)
            yield rows

    def _in_doubt(self, before: Centres, centres: Centres) -> Array | None:
        """Brings the bounds up to date, unless a whole search would be quicker."""
        (rows, packed), device, tiles = self._points, centres.device, -(-centres.count // TILE)
        assert packed
        launches = _LAUNCH_WORK / (len(rows) * TILE * (centres.columns + _COLUMNS_PER_SCORE))
        if launches >= tiles:
            return None
        moves = device.empty(centres.count + _SAMPLED_ROWS, np.float64)
        both, bounds = (centres.values, before.values), self._found.bounds
        device.launch(
            _measure_moves, len(moves), *both, *centres.values.shape, centres.frame, bounds, len(rows), moves,
            self._count,
        )  # fmt: skip
        measured = moves.to_host()
        shifts, gaps = measured[: centres.count], measured[centres.count :]
        order = np.argsort(-shifts)
        costs = launches + _costs(shifts[order[::TILE]], gaps)
        if not (costs.min() < tiles and shifts.max() < math.inf):
            return None
        count, span = TILE * int(costs.argmin()), halves.span_for(len(rows))
        scored: tuple[Array | int, ...] = (0,) * 8
        if count:
            movers = device.from_host(order[:count].astype(np.int32))
            best = halves.score(packed, packing.gather(centres.packed, movers))
            scored = packed.squares, packed.losses, centres.packed.largest, movers, *best, *best.winners.shape
        device.launch(
            _confirm, span, *rows.shape, span, centres.frame, *scored, moves, int(order[count]), *self._found,
            self._doubted, self._count,
        )  # fmt: skip
        _ = centres.packed  # The search will need it, and the GPU is busy meanwhile.
        return self._doubted.part(0, self._count.item(0))


def _costs(drifts: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The tiles that a row costs if none is scored, one, two... `drifts` has the longest move that each leaves out."""
    # Both bounds widen, but a row's own centre seldom moves the most.
    in_doubt = np.searchsorted(np.sort(gaps), 1.5 * drifts, "right") / len(gaps)
    return np.arange(len(drifts)) + in_doubt * (len(drifts) + _TILES_PER_GATHER)


def _measure_moves(
    centres: Float64s, before: Float64s, count: int, columns: int, frame: Float64s, bounds: Float32s, rows: int,
    moves: Float64s, doubted_count: Int64s,
) -> None:  # fmt: skip
    """Writes how far each centre moved at most, and then the gaps between some rows' bounds."""
    for item in range(first_thread(), count + _SAMPLED_ROWS, thread_count()):
        if item < count:
            shift = math.sqrt(squared_distance(centres, item * columns, before, item * columns, columns))
            moves[item] = (shift * (1 + 1e-9) + SHORTEST) * frame[SCALE]
        else:
            row = item * _SAMPLE_STEP % rows
            moves[item], doubted_count[0] = bounds[2 * row + 1] - bounds[2 * row], 0


def _confirm(
    count: int, columns: int, span: int, frame: Float64s, squares: Float32s, losses: Float32s, largest: Float64s,
    movers: Int32s, scores: Float32s, winners: Int32s, ways: int, padded: int, shifts: Float64s, drifter: int,
    labels: Int64s, bounds: Float32s, doubted: Int32s, doubted_count: Int64s,
) -> None:  # fmt: skip
    """`movers` has the centres that were scored, if there are any ways. Of the rest, `drifter` moved most."""
    farthest, worst_loss = (length_of(largest[0]), length_of(largest[1])) if ways else (0.0, 0.0)
    drift, longest = shifts[drifter], LONGEST * frame[SCALE]
    for first in range(first_thread(), span, thread_count()):
        marks, row, mark = 0, first, 1
        while row < count:
            label = labels[row]
            upper, lower = bounds[2 * row] + shifts[label], bounds[2 * row + 1] - drift
            if ways:
                square = squares[row] + 0.0
                length, loss = length_of(square), length_of(losses[row] + 0.0)
                lowest, second, winner = best_of_ways(scores, winners, row, padded, ways)
                is_own = winner >= 0 and movers[winner] == label
                rival = second if is_own else lowest
                error = score_error(
                    length, loss, radius_for(rival, length + loss, farthest, columns), worst_loss, columns
                )
                if is_own:
                    upper = min(upper, at_most(lowest + error, square, frame))
                lower = min(lower, at_least(rival - error, square))
                if not is_sound(loss + worst_loss, length + farthest, frame):
                    upper, lower = math.inf, 0.0
            if not (store_bounds(bounds, row, upper, lower) and upper < longest):
                marks |= mark
            row, mark = row + span, 2 * mark
        place = take_places(doubted_count, 0, bit_count(marks))
        while marks:
            doubted[place] = first + trailing_zeros(marks) * span
            marks, place = marks & marks - 1, place + 1


KERNELS = (_measure_moves, _confirm)
