"""Compiles a regular expression to an LLVM function that backtracks in the order of Python's own engine.

Each node's code is given the block to jump to if it fails, and returns the block that tries its next way to match. A
node with no other way that the rest of the pattern could follow returns the block that it was given, and so costs
nothing. A node's state is in variables. Only a repeated group that may have to undo a turn keeps them on a stack.
"""

import functools
import re
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from hadoop_gpu.kernels.compiler.checked import pattern_tree as tree
from hadoop_gpu.kernels.compiler.checked.kinds import I8, I32, I64
from hadoop_gpu.kernels.compiler.checked.pattern_tree import ANYTHING, END, UNBOUNDED, Node, Onward
from hadoop_gpu.kernels.compiler.checked.scanning import (
    ALL_BYTES,
    ASCII,
    CONTINUATIONS,
    TEXT,
    Scanner,
    function_once,
)

NOT_FOUND, FOUND, GAVE_UP = range(3)
LONGEST_TEXT = 1 << 26
# A step is a character that a repeat passes, or a return to an earlier choice.
_STEPS, _STEPS_PER_BYTE = 1 << 22, 32
# A GPU sets the stack aside for every thread that it can hold.
_GPU_STACK_WORDS, _CPU_STACK_WORDS = 512, 8192
_AT_WILL = Onward(ANYTHING, True)
_LINE_FEED = ord("\n")
_MATCHES_NO_TEXT = bool(re.match(r"\B", ""))
_SIGNATURE = ir.FunctionType(I32, [TEXT, I32, I32, I32, I32.as_pointer()])


def matcher(module: Any, pattern: re.Pattern[Any], mode: str) -> Any:
    """The mode is "match", "fullmatch", "search", or "next" for one of a series of searches.

    The function takes a text, its size, where to start, whether a match that ends there is passed over (for "next"),
    and room for the start and the end of each group, which are -1 if it took no part. It returns one of the above.
    """
    key = pattern.pattern, pattern.flags, mode
    return function_once(module, key, _SIGNATURE, lambda builder: _Matcher(builder, pattern).write(mode))


class _Matcher(Scanner):
    def __init__(self, builder: Any, pattern: re.Pattern[Any]) -> None:
        super().__init__(builder, isinstance(pattern.pattern, str))
        self._root, self._variables = tree.tree_of(pattern), list[Any]()
        self._spans = [[self._variable(), self._variable()] for _ in range(pattern.groups + 1)]
        # What the groups held when this turn of the innermost loop began.
        self._earlier: dict[int, list[Any]] = {}
        self._depth, self._spent = self._variable(), cgutils.alloca_once_value(builder, I64(0))
        (self._give_up,) = self.blocks(1)
        ir.IRBuilder(self._give_up).ret(I32(GAVE_UP))

    def write(self, mode: str) -> None:
        builder, root, (attempt, failed, missing) = self.builder, self._root, self.blocks(3)
        _, _, start, must_advance, spans = builder.function.args
        may_stay = mode == "next" and tree.may_be_empty(root)
        onward = Onward(END, False) if mode == "fullmatch" else Onward(ANYTHING, not may_stay)
        moves_on = mode in ("search", "next") and tree.leading(root) != tree.Anchor("text start")
        builder.store(start, self.at)
        self.enter(attempt)
        if moves_on:
            self._skip_hopeless_starts(tree.before(root, onward).first)
        builder.store(self.here, self._spans[0][0])
        retry = self._node(root, onward, failed)
        if mode == "fullmatch":
            self.need(self.holds(self.here, "==", self.size), retry)
        if may_stay:
            self.need(
                builder.or_(self.holds(self.here, "!=", start), self.holds(must_advance, "==", 0)), retry
            )
        if mode == "next":
            self._require_fair_share(builder.sub(self.here, start))
        builder.store(self.here, self._spans[0][1])
        for place, variable in enumerate(each for span in self._spans for each in span):
            builder.store(builder.load(variable), builder.gep(spans, [I32(place)]))
        builder.ret(I32(FOUND))
        builder.position_at_end(failed)
        if moves_on:
            self._next_start(missing)
        builder.branch(attempt if moves_on else missing)
        ir.IRBuilder(missing).ret(I32(NOT_FOUND))

    def _skip_hopeless_starts(self, first: int) -> None:
        hopeless = ~first & ALL_BYTES
        if self.is_str:
            hopeless = hopeless & ASCII | (CONTINUATIONS if first % END >> 128 else ALL_BYTES ^ ASCII)
        self.skip(hopeless)

    def _next_start(self, missing: Any) -> None:
        self.builder.store(self.builder.load(self._spans[0][0]), self.at)
        has_references = any(isinstance(each, tree.Reference) for each in tree.nodes_in(self._root))
        match tree.leading(self._root):
            # A start inside this run would try only what has been tried.
            case tree.Repeat(tree.Chars() as chars, most=tree.UNBOUNDED) if not has_references:
                self.take_all(chars)
        self.need(self.holds(self.here, "<", self.size), missing)
        self.move(I32(1))
        self._count_step()

    def _variable(self, value: Any = None) -> Any:
        self._variables.append(variable := cgutils.alloca_once(self.builder, I32))
        if value is not None:
            self.builder.store(value, variable)
        return variable

    def _add(self, variable: Any, amount: int) -> None:
        self.builder.store(self.builder.add(self.builder.load(variable), I32(amount)), variable)

    def _is(self, variable: Any, relation: str, other: Any) -> Any:
        return self.holds(self.builder.load(variable), relation, other)

    def _spend(self, steps: Any) -> None:
        builder = self.builder
        builder.store(builder.add(builder.load(self._spent), builder.zext(steps, I64)), self._spent)

    def _count_step(self) -> None:
        """Every way round a cycle passes one of these, unless it only moves forward through the text."""
        builder = self.builder
        self._spend(I32(1))
        allowed = builder.add(I64(_STEPS), builder.mul(builder.zext(self.size, I64), I64(_STEPS_PER_BYTE)))
        self.need(self._is(self._spent, "<", allowed), self._give_up)

    def _require_fair_share(self, distance: Any) -> None:
        """A series of searches shares the steps of one, by how far each advances."""
        builder = self.builder
        share = builder.add(builder.zext(distance, I64), I64(1))
        excess = builder.sub(builder.load(self._spent), builder.mul(share, I64(_STEPS_PER_BYTE)))
        for_whole_text = builder.mul(excess, builder.zext(self.size, I64))
        self.need(self.holds(for_whole_text, "<=", builder.mul(share, I64(_STEPS))), self._give_up)

    def _forget(self, node: Node) -> None:
        """Undoes what a failed attempt has left in the node's groups."""
        for number in tree.groups_in(node):
            for side, variable in enumerate(self._spans[number]):
                earlier = self.builder.load(self._earlier[number][side]) if self._earlier else I32(-1)
                self.builder.store(earlier, variable)

    def _node(self, node: Node, onward: Onward, fail: Any) -> Any:
        match node:
            case tree.Chars():
                self.take(node, fail)
            case tree.Series(items):
                rests = [onward]
                for item in reversed(items[1:]):
                    rests.append(tree.before(item, rests[-1]))
                for item in items:
                    fail = self._node(item, rests.pop(), fail)
            case tree.Group(body, number):
                self.builder.store(self.here, self._spans[number][0])
                fail = self._node(body, onward, fail)
                self.builder.store(self.here, self._spans[number][1])
            case tree.Choice() | tree.Conditional():
                return self._choice(node, onward, fail)
            case tree.Repeat(tree.Chars() as chars):
                return self._run(node, chars, onward, fail)
            case tree.Repeat():
                return self._loop(node, onward, fail)
            case tree.Atomic(body):
                self._atomic(body, fail)
            case tree.Look():
                is_there = self.succeeds(functools.partial(self._look, node))
                self.need(self.builder.not_(is_there) if node.is_negated else is_there, fail)
            case tree.Anchor(place):
                self.need(self.succeeds(functools.partial(self._anchor, place)), fail)
            case tree.Boundary():
                self._boundary(node, fail)
            case tree.Reference():
                self._reference(node, fail)
        return fail

    def _choice(self, node: tree.Choice | tree.Conditional, onward: Onward, fail: Any) -> Any:
        builder, start, joined = self.builder, self._variable(self.here), self.blocks(1)[0]
        own_variables, retries, is_certain = len(self._variables), list[Any](), True
        taken = self._variable()
        firsts = [tree.before(item, onward).first for item in node.items]
        for place, item in enumerate(node.items):
            (following,) = self.blocks(1)
            builder.store(builder.load(start), self.at)
            self._forget(node)
            if isinstance(node, tree.Conditional):
                self.need(self._is(self._spans[node.number][1], "<" if place else ">=", 0), following)
            retry = self._node(item, onward, following)
            seen = ANYTHING if tree.may_be_empty(item) else firsts[place]
            has_rival = isinstance(node, tree.Choice) and any(seen & each for each in firsts[place + 1 :])
            is_certain &= retry is following and not has_rival
            retries.append(retry)
            builder.store(I32(place), taken)
            builder.branch(joined)
            builder.position_at_end(following)
        builder.branch(fail)
        if is_certain or onward.is_sure:
            del self._variables[own_variables - 1 :]
            builder.position_at_end(joined)
            return fail
        builder.position_at_end(again := builder.append_basic_block())
        self._count_step()
        switch = builder.switch(builder.load(taken), retries[-1])
        for place, retry in enumerate(retries[:-1]):
            switch.add_case(I32(place), retry)
        builder.position_at_end(joined)
        return again

    def _run(self, node: tree.Repeat, chars: tree.Chars, onward: Onward, fail: Any) -> Any:
        """A repeat of one character needs no stack."""
        builder, start, spare = self.builder, self.here, node.most - node.least
        self._take_some(chars, node.least, fail)
        is_forced = not spare or not chars.members & onward.first
        if node.is_lazy and not is_forced:
            self._spend(I32(node.least))
            return self._lazy_run(chars, UNBOUNDED if node.most == UNBOUNDED else spare, fail)
        shortest = self.here
        if node.most == UNBOUNDED:
            self.take_all(chars)
        else:
            self._take_some(chars, spare, None)
        self._spend(builder.sub(self.here, start))
        if is_forced or onward.is_sure:
            return fail
        least, last, (again, joined) = self._variable(shortest), self._variable(), self.blocks(2)
        builder.branch(joined)
        builder.position_at_end(again)
        builder.store(builder.load(last), self.at)
        self.need(self._is(least, "<", self.here), fail)
        self._count_step()
        self.step_back()
        self.enter(joined)
        builder.store(self.here, last)
        return again

    def _take_some(self, chars: tree.Chars, count: int, fail: Any) -> None:
        """Without `fail`, it takes fewer if there are no more."""
        if count == 1 and fail is not None:
            self.take(chars, fail)
        elif count:
            (done,) = self.blocks(1)
            with cgutils.for_range(self.builder, I32(count)):
                self.take(chars, done if fail is None else fail)
            self.enter(done)

    def _lazy_run(self, chars: tree.Chars, spare: int, fail: Any) -> Any:
        builder, last, (again, joined) = self.builder, self._variable(), self.blocks(2)
        left = None if spare == UNBOUNDED else self._variable(I32(spare))
        builder.branch(joined)
        builder.position_at_end(again)
        builder.store(builder.load(last), self.at)
        if left is not None:
            self.need(self._is(left, ">", 0), fail)
            self._add(left, -1)
        self._count_step()
        self.take(chars, fail)
        self.enter(joined)
        builder.store(self.here, last)
        return again

    def _loop(self, node: tree.Repeat, onward: Onward, fail: Any) -> Any:
        builder, groups, may_be_empty = self.builder, tree.groups_in(node), tree.may_be_empty(node.body)
        head, turn, body, body_failed, back, tail = self.blocks(6)
        self._forget(node)
        count, first_own = self._variable(I32(0)), len(self._variables)
        start = self._variable()
        # As in Python, no turn follows an optional one that matched nothing.
        last_optional = self._variable(I32(-1)) if may_be_empty else None
        earlier = {number: [self._variable(), self._variable()] for number in groups}
        builder.branch(head)

        builder.position_at_end(body)
        outer, self._earlier = self._earlier, earlier
        first = tree.before(node.body, Onward(ANYTHING, False)).first
        is_sure = onward.is_sure and node.least <= 1
        retry = self._node(node.body, Onward(first | onward.first, is_sure), body_failed)
        builder.branch(head)
        is_forced = node.least == node.most or not first & onward.first
        is_lazy = node.is_lazy and not is_forced
        keeps_turns = is_lazy or not (is_sure or (is_forced and retry is body_failed))
        frame = self._variables[first_own:] if keeps_turns else []

        builder.position_at_end(turn)
        self._count_step()
        self._push(frame)
        builder.store(self.here, start)
        if last_optional is not None:
            builder.store(builder.select(self._is(count, "<", node.least), I32(-1), self.here), last_optional)
        for number in groups:
            for variable, copy in zip(self._spans[number], earlier[number], strict=True):
                builder.store(builder.load(variable), copy)
        self._add(count, 1)
        builder.branch(body)

        builder.position_at_end(body_failed)
        builder.store(builder.load(start), self.at)
        self._forget(node)
        self._earlier = outer
        self._pop(frame)
        self._add(count, -1)
        builder.cbranch(self._is(count, "<", UNBOUNDED if is_lazy else node.least), back, tail)

        builder.position_at_end(back)
        if keeps_turns:
            self.need(self._is(count, ">", 0), fail)
            self._count_step()
        builder.branch(retry if keeps_turns else fail)

        builder.position_at_end(head)
        self.need(self._is(count, ">=", node.least), turn)
        again = back if keeps_turns else fail
        if is_lazy:
            end = self._variable(self.here)
            builder.branch(tail)
            builder.position_at_end(again := builder.append_basic_block())
            builder.store(builder.load(end), self.at)
        may_turn = self._is(count, "<", node.most)
        if last_optional is not None:
            may_turn = builder.and_(may_turn, self._is(last_optional, "!=", self.here))
        builder.cbranch(may_turn, turn, back if is_lazy else tail)
        builder.position_at_end(tail)
        if not keeps_turns:
            del self._variables[first_own - 1 :]
        return again

    @functools.cached_property
    def _stack(self) -> Any:
        words = _GPU_STACK_WORDS if self.is_gpu else _CPU_STACK_WORDS
        with self.builder.goto_entry_block():  # Numba's `alloca_once` would fill it with zeros.
            return self.builder.alloca(ir.ArrayType(I32, words))

    def _top(self) -> Any:
        return self.builder.gep(self._stack, [I32(0), self.builder.load(self._depth)])

    def _push(self, frame: list[Any]) -> None:
        if frame:
            self.need(self._is(self._depth, "<=", self._stack.type.pointee.count - len(frame)), self._give_up)
        for variable in frame:
            self.builder.store(self.builder.load(variable), self._top())
            self._add(self._depth, 1)

    def _pop(self, frame: list[Any]) -> None:
        for variable in reversed(frame):
            self._add(self._depth, -1)
            self.builder.store(self.builder.load(self._top()), variable)

    def _atomic(self, body: Node, fail: Any) -> None:
        depth, known = self.builder.load(self._depth), len(self._variables)
        self._node(body, _AT_WILL, fail)
        self.builder.store(depth, self._depth)
        del self._variables[known:]

    def _look(self, node: tree.Look, fail: Any) -> None:
        if node.behind:
            with cgutils.for_range(self.builder, I32(node.behind)):
                self.need(self.holds(self.here, ">", 0), fail)
                self._spend(I32(1))
                self.step_back()
        self._atomic(node.body, fail)

    def _anchor(self, place: str, fail: Any) -> None:
        builder, at, is_start, (done,) = self.builder, self.here, place.endswith("start"), self.blocks(1)
        self.need(self.holds(at, "!=", 0 if is_start else self.size), done)
        if place == "last line end":
            self.need(self.holds(builder.add(at, I32(1)), "==", self.size), fail)
        if "line" in place:
            self.need(self.holds(self.byte(builder.sub(at, I32(int(is_start)))), "!=", _LINE_FEED), done)
        builder.branch(fail)
        builder.position_at_end(done)

    def _boundary(self, node: tree.Boundary, fail: Any) -> None:
        if node.is_negated and not _MATCHES_NO_TEXT:
            self.need(self.holds(self.size, ">", 0), fail)
        sides = [
            self.succeeds(functools.partial(self._look, tree.Look(node.word, back, False))) for back in (0, 1)
        ]
        self.need(self.holds(sides[0], "==" if node.is_negated else "!=", sides[1]), fail)

    def _reference(self, node: tree.Reference, fail: Any) -> None:
        builder = self.builder
        start, end = map(builder.load, self._spans[node.number])
        self.need(self.holds(end, ">=", 0), fail)
        with cgutils.for_range(builder, end, start=start) as loop:
            self.need(self.holds(self.here, "<", self.size), fail)
            pair = [self.byte(loop.index), self.byte(self.here)]
            if node.ignores_case and self.is_str:
                self.need(self.holds(builder.or_(*pair), ">=", 0), self._give_up)
            first, second = map(self._lowered, pair) if node.ignores_case else pair
            self.need(self.holds(first, "==", second), fail)
            self._spend(I32(1))
            self.move(I32(1))

    def _lowered(self, byte: Any) -> Any:
        is_upper = self.builder.icmp_unsigned("<", self.builder.sub(byte, I8(ord("A"))), I8(26))
        return self.builder.select(is_upper, self.builder.or_(byte, I8(32)), byte)
