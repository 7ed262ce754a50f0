"""The primitives whose code is a GPU's own."""

import itertools
from typing import Any

from llvmlite import ir
from numba import types

from hadoop_gpu.kernels import language, warps
from hadoop_gpu.kernels.compiler.checked.kinds import F64, I32, I64
from hadoop_gpu.kernels.compiler.intrinsics import (
    Definition,
    byte_search,
    call,
    on_cell,
    ptx,
    simple,
    sized,
    swap,
)

_SHARED_SPACE = 3
_shared_numbers = itertools.count()


def _register(builder: Any, name: str) -> Any:
    return builder.zext(call(builder, f"llvm.nvvm.read.ptx.sreg.{name}.x", I32), I64)


def _first_thread(builder: Any) -> Any:
    return builder.add(
        builder.mul(_register(builder, "ctaid"), _register(builder, "ntid")), _register(builder, "tid")
    )


def _thread_count(builder: Any) -> Any:
    return builder.mul(_register(builder, "nctaid"), _register(builder, "ntid"))


def _add(builder: Any, address: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", address, amount, "monotonic")


def _take_places(builder: Any, address: Any, amount: Any) -> Any:
    """The lanes sum their amounts, bit by bit, and the lowest adds for them all.

    The mask is the whole warp. With `activemask`, CUDA 13.0 lets two groups of diverged lanes mix, and a few lanes in
    a million get a wrong place.
    """
    count_bits = "".join(
        f"and.b32 m, $2, {1 << bit}; setp.ne.u32 p, m, 0; vote.sync.ballot.b32 m, p, -1; "
        f"popc.b32 n, m; mad.lo.u32 total, n, {1 << bit}, total; "
        f"and.b32 m, m, lower; popc.b32 n, m; mad.lo.u32 before, n, {1 << bit}, before; "
        for bit in range(6)
    )
    text = (
        "{ .reg .pred p; .reg .b32 here, lower, m, n, total, before, a, b; .reg .b64 w, old; "
        "setp.eq.u32 p, 0, 0; vote.sync.ballot.b32 here, p, -1; "
        "mov.u32 lower, %lanemask_lt; mov.u32 total, 0; mov.u32 before, 0; "
        f"{count_bits} and.b32 m, here, lower; setp.eq.u32 p, m, 0; setp.ne.and.u32 p, total, 0, p; "
        "cvt.u64.u32 w, total; mov.b64 old, 0; @p atom.add.u64 old, [$1], w; "
        "brev.b32 n, here; clz.b32 n, n; mov.b64 {a, b}, old; "
        "shfl.sync.idx.b32 a, a, n, 31, -1; shfl.sync.idx.b32 b, b, n, 31, -1; "
        "mov.b64 old, {a, b}; cvt.u64.u32 w, before; add.u64 $0, old, w; }"
    )
    return ptx(builder, I64, text, "=l,l,r", builder.ptrtoint(address, I64), builder.trunc(amount, I32))


def _accumulate(builder: Any, address: Any, amount: Any) -> None:
    with builder.if_then(builder.icmp_signed("!=", amount, amount.type(0))):
        _add(builder, address, amount)


def _unsigned_max(builder: Any, address: Any, value: Any) -> None:
    # A stale reading is too low at worst, and most values lose without touching the contended cell.
    with builder.if_then(builder.icmp_unsigned("<", builder.load(address), value)):
        builder.atomic_rmw("umax", address, value, "monotonic")


def _swap(builder: Any, address: Any, expected: Any, value: Any) -> Any:
    return builder.extract_value(builder.cmpxchg(address, expected, value, "monotonic", "monotonic"), 0)


def _compare_words(builder: Any, address: Any, byte: Any) -> Any:
    """Within each word, sets the high bit of the equal bytes, and gathers those bits by a multiplication."""
    each_byte, mask = 0x0101010101010101, I64(0)
    low_seven, copies = I64(0x7F * each_byte), builder.mul(byte, I64(each_byte))
    for step in range(8):
        difference = builder.xor(builder.load(builder.gep(address, [I64(step)])), copies)
        differs = builder.or_(builder.add(builder.and_(difference, low_seven), low_seven), difference)
        ones = builder.lshr(builder.not_(builder.or_(differs, low_seven)), I64(7))
        bits = builder.lshr(builder.mul(ones, I64(0x0102040810204080)), I64(56))
        mask = builder.or_(mask, builder.shl(bits, I64(8 * step)))
    return mask


def _shared(builder: Any, array: Any) -> Any:
    variable = ir.GlobalVariable(builder.module, array, f"shared_{next(_shared_numbers)}", _SHARED_SPACE)
    variable.align, variable.initializer = 16, ir.Constant(array, ir.Undefined)
    return builder.addrspacecast(variable, array.as_pointer())


def _load_afresh(builder: Any, cells: Any, index: Any) -> Any:
    address = builder.ptrtoint(builder.gep(cells, [index]), I64)
    return ptx(builder, I64, "ld.relaxed.gpu.u64 $0, [$1];", "=l,l", address)


def _to_half(builder: Any, value: Any) -> Any:
    return builder.zext(ptx(builder, ir.IntType(16), "cvt.rn.f16.f64 $0, $1;", "=h,d", value), I64)


def _from_half(builder: Any, bits: Any) -> Any:
    return ptx(builder, F64, "cvt.f64.f16 $0, $1;", "=d,h", builder.trunc(bits, ir.IntType(16)))


def _ballot(builder: Any, vote: Any) -> Any:
    text = "{ .reg .pred p; setp.ne.u32 p, $1, 0; vote.sync.ballot.b32 $0, p, -1; }"
    return builder.zext(ptx(builder, I32, text, "=r,r", builder.zext(vote, I32)), I64)


def _peers(builder: Any, byte: Any) -> Any:
    """Eight ballots are quicker than `match.any` where most lanes differ."""
    bits = "".join(
        f"and.b32 m, $1, {1 << bit}; setp.ne.u32 p, m, 0; vote.sync.ballot.b32 m, p, -1; "
        "@!p not.b32 m, m; and.b32 same, same, m; "
        for bit in range(8)
    )
    text = f"{{ .reg .pred p; .reg .b32 m, same; mov.b32 same, -1; {bits} mov.b32 $0, same; }}"
    return builder.zext(ptx(builder, I32, text, "=r,r", builder.trunc(byte, I32)), I64)


def _shuffle(builder: Any, value: Any, lane: Any) -> Any:
    text = (
        "{ .reg .b32 a, b; mov.b64 {a, b}, $1; shfl.sync.idx.b32 a, a, $2, 31, -1; "
        "shfl.sync.idx.b32 b, b, $2, 31, -1; mov.b64 $0, {a, b}; }"
    )
    return ptx(builder, I64, text, "=l,l,r", value, builder.trunc(lane, I32))


_BINARY = types.int64(types.int64, types.int64)

PRIMITIVES: dict[Any, Definition] = {
    language.first_thread: simple(types.int64(), _first_thread),
    language.thread_count: simple(types.int64(), _thread_count),
    language.if_parallel: simple(types.int64(types.int64), lambda b, value: value),
    language.atomic_add: on_cell(_add, has_result=True),
    language.take_places: on_cell(_take_places, has_result=True),
    language.accumulate: on_cell(_accumulate),
    language.atomic_unsigned_max: on_cell(_unsigned_max),
    language.compare_and_swap: swap(_swap),
    language.bytes_equal_to: byte_search(_compare_words),
    language.prefetch: simple(types.void(types.CPointer(types.int64), types.int64), lambda *_: None),
    language.unsigned_multiply_high: simple(
        _BINARY, lambda b, x, y: call(b, "llvm.nvvm.mulhi.ull", I64, x, y)
    ),
    warps.thread_in_block: simple(types.int64(), lambda b: _register(b, "tid")),
    warps.sync_block: simple(types.void(), lambda b: call(b, "llvm.nvvm.barrier0", ir.VoidType())),
    warps.sync_warp: simple(
        types.void(), lambda b: call(b, "llvm.nvvm.bar.warp.sync", ir.VoidType(), I32(-1))
    ),
    warps.shared_words: sized(types.int32, _shared),
    warps.shared_longs: sized(types.int64, _shared),
    warps.warp_ballot: simple(types.int64(types.boolean), _ballot),
    warps.warp_peers: simple(types.int64(types.int64), _peers),
    warps.load_afresh: simple(types.int64(types.CPointer(types.int64), types.int64), _load_afresh),
    warps.to_half: simple(types.int64(types.float64), _to_half),
    warps.from_half: simple(types.float64(types.int64), _from_half),
    warps.warp_shuffle: simple(_BINARY, _shuffle),
}
