"""A job's output lines as arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hadoop_gpu.wsp import totals
from hadoop_gpu.wsp.job import Job


def from_totals(job: Job, found: totals.Combined) -> tuple[np.ndarray, np.ndarray]:
    return found.keys, found.values() if job._is_vector else found.values().reshape(-1)


def from_lines(job: Job, texts: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """What a job's own reducer wrote stays text."""
    lines = [line for data in texts for line in bytes(data).splitlines()]
    pairs: list[Any] = [(line, None) for line in lines]
    if job._value is not None or job._reduce:
        pairs = [line.partition(b"\t")[::2] for line in lines]
    if job._key is int and not job._reduce:
        pairs = [(int(key), value) for key, value in pairs]
    if job._order != "input" and not job._reduce:
        pairs.sort(key=lambda pair: pair[0])
    keys = np.array([key for key, _ in pairs], np.int64 if job._key is int and not job._reduce else object)
    if job._reduce or not job._number:
        return keys, np.array([value for _, value in pairs], object)
    rows = [list(map(job._number, value.split(b","))) for _, value in pairs]
    try:
        numbers: np.ndarray = np.array(rows, job._number)
    except OverflowError:
        numbers = np.array(rows, object)
    return keys, numbers if job._is_vector else numbers.reshape(-1)
