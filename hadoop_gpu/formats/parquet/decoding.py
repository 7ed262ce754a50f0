"""Decodes some pages as columns: it lays out the buffers, and launches the kernels."""

from collections.abc import Sequence

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.formats.parquet import checksums, headers, snappy, values
from hadoop_gpu.formats.parquet.layout import (
    BODY,
    BYTES,
    COLUMN,
    COUNT,
    DECLINED,
    DICTIONARY,
    DICTIONARY_PAGE,
    FIRST_CELL,
    FIRST_ENTRY,
    FIRST_LEVEL,
    FIRST_ROW,
    FIRST_TILE,
    FORM,
    FULL,
    INDEXED_PAGE,
    IS_EXPANDED,
    IS_OPTIONAL,
    KIND,
    LANE_BITS,
    MAY_HAVE_NULLS,
    PADDING,
    STOP,
    WORDS,
    Declined,
    dictionaries_of,
    starts_of,
)


def kernels(device_kind: str) -> list[Kernel]:
    own = [headers.walk, checksums.check, values.mark_tiles, values.decode, values.spread]
    return [*own, *snappy.kernels(device_kind), *arrays.kernels()]


def decode(
    stored: Array, pages: np.ndarray, columns: np.ndarray, types: Sequence[str], wanted: range
) -> list[Column]:
    """Takes the pages that the wanted rows need, column by column, and fills in their fields for a batch."""
    device, columns = stored.device, columns.copy()
    size, entry_count, tile_count = _lay_out(pages, columns)
    bounds = np.searchsorted(pages[:, COLUMN], np.arange(len(columns) + 1))
    rows = np.add.reduceat(pages[:, COUNT] * (pages[:, KIND] != DICTIONARY_PAGE), bounds[:-1])
    columns[:, FIRST_ROW] = pages[bounds[1:] - 1, STOP] - rows
    starts = starts_of(rows * columns[:, WORDS] + 7 & -8)
    columns[:, FIRST_CELL], columns[:, FIRST_LEVEL] = starts[:-1], -1

    listed, described = device.from_host(pages), device.from_host(columns)
    notes, expanded = (
        device.zeros(MAY_HAVE_NULLS + len(columns), np.int64),
        device.empty(size + PADDING, np.uint8),
    )
    entries, tiles = (
        device.empty(entry_count, np.int64),
        device.empty((tile_count, values.TILE_FIELDS), np.int64),
    )
    device.upload(entries, np.arange(values.BIT_ENTRIES))
    checksums.verify(stored, pages, listed, notes)
    snappy.expand(stored, pages, listed, expanded, size, notes)

    def run(round: int, cells: Array, ranks: Array) -> None:
        device.clear(tiles)
        given = (
            stored,
            expanded,
            expanded.address,
            listed,
            len(pages),
            described,
            round,
            ranks,
            cells,
            tiles,
            notes,
        )
        device.launch(values.mark_tiles, len(pages) << LANE_BITS, *given)
        device.launch(
            values.decode, tile_count << LANE_BITS, stored, expanded, listed, described, round, tiles, tile_count,
            entries, cells, notes,
        )  # fmt: skip

    def noted() -> np.ndarray:
        if (found := notes.to_host())[DECLINED]:
            raise Declined
        return found[MAY_HAVE_NULLS:]

    run(values.DICTIONARIES, entries, ranks := entries)
    if columns[:, IS_OPTIONAL].any() and (have_nulls := noted()).any():
        levels = starts_of(rows * have_nulls)
        columns[:, FIRST_LEVEL] = np.where(have_nulls, levels[:-1], -1)
        device.upload(described, columns)
        run(values.LEVELS, ranks := device.empty(int(levels[-1]), np.int64), entries)
        ranks = arrays.offsets_of(ranks)
    run(values.VALUES, cells := device.empty(int(starts[-1]), np.int64), ranks)
    noted()

    found = []
    for type, count, own in zip(types, rows.tolist(), columns.tolist(), strict=True):
        packed, kind = cells.part(own[FIRST_CELL], own[FIRST_CELL] + count * own[WORDS]), storage_of(type)
        column = Column(kind, packed.reshaped((count,)), (expanded,) * kind.varies)
        if own[FIRST_LEVEL] >= 0:
            column = _with_nulls(column, ranks.part(own[FIRST_LEVEL], own[FIRST_LEVEL] + count + 1))
        found.append(column.part(wanted.start - own[FIRST_ROW], wanted.stop - own[FIRST_ROW]))
    return found


def _lay_out(pages: np.ndarray, columns: np.ndarray) -> tuple[int, int, int]:
    """Returns how many expanded bytes, dictionaries' cells and tiles the pages need."""
    kinds, counts, own = pages[:, KIND], pages[:, COUNT], pages[:, COLUMN]
    is_dictionary = kinds == DICTIONARY_PAGE
    # Text is copied even if it is not compressed, since the mapper copies what is not in a batch's one owner.
    is_expanded = (pages[:, BODY] < 0) | (columns[own, FORM] >= BYTES) & (kinds != INDEXED_PAGE)
    bodies = starts_of(pages[:, FULL] * is_expanded)
    entries = starts_of(counts * columns[own, WORDS] * is_dictionary) + values.BIT_ENTRIES
    tiles = starts_of((counts + values.TILE - 1) // values.TILE)
    np.copyto(pages[:, BODY], bodies[:-1], where=is_expanded)
    pages[:, IS_EXPANDED], pages[:, FIRST_ENTRY], pages[:, FIRST_TILE] = is_expanded, entries[:-1], tiles[:-1]
    pages[:, DICTIONARY] = dictionaries_of(pages)
    return int(bodies[-1]), int(entries[-1]), int(tiles[-1])


def _with_nulls(packed: Column, ranks: Array) -> Column:
    device, count = packed.device, len(packed)
    column = Column.empty(device, packed.type, count, packed.owners)
    column.valid = device.empty(count, np.uint8)
    device.launch(
        values.spread, count, packed.cells, ranks, count, packed.type.words, column.cells, column.valid
    )
    return column
