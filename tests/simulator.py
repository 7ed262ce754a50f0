"""A GPU made of Numba's CUDA simulator: the GPU's kernels and launch shapes, as Python threads."""

import ctypes
import inspect

import numpy as np
from numba.cuda.simulator.kernel import FakeCUDAKernel

from hadoop_gpu.devices import language
from hadoop_gpu.devices.cpu import CpuDevice

BLOCK_THREADS, MAX_BLOCKS = 32, 2


class SimulatedGpu(CpuDevice):
    kind = "gpu"
    name = "CUDA simulator"

    def _allocate(self, size):
        address, memory = super()._allocate(size)
        memory[:] = 0x0D  # A kernel that relies on bytes past its input finds carriage returns.
        return address, memory

    def _load(self, kernel):
        return kernel

    def _launch(self, kernel, threads, words):
        hints = [kernel.__annotations__[name] for name in inspect.signature(kernel).parameters]
        arguments = [
            word if hint is int else _pointer(word, hint) for word, hint in zip(words, hints, strict=True)
        ]
        blocks = min(-(-threads // BLOCK_THREADS), MAX_BLOCKS)
        FakeCUDAKernel(kernel, device=False)[blocks, BLOCK_THREADS](*arguments)


def _pointer(address, hint):
    return ctypes.cast(address, ctypes.POINTER(np.ctypeslib.as_ctypes_type(np.dtype(hint.__metadata__[0]))))


def _first_thread():
    from numba.cuda.simulator.kernel import _get_kernel_context

    return _get_kernel_context().grid(1)


def _thread_count():
    from numba.cuda.simulator.kernel import _get_kernel_context

    return _get_kernel_context().gridsize(1)


def install(monkeypatch):
    # Kernels have imported these by name, so the functions themselves must change.
    monkeypatch.setattr(language.first_thread, "__code__", _first_thread.__code__)
    monkeypatch.setattr(language.thread_count, "__code__", _thread_count.__code__)
    monkeypatch.setattr("hadoop_gpu.devices.cuda.CudaDevice", SimulatedGpu)
