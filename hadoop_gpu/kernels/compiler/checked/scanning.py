"""Writes LLVM functions that move through text a character at a time."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from hadoop_gpu.kernels.compiler.checked.kinds import I1, I8, I32, I64
from hadoop_gpu.kernels.compiler.checked.pattern_tree import CODE_POINTS, Chars

TEXT = I8.as_pointer()
# Sets of bytes, with a bit for each.
ASCII, ALL_BYTES, CONTINUATIONS = (1 << 128) - 1, (1 << 256) - 1, (1 << 64) - 1 << 128
# A CPU tests so many bytes at once, if that takes no more than so many comparisons.
_LANES, _MOST_RANGES = 16, 4


def function_once(
    module: Any, key: Any, signature: Any, write: Callable[[Any], Any], is_inlined: bool = True
) -> Any:
    """The module's function for that key. `write` is given a builder for its body, if it is new."""
    name = "hadoop_gpu_" + hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    if name not in module.globals:
        function = ir.Function(module, signature, name)
        function.linkage = "internal"
        if not is_inlined:
            function.attributes.add("noinline")
        write(ir.IRBuilder(function.append_basic_block()))
    return module.globals[name]


class Scanner:
    """Its function's first arguments are a text's address and size. `at` is the variable for the present place.

    A method that takes `fail` jumps there if the text does not match, and then leaves `at` undefined.
    """

    def __init__(self, builder: Any, is_str: bool) -> None:
        self.builder, self.is_str, self.is_gpu = builder, is_str, builder.module.triple.startswith("nvptx")
        self.text, self.size = builder.function.args[:2]
        self.at = cgutils.alloca_once(builder, I32)

    @property
    def here(self) -> Any:
        return self.builder.load(self.at)

    def move(self, distance: Any) -> None:
        self.builder.store(self.builder.add(self.here, distance), self.at)

    def blocks(self, count: int) -> list[Any]:
        return [self.builder.append_basic_block() for _ in range(count)]

    def enter(self, block: Any) -> None:
        self.builder.branch(block)
        self.builder.position_at_end(block)

    def need(self, condition: Any, fail: Any) -> None:
        self.builder.cbranch(condition, onward := self.builder.append_basic_block(), fail)
        self.builder.position_at_end(onward)

    def holds(self, a: Any, relation: str, b: Any) -> Any:
        return self.builder.icmp_signed(relation, a, a.type(b) if isinstance(b, int) else b)

    def byte(self, place: Any) -> Any:
        return self.builder.load(self.builder.gep(self.text, [place], inbounds=True))

    def succeeds(self, attempt: Callable[[Any], None]) -> Any:
        """Whether the attempt does not jump to the block that it is given. The place stays as it was."""
        (failed, after), start = self.blocks(2), self.here
        attempt(failed)
        passed = self.builder.block
        self.builder.branch(after)
        self.builder.position_at_end(failed)
        self.enter(after)
        result = self.builder.phi(I1)
        result.add_incoming(I1(1), passed)
        result.add_incoming(I1(0), failed)
        self.builder.store(start, self.at)
        return result

    def take(self, chars: Chars, fail: Any) -> None:
        builder, at = self.builder, self.here
        self.need(self.holds(at, "<", self.size), fail)
        is_member = self._is_among(byte := self.byte(at), self._single_bytes(chars))
        if not (self.is_str and chars.members >> 128):
            self.need(is_member, fail)
            self.move(I32(1))
            return
        with builder.if_else(is_member, likely=True) as (narrow, wide):
            with narrow:
                self.move(I32(1))
            with wide:
                self.need(self.holds(byte, "<", 0), fail)
                self._take_wide(chars, fail)

    def take_all(self, chars: Chars) -> None:
        """Passes as many of them as there are."""
        wide = chars.members >> 128 if self.is_str else 0
        if wide in (0, (1 << CODE_POINTS - 128) - 1):
            self.skip(self._single_bytes(chars) | (ALL_BYTES ^ ASCII if wide else 0))
            return
        again, done = self.blocks(2)
        self.enter(again)
        self.skip(self._single_bytes(chars))
        self.need(self.holds(self.here, "<", self.size), done)
        self.need(self.holds(self.byte(self.here), "<", 0), done)
        self._take_wide(chars, done)
        self.builder.branch(again)
        self.builder.position_at_end(done)

    def skip(self, members: int) -> None:
        """Passes the bytes that are in the set."""
        builder, (again, done) = self.builder, self.blocks(2)
        if not self.is_gpu and members.bit_count() > 64 and _comparisons(members) <= _MOST_RANGES:
            self._skip_vectors(members, done)
        self.enter(again)
        self.need(self.holds(self.here, "<", self.size), done)
        self.need(self._is_among(self.byte(self.here), members), done)
        self.move(I32(1))
        builder.branch(again)
        builder.position_at_end(done)

    def step_back(self) -> None:
        """There must be a character before this place."""
        again, done = self.blocks(2)
        self.enter(again)
        self.move(I32(-1))
        is_inside = self._is_among(self.byte(self.here), CONTINUATIONS) if self.is_str else I1(0)
        self.builder.cbranch(is_inside, again, done)
        self.builder.position_at_end(done)

    def _single_bytes(self, chars: Chars) -> int:
        return chars.members & (ASCII if self.is_str else ALL_BYTES)

    def _skip_vectors(self, members: int, done: Any) -> None:
        builder, (again, found, few_left) = self.builder, self.blocks(3)
        self.enter(again)
        self.need(self.holds(builder.add(self.here, I32(_LANES)), "<=", self.size), few_left)
        address = builder.bitcast(builder.gep(self.text, [self.here]), ir.VectorType(I8, _LANES).as_pointer())
        others = self._is_among(builder.load(address, align=1), members ^ ALL_BYTES)
        stops = builder.zext(builder.bitcast(others, ir.IntType(_LANES)), I32)
        self.need(self.holds(stops, "==", 0), found)
        self.move(I32(_LANES))
        builder.branch(again)
        builder.position_at_end(found)
        self.move(builder.cttz(stops, I1(1)))
        builder.branch(done)
        builder.position_at_end(few_left)

    def _is_among(self, byte: Any, members: int) -> Any:
        """It takes a vector of bytes too, for a set of few ranges."""
        builder = self.builder
        if _comparisons(members) > _MOST_RANGES:
            code, word = builder.zext(byte, I64), I64(members % 2**64)
            for start in (64, 128, 192):
                word = builder.select(self.holds(code, ">=", start), I64((members >> start) % 2**64), word)
            return builder.trunc(builder.lshr(word, builder.and_(code, I64(63))), I1)

        def spread(number: int) -> Any:
            return byte.type([I8(number)] * _LANES if isinstance(byte.type, ir.VectorType) else number)

        is_negated = members & 1  # Then no range wraps around.
        tests = [
            builder.icmp_unsigned("<", builder.sub(byte, spread(start)), spread(stop - start))
            for start, stop in _ranges(members ^ ALL_BYTES * is_negated)
        ]
        found = functools.reduce(builder.or_, tests, builder.icmp_unsigned("!=", byte, byte))
        return builder.not_(found) if is_negated else found

    def _take_wide(self, chars: Chars, fail: Any) -> None:
        """For a character of several bytes. If it does not match, the place stays as it was."""
        builder = self.builder
        edges = [max(edge, 128) for each in chars.ranges if each[1] > 128 for edge in each]
        signature, write = ir.FunctionType(I32, [TEXT]), functools.partial(_write_wide_test, edges)
        test = function_once(builder.module, edges, signature, write, is_inlined=len(edges) == 2)
        size = builder.call(test, [builder.gep(self.text, [self.here])])
        self.need(self.holds(size, "!=", 0), fail)
        self.move(size)


@functools.cache
def _ranges(members: int) -> list[tuple[int, int]]:
    edges = [place for place in range(257) if (members ^ members << 1) >> place & 1]
    return list(zip(edges[::2], edges[1::2], strict=True))


def _comparisons(members: int) -> int:
    return len(_ranges(members ^ ALL_BYTES * (members & 1)))


def _write_wide_test(edges: Sequence[int], builder: Any) -> None:
    """The function gives a character's size, or 0 unless an odd number of the edges are at or below its code."""
    (text,) = builder.function.args
    first = builder.zext(builder.load(text), I32)
    size = I32(2)
    for longer in (0xE0, 0xF0):
        size = builder.add(size, builder.zext(builder.icmp_signed(">=", first, I32(longer)), I32))
    code = cgutils.alloca_once_value(builder, builder.and_(first, builder.lshr(I32(0x7F), size)))
    with cgutils.for_range(builder, size, start=I32(1)) as loop:
        bits = builder.and_(builder.zext(builder.load(builder.gep(text, [loop.index])), I32), I32(63))
        builder.store(builder.or_(builder.shl(builder.load(code), I32(6)), bits), code)
    steps = len(edges).bit_length()
    padded = [*edges, *[CODE_POINTS] * (2**steps - len(edges))]
    table = cgutils.global_constant(
        builder, f"{builder.function.name}_edges", ir.ArrayType(I32, len(padded))(padded)
    )
    passed = I32(0)
    for step in reversed(range(steps)):
        edge = builder.load(builder.gep(table, [I32(0), builder.add(passed, I32(2**step - 1))]))
        is_passed = builder.icmp_signed("<=", edge, builder.load(code))
        passed = builder.add(passed, builder.select(is_passed, I32(2**step), I32(0)))
    builder.ret(builder.select(builder.trunc(passed, I1), size, I32(0)))
