"""The standard workload, and an answer for it that owes nothing to the toolkit.

A unit is 8 million points of 16 columns with four decimals, about 1.05 GB, around 256 centres that overlap
enough to keep Lloyd's iterations going. Larger inputs repeat the unit.
"""

import copy
import functools
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np

COLUMNS, CLUSTERS, UNIT_ROWS = 16, 256, 8_000_000
_CHUNK_NUMBERS = 8_000_000


@numba.njit(nogil=True)
def _format(ten_thousandths: np.ndarray) -> np.ndarray:
    text, at = np.empty(ten_thousandths.size * 12, np.uint8), 0
    for row in ten_thousandths:
        for column, value in enumerate(row):
            if value < 0:
                text[at] = ord("-")
                at += 1
            place = 10_000
            while place * 10 <= abs(value):
                place *= 10
            while place:
                text[at] = ord("0") + abs(value) // place % 10
                at += 1
                if place == 10_000:
                    text[at] = ord(".")
                    at += 1
                place //= 10
            text[at] = ord("\n") if column == len(row) - 1 else ord(",")
            at += 1
    return text[:at]


class Workload:
    def __init__(self, folder: Path, scale: float, columns: int = COLUMNS, clusters: int = CLUSTERS) -> None:
        self.folder, self.rows = folder, int(UNIT_ROWS * scale)
        self.centers = folder / "centers.csv"
        self._means = np.random.default_rng(0).uniform(-50, 50, (clusters, columns))
        # In many dimensions the clusters need more noise to overlap.
        self._noise, self._chunk_rows = 10 * (columns / COLUMNS) ** 0.5, _CHUNK_NUMBERS // columns
        self.start = self._chunk(0)[:clusters] / 10_000
        np.savetxt(self.centers, self.start, "%.4f", ",")

    def with_centres(self, count: int) -> "Workload":
        """The same points, from more of their first ones."""
        other = copy.copy(self)
        vars(other).pop("step", None)
        other.start, other.centers = self._chunk(0)[:count] / 10_000, self.folder / f"centers-{count}.csv"
        np.savetxt(other.centers, other.start, "%.4f", ",")
        return other

    def file(self, units: int) -> Path:
        path = self.folder / f"points-{self.rows}x{units}.csv"
        if not path.exists():
            draft = path.with_suffix(".draft")
            with open(draft, "wb") as output:
                if units == 1:
                    output.writelines(text.data for text in self._each_chunk(_format))
                for _ in range(units if units > 1 else 0):
                    with open(self.file(1), "rb") as unit:
                        shutil.copyfileobj(unit, output, 16 << 20)
            os.rename(draft, path)
            os.sync()  # Or the disk would still be at work during the timings.
        return path

    def points(self) -> np.ndarray:
        return np.concatenate(self._each_chunk(lambda chunk: chunk / 10_000))

    @functools.cached_property
    def step(self) -> tuple[np.ndarray, np.ndarray]:
        """The sizes and means after one Lloyd iteration on a unit, in float64."""
        from sklearn.metrics import pairwise_distances_argmin

        points = self.points()
        labels = pairwise_distances_argmin(points, self.start)
        sizes = np.bincount(labels, minlength=len(self.start))
        return sizes, np.stack(
            [np.bincount(labels, column, len(sizes)) / sizes for column in points.T], axis=1
        )

    def check_step(self, output: str, units: int, has_sums: bool = True) -> None:
        """Takes the toolkit's `size,error,sum...` lines, or a float32 peer's `size,mean...`."""
        table = np.zeros((len(self.start), COLUMNS + 1 + has_sums))
        for key, value in (line.split("\t") for line in output.splitlines()):
            table[int(key)] += np.array(value.split(","), float)
        sizes, means = self.step
        found = table[:, -COLUMNS:] / (table[:, :1] if has_sums else 1)
        np.testing.assert_allclose(table[:, 0], sizes * units, atol=0 if has_sums else 5 * units)
        np.testing.assert_allclose(found, means, atol=1e-9 if has_sums else 200 / sizes.min())

    def _each_chunk(self, function: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        with ThreadPoolExecutor() as pool:
            return list(
                pool.map(lambda first: function(self._chunk(first)), range(0, self.rows, self._chunk_rows))
            )

    def _chunk(self, first: int) -> np.ndarray:
        random, count = np.random.default_rng([1, first]), min(self._chunk_rows, self.rows - first)
        points = self._means[random.integers(len(self._means), size=count)]
        points += random.normal(0, self._noise, points.shape)
        return np.rint(points * 10_000).astype(np.int64)
