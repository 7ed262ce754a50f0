"""What is done to job code's blocks once all of them are written."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable

from numba import types

from hadoop_gpu.kernels import language
from hadoop_gpu.kernels.compiler.checked import lists, loops, scratch, sequences, steps
from hadoop_gpu.kernels.compiler.checked.emitter import Value
from hadoop_gpu.kernels.compiler.checked.kinds import I1
from hadoop_gpu.kernels.compiler.checked.steps import Block, Blocks, Constant, Operand, Step


def finished(written: Blocks, new_number: Callable[[], int]) -> Blocks:
    """Block 0 is empty, and leads to the rest."""
    blocks = {label: written[label] for label in sorted(steps.reachable(written, (0,)))}
    _drop_unused(blocks)
    steps.mark_masked(blocks)
    _pass_live_variables(blocks, new_number)
    _share_list_types(blocks, new_number)
    _define_the_unassigned(blocks)
    _merge_chains(blocks)
    return blocks


def _drop_unused(blocks: Blocks) -> None:
    def reads(step: Step, is_needed: bool) -> list[Operand]:
        return step.operands if is_needed or not step.is_pure else []

    unused = {
        id(step)
        for _, step, live in steps.needed_after(blocks, reads)
        if step.is_pure and step.target not in live
    }
    for block in blocks.values():
        block.steps = [step for step in block.steps if id(step) not in unused]


def _pass_live_variables(blocks: Blocks, new_number: Callable[[], int]) -> None:
    """A loop reuses its buffers, iterators and scratch space, which is right only if no variable refers to them."""
    before = steps.predecessors(blocks)
    for label, step, live in steps.needed_after(blocks, lambda step, _: step.operands):
        block = blocks[label]
        if step.operation is language.buffer and label in steps.reachable(blocks, block.successors):
            operands: list[Operand] = [step.target, *sorted(live - {step.target})]
            check = Step(f"value {new_number()}", sequences.require_unshared, operands, step.line)
            block.steps.insert(block.steps.index(step) + 1, check)
        elif step.operation is scratch.release:
            inside, waiting = {label}, [each for each in before[label] if each > label]
            while waiting:
                if (other := waiting.pop()) not in inside:
                    inside.add(other)
                    waiting += before[other]
            own = [each for other in inside for each in blocks[other].steps]
            carried = live & {each.target for each in own}
            others = live - carried if any(each.changes for each in own) else set()
            step.operands += [*sorted(carried), *sorted(others)]
            step.operation = functools.partial(scratch.release, len(carried))
            if named := sorted(name for name in carried if "." in name and not name.startswith("has ")):
                block.steps.append(
                    Step(f"value {new_number()}", loops.require_no_iterator, [*named], step.line)
                )


def _share_list_types(blocks: Blocks, new_number: Callable[[], int]) -> None:
    """Makes real lists of those that are changed, with a type that holds whatever is put in them later.

    A variable, the witness, gathers that type. It reaches the step that makes the list by a jump from the function's
    end to its start, which is never taken.
    """
    changed = _changed_lists(blocks)
    if not changed:
        return
    witnesses = {
        origin: f"witness {number}"
        for _, origins in changed.values()
        for number in [new_number()]
        for origin in origins
    }
    for _, origins in changed.values():
        merged = {witnesses[origin] for origin in origins}
        witnesses = {origin: min(merged) if name in merged else name for origin, name in witnesses.items()}
    for block in blocks.values():
        written, block.steps = block.steps, []
        for step in written:
            if step.target in changed:
                witness = witnesses[min(changed[step.target][1])]
                widen = functools.partial(lists.widened, step.changes)
                block.steps.append(Step(witness, widen, [witness, *step.operands], step.line))
            block.steps.append(step)
            if witness := witnesses.get(step.target, ""):
                made, step.target = step.target, f"value {new_number()}"
                widen = functools.partial(lists.widened, "extend")
                block.steps.append(Step(witness, widen, [witness, step.target, step.target], step.line))
                block.steps.append(Step(made, lists.changeable, [step.target, witness], step.line))
    blocks[0].steps += [Step(name, lists.no_witness, [], None) for name in sorted(set(witnesses.values()))]
    for block in [each for each in blocks.values() if each.returns]:
        last = Block(new_number(), returns=block.returns)
        never = Step(f"value {new_number()}", lambda emitter: Value(types.boolean, I1(0)), [], None)
        block.steps.append(never)
        block.condition, block.successors, block.returns = (
            never.target,
            (*blocks[0].successors, last.label),
            "",
        )
        blocks[last.label] = last


def _changed_lists(blocks: Blocks) -> dict[str, tuple[Step, frozenset[str]]]:
    """For the target of each step that may change a list: the targets of the steps that may have made that list."""
    found: dict[str, tuple[Step, frozenset[str]]] = {}
    arriving: dict[int, dict[str, frozenset[str]]] = defaultdict(dict)
    waiting = set(blocks)
    while waiting:
        waiting.remove(label := min(waiting))
        origins = dict(arriving[label])
        for step in blocks[label].steps:
            first = step.operands[0] if step.operands else None
            held = origins.get(first, frozenset()) if isinstance(first, str) else frozenset()
            if step.changes and held:
                found[step.target] = step, held
            passes_on = step.operation is None or step.changes in ("+=", "*=")
            origins[step.target] = (
                frozenset([step.target]) if step.makes_list else held if passes_on else frozenset()
            )
        for other in blocks[label].successors:
            for name, held in origins.items():
                if not held <= (known := arriving[other].get(name, frozenset())):
                    arriving[other][name] = known | held
                    waiting.add(other)
    return found


def _define_the_unassigned(blocks: Blocks) -> None:
    """Such a variable is read only after a check that ends the record."""
    every = [step for block in blocks.values() for step in block.steps]
    read = {each for step in every for each in step.operands if isinstance(each, str) and "." in each}
    for name in sorted(read - {step.target for step in every}):
        blocks[0].steps.append(Step(name, None, [Constant(0)], None))


def _merge_chains(blocks: Blocks) -> None:
    """Numba's time grows with the number of blocks."""

    def past_empty(label: int) -> int:
        block = blocks[label]
        is_empty = not block.steps and len(block.successors) == 1 and block.successors[0] > label
        return past_empty(block.successors[0]) if is_empty else label

    for block in blocks.values():
        onward = tuple(map(past_empty, block.successors))
        block.successors = onward if len(set(onward)) == len(onward) else block.successors
    for label in blocks.keys() - steps.reachable(blocks, (0,)):
        del blocks[label]
    arrivals = Counter(label for block in blocks.values() for label in block.successors)
    for label, block in list(blocks.items()):
        while label in blocks and len(block.successors) == 1 and arrivals[block.successors[0]] == 1:
            rest = blocks.pop(block.successors[0])
            block.steps += rest.steps
            block.successors, block.condition, block.returns = rest.successors, rest.condition, rest.returns
