"""The kernels that turn pages' bodies into cells.

They run in rounds: for the dictionaries, for the definition levels of columns that have nulls, and for the values.
In each, `mark_tiles` walks what can only be read in order, checks its bounds, and notes where each tile of values
starts. `decode` then gives each tile to a warp. Levels and dictionary indices are runs, either of one repeated
number or of bit-packed ones.
"""

from typing import Any

from hadoop_gpu.formats.parquet.headers import ODD_LEVELS
from hadoop_gpu.formats.parquet.layout import (
    BIT,
    BODY,
    BOOLEAN_RUNS,
    BYTES,
    COLUMN,
    COLUMN_FIELDS,
    COUNT,
    DECLINED,
    DICTIONARY,
    DICTIONARY_PAGE,
    FACTOR,
    FIRST,
    FIRST_CELL,
    FIRST_ENTRY,
    FIRST_LEVEL,
    FIRST_ROW,
    FIRST_TILE,
    FORM,
    FULL,
    HIGHEST,
    INDEXED_PAGE,
    IS_EXPANDED,
    IS_OPTIONAL,
    IS_WIDE,
    KIND,
    LEVEL_BYTES,
    LOWEST,
    MAY_HAVE_NULLS,
    PAGE_FIELDS,
    PLAIN_PAGE,
    TEXT,
    WIDTH,
    WORDS,
    bits_at,
    first_walk,
    lane_count,
    own_lane,
    own_warp,
    warp_count,
)
from hadoop_gpu.formats.parquet.plain import value_at
from hadoop_gpu.kernels.language import Bytes, Int64s, first_thread, if_parallel, thread_count, trailing_zeros
from hadoop_gpu.kernels.text import is_utf8

DICTIONARIES, LEVELS, VALUES = range(3)
# The dictionaries' cells start with 0 and 1, which serve as the dictionary of levels and of booleans.
BIT_ENTRIES = 2
TILE = 1024
# A tile: one more than its page's number, or 0 if this round passes it over. Then where its values or its first run
# start, how many values come before that run, their bits or -1 if they are plain, the page's number of values, and
# the first of its cells.
_PAGE, _AT, _BEFORE, _BITS, _COUNT, _CELL, TILE_FIELDS = range(7)
_READ_AHEAD, _SECTOR = 1024, 32
_LOW_HALF, _HIGH_BITS = 0xFFFFFFFF, 0x8080808080


def _run_at(words: Any, at: int, bits: int) -> tuple[int, int, int, int]:
    """Returns its count, which is 0 if it is damaged, its first number's byte, the bits to the next, and its end."""
    word = bits_at(words, 8 * at)
    header, size = word & 127, 1
    if word & 128:
        size = (trailing_zeros(~word & _HIGH_BITS) >> 3) + 1
        for index in range(1, 5):
            header |= (word >> 8 * index & 127) << 7 * index if index < size else 0
        header = 0 if size > 5 or header >> 28 else header
    at += size
    if header & 1:
        return header >> 1 << 3, at, bits, at + (header >> 1) * bits
    return header >> 1, at, 0, at + (bits + 7 >> 3)


def _after_length(words: Any, at: int) -> int:
    """Returns the end of what starts with its length in four bytes."""
    return at + 4 + (bits_at(words, 8 * at) & _LOW_HALF)


def _mark_text(words: Any, base: int, at: int, end: int, count: int, cells: Any, cell: int) -> bool:
    touched = at
    for index in range(count):
        if if_parallel(at) > touched:
            # Each length would wait for memory, so the next bytes are asked for all at once. The store keeps the loads.
            touched, mixed = at + _READ_AHEAD, 0
            for step in range(0, _READ_AHEAD, _SECTOR):
                mixed ^= words[min(at + step, end) >> 3]
            cells[cell + 2 * index] = mixed
        following = _after_length(words, at)
        if following > end:
            return False
        cells[cell + 2 * index], cells[cell + 2 * index + 1] = base + at + 4, following - at - 4
        at = following
    return True


def _mark(
    words: Any, at: int, end: int, count: int, bits: int, page: int, cell: int, tiles: Any, tile: int
) -> bool:
    """Returns whether there are runs for so many values before `end`. Plain values are like one long run."""
    done, marked = 0, 0
    while done < count:
        size, start, step, following = (count, at, 1, at) if bits < 0 else _run_at(words, at, bits)
        if size == 0 or following > end:
            return False
        if step == 0 and (bits_at(words, 8 * start) & (1 << 8 * (following - start)) - 1) >> bits:
            return False
        while marked < min(done + size, count):
            tiles[tile + _PAGE], tiles[tile + _AT], tiles[tile + _BEFORE] = page + 1, at, done
            tiles[tile + _BITS], tiles[tile + _COUNT], tiles[tile + _CELL] = bits, count, cell
            tile, marked = tile + TILE_FIELDS, marked + TILE
        at, done = following, done + size
    return True


def _mark_page(
    words: Any, base: int, pages: Any, number: int, columns: Any, round: int, ranks: Any, cells: Any, tiles: Any,
    notes: Any,
) -> bool:  # fmt: skip
    page = number * PAGE_FIELDS
    column, kind, count = pages[page + COLUMN] * COLUMN_FIELDS, pages[page + KIND], pages[page + COUNT]
    form, first_level = columns[column + FORM], columns[column + FIRST_LEVEL]
    levels = at = pages[page + BODY]
    end, row, bits = at + pages[page + FULL], pages[page + FIRST] - columns[column + FIRST_ROW], -1
    has_levels = kind != DICTIONARY_PAGE and columns[column + IS_OPTIONAL] != 0
    if pages[page + LEVEL_BYTES] >= 0:
        at += pages[page + LEVEL_BYTES]
    elif has_levels:
        levels, at = at + 4, _after_length(words, at)
        if at > end or pages[page + LEVEL_BYTES] == ODD_LEVELS:
            return False
    if kind == DICTIONARY_PAGE:
        if round != DICTIONARIES or form == BIT:
            return bool(form != BIT)
        cell = pages[page + FIRST_ENTRY]
    elif round == DICTIONARIES:
        size, start, step, following = _run_at(words, levels, 1)
        if has_levels and (size < count or step or following > at or bits_at(words, 8 * start) & 255 != 1):
            notes[MAY_HAVE_NULLS + pages[page + COLUMN]] = 1
        return True
    elif round == LEVELS:
        if first_level < 0:
            return True
        at, end, bits, cell = levels, at, 1, first_level + row
    else:
        if first_level >= 0:
            before = ranks[first_level + row]
            count, row = ranks[first_level + row + count] - before, before - ranks[first_level]
        cell = columns[column + FIRST_CELL] + row * columns[column + WORDS]
        if kind == BOOLEAN_RUNS:
            if form != BIT or _after_length(words, at) > end:
                return False
            at, end, bits = at + 4, _after_length(words, at), 1
        elif kind != PLAIN_PAGE:
            at, bits = at + 1, bits_at(words, 8 * at) & 255 if at < end else 0
            if bits > 32:
                return False
    if bits < 0 and form >= BYTES:
        if not _mark_text(words, base, at, end, count, cells, cell):
            return False
    elif bits < 0 and at + (count + 7 >> 3 if form == BIT else count * columns[column + WIDTH]) > end:
        return False
    return _mark(words, at, end, count, bits, number, cell, tiles, pages[page + FIRST_TILE] * TILE_FIELDS)


def mark_tiles(
    stored: Int64s, expanded: Int64s, base: int, pages: Int64s, count: int, columns: Int64s, round: int, ranks: Int64s,
    cells: Int64s, tiles: Int64s, notes: Int64s,
) -> None:  # fmt: skip
    """`base` is the address of `expanded`, in which all text lies. `ranks` counts the values before each level."""
    for number in range(count if notes[DECLINED] else first_walk(count), count, warp_count()):
        words = expanded if pages[number * PAGE_FIELDS + IS_EXPANDED] else stored
        if not _mark_page(words, base, pages, number, columns, round, ranks, cells, tiles, notes):
            notes[DECLINED] = 1


def _decode_plain(
    words: Any, at: int, first: int, stop: int, columns: Any, column: int, cells: Any, cell: int
) -> bool:
    form, width, size = columns[column + FORM], columns[column + WIDTH], columns[column + WORDS]
    lowest, highest, factor = columns[column + LOWEST], columns[column + HIGHEST], columns[column + FACTOR]
    index, is_wide = first + own_lane(), columns[column + IS_WIDE]
    while index < stop and form == TEXT:
        if not is_utf8(cells[cell + 2 * index], cells[cell + 2 * index + 1]):
            return False
        index += lane_count()
    while index < stop and form < BYTES:
        low, high = value_at(words, at, index, form, width)
        if not is_wide and (high != low >> 63 or low < lowest or low > highest):
            return False
        cells[cell + size * index + size - 1] = high
        cells[cell + size * index] = low * factor
        index += lane_count()
    return True


def _decode_runs(
    words: Any, at: int, done: int, bits: int, first: int, stop: int, entries: Any, entry: int, known: int, size: int,
    cells: Any, cell: int,
) -> bool:  # fmt: skip
    """The dictionary has `known` values from cell `entry` on, each of `size` cells."""
    index, mask = first + own_lane(), (1 << bits) - 1
    while done < stop:
        count, start, step, at = _run_at(words, at, bits)
        origin, done = 8 * start - done * step, min(done + count, stop)
        while index < done:
            number = bits_at(words, origin + index * step) & mask
            if number >= known:
                return False
            if size == 1:
                cells[cell + index] = entries[entry + number]
            else:
                low, high = entries[entry + 2 * number], entries[entry + 2 * number + 1]
                cells[cell + 2 * index], cells[cell + 2 * index + 1] = low, high
            index += lane_count()
    return True


def decode(
    stored: Int64s, expanded: Int64s, pages: Int64s, columns: Int64s, round: int, tiles: Int64s, count: int,
    entries: Int64s, cells: Int64s, notes: Int64s,
) -> None:  # fmt: skip
    for number in range(count if notes[DECLINED] else own_warp(), count, warp_count()):
        tile = number * TILE_FIELDS
        if not tiles[tile + _PAGE]:
            continue
        page, at, cell = (tiles[tile + _PAGE] - 1) * PAGE_FIELDS, tiles[tile + _AT], tiles[tile + _CELL]
        words, column = (
            expanded if pages[page + IS_EXPANDED] else stored,
            pages[page + COLUMN] * COLUMN_FIELDS,
        )
        first = (number - pages[page + FIRST_TILE]) * TILE
        stop, bits = min(first + TILE, tiles[tile + _COUNT]), tiles[tile + _BITS]
        entry, known, size = 0, BIT_ENTRIES, 1
        if round == VALUES and pages[page + KIND] == INDEXED_PAGE:
            dictionary = pages[page + DICTIONARY] * PAGE_FIELDS
            entry, known, size = (
                pages[dictionary + FIRST_ENTRY],
                pages[dictionary + COUNT],
                columns[column + WORDS],
            )
        if bits < 0:
            is_sound = _decode_plain(words, at, first, stop, columns, column, cells, cell)
        else:
            before = tiles[tile + _BEFORE]
            is_sound = _decode_runs(
                words, at, before, bits, first, stop, entries, entry, known, size, cells, cell
            )
        if not is_sound:
            notes[DECLINED] = 1


def spread(packed: Int64s, ranks: Int64s, count: int, words: int, cells: Int64s, valid: Bytes) -> None:
    """Moves each value to its row. The cells of a null are zeros."""
    for row in range(first_thread(), count, thread_count()):
        source, is_valid = (ranks[row] - ranks[0]) * words, ranks[row + 1] > ranks[row]
        valid[row] = is_valid
        cells[row * words + words - 1] = packed[source + words - 1] if is_valid else 0
        cells[row * words] = packed[source] if is_valid else 0
