"""Weighted points that stand in for the data: the sample, corrected by the grid's exact counts."""

from typing import NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Device
from hadoop_gpu.kmeans import grid, sums
from hadoop_gpu.kmeans.registry import KEY_END
from hadoop_gpu.kmeans.sample import Sample

_USUAL_POINTS, _POINTS_PER_CLUSTER, _MOST_POINTS = 1 << 16, 40, 1 << 20
_USUAL_NUMBERS, _MOST_NUMBERS, _MOST_GRID_NUMBERS = 1 << 23, 1 << 25, 1 << 19
# With this many points to a cell, few cells go without one.
_POINTS_PER_CELL, _FEWEST_CELLS = 16, 256


class Summary(NamedTuple):
    points: np.ndarray
    weights: np.ndarray


def sizes(k: int, columns: int) -> dict[str, int]:
    """What to ask of the survey."""
    usual = min(_USUAL_POINTS, _USUAL_NUMBERS // columns)
    points = max(usual, min(_POINTS_PER_CLUSTER * k, _MOST_NUMBERS // columns, _MOST_POINTS), 3 * k)
    cells = min(_USUAL_POINTS // _POINTS_PER_CELL, points // 4, _MOST_GRID_NUMBERS // columns)
    return {"points": points, "cells": max(cells, _FEWEST_CELLS)}


def summarise(
    device: Device, sample: Sample, cells: grid.Grid, origin: np.ndarray, scales: np.ndarray
) -> Summary:
    points, weights = sample.weighted_points(len(scales))
    if sample.below == KEY_END:
        return Summary(points, weights)
    homes = cells.cells_of(
        grid.Projection(device, origin, scales)(device.adopt(points, np.float64)).to_host()
    )
    terms, weight_terms = sums.split_weights(cells.terms, cells.counts, len(scales))
    hits, totals = np.maximum(np.bincount(homes, minlength=len(terms)), 1), weight_terms[:, 0]
    implied = np.bincount(homes, weights, len(terms))
    # A cell that the sample missed, or that holds far more than it suggests, adds its mean for the rest.
    is_short = totals > implied * (1 + 3 / np.sqrt(hits) + 3 / hits)
    factors = np.divide(totals, implied, out=np.ones(len(implied)), where=~is_short)
    short = np.flatnonzero(is_short)
    return Summary(
        np.concatenate([points, terms[short, 0] / totals[short, None]]),
        np.concatenate([weights * factors[homes], (totals - implied)[short]]),
    )
