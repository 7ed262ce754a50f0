"""Runs kernels on an NVIDIA GPU.

Kernels run in order on the default stream, which other CUDA libraries in the process share. Input arrives
beside them, on a stream for each reading thread.
"""

import contextlib
import ctypes
import itertools
import mmap
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from hadoop_gpu.devices import pump
from hadoop_gpu.devices.base import Array, Device, Kernel, Reader
from hadoop_gpu.devices.building import Target
from hadoop_gpu.devices.driver import Driver, DriverError, open_driver
from hadoop_gpu.devices.exchange import GpuArray, import_array
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.errors import KERNEL_CRASHES, DeviceError, KernelsUnusable
from hadoop_gpu.kernels import cache
from hadoop_gpu.profiling import phase

_BLOCK_THREADS = 128
_BLOCKS_PER_MULTIPROCESSOR = 64
_HUGE_PAGE, _STAGING_BYTES, _PUMP_BYTES = 2 << 20, 8 << 20, 2 << 20
_PINNING_PAYS_FROM, _THREADS_PAY_FROM = 1 << 20, 16 << 20
_QUICK_BYTES = 16 << 10
_MOST_COPYING_THREADS = 15
_NON_BLOCKING = 1


class _Staging:
    """One thread's two pinned buffers: it reads into one while the other is copied to the GPU."""

    def __init__(self, driver: Driver, size: int) -> None:
        # Registering huge pages is several times quicker than asking the driver for pinned memory.
        memory = mmap.mmap(-1, 2 * size + _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        pages = np.frombuffer(memory, np.uint8)
        skip = -pages.ctypes.data % _HUGE_PAGE
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        self.buffers = pages[skip : skip + 2 * size].reshape(2, size)
        ctypes.memset(self.buffers.ctypes.data, 0, self.buffers.nbytes)  # Faults them in, outside any lock.
        # Confidential computing forbids pinning. The driver copies from ordinary memory too, only more slowly.
        with contextlib.suppress(DeviceError):
            driver.call("cuMemHostRegister_v2", self.buffers.ctypes.data, self.buffers.nbytes, 0)
        self.stream = driver.get("cuStreamCreate", ctypes.c_void_p, _NON_BLOCKING)


# Registered memory must outlive its registration, so these are reused and never dropped.
_idle_staging: dict[tuple[Driver, int], list[_Staging]] = defaultdict(list)


class CudaDevice(Device):
    kind = "gpu"
    _page_bytes = 2 << 20

    def __init__(self, place: int = 0) -> None:
        super().__init__()
        self._driver = open_driver(place)
        self._call = self._driver.call
        self.name, self.peers = self._driver.name, self._driver.count
        self.target = Target("gpu", (self._driver.architecture,))

    def prepare(self, kernels: Sequence[Kernel]) -> bool:
        self._driver.enter()  # Every job starts here, and its caller may have used another device.
        return super().prepare(kernels)

    def clear(self, array: Array) -> None:
        self._call("cuMemsetD8_v2", array.address, 0, array.nbytes, is_quick=True)

    def copy(self, target: Array, source: Array) -> None:
        self._call("cuMemcpyDtoD_v2", target.address, source.address, source.nbytes)

    def upload(self, array: Array, values: np.ndarray) -> None:
        self.synchronize()  # A copy that had to wait would hold the driver's lock, and stall the readers.
        if values.nbytes < _THREADS_PAY_FROM:
            self._copy_plainly("cuMemcpyHtoD_v2", array.address, values.ctypes.data, values.nbytes)
            return
        _in_shares(self._copy_from_memory, [(array, values)])

    def download(self, array: Array) -> np.ndarray:
        return self.download_all([array])[0]

    def download_all(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        pairs = [(array, np.empty(array.shape, array.dtype)) for array in arrays]
        self.synchronize()
        if sum(array.nbytes for array in arrays) < _THREADS_PAY_FROM:
            for array, values in pairs:
                self._copy_plainly("cuMemcpyDtoH_v2", values.ctypes.data, array.address, values.nbytes)
        else:
            _in_shares(self._copy_to_memory, pairs)
        return [values for _, values in pairs]

    def fill(self, array: Array, read: Reader, offset: int) -> None:
        def timed_read(at: int, view: memoryview) -> None:
            with phase("read", len(view)):
                read(at, view)

        with phase("copy", len(array)):
            if len(array) >= _PINNING_PAYS_FROM:
                # What is left, after a failure, is read again in the way that can name the cause.
                done = self._pump_in(array, read, offset)
                array, offset = array.part(done, len(array)), offset + done
            if len(array) >= _PINNING_PAYS_FROM or _idle_staging[self._driver, _STAGING_BYTES]:
                self._copy_in(array, timed_read, offset)
            elif len(array):
                values = np.empty(len(array), np.uint8)
                timed_read(offset, values.data)
                self.upload(array, values)

    def _copy_plainly(self, function: str, target: int, source: int, size: int) -> None:
        self._call(function, target, source, size, is_quick=size < _QUICK_BYTES)

    def _pump_in(self, array: Array, read: Reader, offset: int) -> int:
        if not (source := pump.source_of(read, offset, len(array))) or not (loop := pump.load()):
            return 0
        calls = map(self._driver.function, ("cuStreamSynchronize", "cuMemcpyHtoDAsync_v2"))
        with self._staging(_PUMP_BYTES) as staging, phase("read", len(array)):
            return loop(
                *calls, *source, staging.buffers.ctypes.data, _PUMP_BYTES, array.address, staging.stream
            )

    def _copy_in(self, array: Array, read: Reader, offset: int) -> None:
        with self._staging(_STAGING_BYTES) as staging:
            for turn, start in enumerate(range(0, len(array), _STAGING_BYTES)):
                buffer = staging.buffers[turn % 2, : len(array) - start]
                read(offset + start, buffer.data)
                self._driver.drain(staging.stream)
                target = array.address + start
                self._call("cuMemcpyHtoDAsync_v2", target, buffer.ctypes.data, len(buffer), staging.stream)

    def _copy_from_memory(self, on_gpu: int, on_host: int, size: int) -> None:
        with self._staging(_PUMP_BYTES) as staging:
            ctypes.memmove(staging.buffers.ctypes.data, on_host, size)
            self._call("cuMemcpyHtoDAsync_v2", on_gpu, staging.buffers.ctypes.data, size, staging.stream)

    def _copy_to_memory(self, on_gpu: int, on_host: int, size: int) -> None:
        with self._staging(_PUMP_BYTES) as staging:
            self._call("cuMemcpyDtoHAsync_v2", staging.buffers.ctypes.data, on_gpu, size, staging.stream)
            self._driver.drain(staging.stream)
            ctypes.memmove(on_host, staging.buffers.ctypes.data, size)

    @contextlib.contextmanager
    def _staging(self, size: int) -> Iterator[_Staging]:
        idle = _idle_staging[self._driver, size]
        try:
            staging = idle.pop()
        except IndexError:
            staging = _Staging(self._driver, size)
        try:
            yield staging
        finally:
            self._driver.drain(staging.stream)
            idle.append(staging)

    def export(self, array: Array) -> Any:
        self._driver.enter()  # Other libraries work on the thread's device.
        return GpuArray(array, self._driver.ordinal)

    def synchronize(self) -> None:
        self._driver.drain(0)

    def adopt(self, values: Any, dtype: Any) -> Array:
        interface = getattr(values, "__cuda_array_interface__", None)
        if interface is None:
            return super().adopt(values, dtype)
        if not isinstance(values, GpuArray):
            self._driver.enter()
            self._call("cuCtxSynchronize")  # Its maker may use any stream.
        return import_array(self, values, interface, np.dtype(dtype))

    def free_bytes(self) -> int:
        return self._driver.get("cuMemGetInfo_v2", ctypes.c_size_t, ctypes.byref(ctypes.c_size_t()))

    def _allocate(self, size: int) -> tuple[int, Any]:
        return self._driver.get("cuMemAlloc_v2", ctypes.c_uint64, size), None

    def _free(self, address: int) -> None:
        self._call("cuMemFree_v2", address)

    def _portable(self, kernel: Kernel) -> cache.Code:
        return entries(kernel, [])[0][1]

    def _load(self, kernel: Kernel) -> Any:
        portable, code = (code for _, code in entries(kernel, [self._driver.architecture]))
        try:
            module = self._driver.get("cuModuleLoadData", ctypes.c_void_p, code.image + b"\0")
            return self._driver.get("cuModuleGetFunction", ctypes.c_void_p, module, code.entry.encode())
        except DriverError as error:
            if error.status in KERNEL_CRASHES:
                raise
            release = re.search(rb"release (\d+\.\d+)", portable.image)
            raise KernelsUnusable(
                f"the driver, which supports CUDA {self._driver.version}, cannot load kernels built with CUDA "
                f"{release[1].decode() if release else 'of another version'} on {self.name}: {error}"
            ) from None

    def _launch(self, function: Any, threads: int, block: int, words: list[int]) -> None:
        most = self._driver.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        blocks = -(-threads // block) if block else min(-(-threads // _BLOCK_THREADS), most)
        values = (ctypes.c_int64 * len(words))(*words)
        first = ctypes.addressof(values)
        pointers = (ctypes.c_int64 * len(words))(*range(first, first + 8 * len(words), 8))
        shape = blocks, 1, 1, block or _BLOCK_THREADS, 1, 1
        self._call("cuLaunchKernel", function, *shape, 0, 0, pointers, 0, is_quick=True)


def _in_shares(copy: Callable[[int, int, int], None], pairs: list[tuple[Array, np.ndarray]]) -> None:
    """The driver copies ordinary memory on one thread, which also takes every page fault."""
    from concurrent.futures import ThreadPoolExecutor

    shares = [
        (array.address + at, values.ctypes.data + at, min(values.nbytes - at, 2 * _PUMP_BYTES))
        for array, values in pairs
        for at in range(0, values.nbytes, 2 * _PUMP_BYTES)
    ]
    threads, rest = min(usable_cores(), _MOST_COPYING_THREADS, len(shares) // 2 + 1), iter(shares)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda _: list(itertools.starmap(copy, rest)), range(threads)))


class _NoLinker(Exception):
    pass


def entries(kernel: Kernel, architectures: list[int]) -> list[tuple[str, cache.Code]]:
    """The kernel's cache entries, PTX and then a binary for each architecture, built if need be."""

    def compile_portable(function: Kernel) -> cache.Code:
        try:
            from hadoop_gpu.kernels.compiler.cuda import compile_to_ptx
        except ImportError as error:
            raise KernelsUnusable(
                f"compiling for a GPU needs the `cuda` extra of hadoop_gpu ({error})"
            ) from None
        return compile_to_ptx(function)

    def native(architecture: int) -> tuple[str, cache.Code]:
        name = f"{portable_name.removesuffix('.ptx')}.sm_{architecture}"
        # A binary for the first GPU of a generation runs on the later ones.
        if code := cache.shipped(name) or cache.shipped(name[:-1] + "0"):
            return name, code
        try:
            return name, cache.fetch(name, lambda: _link(portable, architecture))
        except _NoLinker:
            return portable_name, portable  # The driver compiles it, if it is new enough.

    portable_name, portable = cache.portable(kernel, "ptx", compile_portable)
    return [(portable_name, portable), *map(native, architectures)]


def _link(portable: cache.Code, architecture: int) -> cache.Code:
    try:
        from hadoop_gpu.kernels.compiler.linker import link

        return portable._replace(image=link(portable.image, architecture))
    except (ImportError, DeviceError):
        raise _NoLinker from None
