"""Finds blocks inside deflate data (RFC 1951), and lets an inflater start and stop at any bit."""

import functools
import zlib

import numpy as np

from hadoop_gpu.storage.deflate import WINDOW_BYTES, stored
from hadoop_gpu.storage.streams import Buffer

# The text of the block that `ending` adds.
END_TEXT = bytes.fromhex("9e1c64f0b7a35d28c14e7b96035fd8a2")
_SEARCH_BYTES, _MOST_SEARCH_BYTES, _TRIAL_BYTES = 32 << 10, 1 << 20, 1 << 10
# A block that is not the last, has codes of its own, and 29 or 30 of them for distances, as long text has.
_HEADER_MASK, _HEADER = 0x1E07, 0x1C04
_FIXED_EMPTY_BLOCK = [(0b010, 3), (0, 7)]
# Each field is a value and its bits. This block has an odd number of them.
_DYNAMIC_EMPTY_BLOCK = [
    *[(0b100, 3), (0, 5), (0, 5), (14, 4)],
    *[(place in (2, 17), 3) for place in range(18)],  # The codes for "a length of 1" and "many zeros".
    *[(0, 1), (1, 1), (127, 7), (1, 1), (106, 7), (0, 1), (0, 1)],  # Byte 0, the end, and one distance.
    (1, 1),
]


def beginning(byte: int, bit: int) -> bytes:
    """Stands for a byte in which a block starts at that bit. Empty blocks take the place of the bits before."""
    value, length = _empty_blocks(bit)
    return (value | byte >> bit << length).to_bytes(length // 8 + 1, "little")


def ending(byte: int, bit: int) -> bytes:
    """Stands for such a byte and all after it. Only if a block does start there is END_TEXT the last of the text."""
    last_stored_block = (byte & (1 << bit) - 1 | 1 << bit).to_bytes((bit + 10) // 8, "little")
    return last_stored_block + stored(END_TEXT)


def first_block(data: Buffer) -> int | None:
    """Guesses the bit at which a block starts."""
    stop = min(len(data) - _TRIAL_BYTES, _MOST_SEARCH_BYTES)
    for start in range(0, stop, _SEARCH_BYTES):
        for bit in _plausible_headers(data, start, min(stop - start, _SEARCH_BYTES)):
            at = bit // 8
            # zlib is stricter about a block's codes than isal.
            trial = zlib.decompressobj(-15, bytes(WINDOW_BYTES))
            try:
                trial.decompress(beginning(data[at], bit % 8) + data[at + 1 : at + _TRIAL_BYTES])
            except zlib.error:
                continue
            return bit
    return None


def _plausible_headers(data: Buffer, start: int, count: int) -> list[int]:
    """Those whose first code, which describes the other two, is complete."""
    words = np.ascontiguousarray(np.ndarray(count, "<u4", data, start, (1,)))
    shifts, places = np.divmod(
        np.flatnonzero(words >> np.arange(8, dtype=np.uint32)[:, None] & _HEADER_MASK == _HEADER), count
    )
    bits = 8 * (start + places) + shifts
    lengths = (words[places] >> shifts + 13 & 15) + 4
    anywhere = np.ndarray(len(data) - 7, "<i8", data, 0, (1,))
    code = anywhere[bits + 17 >> 3] >> (bits + 17 & 7) & (1 << 3 * lengths) - 1
    shares = _code_shares()[code >> np.arange(0, 60, 12)[:, None] & 0xFFF].sum(axis=0)
    return sorted(bits[shares == 128].tolist())


@functools.cache
def _code_shares() -> np.ndarray:
    """For four lengths of three bits each, how many 128ths of all codes they take."""
    lengths = np.arange(1 << 12) >> np.arange(0, 12, 3)[:, None] & 7
    return np.where(lengths, 128 >> lengths, 0).sum(axis=0)


@functools.cache
def _empty_blocks(bit: int) -> tuple[int, int]:
    value, length, fields = 0, 0, _DYNAMIC_EMPTY_BLOCK * (bit % 2)
    while fields or length % 8 != bit:
        for field, width in fields or _FIXED_EMPTY_BLOCK:
            value, length = value | field << length, length + width
        fields = []
    return value, length
