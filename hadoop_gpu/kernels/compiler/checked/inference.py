"""Decides whether a refused step fails the job. Types may rule its branch out, as under `if default is not None`."""

import functools
from collections import defaultdict
from typing import Any, NamedTuple

from hadoop_gpu.kernels.compiler.checked import emitter, kinds, steps
from hadoop_gpu.kernels.compiler.checked.steps import Blocks, Step
from hadoop_gpu.kernels.compiler.messages import LocatedError


class Typed(NamedTuple):
    operands: list[Any]
    result: Any
    # Why the step was refused, if it was.
    problem: str


class Inference:
    """What one function's steps had when each was last typed."""

    def __init__(self, blocks: Blocks, callees: emitter.Callees) -> None:
        self.typed: dict[Step, Typed] = {}
        self._blocks, self._callees = blocks, callees
        self._live: list[Step] | None = None

    def require_dead(self, unsettled: Step, typing: Any) -> None:
        """Unless no record can reach the step, it raises the problem that left it without a type."""
        self._live = self._live or self._live_steps(typing)
        if unsettled not in self._live:
            return
        for step in (unsettled, *self._live):
            if step in self.typed and self.typed[step].problem:
                raise LocatedError(self.typed[step].problem, step.line)
        raise LocatedError("Refused: a variable here never gets a value", unsettled.line)

    def _live_steps(self, typing: Any) -> list[Step]:
        makers = defaultdict[str, list[Step]](list)
        for step in (step for block in self._blocks.values() for step in block.steps):
            makers[step.target].append(step)

        @functools.cache
        def truth_of(name: str) -> bool | None:
            if len(makers[name]) != 1:
                return None
            (step,) = makers.pop(name)  # A loop may lead back to it.
            given = (truth_of(each) if isinstance(each, str) else None for each in step.operands)
            if not step.operation:
                return next(given)
            if step not in self.typed or kinds.kinds_of(self.typed[step].result) != (bool,):
                return None
            truths = {at: truth for at, truth in enumerate(given) if truth is not None}
            return emitter.known_truth(
                typing, step.operation, self.typed[step].operands, truths, self._callees
            )

        labels = steps.reachable(self._blocks, (0,), truth_of)
        return [step for label in sorted(labels) for step in self._blocks[label].steps]
