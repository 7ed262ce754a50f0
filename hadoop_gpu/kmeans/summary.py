"""Weighted points that stand in for the data: the sample, corrected by the grid's exact counts."""

from typing import NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Device
from hadoop_gpu.kmeans import grid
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
    share = sample.below / KEY_END
    if share == 1:
        return Summary(sample.points, sample.copies.astype(np.float64))
    homes = cells.cells_of(
        grid.Projection(device, origin, scales)(device.adopt(sample.points, np.float64)).to_host()
    )
    hits = np.maximum(np.bincount(homes, minlength=len(cells.counts)), 1)
    implied = np.bincount(homes, sample.copies, len(cells.counts)) / share
    # A cell that the sample missed, or that holds far more than it suggests, adds its mean for the rest.
    is_short = cells.counts > implied * (1 + 3 / np.sqrt(hits) + 3 / hits)
    factors = np.divide(cells.counts, implied, out=np.ones(len(implied)), where=~is_short)
    short = np.flatnonzero(is_short)
    means = cells.terms[short, 0] / cells.counts[short, None]
    return Summary(
        np.concatenate([sample.points, means]),
        np.concatenate([sample.copies / share * factors[homes], (cells.counts - implied)[short]]),
    )
