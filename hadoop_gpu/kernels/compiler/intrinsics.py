"""The primitives of `language` whose LLVM code is the same on every device."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError

from hadoop_gpu.kernels import language
from hadoop_gpu.kernels.compiler import callees
from hadoop_gpu.kernels.compiler.checked.kinds import F64, I1, I32, I64, I128
from hadoop_gpu.kernels.compiler.messages import CalleeError, refusal

Definition = Callable[..., Any]


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def ptx(builder: Any, result: Any, text: str, registers: str, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.asm(signature, text, registers, arguments, side_effect=True)


def simple(signature: Any, emit: Callable[..., Any]) -> Definition:
    """A primitive with one signature, from `emit(builder, *arguments)`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = emit(builder, *arguments)
        return context.get_dummy_value() if signature.return_type == types.void else value

    # Numba reads the number of arguments off the definition.
    by_count: list[Definition] = [
        lambda _: (signature, generate),
        lambda _, a: (signature, generate),
        lambda _, a, b: (signature, generate),
        lambda _, a, b, c: (signature, generate),
        lambda _, a, b, c, d: (signature, generate),
    ]
    return by_count[len(signature.args)]


def on_cell(emit: Callable[..., Any], has_result: bool = False) -> Definition:
    """A primitive on one integer cell, from `emit(builder, address, operand)`."""

    def define(_: Any, cells: Any, index: Any, operand: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = emit(builder, builder.gep(arguments[0], [arguments[1]]), arguments[2])
            return value if has_result else context.get_dummy_value()

        return (cells.dtype if has_result else types.void)(cells, types.int64, cells.dtype), generate

    return define


def swap(emit: Callable[..., Any]) -> Definition:
    signature = types.int64(types.CPointer(types.int64), *[types.int64] * 3)
    return simple(
        signature, lambda b, cells, index, expected, value: emit(b, b.gep(cells, [index]), expected, value)
    )


def byte_search(emit: Callable[..., Any]) -> Definition:
    """`bytes_equal_to`, from `emit(builder, address, byte)`."""
    signature = types.int64(types.CPointer(types.int64), types.int64, types.int64)
    return simple(signature, lambda b, words, index, byte: emit(b, b.gep(words, [index]), byte))


def sized(dtype: Any, allocate: Callable[..., Any]) -> Definition:
    """A primitive that gives a constant number of cells, from `allocate(builder, array_type)`."""

    def define(_: Any, count: Any) -> Any:
        if not isinstance(count, types.IntegerLiteral):
            return None  # Numba asks again, with the literal.

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            cell = context.get_data_type(dtype)
            return builder.bitcast(
                allocate(builder, ir.ArrayType(cell, count.literal_value)), cell.as_pointer()
            )

        return types.CPointer(dtype)(count), generate

    return define


def _fail(builder: Any, reason: Any) -> None:
    with builder.if_then(I1(1)):
        builder.ret(builder.trunc(reason, I32))


def multiply_high(builder: Any, a: Any, b: Any) -> Any:
    product = builder.mul(builder.zext(a, I128), builder.zext(b, I128))
    return builder.trunc(builder.lshr(product, I128(64)), I64)


def _buffer(_: Any, length: Any, dtype: Any = None) -> Any:
    item = getattr(dtype, "dtype", types.uint8)
    if (
        not isinstance(length, types.IntegerLiteral)
        or not 0 < length.literal_value * item.bitwidth <= 8 << 15
    ):
        raise refusal("a buffer's length must be a constant, and its size at most 32 KiB")
    kind = types.Array(item, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = context.get_data_type(item)
        cells = cgutils.alloca_once(builder, ir.ArrayType(cell, length.literal_value))
        cgutils.memset(builder, cells, I64(length.literal_value * item.bitwidth // 8), 0)
        data = builder.bitcast(cells, cell.as_pointer())
        return make_array(context, builder, kind, data, [I64(length.literal_value)])

    return kind(length, dtype or types.Omitted(None)), generate


def _address_of(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, I64) if array.layout == "C" else I64(0)

    return types.int64(array), generate


def read_only(dtype: Any, dimensions: int) -> Any:
    return types.Array(dtype, dimensions, "C", readonly=True)


def make_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    array = context.make_array(kind)(context, builder)
    size = I64(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides: list[Any] = []
    items = I64(1)
    for length in reversed(shape):
        strides.insert(0, builder.mul(items, size))
        items = builder.mul(items, length)
    array.data, array.itemsize, array.nitems = data, size, items
    array.shape, array.strides = cgutils.pack_array(builder, shape), cgutils.pack_array(builder, strides)
    return array._getvalue()


def _array_view(_: Any, pointer: Any, start: Any, length: Any) -> Any:
    kind = read_only(pointer.dtype, 1)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return make_array(context, builder, kind, builder.gep(arguments[0], [arguments[1]]), [arguments[2]])

    return kind(pointer, types.int64, types.int64), generate


def name_index(names: tuple[str, ...]) -> Definition:
    def define(_: Any, name: Any) -> Any:
        if not isinstance(name, types.StringLiteral) or name.literal_value not in names:
            raise refusal(f"the name must be written out, and be one of those declared: {list(names)}")
        return types.int64(name), lambda *_: I64(names.index(name.literal_value))

    return define


def raises(linking: callees.Linking) -> Definition:
    def define(typing: Any, function: Any, arguments: Any) -> Any:
        try:
            inner = callees.compiled(typing, function.dispatcher, tuple(arguments))
        except NumbaError as error:
            raise CalleeError(str(error)) from error

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[1], len(arguments))
            given = [
                context.cast(builder, *each)
                for each in zip(unpacked, arguments, inner.signature.args, strict=True)
            ]
            status, _ = linking.call(context, builder, inner, given)
            return builder.select(status.is_error, builder.zext(status.code, I64), I64(0))

        return types.int64(function, arguments), generate

    return define


_UNARY, _BINARY = types.int64(types.int64), types.int64(types.int64, types.int64)

PORTABLE: dict[Any, Definition] = {
    language.wrapping_add: simple(_BINARY, lambda b, x, y: b.add(x, y)),
    language.wrapping_multiply: simple(_BINARY, lambda b, x, y: b.mul(x, y)),
    language.unsigned_multiply_high: simple(_BINARY, multiply_high),
    language.unsigned_less: simple(types.boolean(*_BINARY.args), lambda b, x, y: b.icmp_unsigned("<", x, y)),
    language.shift_left: simple(_BINARY, lambda b, x, y: b.shl(x, y)),
    language.unsigned_shift_right: simple(_BINARY, lambda b, x, y: b.lshr(x, y)),
    language.leading_zeros: simple(_UNARY, lambda b, x: b.ctlz(x, I1(0))),
    language.trailing_zeros: simple(_UNARY, lambda b, x: b.cttz(x, I1(0))),
    language.bit_count: simple(_UNARY, lambda b, x: b.ctpop(x)),
    language.float_to_bits: simple(types.int64(types.float64), lambda b, x: b.bitcast(x, I64)),
    language.bits_to_float: simple(types.float64(types.int64), lambda b, x: b.bitcast(x, F64)),
    language.fused_multiply_add: simple(
        types.float64(*[types.float64] * 3), lambda b, *operands: call(b, "llvm.fma.f64", F64, *operands)
    ),
    language.stack_words: sized(types.int32, cgutils.alloca_once),
    language.stack_longs: sized(types.int64, cgutils.alloca_once),
    language.buffer: _buffer,
    language.fail: simple(types.void(types.int64), _fail),
    language.bytes_at: simple(
        types.CPointer(types.uint8)(types.int64), lambda b, x: b.inttoptr(x, ir.IntType(8).as_pointer())
    ),
    language.longs_at: simple(
        types.CPointer(types.int64)(types.int64), lambda b, x: b.inttoptr(x, I64.as_pointer())
    ),
    language.long_at: simple(_UNARY, lambda b, x: b.load(b.inttoptr(x, I64.as_pointer()))),
    language.address_of: _address_of,
    language.array_view: _array_view,
}
