"""A plane on which to draw the sample and the centres."""

import sys

import numpy as np

from hadoop_gpu.kmeans.report.markup import name, percent
from hadoop_gpu.kmeans.report.results import Run

_MOST_CELLS = 4 << 20
_WIDEST_SOLVED_EXACTLY = 128


def spaced(length: int, most: int) -> np.ndarray:
    """At most so many indices, evenly spread, with the first and the last among them."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.intp)


class Projection:
    """One or two columns as they are, and more by their first two principal components."""

    def __init__(self, run: Run, most_rows: int) -> None:
        self.width = run.sample.shape[1]
        self.rows = spaced(len(run.sample), min(most_rows, max(_MOST_CELLS // self.width, 100)))
        sample = np.asarray(run.sample[self.rows], np.float64)
        if self.width <= 2:
            self.titles, self.points = [name(column) for column in run.columns], sample
            self.note = ""
            return
        # Centring comes first and sizes are brought near 1, so that no square overflows or drowns in an offset.
        low, high = sample.min(axis=0), sample.max(axis=0)
        self._origin = np.where(low == high, low, low / 2 + high / 2)
        self._scales = 1.0 if run.scales is None else np.where(run.scales > 0, run.scales, 1.0)
        sample -= self._origin
        sample /= self._scales
        self._unit = max(sample.max(), -sample.min()) or 1.0
        sample /= self._unit
        self._mean = sample.mean(axis=0)
        sample -= self._mean
        self._axes = _components(sample)
        flat, total = sample @ self._axes, np.vdot(sample, sample)
        self.points = self._restore(flat)
        self.titles = ["Component 1", "Component 2"]
        self.note = " They are all the same point." if len(sample) > 1 else ""
        if total:
            shares = (flat**2).sum(axis=0) / total
            self.titles = [
                f"{title} ({percent(round(share, 12))} of the variance)"
                for title, share in zip(self.titles, shares, strict=True)
            ]
            kind = "" if run.scales is None else "standardised "
            self.note = (
                f" The first two principal components hold {percent(round(shares.sum(), 12))} of their"
                f" variance in {self.width:,} {kind}columns."
            )

    def place(self, rows: np.ndarray) -> np.ndarray:
        if self.width <= 2:
            return rows
        with np.errstate(over="ignore", invalid="ignore"):
            centred = (rows - self._origin) / self._scales / self._unit - self._mean
            return self._restore(centred @ self._axes)

    def _restore(self, flat: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.nan_to_num(flat * self._unit, posinf=sys.float_info.max, neginf=-sys.float_info.max)


def _components(centred: np.ndarray) -> np.ndarray:
    """The two directions of most variance, as columns."""
    basis = None
    if centred.shape[1] > _WIDEST_SOLVED_EXACTLY:
        # Subspace iteration narrows the search to a few directions, in time linear in the width.
        basis = np.random.default_rng(0).normal(size=(centred.shape[1], 12))
        for _ in range(5):
            basis = np.linalg.qr(((centred @ basis).T @ centred).T).Q
        centred = centred @ basis
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, :-3:-1]
    axes = axes if basis is None else basis @ axes
    # An eigenvector's sign is arbitrary, and would mirror the picture from one machine to the next.
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
