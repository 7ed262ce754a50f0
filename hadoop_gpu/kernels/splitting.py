"""Device code that finds the parts of a text, one at a time."""

from hadoop_gpu.kernels.language import bytes_at, long_at, longs_at, shift_left, trailing_zeros, wrapping_add
from hadoop_gpu.kernels.text import find_byte
from hadoop_gpu.kernels.unicode import (
    SPACES,
    character_end,
    code_at,
    is_space,
    search,
    search_back,
    strip_end,
)

# Where indexing has got to: whose cells these are, the number of parts plus one once it is known, and the index and
# the place of two parts. One is the latest. The other is where the walk last began anew, which suits a sliding window.
_SERIAL, _COUNT, _LAST, _LAST_AT, _BASE, _BASE_AT, CELLS = range(7)
_EACH_BYTE = 0x0101010101010101
_LOW_SEVEN = 0x7F * _EACH_BYTE
_LF, _CR = b"\n\r"


def _may_be_spaces(word: int, is_str: int) -> int:
    """Sets the high bit of each byte up to a space, and in a `str` of each that starts a longer character."""
    low = ~(wrapping_add(word & _LOW_SEVEN, 0x5F * _EACH_BYTE) | word)
    return (low | word & shift_left(word, 1) if is_str else low) & ~_LOW_SEVEN


def _word_end(address: int, at: int, size: int, is_str: int) -> int:
    """Finds the first white space from `at` on, which is within the text. It reads whole, aligned words."""
    word = address + at & -8
    found = _may_be_spaces(long_at(word), is_str) & shift_left(-1, 8 * (address + at - word))
    while True:
        while not found and word + 8 < address + size:
            word += 8
            found = _may_be_spaces(long_at(word), is_str)
        end = word - address + (trailing_zeros(found) >> 3)
        if end >= size or is_space(address, end, is_str):
            return min(end, size)
        found &= wrapping_add(found, -1)


def next_part(
    address: int, size: int, mark: int, mark_size: int, at: int, may_cut: int, is_str: int
) -> tuple[int, int, int]:
    """For `split`: a part's start and end, and where to go on. There is none if the start is beyond `size`."""
    if mark_size == SPACES:
        while at < size and is_space(address, at, is_str):
            at = character_end(address, size, at) if is_str and bytes_at(address)[at] >= 128 else at + 1
        if at >= size:
            return size + 1, size, size
        end = _word_end(address, at, size, is_str) if may_cut else size
        return at, end, end + (end < size and bytes_at(address)[end] < 128)
    if not may_cut:
        return at, size, size + 1
    if mark_size == 1:
        end = find_byte(address, at, size, bytes_at(mark)[0] + 0)
        return at, end, end + 1
    end = search(address, at, size, mark, mark_size)
    return (at, size, size + 1) if end < 0 else (at, end, end + mark_size)


def walk_parts(
    address: int, size: int, mark: int, mark_size: int, most_cuts: int, limit: int, cells: int, serial: int,
    is_str: int, index: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Returns the index, the start and the end of that part. If there are too few, it returns their number first."""
    known, count, at, is_behind = longs_at(cells), 0, 0, False
    is_own = limit > 0 and known[_SERIAL] == serial
    if is_own and index < 0:
        if known[_COUNT]:
            return known[_COUNT] - 1, size + 1, size
    elif is_own:
        is_behind = index < known[_LAST]
        if not is_behind:
            count, at = known[_LAST], known[_LAST_AT]
        elif index >= known[_BASE]:
            count, at = known[_BASE], known[_BASE_AT]
    while count < limit:
        start, end, onward = next_part(address, size, mark, mark_size, at, count != most_cuts, is_str)
        if start > size:
            break
        if count == index:
            if is_own:
                known[_LAST], known[_LAST_AT] = count, at
            if is_behind:
                known[_BASE], known[_BASE_AT] = count, at
            return count, start, end
        count, at = count + 1, onward
    if is_own:
        known[_COUNT] = count + 1
    return count, size + 1, size


def previous_part(
    address: int, end: int, mark: int, mark_size: int, may_cut: int, is_str: int
) -> tuple[int, int, int]:
    """For `rsplit`: the start and the end of the last part before `end`, and where to go on. -1 stands for none."""
    if end < 0:
        return -1, -1, -1
    if mark_size != SPACES:
        found = search_back(address, 0, end, mark, mark_size) if may_cut else -1
        return 0 if found < 0 else found + mark_size, end, found
    start = end = strip_end(address, end, 0, SPACES, is_str)
    while start > 0 and not (may_cut and is_space(address, start - 1, is_str)):
        start -= 1
    onward = start - 1
    start = character_end(address, end, onward) if is_str and start else start
    return start if end else -1, end, onward


def next_line(address: int, size: int, keeps_ends: int, is_str: int, at: int) -> tuple[int, int, int]:
    """For `splitlines`, as `previous_part` returns them."""
    end = at
    while end < size:
        code, onward = code_at(address, end) if is_str else (bytes_at(address)[end] + 0, end + 1)
        is_rare = 0xB <= code <= 0xC or 0x1C <= code <= 0x1E or code == 0x85 or code | 1 == 0x2029
        if (code == _LF) | (code == _CR) or (is_str and is_rare):
            onward += code == _CR and onward < size and bytes_at(address)[onward] == _LF
            return at, onward if keeps_ends else end, onward
        end = onward
    return at if at < size else -1, size, size
