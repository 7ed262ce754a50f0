"""Pairs as `key TAB value` lines, in Hadoop's order and partitions. A vector's numbers are joined by commas."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.wsp import totals
from hadoop_gpu.wsp.totals import Combined, Combiner, Totals

Pair = tuple[bytes, bytes]
_NUMBERS_AT_A_TIME = 1 << 12


def partial_pairs(result: Combined) -> Iterator[Pair]:
    """For a reducer, which gets the exact total by combining them."""
    for keys, values in result.exact_terms():
        yield from _format(keys, values)


def final_pairs(result: Combined) -> Iterator[Pair]:
    """One for each key, in the order of the keys' text."""
    if len(result.keys):
        order = np.argsort(result.keys.astype("S"))
        yield from _format(result.keys[order], result.values()[order])


def partition(key: bytes, reducers: int) -> int:
    """Hadoop's HashPartitioner."""
    code = 1
    for byte in key:
        code = (31 * code + (byte - 256 if byte > 127 else byte)) & 0xFFFFFFFF
    return (code & 0x7FFFFFFF) % reducers


def parse_pairs(
    combiner: Combiner, is_vector: bool, keys: Sequence[bytes], values: Sequence[bytes]
) -> list[Totals]:
    if not keys:
        return []
    try:
        return _parse(combiner, is_vector, keys, values)
    except (ValueError, OverflowError):
        pass
    for key, value in zip(keys, values, strict=True):
        try:
            _parse(combiner, is_vector, [key], [value])
        except (ValueError, OverflowError):
            wanted = number_name(*combiner) + "s joined by commas" * is_vector
            line = (key + b"\t" + value)[:200].decode(errors="replace")
            raise Error(f"the reducer needs an integer, a TAB and {wanted}, but got {line!r}") from None
    raise totals.uneven_values(*sorted({value.count(b",") + 1 for value in values})[:2])


def parse_numbers(operation: object, number: type, width: int, texts: Sequence[bytes]) -> np.ndarray:
    """A row for each text. Raises ValueError or OverflowError for what the job's combiner cannot take.

    Only a sum's integers may be past 64 bits, and they then come as Python's own.
    """
    joined = b",".join(texts)
    if b"_" in joined or any(text.count(b",") != width - 1 for text in texts):
        raise ValueError
    numbers = list(map(number, joined.split(b",")))
    try:
        table = np.array(numbers, np.float64 if number is float else np.int64)
    except OverflowError:
        if operation != "sum":
            raise
        table = np.array(numbers, object)
    if number is float and totals.refused_floats(operation, table).any():
        raise ValueError
    return table.reshape(len(texts), width)


def number_name(operation: object, number: type) -> str:
    return "float" if number is float and operation != "sum" else f"finite {number.__name__}"


def spell_numbers(rows: np.ndarray) -> Iterator[bytes]:
    """As Python prints them."""
    form, step = b",".join([b"%r"] * rows.shape[1]), _NUMBERS_AT_A_TIME // max(rows.shape[1], 1) + 1
    parts = (rows[start : start + step].tolist() for start in range(0, len(rows), step))
    return map(form.__mod__, map(tuple, itertools.chain.from_iterable(parts)))


def _parse(
    combiner: Combiner, is_vector: bool, keys: Sequence[bytes], values: Sequence[bytes]
) -> list[Totals]:
    table = parse_numbers(*combiner, values[0].count(b",") + 1 if is_vector else 1, values)
    return totals.parts_of(combiner, np.array(list(map(int, keys)), np.int64), table)


def _format(keys: np.ndarray, values: np.ndarray) -> Iterator[Pair]:
    parts = (
        keys[start : start + _NUMBERS_AT_A_TIME].tolist() for start in range(0, len(keys), _NUMBERS_AT_A_TIME)
    )
    return zip(map(b"%d".__mod__, itertools.chain.from_iterable(parts)), spell_numbers(values), strict=True)
