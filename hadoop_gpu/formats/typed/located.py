"""Where the wanted cells of each record lie in a piece of text, before they have types."""

from typing import NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array

# A cell's mark. A quoted one has had its escapes undone.
NULL, BARE, QUOTED = range(3)
# A record's state. `MISFIT` has the place of the column added. A launch's notes are indexed alike: the first says that
# some record is not good, and a column's that it has nulls.
GOOD, BLANK, MALFORMED, NOT_DATA, MISFIT = range(5)


class Located(NamedTuple):
    text: Array
    views: Array
    marks: Array

    def take(self, rows: np.ndarray) -> "Located":
        chosen = self.text.device.from_host(rows)
        return Located(self.text, arrays.take(self.views, chosen), arrays.take(self.marks, chosen))


class Table(NamedTuple):
    """The cells of several columns, one column after the other."""

    views: Array
    marks: Array

    @classmethod
    def of_nulls(cls, text: Array, columns: int, count: int) -> "Table":
        return cls(
            text.device.empty((columns * count, 2), np.int64), text.device.zeros(columns * count, np.uint8)
        )

    def column(self, text: Array, place: int, count: int) -> Located:
        return Located(text, *(each.part(place * count, (place + 1) * count) for each in self))
