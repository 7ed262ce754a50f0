"""`warps.HalfScores`: a warp multiplies 64 points by 64 centres at a time, and the scores stay in its registers.

It uses the one shape of `mma` that every GPU since Turing has. Lane `4 * g + t` holds the scores of the rows
g, g + 8, ... and of the centres 2t, 2t + 1, 2t + 8, ...
"""

import functools
import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels.compiler.checked.kinds import F32, I32, I64
from hadoop_gpu.kernels.compiler.intrinsics import Definition, call, ptx
from hadoop_gpu.kernels.warps import LIST_WORDS, TILE

_FLOATS, _INTEGERS, _LONG = types.CPointer(types.float32), types.CPointer(types.int32), types.int64
_SIGNATURE = types.void(_INTEGERS, _LONG, _INTEGERS, _FLOATS, *[_LONG] * 4, _FLOATS, _INTEGERS, _LONG)
_STEP_WORDS, _PART_WORDS = 512, 128
# What each lane holds of a tile.
_ROWS, _CENTRES = 8, 16
# Near any score but the tiniest, a difference times this is at least 1.
_STEEP, _TINIEST = 2.0**80, 2.0**-50
# Two places' codes add up to more than any one's.
_FIRST_CODE, _CODE_BITS = 32, 10
_MULTIPLY = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {$0,$1,$2,$3}, {$4,$5}, {$6}, {$7,$8,$9,$10};"
_LOAD = "{ .reg .b64 a; cvta.to.global.u64 a, $4; ld.global.nc.v4.b32 {$0,$1,$2,$3}, [a]; }"
# These have no branch, so that the warp stays together for the next `mma`.
_RESERVE = (
    "{ .reg .pred p; .reg .b32 n; setp.ne.u32 p, $2, 0; mov.b32 n, 0; @p atom.add.u32 n, [$1], $2; "
    "mov.b32 $0, n; }"
)
_APPEND = (
    f"{{ .reg .pred p; .reg .b32 n; .reg .b64 a; setp.ne.u32 p, $1, 0; min.u32 n, $2, {LIST_WORDS - 2}; "
    "mad.wide.u32 a, n, 4, $0; @p st.b32 [a+4], $3; }"
)


class _Warp:
    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self.lane = builder.zext(call(builder, "llvm.nvvm.read.ptx.sreg.laneid", I32), I64)
        self.first_row = builder.lshr(self.lane, I64(2))
        self.first_centre = builder.shl(builder.and_(self.lane, I64(3)), I64(1))

    def variables(self, value: Any, count: int) -> list[Any]:
        return [cgutils.alloca_once_value(self.builder, value) for _ in range(count)]

    def at(self, cells: Any, *terms: Any) -> Any:
        for term in terms:
            cells = self.builder.gep(cells, [I64(term) if isinstance(term, int) else term])
        return cells

    def fetch(self, words: Any, group: Any, steps: Any, step: Any) -> list[Any]:
        builder = self.builder
        start = builder.mul(builder.add(builder.mul(group, steps), step), I64(_STEP_WORDS))
        own, found = self.at(words, start, builder.shl(self.lane, I64(2))), []
        for part in range(4):
            address = builder.ptrtoint(self.at(own, part * _PART_WORDS), I64)
            four = ptx(builder, ir.LiteralStructType([I32] * 4), _LOAD, "=r,=r,=r,=r,l", address)
            found += [builder.extract_value(four, place) for place in range(4)]
        return found

    def multiply(self, points: list[Any], centres: list[Any], scores: list[list[Any]]) -> None:
        builder = self.builder
        for half in (0, 2):
            for part in range(4):
                for eight in range(8):
                    cells = [scores[2 * part + row][2 * eight + place] for row in (0, 1) for place in (0, 1)]
                    operands = *points[4 * part + half :][:2], centres[4 * (eight // 2) + half + eight % 2]
                    sums = ptx(
                        builder, ir.LiteralStructType([F32] * 4), _MULTIPLY, "=f,=f,=f,=f,r,r,r,f,f,f,f",
                        *operands, *map(builder.load, cells),
                    )  # fmt: skip
                    for place, cell in enumerate(cells):
                        builder.store(builder.extract_value(sums, place), cell)

    def least(self, *values: Any) -> Any:
        if len(values) == 1:
            return values[0]
        return call(
            self.builder, "llvm.nvvm.fmin.f", F32, self.least(*values[::2]), self.least(*values[1::2])
        )

    def most(self, a: Any, b: Any) -> Any:
        return call(self.builder, "llvm.nvvm.fmax.f", F32, a, b)

    def size(self, value: Any) -> Any:
        return call(self.builder, "llvm.nvvm.fabs.f", F32, value)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return call(self.builder, "llvm.fma.f32", F32, a, b, c)

    def best_two(self, one: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
        return self.least(one[0], other[0]), self.least(
            self.least(one[1], other[1]), self.most(one[0], other[0])
        )

    def from_lane(self, value: Any, distance: int) -> Any:
        kind = "f" if value.type == F32 else "r"
        return ptx(
            self.builder,
            value.type,
            f"shfl.sync.bfly.b32 $0, $1, {distance}, 31, -1;",
            f"={kind},{kind}",
            value,
        )


def _offset(place: int) -> int:
    """Of one of a lane's centres, from its first."""
    return 8 * (place // 2) + place % 2


class _BestTwo:
    """Comparing is slower than multiplying. So a tile's lowest score is found, and the rest is left to arithmetic:
    each score that is level with it adds its place to a code, which names a centre only if there is just one, and is
    raised out of the way of the second lowest.
    """

    def __init__(self, warp: _Warp, scores: Any, winners: Any, out: Any) -> None:
        self._warp, self._results = warp, (scores, winners, out)
        self._lowest, self._second = (warp.variables(F32(math.inf), _ROWS) for _ in range(2))
        self._codes = warp.variables(F32(0), _ROWS)

    def take(self, row: int, scores: list[Any], tile: Any) -> None:
        warp, builder, lowest = self._warp, self._warp.builder, self._warp.least(*scores)
        # It lies a few floats above the lowest.
        limit = warp.multiply_add(
            warp.size(lowest), F32(_STEEP * 2.0**-22), builder.fmul(lowest, F32(_STEEP))
        )
        code, others = builder.uitofp(builder.shl(builder.trunc(tile, I32), I32(_CODE_BITS)), F32), []
        for place, score in enumerate(scores):
            is_level = ptx(
                builder, F32, "fma.rn.sat.f32 $0, $1, $2, $3;", "=f,f,f,f", score, F32(-_STEEP), limit
            )
            code = warp.multiply_add(is_level, F32(_FIRST_CODE + place), code)
            others.append(warp.multiply_add(is_level, F32(_STEEP), score))
        before = builder.load(self._lowest[row])
        is_new = builder.fcmp_ordered("<", lowest, before)
        builder.store(builder.select(is_new, code, builder.load(self._codes[row])), self._codes[row])
        second = warp.least(*others, builder.load(self._second[row]), warp.most(lowest, before))
        builder.store(second, self._second[row])
        builder.store(warp.least(lowest, before), self._lowest[row])

    def _own(self, row: int) -> tuple[tuple[Any, Any], Any]:
        warp, builder = self._warp, self._warp.builder
        lowest, code = builder.load(self._lowest[row]), builder.fptoui(builder.load(self._codes[row]), I32)
        place = builder.sub(builder.and_(code, I32((1 << _CODE_BITS) - 1)), I32(_FIRST_CODE))
        is_alone = builder.and_(
            builder.icmp_unsigned("<", place, I32(_CENTRES)),
            builder.fcmp_ordered(">=", warp.size(lowest), F32(_TINIEST)),
        )
        second = builder.select(is_alone, builder.load(self._second[row]), lowest)
        offset = builder.or_(builder.shl(builder.and_(place, I32(14)), I32(2)), builder.and_(place, I32(1)))
        first = builder.mul(builder.lshr(code, I32(_CODE_BITS)), I32(TILE))
        winner = builder.add(builder.add(first, builder.trunc(warp.first_centre, I32)), offset)
        return (lowest, second), builder.select(is_alone, winner, I32(-1))

    def finish(self) -> None:
        warp, builder, (scores, winners, out), found = self._warp, self._warp.builder, self._results, []
        for row in range(_ROWS):
            best, winner = self._own(row)
            for distance in (1, 2):
                *other, rival = (warp.from_lane(value, distance) for value in (*best, winner))
                winner = builder.select(builder.fcmp_ordered("<", other[0], best[0]), rival, winner)
                best = warp.best_two(best, (other[0], other[1]))
            found.append((*best, winner))
        first = builder.add(out, warp.first_row)
        with builder.if_then(builder.icmp_signed("==", warp.first_centre, I64(0))):
            for row, (lowest, second, winner) in enumerate(found):
                builder.store(lowest, warp.at(scores, first, first, 16 * row))
                builder.store(second, warp.at(scores, first, first, 16 * row + 1))
                builder.store(winner, warp.at(winners, first, 8 * row))
        call(builder, "llvm.nvvm.bar.warp.sync", ir.VoidType(), I32(-1))


class _Listing:
    def __init__(self, warp: _Warp, limits: Any, lists: Any, out: Any) -> None:
        builder, self._warp = warp.builder, warp
        first = builder.add(out, warp.first_row)
        self._limits = [builder.load(warp.at(limits, first, 8 * row)) for row in range(_ROWS)]
        self._lists = warp.at(lists, builder.mul(first, I64(LIST_WORDS)))

    def take(self, row: int, scores: list[Any], tile: Any) -> None:
        warp, builder = self._warp, self._warp.builder
        own = builder.ptrtoint(warp.at(self._lists, 8 * row * LIST_WORDS), I64)
        first = builder.trunc(builder.add(builder.mul(tile, I64(TILE)), warp.first_centre), I32)
        lowest = warp.least(*scores)
        any_close = "{ .reg .pred p; setp.le.f32 p, $1, $2; vote.sync.ballot.b32 $0, p, -1; }"
        with builder.if_then(
            builder.icmp_signed(
                "!=", ptx(builder, I32, any_close, "=r,f,f", lowest, self._limits[row]), I32(0)
            )
        ):
            are_close = [
                builder.zext(builder.fcmp_ordered("<=", each, self._limits[row]), I32) for each in scores
            ]
            at = ptx(builder, I32, _RESERVE, "=r,l,r", own, functools.reduce(builder.add, are_close))
            for place, is_close in enumerate(are_close):
                centre = builder.add(first, I32(_offset(place)))
                ptx(builder, ir.VoidType(), _APPEND, "l,r,r,r", own, is_close, at, centre)
                at = builder.add(at, is_close)

    def finish(self) -> None:
        pass


def half_scores(has_one_step: bool, lists: bool) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        points, group, weights, biases, steps, first, tiles, stride, *results = arguments
        warp, steps = _Warp(builder), I64(1) if has_one_step else steps
        taker = _Listing(warp, *results) if lists else _BestTwo(warp, *results)
        scores, ahead = [warp.variables(F32(0), _CENTRES) for _ in range(_ROWS)], warp.variables(I32(0), 32)

        def fetch(tile: Any, step: Any, with_points: bool) -> None:
            words = warp.fetch(weights, tile, steps, step)
            words += warp.fetch(points, group, steps, step) if with_points else []
            for word, cell in zip(words, ahead, strict=False):
                builder.store(word, cell)

        def advance(tile: Any, later: Any, step: Any) -> None:
            """That step's operands are on their way while those of the one before are multiplied."""
            words, is_last = list(map(builder.load, ahead)), builder.icmp_signed("==", step, steps)
            fetch(
                builder.select(is_last, later, tile), builder.select(is_last, I64(0), step), not has_one_step
            )
            warp.multiply(words[16:], words[:16], scores)

        fetch(first, I64(0), True)
        with cgutils.for_range_slice(builder, first, tiles, stride, I64) as (tile, _):
            own = warp.at(biases, builder.mul(tile, I64(TILE)), warp.first_centre)
            for place in range(0, _CENTRES, 2):
                pair = builder.load(
                    builder.bitcast(warp.at(own, _offset(place)), ir.VectorType(F32, 2).as_pointer()), align=8
                )
                for row in scores:
                    for side in (0, 1):
                        builder.store(builder.extract_element(pair, I32(side)), row[place + side])
            later = builder.add(tile, stride)
            later = builder.select(builder.icmp_signed("<", later, tiles), later, tile)
            # Apart from the loop, the first step can read the biases where they are, without a copy for each row.
            advance(tile, later, I64(1))
            with cgutils.for_range(builder, steps, start=I64(1)) as loop:
                advance(tile, later, builder.add(loop.index, I64(1)))
            for number, cells in enumerate(scores):
                taker.take(number, list(map(builder.load, cells)), tile)
        taker.finish()
        return context.get_dummy_value()

    return lambda _, points, group, weights, biases, steps, first, tiles, stride, floats, integers, out: (
        _SIGNATURE,
        generate,
    )
