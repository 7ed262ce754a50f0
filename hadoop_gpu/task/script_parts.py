"""The output of a job that is made of Streaming scripts, in a task or in a local run."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hadoop_gpu.columns.block import Block
from hadoop_gpu.operators.partitioning import Partitioner
from hadoop_gpu.scripts import reducing
from hadoop_gpu.wsp.results import Results


def script_parts(
    results: Results, partitioner: Partitioner, configuration: Mapping[str, str], first: int = 0
) -> list[Iterator[Any]]:
    """Returns the lines of each part, numbered from the first. Several threads may each take a part at once."""
    plan = results.job.plan
    assert plan.script
    script = plan.script
    if plan.order == "input":
        return [(lines for _, lines in results.tables(functools.partial(reducing.of_map_task, script)))]
    found = results.tables(functools.partial(reducing.counted_lines, script), partitioner)
    shares: list[Iterable[Block]] = [(block for _, block in found)]
    if partitioner.reducers > 1:
        # The merge gives a little of every part at a time, and must not wait for the slowest reducer.
        kept: list[list[Block]] = [[] for _ in range(partitioner.reducers)]
        for number, block in found:
            kept[number].append(results.store.keep(block))
        shares = [*kept]
    return [
        reducing.part(script, _noting(blocks, results), results.device, configuration, number)
        for number, blocks in enumerate(shares, first)
    ]


def _noting(blocks: Iterable[Block], results: Results) -> Iterator[Block]:
    for block in blocks:
        results.on_progress(0)
        yield block
