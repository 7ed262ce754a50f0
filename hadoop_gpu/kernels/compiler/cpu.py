"""Compiles a kernel to LLVM bitcode that runs without Numba."""

import functools
import json
import platform
from types import FunctionType
from typing import Any

import numba
import numba.extending
from llvmlite import ir
from numba import types
from numba.core import cgutils, targetconfig
from numba.core.untyped_passes import FixupArgs

from hadoop_gpu.kernels import language
from hadoop_gpu.kernels.cache import Code
from hadoop_gpu.kernels.compiler import intrinsics, shortcuts
from hadoop_gpu.kernels.compiler.binding import Target, parameter_types
from hadoop_gpu.kernels.compiler.callees import Linking
from hadoop_gpu.kernels.compiler.checked.kinds import I32, I64
from hadoop_gpu.kernels.compiler.deferred import DeferringCompiler, libraries_of, text_of
from hadoop_gpu.kernels.compiler.intrinsics import on_cell, simple
from hadoop_gpu.kernels.compiler.messages import refusal, short_errors

# As on a GPU, nothing is allocated, and Numba adds no checks of its own.
_jit = functools.partial(
    numba.njit,
    _nrt=False,
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    pipeline_class=DeferringCompiler,
)


def compile_to_bitcode(kernel: FunctionType) -> Code:
    with shortcuts.taken(targetconfig), short_errors(kernel, "CPU"):
        compiled = _lowered(kernel)
        entry = compiled.fndesc.llvm_func_name
        module = compiled.library.optimised(entry)
    needed = [function.name for function in module.functions if function.is_declaration]
    needs_numba = any(name.lower().lstrip("_").startswith(("numba", "nrt")) for name in needed)
    return Code(entry, module.as_bitcode(), needs_numba, _target().places(kernel))


def survey(kernel: FunctionType) -> Code:
    """Compiles a kernel only to learn which columns its job reads and which fields it emits, and gives them as JSON."""
    with shortcuts.taken(targetconfig), short_errors(kernel, "CPU"):
        _lowered(kernel)
    return Code("", json.dumps(_target().table_use(kernel)).encode(), places=_target().places(kernel))


def _lowered(kernel: FunctionType) -> Any:
    dispatcher, parameters = _jit(_target().copy(kernel)), parameter_types(kernel)
    dispatcher.compile(parameters)
    return dispatcher.overloads[parameters]


def install_runtime() -> None:
    """Makes Numba's C helpers known to LLVM, for the rare job that calls one."""
    from numba.core import registry, runtime

    context = registry.cpu_target.target_context
    context.refresh()
    runtime.rtsys.initialize(context)


def _add(builder: Any, address: Any, amount: Any) -> Any:
    old = builder.load(address)
    builder.store(builder.add(old, amount), address)
    return old


def _unsigned_max(builder: Any, address: Any, value: Any) -> None:
    old = builder.load(address)
    builder.store(builder.select(builder.icmp_unsigned("<", old, value), value, old), address)


def _swap(builder: Any, address: Any, expected: Any, value: Any) -> Any:
    old = builder.load(address)
    builder.store(builder.select(builder.icmp_signed("==", old, expected), value, old), address)
    return old


def _prefetch(builder: Any, cells: Any, index: Any) -> None:
    intrinsics.call(
        builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(cells, [index]), I32(1), I32(3), I32(1)
    )


def _compare_vector(builder: Any, address: Any, byte: Any) -> Any:
    vector = ir.VectorType(ir.IntType(8), 64)
    one = builder.insert_element(vector(ir.Undefined), builder.trunc(byte, vector.element), I32(0))
    copies = builder.shuffle_vector(one, one, ir.VectorType(I32, 64)(None))
    text = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
    return builder.bitcast(builder.icmp_unsigned("==", text, copies), I64)


def _print(_: Any, *items: Any) -> Any:
    """Numba's own `print` needs its runtime; this one takes what a GPU's does, and writes to stderr."""
    items = tuple(items[0]) if len(items) == 1 and isinstance(items[0], types.StarArgTuple) else items
    if not all(
        isinstance(item, types.Integer | types.Float | types.Boolean | types.StringLiteral) for item in items
    ):
        raise refusal("`print` takes numbers and string literals")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        formats, values = [], []
        for item, value in zip(items, cgutils.unpack_tuple(builder, arguments[0], len(items)), strict=True):
            if isinstance(item, types.StringLiteral):
                formats.append(item.literal_value.replace("%", "%%"))
            else:
                wide = types.float64 if isinstance(item, types.Float) else types.int64
                formats.append("%f" if wide == types.float64 else "%lld")
                values.append(context.cast(builder, value, item, wide))
        text = context.insert_const_bytes(builder.module, (" ".join(formats) + "\n\0").encode())
        kind = ir.FunctionType(I32, [I32, text.type], var_arg=True)
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "dprintf"), [I32(2), text, *values])
        return context.get_dummy_value()

    return types.void(types.StarArgTuple.from_types(items)), generate


@functools.cache
def _target() -> Target:
    shortcuts.import_without_blas("numba")
    primitives = {
        language.first_thread: simple(types.int64(), lambda b: I64(0)),
        language.thread_count: simple(types.int64(), lambda b: I64(1)),
        language.if_parallel: simple(types.int64(types.int64), lambda b, _: I64(0)),
        language.atomic_add: on_cell(_add, has_result=True),
        language.take_places: on_cell(_add, has_result=True),
        language.accumulate: on_cell(_add),
        language.atomic_unsigned_max: on_cell(_unsigned_max),
        language.compare_and_swap: intrinsics.swap(_swap),
        language.prefetch: simple(types.void(types.CPointer(types.int64), types.int64), _prefetch),
        language.bytes_equal_to: intrinsics.byte_search(_compare_vector),
        print: _print,
    }
    linking = Linking(platform.machine(), lambda context: context.call_conv, text_of, libraries_of)
    return Target(
        numba.extending, _jit, FixupArgs, primitives, linking, {"pipeline_class": DeferringCompiler}
    )
