"""A job's output as arrays."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns.batch import KEY, VALUE
from hadoop_gpu.columns.block import Block, Stored, upload_column
from hadoop_gpu.columns.types import BYTES, INT, require_same
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.kernels.datatypes import BIGINT, BOOLEAN, DOUBLE
from hadoop_gpu.plan.steps import Plan


class Collected(NamedTuple):
    keys: np.ndarray
    values: np.ndarray
    # A job of named fields has these, and no pairs.
    columns: dict[str, np.ndarray]


def collect(plan: Plan, blocks: Iterable[Block]) -> Collected:
    if plan.output is None:
        return Collected(*_pairs(plan, blocks), {})
    runs = list(blocks)
    columns = {field.name: _values([run[field.name] for run in runs], field.type) for field in plan.output}
    return Collected(np.zeros(0, object), np.zeros(0, object), columns)


def as_arrow(plan: Plan, blocks: Iterable[Block]) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow as pa

    from hadoop_gpu.columns import arrow

    if (fields := plan.output) is None:
        keys, values = _pairs(plan, blocks)
        columns = {KEY: keys} | ({VALUE: list(values)} if plan.map.value or plan.has_reducer else {})
        return pa.table(columns)
    schema = pa.schema([(name, arrow.plain_type(type)) for name, type in fields])

    def converted(run: Block) -> Any:
        return pa.record_batch(
            [arrow.stored_to_arrow(run[name], type, True) for name, type in fields], schema=schema
        )

    with ThreadPoolExecutor(usable_cores()) as pool:
        return pa.Table.from_batches(pool.map(converted, blocks), schema)


def _values(parts: list[Stored], type: str) -> np.ndarray:
    """Numbers that have no nulls among them are NumPy's, and all else is Python's objects."""
    if type in (BIGINT, DOUBLE, BOOLEAN):
        kind = {BIGINT: np.int64, DOUBLE: np.float64, BOOLEAN: np.bool_}[type]
        plain = [
            part._replace(valid=None) if part.valid is None or part.valid[:].all() else part for part in parts
        ]
        whole = np.concatenate([np.zeros(0, kind), *(part.to_numpy() for part in plain)])
        if type != BOOLEAN or whole.dtype != object:
            return whole.astype(kind) if type == BOOLEAN else whole
    from hadoop_gpu.columns.arrow import to_python

    values = [value for part in parts for value in to_python(upload_column(CpuDevice(), [part]), type)]
    return np.fromiter(values, object, len(values))


def _pairs(plan: Plan, blocks: Iterable[Block]) -> tuple[np.ndarray, np.ndarray]:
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
