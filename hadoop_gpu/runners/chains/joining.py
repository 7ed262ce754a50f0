"""Chooses how a join runs: with one side broadcast if it fits, and otherwise with both through the shuffle."""

from collections.abc import Callable
from dataclasses import replace

from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.datatypes import Field, Fields
from hadoop_gpu.kernels.language import TableShape
from hadoop_gpu.plan.joins import LEFT, RIGHT, Join
from hadoop_gpu.runners.chains.nodes import Joined, Node
from hadoop_gpu.runners.chains.running import Stages, shares_a_job
from hadoop_gpu.runners.chains.stage import Stage

# A side's size is a guess, and its jobs may leave rows out. So one that seems this many times too large is still tried.
_HOPE = 4


def join(
    stages: Stages, plan: Join, node: Joined, needs: Fields, build: Callable[[Node, Fields], Stage]
) -> Stage:
    # A batch must have a column.
    output = needs or tuple(Field(*each) for each in plan.keys[LEFT][:1])
    taken = [plan.needs_of(side, output) for side in (LEFT, RIGHT)]
    sides = [build(node.parent, taken[LEFT]), build(node.other, taken[RIGHT])]
    words = f"{node.how} join by {', '.join(each.label for each in plan.keys[LEFT])}"
    # The steps that follow run where the side that is not broadcast does, and with its settings.
    can_swap = node.how == "inner" and sides[LEFT].source.runs_like(sides[RIGHT].source)
    limit = stages.broadcast_bytes(sides[LEFT])
    for side in sorted([RIGHT, *[LEFT] * can_swap], key=lambda side: sides[side].weight(taken[side])):
        if sides[side].shuffled and limit:
            sides[side] = stages.stored(sides[side], taken[side])
        if not limit or sides[side].weight(taken[side]) > _HOPE * limit:
            continue
        small, large = (
            sides[side].then(plan.keyed(side, output)),
            sides[1 - side].then(plan.keyed(1 - side, output)),
        )
        if table := stages.held(small, TableShape(small.fields, plan.key_names), limit, "for a join"):
            line = f"{words} with the rows of stage {len(stages.descriptions)}, which are broadcast"
            return replace(large, rows=max(large.rows, small.rows)).then(
                plan.broadcasting(table, side, output), line
            )
    if sides[LEFT].source.host != sides[RIGHT].source.host:
        raise Error(
            f"the right side of the join is too large to broadcast, so it too must be a Dataset with "
            f"on={sides[LEFT].source.host!r}"
        )
    left, right = (
        stages.stored(each, own) if each.shuffled else each for each, own in zip(sides, taken, strict=True)
    )
    if not shares_a_job(left, right):
        right = stages.stored(right, taken[RIGHT])
    of_left, of_right, joining = plan.shuffled(output)
    both = replace(left, second=right.shuffling(of_right), rows=max(left.rows, right.rows))
    lines = (f"and beside that, {right.lines[0]}", *(f"  {line}" for line in right.lines[1:]))
    return both.shuffling(of_left, *lines).then(joining, f"{words}, through the shuffle")
