"""Job code as blocks of steps, and what a backward walk over them tells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple


class Constant(NamedTuple):
    value: Any
    # What the job calls it, for messages.
    name: str = ""


# A string names a variable.
Operand = str | Constant


class Line(NamedTuple):
    code: CodeType
    number: int


@dataclass(eq=False)
class Step:
    """Gives the target the operation's result. Without an operation it copies its one operand."""

    target: str
    operation: Callable[..., Any] | None
    operands: list[Operand]
    # None in the toolkit's own code.
    line: Line | None
    # The operands of which it reads only the low 64 bits: always, or if its own result is masked.
    masks: tuple[int, ...] = ()
    passes_mask: tuple[int, ...] = ()
    is_masked: bool = False
    # Whether the operation is a primitive, which Numba calls itself.
    is_primitive: bool = False
    raised: str = ""
    # Whether it can neither fail nor change anything, and whether its faults go to an `except` block.
    is_pure: bool = False
    is_guarded: bool = False
    # Whether its result, if that is a list, is a new one. And how it changes its first operand, if that is a list.
    makes_list: bool = False
    changes: str = ""


@dataclass
class Block:
    """It jumps to its one successor, or picks one of two by the condition. With none, it returns or has raised."""

    label: int
    steps: list[Step] = field(default_factory=list)
    successors: tuple[int, ...] = ()
    condition: str = ""
    returns: str = ""


Blocks = dict[int, Block]


def reachable(
    blocks: Blocks, starts: tuple[int, ...], truth_of: Callable[[str], bool | None] = lambda name: None
) -> set[int]:
    """`truth_of` gives a condition's value, if that is known."""
    found, waiting = set(), list(starts)
    while waiting:
        if (label := waiting.pop()) not in found:
            found.add(label)
            block = blocks[label]
            truth = truth_of(block.condition) if block.condition else None
            waiting += block.successors if truth is None else [block.successors[not truth]]
    return found


def predecessors(blocks: Blocks) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {label: [] for label in blocks}
    for label, block in blocks.items():
        for other in block.successors:
            found[other].append(label)
    return found


def needed_after(
    blocks: Blocks, reads: Callable[[Step, bool], list[Operand]]
) -> Iterator[tuple[int, Step, set[str]]]:
    """Each step, after its block's label, with the variables that are needed after it.

    `reads(step, is_needed)` gives the operands that a step needs, given whether its result is.
    """

    def walk(label: int) -> Iterator[tuple[int, Step, set[str]]]:
        block = blocks[label]
        needed = {block.condition, block.returns}.union(*(before[other] for other in block.successors)) - {""}
        for step in reversed(block.steps):
            yield label, step, needed
            operands = reads(step, step.target in needed)
            needed = needed - {step.target} | {operand for operand in operands if isinstance(operand, str)}
        before[label] = needed

    before: dict[int, set[str]] = {label: set() for label in blocks}
    earlier = None
    while before != earlier:
        earlier = dict(before)
        found = [entry for label in reversed(blocks) for entry in walk(label)]
    return iter(found)


def mark_masked(blocks: Blocks) -> None:
    """Lets arithmetic run past 64 bits where all its uses end in a mask. Should one not, its type still checks."""

    def read_whole(step: Step, is_needed: bool) -> list[Operand]:
        in_part = step.masks + (() if is_needed else step.passes_mask)
        return [operand for place, operand in enumerate(step.operands) if place not in in_part]

    for _, step, needed in needed_after(blocks, read_whole):
        step.is_masked = bool(step.passes_mask) and step.target not in needed
