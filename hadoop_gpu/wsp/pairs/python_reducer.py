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

_LINES_AT_A_TIME = 4096


def reduce_in_python(
    job: Job, pairs: Iterable[tuple[bytes, Any]], partitioner: Partitioner, shuffle_seed: int | None
) -> Iterator[tuple[int, bytes]]:
    """The pairs are sorted. The reducer reads each key's values as it goes."""
    assert job._reduce
    waiting: dict[int, list[bytes]] = {}
    for key, group in itertools.groupby(pairs, operator.itemgetter(0)):
        values: Iterator[Any] = map(operator.itemgetter(1), group)
        if shuffle_seed is not None:
            listed = list(values)
            random.Random(b"%d %b" % (shuffle_seed, key)).shuffle(listed)
            values = iter(listed)
        number = partitioner.of(key)
        if job._key is int and not re.fullmatch(rb"0|-?[1-9][0-9]*", key):
            raise Error(f"the reducer needs integer keys in plain decimal, but got {key[:200]!r}")
        results = job._reduce(int(key) if job._key is int else key, values)
        for pair in [None] if results is None else results:
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise Error(f"the reducer of {job._name} must yield (key, value) tuples, not {pair!r:.80}")
            waiting.setdefault(number, []).append(_format_line(*pair))
            if len(waiting[number]) == _LINES_AT_A_TIME:
                yield number, b"".join(waiting.pop(number))
    for number, rest in waiting.items():
        yield number, b"".join(rest)


def _format_line(key: Any, value: Any) -> bytes:
    texts = [_as_text(key)] if value is None else [_as_text(key), _as_text(value)]
    for role, text in zip(("key", "value"), texts, strict=False):
        if b"\n" in text or b"\r" in text or (role == "key" and value is not None and b"\t" in text):
            raise lines.separator_error(role, text, for_shuffle=False)
    return b"\t".join(texts) + b"\n"


def _as_text(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, list | tuple | np.ndarray):
        return b",".join(map(_as_text, value))
    return str(value).encode(errors="surrogateescape")
