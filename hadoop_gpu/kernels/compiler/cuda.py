"""Compiles a kernel to PTX with Numba CUDA. It needs no GPU."""

import functools
import re
from collections.abc import Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import hadoop_gpu.kernels.language  # noqa: F401  It mends NumPy for numba-cuda.

# isort: split
import numba_cuda  # noqa: F401  Without it, `numba.cuda` is the outdated copy inside Numba.
from numba import cuda
from numba.cuda import codegen, dispatcher, extending
from numba.cuda.core import targetconfig
from numba.cuda.core.untyped_passes import FixupArgs
from numba.cuda.cudadrv import nvvm

from hadoop_gpu.errors import KernelsUnusable
from hadoop_gpu.kernels.cache import Code
from hadoop_gpu.kernels.compiler import shortcuts
from hadoop_gpu.kernels.compiler.binding import Target, parameter_types
from hadoop_gpu.kernels.compiler.callees import Linking
from hadoop_gpu.kernels.compiler.gpu_intrinsics import PRIMITIVES
from hadoop_gpu.kernels.compiler.messages import short_errors

# Turing, the oldest that CUDA 13 builds for. PTX for it runs on every later GPU.
_CAPABILITY = (7, 5)
_ANY_DEVICE = SimpleNamespace(compute_capability=_CAPABILITY)
_CONSTANT_BANK_BYTES = 64 << 10


def compile_to_ptx(kernel: FunctionType) -> Code:
    if not nvvm.is_available():
        raise KernelsUnusable(
            "compiling for a GPU needs the `cuda` extra of hadoop_gpu (libNVVM was not found)"
        )
    with (
        shortcuts.taken(targetconfig),
        shortcuts.replaced(dispatcher, "get_current_device", lambda: _ANY_DEVICE),
        short_errors(kernel, "GPU"),
    ):
        function = _target().copy(kernel)
        ptx, _ = cuda.compile(function, parameter_types(kernel), device=False, abi="numba", cc=_CAPABILITY)
    entry = re.findall(r"\.entry\s+([\w$]+)", ptx)[0]
    return Code(entry, _within_constant_bank(_in_whole_words(ptx)).encode(), places=_target().places(kernel))


def _in_whole_words(ptx: str) -> str:
    """Pads and aligns the constant arrays, since text is read in aligned words of eight bytes."""
    return re.sub(
        r"(\.const|\.global) \.align [1248] (\.b8 \S+)\[(\d+)\]",
        lambda array: f"{array[1]} .align 8 {array[2]}[{int(array[3]) + 7 & -8}]",
        ptx,
    )


def _within_constant_bank(ptx: str) -> str:
    """Numba puts every constant array in the constant bank. If they overflow it, all move to global memory."""
    arrays = re.findall(r"^\.const \.align (\d+) \.b8 \S+\[(\d+)\]", ptx, re.MULTILINE)
    if sum(int(alignment) + int(size) for alignment, size in arrays) <= _CONSTANT_BANK_BYTES:
        return ptx
    return re.sub(r"\.const\b", ".global", ptx)


class _Text(str):
    """Stands for a module, which NVVM takes as text."""

    functions = ()


def _text_of(library: Any) -> tuple[str, list[Any]]:
    for function in (each for each in library._module.functions if not each.is_declaration):
        function.linkage = "linkonce_odr"  # Numba sets this only once the library has a caller.
    return str(library._module), list(library._linking_libraries)


class _Helper(codegen.CUDACodeLibrary):
    """Its modules keep their order, since NVVM drops a function that no earlier module has called."""

    modules: Sequence[_Text] = ()


def _libraries_of(texts: Sequence[str]) -> list[_Helper]:
    library = _Helper(None, "helper")
    library.modules = list(map(_Text, texts))
    return [library]


@functools.cache
def _target() -> Target:
    shortcuts.import_without_blas("numba.cuda")
    jit = functools.partial(cuda.jit, device=True, forceinline=True)
    linking = Linking("gpu", lambda context: context.fndesc.call_conv, _text_of, _libraries_of)
    return Target(extending, jit, FixupArgs, PRIMITIVES, linking)
