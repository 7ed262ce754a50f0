"""Sorts a split's row groups into pieces, by what the footer says of their column chunks."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.formats.parquet import on_host, windows
from hadoop_gpu.formats.parquet.conversions import conversion
from hadoop_gpu.formats.parquet.layout import (
    CHUNK_AT,
    CHUNK_CODEC,
    CHUNK_COLUMN,
    CHUNK_FIELDS,
    CHUNK_ROWS,
    CHUNK_SIZE,
    OTHER_CODEC,
    SNAPPY,
    UNCOMPRESSED,
)
from hadoop_gpu.formats.parquet.stored import SHORT_GAP, Groups, whole_piece
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.formats.tables.arrow_files import ParquetFile
from hadoop_gpu.formats.typed.decoded import Wanted, later
from hadoop_gpu.formats.typed.description import ColumnSpec

_CODECS = dict.fromkeys(on_host.INFLATERS, OTHER_CODEC) | {"UNCOMPRESSED": UNCOMPRESSED, "SNAPPY": SNAPPY}
_ENCODINGS = frozenset(("PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"))
# In multiples of a piece's size: what it may weigh while it is decoded, and the most that is read of one row group.
# pyarrow takes a larger one page by page.
_WEIGHT_PER_SIZE, _GROUP_PER_SIZE = 4, 32
# With these, every place in a piece has 31 bits.
_MOST_WEIGHT, _MOST_STORED_BYTES = 4 << 30, 1 << 30
# A host thread takes less at a time, so that all of them get some.
_MOST_HOST_WEIGHT = 256 << 20


class _Candidate(NamedTuple):
    """A column whose type the kernels can decode."""

    spec: ColumnSpec
    leaf: int
    conversion: list[int]


class _Group(NamedTuple):
    number: int
    # For each candidate, its codec, or "" if pyarrow must decode it.
    codecs: tuple[str, ...]
    # For each one that has a codec, where its chunk starts, and its size.
    spans: list[int]
    weight: int


def pieces_of(wanted: Wanted, numbers: Sequence[int]) -> Iterator[Piece]:
    file, candidates, limit = (
        wanted.file,
        _candidates(wanted),
        min(_WEIGHT_PER_SIZE * wanted.size, _MOST_WEIGHT),
    )
    assert isinstance(file, ParquetFile)
    run, weight = list[_Group](), 0
    for group in _described(file, wanted, candidates, numbers):
        is_direct = _is_direct(wanted, group.codecs)
        if run and (
            (group.number, group.codecs) != (run[-1].number + 1, run[-1].codecs)
            or weight + group.weight > (limit if is_direct else min(limit, _MOST_HOST_WEIGHT))
        ):
            yield from _pieces(wanted, candidates, run, limit)
            run, weight = [], 0
        run.append(group)
        weight += group.weight
    yield from _pieces(wanted, candidates, run, limit) if run else ()


def _candidates(wanted: Wanted) -> list[_Candidate]:
    assert isinstance(wanted.file, ParquetFile)
    schema, kinds = wanted.file.metadata.schema, {field.name: field.type for field in wanted.file.schema}
    leaves = {
        each.name: (at, each)
        for at, each in enumerate(map(schema.column, range(len(schema))))
        if each.name == each.path
    }
    found = (
        _Candidate(spec, leaves[name][0], conversion(leaves[name][1], kinds[name], spec) or [])
        for spec, name in wanted.names.items()
        if name in leaves and name in kinds
    )
    return [each for each in found if each.conversion]


def _described(
    file: ParquetFile, wanted: Wanted, candidates: list[_Candidate], numbers: Sequence[int]
) -> Iterator[_Group]:
    most = min(_GROUP_PER_SIZE * wanted.size, _MOST_STORED_BYTES)
    leaves, row_weight = (
        [each.leaf for each in candidates],
        windows.OTHER_WEIGHT * (len(wanted.table.columns) - len(candidates)),
    )
    row_weight += (
        int(windows.cell_weights(np.array([each.conversion for each in candidates])).sum()) if leaves else 0
    )
    with file.reporting():
        for number in numbers:
            rows, codecs, spans, stored, full = file.counts[number], list[str](), list[int](), 0, 0
            chunk: Any
            for chunk in map(file.metadata.row_group(number).column, leaves):
                start, size, codec = chunk.data_page_offset, chunk.total_compressed_size, chunk.compression
                if 0 < (dictionary := chunk.dictionary_page_offset or 0) < start:
                    start = dictionary
                if (
                    codec in _CODECS
                    and 0 < start < start + size <= file.size
                    and 0 < rows == chunk.num_values < 2**31
                    and _ENCODINGS.issuperset(chunk.encodings)
                ):
                    spans += start, size
                    stored, full = stored + size, full + max(chunk.total_uncompressed_size, size)
                else:
                    codec = ""
                codecs.append(codec)
            weight = windows.PAGE_WEIGHT * full + rows * row_weight + SHORT_GAP * len(leaves)
            yield _Group(number, tuple(codecs) if stored <= most else (), spans, weight)


def _is_direct(wanted: Wanted, codecs: tuple[str, ...]) -> bool:
    return len(codecs) == len(wanted.names) and _are_for_kernels(codecs)


@functools.lru_cache(maxsize=64)
def _are_for_kernels(codecs: tuple[str, ...]) -> bool:
    return all(_CODECS.get(codec, OTHER_CODEC) != OTHER_CODEC for codec in codecs)


def _pieces(wanted: Wanted, candidates: list[_Candidate], run: list[_Group], limit: int) -> Iterator[Piece]:
    numbers, codecs = range(run[0].number, run[-1].number + 1), tuple(filter(None, run[0].codecs))
    if not codecs:
        yield from (later(wanted.file, wanted.pieces([number])) for number in numbers)
        return
    chosen = list(itertools.compress(candidates, run[0].codecs))
    chunks = np.zeros((len(chosen), len(run), CHUNK_FIELDS), np.int64)
    spans = np.array([group.spans for group in run]).reshape(len(run), -1, 2)
    chunks[:, :, CHUNK_AT], chunks[:, :, CHUNK_SIZE] = spans.T
    chunks[:, :, CHUNK_ROWS] = wanted.file.counts[numbers.start : numbers.stop]
    chunks[:, :, CHUNK_COLUMN] = np.arange(len(chosen))[:, None]
    chunks[:, :, CHUNK_CODEC] = [[_CODECS[codec]] for codec in codecs]
    columns = np.array([each.conversion for each in chosen], np.int64)
    groups = Groups(wanted, numbers, tuple(each.spec for each in chosen), columns, codecs, chunks)
    if _is_direct(wanted, run[0].codecs) and run[0].weight <= limit:
        yield whole_piece(groups)
    else:
        yield later(wanted.file, on_host.pieces_of(groups, limit), int(spans[:, :, 1].sum()))
