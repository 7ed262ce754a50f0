"""Starting centres: greedy k-means++ on a sample that does not depend on how the input is split or ordered."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import hadoop_gpu as hg

_HASHES = 2**62
_PRIME = 2**31 - 1
_LEAST_SAMPLE, _SAMPLE_PER_CENTER, _SAMPLE_CELLS = 8192, 40, 2**20
# Past this many centres, several are drawn at a time.
_MAX_ROUNDS = 1024
_DISTANCE_CELLS = 2**23


def _stir(state: int, amount: int) -> int:
    """Stays under 2**63, so that every device and plain Python agree."""
    state = (state * 1103515245 + amount) % _PRIME
    return (state ^ state >> 15) * 739982445 % _PRIME


@hg.mapper(input=hg.Rows(), key=int, value=list[float], combine="sum")
def sample(row: Any, out: Any, seed: int, below: int) -> None:
    """Each distinct point whose hash is low enough, summed with its copies, after their count."""
    high, low = _stir(seed % _PRIME, 1), _stir(seed // _PRIME % _PRIME, 2)
    for value in row:
        bits = int(np.float64(value + 0.0).view(np.int64))
        high, low = _stir(high, low + (bits >> 32 & 0xFFFFFFFF)), _stir(low, high + (bits & 0xFFFFFFFF))
    key = _stir(high, low) << 31 | low
    if key < below:
        out.emit(key, (1, row))


def choose_centers(data: hg.Dataset, run: Callable[..., Any], k: int, seed: int) -> np.ndarray:
    wanted = max(min(max(_LEAST_SAMPLE, _SAMPLE_PER_CENTER * k), _SAMPLE_CELLS // len(data.columns)), 2 * k)
    share = 1.5 * wanted / max(data.estimated_rows, 1)
    while True:
        found = run(sample, seed=seed, below=int(min(share, 1) * _HASHES)).values
        if len(found) >= wanted or share >= 1:
            break
        share *= 2 * wanted / max(len(found), 1)
    if len(found) < k:
        raise too_few_points(k, len(found))
    weights = found[:wanted, 0]
    return _greedy(found[:wanted, 1:] / weights[:, None], weights, k, np.random.default_rng(seed))


def too_few_points(k: int, distinct: int | None = None) -> hg.Error:
    found = "fewer" if distinct is None else f"only {distinct:,}"
    return hg.Error(f"{k:,} clusters need {k:,} distinct points, but the input has {found}")


def _greedy(points: np.ndarray, weights: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
    moved = points - np.median(points, axis=0)
    moved /= np.abs(moved).max() or 1
    norms = np.einsum("ij,ij->i", moved, moved)

    def distances(rows: np.ndarray) -> np.ndarray:
        # The floor keeps every point that is not yet a centre in the draw.
        return np.maximum(norms[rows, None] - 2 * moved[rows] @ moved.T + norms, 1e-200)

    def draw(chances: np.ndarray, count: int) -> np.ndarray:
        bounds = np.cumsum(chances)
        return np.unique(np.searchsorted(bounds, random.random(count) * bounds[-1], side="right"))

    chosen = list(draw(weights, 1))
    nearest = distances(np.array(chosen))[0]
    nearest[chosen] = 0
    at_a_time = min(-(-k // _MAX_ROUNDS), max(_DISTANCE_CELLS // len(points), 1))
    while len(chosen) < k:
        count = 2 + int(math.log(k)) if at_a_time == 1 else min(at_a_time, k - len(chosen))
        picks = draw(weights * nearest, count)
        outcomes = np.minimum(distances(picks), nearest)
        if at_a_time == 1:
            best = [int(np.argmin(outcomes @ weights))]
            picks, outcomes = picks[best], outcomes[best]
        nearest = outcomes.min(axis=0)
        nearest[picks] = 0
        chosen.extend(picks)
    return points[chosen]
