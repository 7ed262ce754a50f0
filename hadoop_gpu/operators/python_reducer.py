"""Runs a job's own reducer, which is ordinary Python. The device finds the groups, and lists are made in bulk."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns.batch import KEY, VALUE, Batch
from hadoop_gpu.columns.block import Block, Stored, download_column
from hadoop_gpu.columns.types import BYTES, INT
from hadoop_gpu.errors import Error
from hadoop_gpu.operators import sorting
from hadoop_gpu.operators.key_table import KeyTable

_BOUNDS, _TEXTS = "bounds", "texts"
_PAIRS_AT_A_TIME, _BYTES_AT_A_TIME = 4096, 1 << 20
# Keys, and their values. None stands for no value.
Reduced = tuple[list[bytes], list[bytes | None]]
_Group = tuple[Any, Iterator[Any]]


def grouped(batch: Batch) -> Block:
    """Takes sorted rows. The columns of the result differ in length.

    Text values are numbered, so that Python makes and hashes each distinct one only once.
    """
    heads = sorting.first_of_each_key(batch[KEY])
    bounds = Stored.of_numbers(INT, np.append(heads.to_host(), len(batch)))
    columns = {KEY: download_column(batch[KEY].take(heads)), _BOUNDS: bounds}
    if VALUE in batch.columns and batch[VALUE].type == BYTES:
        table = KeyTable(batch.device, BYTES)
        columns[VALUE] = Stored(INT, table.number(batch[VALUE], len(batch)).to_host()[:, None])
        columns[_TEXTS] = download_column(table.keys())
    elif VALUE in batch.columns:
        columns[VALUE] = download_column(batch[VALUE])
    return Block(columns)


def reduce(
    name: str, function: Callable[..., Any], blocks: Iterable[Block], seed: int | None
) -> Iterator[Reduced]:
    """Gives what the function yields, as text, for blocks that `grouped` made. A seed shuffles each key's values."""
    keys: list[bytes] = []
    texts: list[bytes | None] = []
    groups: Iterator[_Group] = itertools.chain.from_iterable(_groups(map(_as_lists, blocks)))
    if seed is not None:
        groups = ((key, _shuffled(key, values, seed)) for key, values in groups)
    most = 1
    for key, values in groups:
        results = function(key, values)  # In `starmap`, a reducer's StopIteration would pass for the end.
        for pair in [None] if results is None else results:
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise Error(f"the reducer of {name} must yield (key, value) tuples, not {pair!r:.80}")
            first, second = pair
            keys.append(first if type(first) is bytes else _as_text(first))
            if type(second) is list:  # The commonest values are handled without a call.
                for item in second:
                    if type(item) is not bytes:
                        break
                else:
                    second = b",".join(second)
            texts.append(second if type(second) is bytes or second is None else _as_text(second))
            if len(keys) == most:
                yield keys, texts
                size = sum(map(len, keys[::8])) + sum(map(len, filter(None, texts[::8])))
                most = min(2 * most, _PAIRS_AT_A_TIME, len(keys[::8]) * _BYTES_AT_A_TIME // (size + 1) + 1)
                keys, texts = [], []
    if keys:
        yield keys, texts


def as_block(reduced: Reduced) -> Block:
    return Block(
        {KEY: Stored.of_bytes(reduced[0]), VALUE: Stored.of_bytes([text or b"" for text in reduced[1]])}
    )


class _Lists(NamedTuple):
    keys: list[Any]
    bounds: list[int]
    values: list[Any]


def _as_lists(block: Block) -> _Lists:
    found = {name: column.to_numpy() for name, column in block.columns.items()}
    values = found[VALUE] if VALUE in found else np.empty(found[_BOUNDS][-1], object)
    values = found[_TEXTS].take(values) if _TEXTS in found else values
    return _Lists(found[KEY].tolist(), found[_BOUNDS].tolist(), values.tolist())


def _groups(blocks: Iterator[_Lists]) -> Iterator[Iterable[_Group]]:
    """A block's last key may go on in the next blocks, which are read only as the reducer asks for their values."""
    block, first = next(blocks, None), 0

    def to_the_end(key: Any, values: list[Any]) -> Iterator[list[Any]]:
        nonlocal block, first
        yield values
        first = 0
        while not first and (block := next(blocks, None)) and block.keys[0] == key:
            yield block.values[: block.bounds[1]]
            first = len(block.keys) > 1

    while block:
        keys, bounds, values = block
        slices = map(slice, bounds[first:-2], bounds[first + 1 : -1])
        yield zip(keys[first:-1], map(iter, map(values.__getitem__, slices)), strict=True)
        last = to_the_end(keys[-1], values[bounds[-2] :])
        yield [(keys[-1], itertools.chain.from_iterable(last))]
        deque(last, 0)


def _shuffled(key: Any, values: Iterator[Any], seed: int) -> Iterator[Any]:
    import random

    random.Random(b"%d %b" % (seed, _as_text(key))).shuffle(listed := list(values))
    return iter(listed)


def _as_text(value: Any) -> bytes:
    """Returns bytes as they are, a sequence's items joined by commas, and anything else as Python prints it."""
    if isinstance(value, bytes):
        return value
    if not isinstance(value, (str, int, float)):
        if isinstance(value, bytearray | memoryview):
            return bytes(value)
        if isinstance(value, list | tuple | np.ndarray | Iterator):
            return b",".join(map(_as_text, value.flat if isinstance(value, np.ndarray) else value))
        if type(value).__str__ is object.__str__ and type(value).__repr__ is object.__repr__:
            raise Error(f"a reducer yielded a {type(value).__name__}, which prints only as its address")
    try:
        return str(value).encode(errors="surrogateescape")
    except ValueError as error:
        raise Error(f"a reducer yielded a {type(value).__name__} that cannot be written: {error}") from None
