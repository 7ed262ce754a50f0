"""Reads a function's bytecode with Numba's front end, and finds what the translation must know beforehand."""

import dis
from collections import Counter
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from numba.core import analysis, bytecode, interpreter, ir


class _LiteralInterpreter(interpreter.Interpreter):
    """Keeps every name and copy as the bytecode has it. Numba's shortcuts there misread `x + (x := 1)`."""

    def store(self, value: Any, name: str, redefine: bool = False) -> Any:
        target = self.get(name)
        self.current_block.append(ir.Assign(value, target, self.loc))
        self.definitions[target.name].append(value)
        return target

    def get(self, name: str) -> Any:
        return self.current_scope.get_or_define(name, self.loc)

    def _remove_unused_temporaries(self) -> None:
        pass

    def op_LOAD_CONST(self, inst: Any, res: str) -> None:
        if isinstance(value := self.code_consts[inst.arg], frozenset | slice):  # Numba would build it.
            self.store(ir.Const(value, self.loc), res)
        else:
            super().op_LOAD_CONST(inst, res)

    def op_TO_BOOL(self, inst: Any, val: str, res: str) -> None:
        function = self.store(ir.Global("bool", bool, self.loc), f"$to_bool{inst.offset}")
        self.store(ir.Expr.call(function, (self.get(val),), (), self.loc), res)


class Body:
    def __init__(self, function: FunctionType) -> None:
        identity, code = bytecode.FunctionIdentity.from_function(function), function.__code__
        self.blocks = (
            _LiteralInterpreter(identity).interpret(instructions := bytecode.ByteCode(identity)).blocks
        )
        self._graph = analysis.compute_cfg_from_blocks(self.blocks)
        self.order = _forward_order(self._graph)
        assignments = [s for label in self.order for s in self.blocks[label].body if isinstance(s, ir.Assign)]
        self._values = {statement.target.name: statement.value for statement in assignments}
        counts = Counter(statement.target.name for statement in assignments)
        self.assigned_once = {name for name, count in counts.items() if count == 1} - set(
            _shared_stores(code)
        )
        expressions = [value for value in self._values.values() if isinstance(value, ir.Expr)]
        self.callees = {
            name for each in expressions if each.op == "call" for name in self._sources(each.func)
        }
        # A nested function finds its outer variables by name, so the tuple of them is never made.
        closures = [each.closure for each in expressions if each.op == "make_function" and each.closure]
        self.unused = {v.name for each in closures for v in (each, *self._values[each.name].items)}
        self.known_false = {
            each for block in self.blocks.values() for each in _left_of_and(block, instructions.table)
        }
        self.maybe_unbound = {*code.co_cellvars, *self._read_unassigned(set(code.co_varnames))}

    def _sources(self, variable: Any) -> Iterator[str]:
        seen = set()
        while isinstance(variable, ir.Var) and variable.name not in seen:
            seen.add(variable.name)
            yield variable.name
            variable = self._values.get(variable.name)

    def _read_unassigned(self, names: set[str]) -> set[str]:
        """The variables that some path reads before it assigns them."""
        unassigned: dict[int, set[str]] = {label: set() for label in self.order}
        found, waiting, unassigned[self.order[0]] = set(), list(reversed(self.order)), set(names)
        while waiting:
            now = set(unassigned[label := waiting.pop()])
            for statement in self.blocks[label].body:
                if isinstance(statement, ir.Del):
                    now.add(statement.value)
                elif isinstance(statement, ir.Assign):
                    if isinstance(statement.value, ir.Var) and statement.value.name in now:
                        found.add(statement.value.name)
                    now.discard(statement.target.name)
            for successor, _ in self._graph.successors(label):
                if not now <= unassigned[successor]:
                    unassigned[successor] |= now
                    waiting.append(successor)
        return found


def _left_of_and(block: Any, instructions: Mapping[int, Any]) -> Iterator[int]:
    """Gives the `id` of each copy that carries the left side of an `and` onward, which is used only if it is false."""
    if not isinstance(branch := block.terminator, ir.Branch):
        return
    before = [each.opname for offset, each in instructions.items() if offset < branch.truebr]
    after = (each.opname for offset, each in instructions.items() if offset >= branch.truebr)
    if (
        before[-1] != "JUMP_IF_FALSE_OR_POP"
        and next(name for name in after if name != "NOT_TAKEN") != "POP_TOP"
    ):
        return
    tested, assignments = {branch.cond.name}, [each for each in block.body if isinstance(each, ir.Assign)]
    for each in reversed(assignments):
        if each.target.name in tested and getattr(each.value, "op", "") == "call":
            tested |= (
                {each.value.args[0].name} if each.value.func.name.startswith(("$bool", "$to_bool")) else set()
            )
    for each in assignments:
        if (
            each.target.name.startswith("$phi")
            and isinstance(each.value, ir.Var)
            and each.value.name in tested
        ):
            yield id(each)


def _forward_order(graph: Any) -> list[int]:
    """Each block comes after all that lead to it, except round a loop. Numba's `topo_order` does not ensure that."""
    finished, seen, path = [], {graph.entry_point()}, [graph.entry_point()]
    while path:
        if onward := [label for label, _ in graph.successors(path[-1]) if label not in seen]:
            seen.add(max(onward))
            path.append(max(onward))
        else:
            finished.append(path.pop())
    return finished[::-1]


def _shared_stores(code: CodeType) -> Iterator[str]:
    """The variables that nested functions assign through `nonlocal`."""
    for step in dis.get_instructions(code):
        if step.opname == "STORE_DEREF" and step.argval in code.co_freevars:
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _shared_stores(step.argval)
