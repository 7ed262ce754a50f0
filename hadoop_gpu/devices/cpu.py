"""Runs kernels as native code on the calling thread, with the interpreter's lock released."""

import ctypes
import functools
import hashlib
import mmap
import os
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array, Device, Kernel, Reader, host_values, memory_of
from hadoop_gpu.devices.building import Target
from hadoop_gpu.errors import DeviceError
from hadoop_gpu.kernels import cache
from hadoop_gpu.profiling import phase

# These keep the interpreter's lock, which would take longer to get back than so many bytes take to write.
_QUICK_BYTES = 128 << 10
_QUICK_MEMSET, _QUICK_MEMMOVE = (
    ctypes.PYFUNCTYPE(None, *[ctypes.c_size_t] * 3)((name, ctypes.pythonapi))
    for name in ("memset", "memmove")
)


def _move(target: int, source: int, size: int) -> None:
    (_QUICK_MEMMOVE if size < _QUICK_BYTES else ctypes.memmove)(target, source, size)


class _HostView:
    """Keeps an array's memory out of the pool while NumPy looks at it."""

    def __init__(self, array: Array, read_only: bool = False) -> None:
        self.array = array
        self.__array_interface__ = array.interface(read_only)


class CpuDevice(Device):
    kind = "cpu"
    name = "CPU"
    target = Target("cpu")

    def clear(self, array: Array) -> None:
        (_QUICK_MEMSET if array.nbytes < _QUICK_BYTES else ctypes.memset)(array.address, 0, array.nbytes)

    def copy(self, target: Array, source: Array) -> None:
        _move(target.address, source.address, source.nbytes)

    def upload(self, array: Array, values: np.ndarray) -> None:
        _move(array.address, values.ctypes.data, values.nbytes)

    def download(self, array: Array) -> np.ndarray:
        return np.asarray(_HostView(array))

    def fill(self, array: Array, read: Reader, offset: int) -> None:
        with phase("read", len(array)):
            read(offset, self.download(array).data)

    def loaded(self, read: Reader, size: int, may_change: bool = True) -> Array:
        memory = None if may_change else memory_of(read, 0, size)
        # Kernels need an aligned start, and read a little past the end, which is safe within its page.
        if memory is not None and memory.ctypes.data % mmap.PAGESIZE == 0 and size % mmap.PAGESIZE:
            return self.adopt(memory, np.uint8)
        return super().loaded(read, size)

    def adopt(self, values: Any, dtype: Any) -> Array:
        values = host_values(values, dtype)
        return Array(self, values, values.ctypes.data, values.shape, dtype)

    def export(self, array: Array) -> Any:
        return np.asarray(_HostView(array, read_only=True))

    def free_bytes(self) -> int:
        return host_free_bytes()

    def _allocate(self, size: int) -> tuple[int, Any]:
        memory = np.empty(size + 64, np.uint8)
        return (memory.ctypes.data + 63) & ~63, memory

    def _portable(self, kernel: Kernel) -> cache.Code:
        return entries(kernel)[0][1]

    def _load(self, kernel: Kernel) -> Any:
        llvm = load_llvm()
        code = entries(kernel)[1][1]
        if code.needs_numba:
            from hadoop_gpu.kernels.compiler.cpu import install_runtime

            install_runtime()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code.image))
        engine.finalize_object()
        return engine.get_function_address(code.entry), engine

    def _launch(self, function: Any, threads: int, block: int, words: list[int]) -> None:
        # Numba's convention puts places for the result and for an exception before the arguments.
        if (
            _callable(function[0], len(words) + 2)(_IGNORED_ADDRESS, _IGNORED_ADDRESS, *words)
            not in _RETURNED
        ):
            raise DeviceError("a kernel raised an exception on the CPU")


@functools.lru_cache(maxsize=1024)
def _callable(address: int, arguments: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * arguments)(address)


_RETURNED = (0, -2)
_IGNORED = ctypes.create_string_buffer(64)
_IGNORED_ADDRESS = ctypes.addressof(_IGNORED)


def _number_in(path: str, label: str | None = None) -> int:
    """Or 0, if there is none."""
    try:
        with open(path) as file:
            return int(file.read().split(label)[-1].split()[0])
    except (OSError, ValueError, IndexError):
        return 0


def host_bytes() -> int:
    """The machine's memory, or its container's."""
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(_number_in("/sys/fs/cgroup/memory.max") or whole, whole)


def host_free_bytes() -> int:
    return min(_number_in("/proc/meminfo", "MemAvailable:") << 10 or host_bytes() // 2, host_bytes())


def entries(kernel: Kernel) -> list[tuple[str, cache.Code]]:
    """The kernel's cache entries, portable and then native, built if need be."""

    def compile_portable(function: Kernel) -> cache.Code:
        try:
            from hadoop_gpu.kernels.compiler.cpu import compile_to_bitcode
        except ImportError as error:
            raise DeviceError(f"a kernel must be compiled here, but {error}") from None
        return compile_to_bitcode(function)

    def compile_native() -> cache.Code:
        return portable._replace(
            image=_target_machine().emit_object(load_llvm().parse_bitcode(portable.image))
        )

    name, portable = cache.portable(kernel, f"{os.uname().machine}.bc", compile_portable)
    native_name = (
        f"{name.removesuffix('.bc')}.{hashlib.sha256(repr(_processor()).encode()).hexdigest()[:12]}.o"
    )
    return [(name, portable), (native_name, cache.fetch(native_name, compile_native))]


@functools.cache
def load_llvm() -> Any:
    try:
        import llvmlite.binding as llvm
    except ImportError as error:
        raise DeviceError(f"running on the CPU needs llvmlite: {error}") from None
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def _processor() -> tuple[str, str]:
    return load_llvm().get_host_cpu_name(), load_llvm().get_host_cpu_features().flatten()


def _target_machine() -> Any:
    name, features = _processor()
    target = load_llvm().Target.from_triple(load_llvm().get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=3, codemodel="jitdefault", jit=True)
