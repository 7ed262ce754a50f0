"""An ordinary Streaming job, one Python step per record: `plain_mapper.py map CENTERS`, or `reduce`."""

import sys
from collections.abc import Iterator

import numpy as np


class Step:
    """Combines in the mapper, and leaves each record's distances to NumPy."""

    def __init__(self, centers_path: str) -> None:
        self._centers = np.loadtxt(centers_path, delimiter=",")
        self._half_norms = np.square(self._centers).sum(axis=1) / 2
        self._totals = np.zeros((len(self._centers), self._centers.shape[1] + 1))

    def add(self, line: str) -> None:
        point = np.array(line.split(","), float)
        total = self._totals[(self._half_norms - self._centers @ point).argmin()]
        total[0] += 1
        total[1:] += point

    def pairs(self) -> Iterator[tuple[str, str]]:
        for cluster, total in enumerate(self._totals.tolist()):
            yield str(cluster), ",".join(map(repr, total))


def mean_of(values: list[str]) -> str:
    size, *sums = np.array([value.split(",") for value in values], float).sum(axis=0).tolist()
    return ",".join(map(repr, [size, *(total / size for total in sums)]))


if __name__ == "__main__":
    if sys.argv[1] == "map":
        step = Step(sys.argv[2])
        for line in sys.stdin:
            step.add(line)
        print(*map("\t".join, step.pairs()), sep="\n")
    else:
        groups: dict[str, list[str]] = {}
        for key, value in map(str.split, sys.stdin):
            groups.setdefault(key, []).append(value)
        print(*(f"{key}\t{mean_of(values)}" for key, values in groups.items()), sep="\n")
