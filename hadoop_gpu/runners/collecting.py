"""A job's output as arrays."""

from collections.abc import Iterable

import numpy as np

from hadoop_gpu.columns.batch import KEY, VALUE
from hadoop_gpu.columns.block import Block
from hadoop_gpu.columns.types import BYTES, INT, require_same
from hadoop_gpu.plan.steps import Plan


def as_arrays(plan: Plan, blocks: Iterable[Block]) -> tuple[np.ndarray, np.ndarray]:
    """Returns keys and values, with integer keys in their numeric order. What a reducer yielded keeps its order."""
    key, value = (BYTES, BYTES) if plan.has_reducer else (plan.map.key, plan.map.value or BYTES)
    keys, values, type = [np.zeros(0, np.int64 if key == INT else object)], list[np.ndarray](), None
    for block in blocks:
        keys.append(block[KEY].to_numpy())
        if VALUE in block.columns:
            require_same(type := type or block[VALUE].type, block[VALUE].type)
        values.append(block[VALUE].to_numpy() if VALUE in block.columns else np.empty(len(block), object))
    shape = (0, 0) if plan.shuffles_totals and value.length is not None else 0
    values = values or [np.zeros(shape, object if value == BYTES else value.dtype)]
    found = np.concatenate(keys), np.concatenate(values)
    if plan.has_reducer or plan.order == "input":
        return found
    order = np.argsort(found[0], kind="stable")
    return found[0][order], found[1][order]
