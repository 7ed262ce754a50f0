"""`language.LowestScores`: a matrix-product inner loop whose results never leave the registers.

It is written as vector code because neither back end keeps an array of accumulators in registers reliably.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels.compiler.checked.kinds import F32, I32, I64
from hadoop_gpu.kernels.compiler.intrinsics import Definition, call

_FLOATS, _INTEGERS = types.CPointer(types.float32), types.CPointer(types.int32)
_SIGNATURE = types.void(
    _FLOATS, *[types.int64] * 3, _FLOATS, types.int64, _FLOATS, _FLOATS, _INTEGERS, types.int64
)


class _Vectors:
    """Values of one float per point. A CPU holds them in a vector register, a GPU thread in several plain ones."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        self.on_gpu = builder.module.triple.startswith("nvptx")

    def pointer(self, cells: Any, index: Any, count: int | None = None) -> Any:
        vector = ir.VectorType(cells.type.pointee, count or self.lanes)
        return self.builder.bitcast(self.builder.gep(cells, [index]), vector.as_pointer())

    def load(self, cells: Any, index: Any, count: int | None = None) -> list[Any]:
        vector = self.builder.load(self.pointer(cells, index, count), align=16)
        if not self.on_gpu:
            return [vector]
        return [self.builder.extract_element(vector, I32(lane)) for lane in range(count or self.lanes)]

    def load_each(self, cells: Any, index: Any, count: int) -> list[Any]:
        """Consecutive floats, each spread over the lanes."""
        builder = self.builder
        if self.on_gpu:
            return [x for at in range(0, count, 4) for x in self.load(cells, builder.add(index, I64(at)), 4)]
        return [
            self.spread(builder.load(builder.gep(cells, [builder.add(index, I64(at))])))
            for at in range(count)
        ]

    def spread(self, value: Any) -> Any:
        if self.on_gpu:
            return value
        blank = ir.Constant(ir.VectorType(value.type, self.lanes), ir.Undefined)
        firsts = ir.Constant(ir.VectorType(I32, self.lanes), None)
        return self.builder.shuffle_vector(self.builder.insert_element(blank, value, I32(0)), blank, firsts)

    def variables(self, value: Any) -> list[Any]:
        return [
            cgutils.alloca_once_value(self.builder, value) for _ in range(self.lanes if self.on_gpu else 1)
        ]

    def store(self, cells: Any, index: Any, variables: list[Any]) -> None:
        builder = self.builder
        for lane, variable in enumerate(variables):
            place = builder.gep(cells, [builder.add(index, I64(lane))])
            builder.store(builder.load(variable), builder.bitcast(place, variable.type), align=4)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return call(
            self.builder, "llvm.fma.f32" if self.on_gpu else f"llvm.fmuladd.v{self.lanes}f32", a.type, a, b, c
        )

    def extreme(self, order: str, a: Any, b: Any) -> Any:
        if self.on_gpu:
            return call(self.builder, "llvm.nvvm.fmin.f" if order == "<" else "llvm.nvvm.fmax.f", F32, a, b)
        return self.builder.select(self.builder.fcmp_ordered(order, a, b), a, b)


def lowest_scores(lanes: int, tile: int) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        points, start, stride, columns, weights, tiles, *results, out = arguments
        vectors = _Vectors(builder, lanes)
        best = [vectors.variables(vectors.spread(first)) for first in (F32(math.inf), F32(math.inf), I32(0))]
        with cgutils.for_range(builder, tiles) as outer:
            base = builder.mul(builder.mul(outer.index, builder.add(columns, I64(1))), I64(tile))
            scores = [vectors.variables(bias) for bias in vectors.load_each(weights, base, tile)]
            with cgutils.for_range(builder, columns) as inner:
                coordinates = vectors.load(points, builder.add(start, builder.mul(inner.index, stride)))
                row = builder.add(base, builder.mul(builder.add(inner.index, I64(1)), I64(tile)))
                for weight, sums in zip(vectors.load_each(weights, row, tile), scores, strict=True):
                    for x, total in zip(coordinates, sums, strict=True):
                        builder.store(vectors.multiply_add(x, weight, builder.load(total)), total)
            first_centre = builder.trunc(builder.mul(outer.index, I64(tile)), I32)
            for place, sums in enumerate(scores):
                centre = vectors.spread(builder.add(first_centre, I32(place)))
                for total, lowest, second, label in zip(sums, *best, strict=True):
                    score, old = builder.load(total), builder.load(lowest)
                    loser = vectors.extreme(">", score, old)
                    builder.store(vectors.extreme("<", loser, builder.load(second)), second)
                    wins = builder.fcmp_ordered("<", score, old)
                    builder.store(builder.select(wins, centre, builder.load(label)), label)
                    builder.store(vectors.extreme("<", score, old), lowest)
        for cells, variables in zip(results, best, strict=True):
            vectors.store(cells, out, variables)
        return context.get_dummy_value()

    return lambda _, points, start, stride, columns, weights, tiles, lowest, second, centres, out: (
        _SIGNATURE,
        generate,
    )
