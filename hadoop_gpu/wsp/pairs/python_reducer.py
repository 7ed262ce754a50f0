"""Runs a job's own reducer, which is ordinary Python, and spells what it yields."""

import itertools
import operator
import random
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pairs import lines
from hadoop_gpu.wsp.pairs.partitioning import Partitioner
from hadoop_gpu.wsp.pairs.runs import Packed, Run

_PAIRS_AT_A_TIME = 4096


def reduced_lines(
    job: Job, pairs: Iterable[tuple[bytes, Any]], partitioner: Partitioner, shuffle_seed: int | None
) -> Iterator[tuple[int, bytes]]:
    """Each share of lines after its reducer's number."""
    waiting: dict[int, list[bytes]] = {}
    for key, results in _reduce(job, pairs, shuffle_seed):
        number = partitioner.of(key)
        for pair in results:
            waiting.setdefault(number, []).append(_format_line(*pair))
            if len(waiting[number]) == _PAIRS_AT_A_TIME:
                yield number, b"".join(waiting.pop(number))
    for number, rest in waiting.items():
        yield number, b"".join(rest)


def reduced_runs(job: Job, pairs: Iterable[tuple[bytes, Any]], shuffle_seed: int | None) -> Iterator[Run]:
    """The same keys and values, which may hold any bytes here. A value of None is empty."""
    texts = (pair for _, results in _reduce(job, pairs, shuffle_seed) for pair in results)
    while some := list(itertools.islice(texts, _PAIRS_AT_A_TIME)):
        yield Run(Packed.of([key for key, _ in some]), Packed.of([value or b"" for _, value in some]))


def _reduce(
    job: Job, pairs: Iterable[tuple[bytes, Any]], shuffle_seed: int | None
) -> Iterator[tuple[bytes, Iterator[tuple[bytes, bytes | None]]]]:
    """Each key with what the reducer yields for it. The pairs are sorted, and it reads the values as it goes."""
    assert job._reduce

    def spell(pair: Any) -> tuple[bytes, bytes | None]:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise Error(f"the reducer of {job._name} must yield (key, value) tuples, not {pair!r:.80}")
        return _as_text(pair[0]), None if pair[1] is None else _as_text(pair[1])

    for key, group in itertools.groupby(pairs, operator.itemgetter(0)):
        values: Iterator[Any] = map(operator.itemgetter(1), group)
        if shuffle_seed is not None:
            listed = list(values)
            random.Random(b"%d %b" % (shuffle_seed, key)).shuffle(listed)
            values = iter(listed)
        if job._key is int and not re.fullmatch(rb"0|-?[1-9][0-9]*", key):
            raise Error(f"the reducer needs integer keys in plain decimal, but got {key[:200]!r}")
        results = job._reduce(int(key) if job._key is int else key, values)
        yield key, map(spell, [None] if results is None else results)


def _format_line(key: bytes, value: bytes | None) -> bytes:
    texts = [key] if value is None else [key, value]
    for role, text in zip(("key", "value"), texts, strict=False):
        if b"\n" in text or b"\r" in text or (role == "key" and value is not None and b"\t" in text):
            raise lines.separator_error(role, text, for_shuffle=False)
    return b"\t".join(texts) + b"\n"


def _as_text(value: Any) -> bytes:
    """Bytes as they are, a sequence's items joined by commas, and anything else as Python prints it."""
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str | int | float):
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
