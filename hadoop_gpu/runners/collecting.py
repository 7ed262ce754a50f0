"""A job's output as arrays."""

import binascii
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from hadoop_gpu.task.host import as_pairs
from hadoop_gpu.wsp import text, totals
from hadoop_gpu.wsp.crew import combiner_of
from hadoop_gpu.wsp.job import Job

if TYPE_CHECKING:
    from hadoop_gpu.wsp.pairs.runs import Run


def from_totals(job: Job, found: totals.Combined) -> tuple[np.ndarray, np.ndarray]:
    return found.keys, found.values() if job._is_vector else found.values().reshape(-1)


def from_runs(job: Job, runs: Iterable["Run"]) -> tuple[np.ndarray, np.ndarray]:
    """What a job's own reducer yielded is text, in the order in which it came."""
    from hadoop_gpu.wsp.pairs.output import numbers_of

    names, shares = list[bytes](), list[np.ndarray]()
    has_numbers = job._number and not job._reduce
    for run in runs:
        names += run.keys.items()
        if has_numbers:
            shares.append(numbers_of(job, run))
        else:
            has_texts = job._reduce or job._value is bytes
            shares.append(np.array(run.values.items() if has_texts else [None] * len(run), object))
    if len(widths := {share.shape[1] for share in shares if share.ndim > 1}) > 1:
        raise totals.uneven_values(*sorted(widths)[:2])
    keys = (
        np.array(list(map(int, names)), np.int64)
        if job._key is int and not job._reduce
        else np.array(names, object)
    )
    values = np.concatenate(shares) if shares else np.zeros(0, job._number if has_numbers else object)
    order = slice(None) if job._reduce or job._order == "input" else np.argsort(keys, kind="stable")
    return keys[order], values[order]


def from_parts(job: Job, parts: Iterable[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Of a Hadoop job that was run to be read back: lines of totals, or a block on each line."""
    pairs = [pair for part in parts for pair in as_pairs(part)]
    if job._is_tabular:
        combiner, keys, values = combiner_of(job), [key for key, _ in pairs], [value for _, value in pairs]
        shares = text.parse_pairs(combiner, job._is_vector, keys, values)
        return from_totals(job, totals.combine([totals.empty(combiner), *shares]))
    from hadoop_gpu.wsp.pairs.runs import decode_block

    return from_runs(job, (decode_block(binascii.a2b_base64(block)) for block, _ in pairs))
