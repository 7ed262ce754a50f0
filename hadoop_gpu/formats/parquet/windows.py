"""Cuts pages' rows into windows that fit in memory while they are decoded."""

import itertools
from collections.abc import Iterator

import numpy as np

from hadoop_gpu.formats.parquet.layout import (
    COLUMN,
    COUNT,
    DICTIONARY_PAGE,
    FIRST,
    FULL,
    INDEXED_PAGE,
    IS_OPTIONAL,
    KIND,
    MOST_BYTES,
    STOP,
    WORDS,
    Declined,
    dictionaries_of,
)

# What a page's byte takes, with its link, and what a row takes in a column that is not decoded from pages.
PAGE_WEIGHT, OTHER_WEIGHT = 5, 16
_SHORT_ENTRY = 32
# Whole pages are decoded, so a window may weigh more than was asked. Past both of these it is declined.
_MOST_EXCESS, _ALWAYS_ALLOWED = 4, 256 << 20


def cell_weights(columns: np.ndarray) -> np.ndarray:
    """What a row takes in each column."""
    return 8 * (columns[:, WORDS] + columns[:, IS_OPTIONAL])


def _weights(pages: np.ndarray, columns: np.ndarray) -> np.ndarray:
    own, kinds = pages[:, COLUMN], pages[:, KIND]
    # Long text in a dictionary takes no room here, but a key or an output has a copy of it for every row.
    lengths = (pages[:, FULL] // np.maximum(pages[:, COUNT], 1))[dictionaries_of(pages)]
    copies = np.maximum(lengths - _SHORT_ENTRY, 0) * (kinds == INDEXED_PAGE)
    rows = pages[:, COUNT] * (kinds != DICTIONARY_PAGE)
    return PAGE_WEIGHT * pages[:, FULL] + rows * (cell_weights(columns)[own] + copies)


class Windows:
    def __init__(self, pages: np.ndarray, columns: np.ndarray, others: int, rows: range, limit: int) -> None:
        """The table has so many `others` beside these columns. A window should weigh about `limit`."""
        self._pages, self._rows, self._others = pages, rows, OTHER_WEIGHT * others
        self._weights = _weights(pages, columns)
        self._most, self.step = max(_MOST_EXCESS * limit, _ALWAYS_ALLOWED), len(rows)
        if (weight := int(self._weights.sum(dtype=float)) + self._others * len(rows)) > limit:
            # Each window decodes its dictionaries again, and the pages that its ends cut.
            is_dictionary = pages[:, KIND] == DICTIONARY_PAGE
            shares = np.minimum((pages[:, STOP] - pages[:, FIRST]) / len(rows), 1)
            count = -(-weight // max(limit, 3 * int((self._weights * is_dictionary * shares).sum())))
            self.step = max(-(-len(rows) // count), int(pages[~is_dictionary, COUNT].max()))
        if self._others * min(self.step, len(rows)) > self._most:
            raise Declined

    def __iter__(self) -> Iterator[range]:
        return itertools.starmap(range, itertools.pairwise([*self._rows[:: self.step], self._rows.stop]))

    def pages_of(self, rows: range) -> np.ndarray:
        """Copies those that the rows need. A page of no rows is among them, so that it is checked."""
        firsts = self._pages[:, FIRST]
        is_needed = (firsts < rows.stop) & (np.maximum(self._pages[:, STOP], firsts + 1) > rows.start)
        own = self._pages[is_needed]
        if self._weights[is_needed].sum(dtype=float) > self._most or own[:, FULL].sum() > MOST_BYTES:
            raise Declined
        return own
