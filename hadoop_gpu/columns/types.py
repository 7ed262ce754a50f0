"""The types of columns."""

from typing import NamedTuple

import numpy as np

from hadoop_gpu.errors import Error


class Type(NamedTuple):
    name: str
    # For a list of numbers, its length. A plan has 0 there, as the first value decides it.
    length: int | None = None

    @property
    def width(self) -> int:
        """How many numbers a value holds."""
        return 1 if self.length is None else self.length

    @property
    def item(self) -> "Type":
        return Type(self.name)

    @property
    def varies(self) -> bool:
        """Whether values differ in size, so that a column holds views of them."""
        return self.item in (BYTES, TERMS)

    @property
    def words(self) -> int:
        """How many 64-bit cells a row takes on a device."""
        return 2 if self.varies else self.width * (2 if self.item == INT128 else 1)

    @property
    def dtype(self) -> type:
        return np.float64 if self.item == FLOAT else np.int64

    def with_item(self, item: "Type") -> "Type":
        return Type(item.name, self.length)

    def with_width(self, width: int) -> "Type":
        return self if self.length is None else Type(self.name, width)


INT, FLOAT, BYTES = Type("int64"), Type("float64"), Type("bytes")
# The low word comes first, in two's complement.
INT128 = Type("int128")
# An exact sum, as a few floats that add up to it. For a list, each term has the list's length.
TERMS = Type("terms")
ITEMS = (INT, INT128, FLOAT, BYTES, TERMS)


def require_same(one: Type, other: Type) -> None:
    if one != other:
        short, long = sorted((one.width, other.width))
        raise Error(
            f"a job's values must all have the same length, but some have {short} numbers and some {long}"
        )
