"""Device code: what a row's scores in half precision prove about its distances.

A score is half a squared distance, less half the row's squared length. All lengths are in the frame's scale.
"""

import math
from typing import Any

from hadoop_gpu.operators.nearest.exact import SCALE

# In the data's units: the distances whose squares float64 can tell apart.
SHORTEST, LONGEST = 1e-158, 1e153


def best_of_ways(scores: Any, winners: Any, row: int, padded: int, ways: int) -> tuple[float, float, int]:
    """The lowest score, the second lowest, and the lowest's centre, which is -1 if it is not known."""
    lowest = second = math.inf
    label = -1
    for way in range(ways):
        at = way * padded + row
        second = min(second, scores[2 * at + 1], max(lowest, scores[2 * at]))
        if scores[2 * at] < lowest:
            lowest, label = scores[2 * at] + 0.0, winners[at] + 0
    return lowest, second, label


def length_of(half_square: float) -> float:
    """Never too short, though the square was rounded to float32."""
    return math.sqrt(half_square) * 1.414215 + 1e-18


def radius_for(score: float, length: float, farthest: float, columns: int) -> float:
    """No centre farther from the origin has so low a score, so outlying ones do not widen the margin.

    It follows from `score >= 0.48 * radius**2 - 1.02 * length * radius`.
    """
    if 2.2 * length >= farthest:
        return farthest
    reach = 1.5 * math.sqrt(max(score, 0.0) + 1e-7 * columns * length) + 1e-7 * columns
    return min(2.2 * length + reach, farthest)


def score_error(length: float, loss: float, radius: float, worst_loss: float, columns: int) -> float:
    """The most that a row's score can be off, for a centre within that radius of the origin."""
    centre_loss = min(worst_loss, 4.9e-4 * radius + 3e-8 * columns)
    # The last term is for sums that are cut off to float32 at every step.
    size = (radius + centre_loss) * (length + loss + radius / 2)
    return loss * (radius + centre_loss) + length * centre_loss + (columns + 40) * 1.5e-7 * size


def is_sound(losses: float, lengths: float, frame: Any) -> bool:
    """Past half precision's range, or where float64 overflows, a score says nothing."""
    return losses < 1e6 and lengths < LONGEST * frame[SCALE]


def at_most(score: float, half_square: float, frame: Any) -> float:
    """A distance that a centre with at most this true score is not beyond."""
    return math.sqrt(2 * max(score + half_square * (1 + 2e-7), 0.0) + 1e-36) + SHORTEST * frame[SCALE]


def at_least(score: float, half_square: float) -> float:
    return math.sqrt(2 * max(score + half_square * (1 - 2e-7) - 1e-36, 0.0))


def store_bounds(bounds: Any, row: int, upper: float, lower: float) -> bool:
    """Widens them by more than float32 rounds, or float64 in a distance. Returns whether they are still apart."""
    upper, lower = upper * (1 + 2e-7) + 1e-30, max(lower, 0.0) * (1 - 2e-7) - 1e-30
    bounds[2 * row], bounds[2 * row + 1] = upper, min(lower, 1e30)
    return upper < lower
