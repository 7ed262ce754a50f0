"""What the driver tells the report."""

from typing import NamedTuple

import numpy as np


class Fit(NamedTuple):
    centers: np.ndarray  # k x d, in the user's units.
    sizes: np.ndarray
    inertia: float
    history: list[float]  # The inertia that each full pass measured; the last is `inertia`.
    restarts: list[float]  # Each restart's inertia, estimated on the summary; none with `--init`.
    converged: bool
    empty_clusters_moved: int
    sample_labels: np.ndarray  # The cluster of each row of `Run.sample`.
    weights: np.ndarray | None = None  # Each cluster's total, if the rows have weights.

    @property
    def amounts(self) -> np.ndarray:
        """What makes a cluster large."""
        return self.sizes.astype(np.int64) if self.weights is None else self.weights


class Run(NamedTuple):
    inputs: list[str]
    columns: list[str]
    records: int
    skipped: int
    passes: int
    device: str
    host: str
    scales: np.ndarray | None  # With `--standardize`, the standard deviations that distances are measured in.
    sample: np.ndarray  # Rows in the user's units.
    fits: list[Fit]  # One for each k, ascending.
    timings: list[tuple[str, float]]  # Each step's name and seconds, in order.
    weight_column: str | None = None
