"""A GPU made of Numba's CUDA simulator: the GPU's kernels and launch shapes, as Python threads."""

import ctypes
import inspect
import sys
import threading

import numpy as np
from numba.cuda.simulator.kernel import BlockManager, BlockThread, FakeCUDAKernel, _get_kernel_context

from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.kernels import language, warps
from hadoop_gpu.operators.interpreter import describe_error

BLOCK_THREADS, MAX_BLOCKS = 32, 2
_shared, _one_launch, _raised, _noting = {}, threading.Lock(), [], threading.Lock()


class SimulatedGpu(CpuDevice):
    kind = "gpu"
    name = "CUDA simulator"

    def __init__(self, place=0):
        super().__init__()

    def _allocate(self, size):
        address, memory = super()._allocate(size)
        memory[:] = 0x0D  # A kernel that relies on bytes past its input finds carriage returns.
        return address, memory

    def _load(self, kernel):
        return kernel

    def describe_fault(self, kernel, status):
        return describe_error(_raised[status - 1])

    def _launch(self, kernel, threads, block, words):
        hints = [kernel.__annotations__[name] for name in inspect.signature(kernel).parameters]
        arguments = [
            word if hint is int else _pointer(word, hint) for word, hint in zip(words, hints, strict=True)
        ]
        grid = -(-threads // block) if block else min(-(-threads // BLOCK_THREADS), MAX_BLOCKS)
        with _one_launch:
            _shared.clear()
            FakeCUDAKernel(kernel, device=False)[grid, block or BLOCK_THREADS](*arguments)


class NativeGpu(CpuDevice):
    """For jobs on tables, which the simulator cannot run. The engine takes a GPU's paths, with one native thread."""

    kind = "gpu"
    name = "stand-in"

    def __init__(self, place=0):
        super().__init__()


def _pointer(address, hint):
    return ctypes.cast(address, ctypes.POINTER(np.ctypeslib.as_ctypes_type(np.dtype(hint.__metadata__[0]))))


def _block_state(name, make):
    key = _get_kernel_context().blockIdx.x, name
    return _shared[key] if key in _shared else _shared.setdefault(key, make())


def _shared_cells(kind, count):
    caller = sys._getframe(3)
    return _block_state((caller.f_code, caller.f_lasti), lambda: (kind * count)(*[0x0D0D] * count))


def _from_each_lane(value):
    """The simulator has no warps, so a barrier stands in for each."""
    warp, lane = divmod(_get_kernel_context().threadIdx.x, 32)
    values, barrier = _block_state(warp, lambda: ([None] * 32, threading.Barrier(32, timeout=60)))
    values[lane] = value
    barrier.wait()
    seen = list(values)
    barrier.wait()
    return seen


def _sync_block():
    size = _get_kernel_context().blockDim.x
    _block_state("barrier", lambda: threading.Barrier(size, timeout=60)).wait()


def _lanes(votes):
    return sum(bool(vote) << lane for lane, vote in enumerate(votes))


def _status_of(function, arguments):
    try:
        function(*arguments)
    except Exception as error:
        with _noting:
            _raised.append(error)
            return len(_raised)
    return 0


PRIMITIVES = {
    language.raises: _status_of,
    language.first_thread: lambda: _get_kernel_context().grid(1),
    language.thread_count: lambda: _get_kernel_context().gridsize(1),
    warps.thread_in_block: lambda: _get_kernel_context().threadIdx.x,
    warps.sync_block: _sync_block,
    warps.sync_warp: lambda: _from_each_lane(None),
    warps.shared_words: lambda count: _shared_cells(ctypes.c_int32, count),
    warps.shared_longs: lambda count: _shared_cells(ctypes.c_int64, count),
    warps.warp_ballot: lambda vote: _lanes(_from_each_lane(vote)),
    warps.warp_peers: lambda byte: _lanes([each == byte for each in _from_each_lane(byte)]),
    warps.warp_shuffle: lambda value, lane: _from_each_lane(value)[lane],
}


def _forward(*arguments, body):
    return body(*arguments)


def _run_block(manager, grid_point, *arguments):
    """The simulator's own loop spins while its threads wait, which starves them of the interpreter."""
    threads = [
        BlockThread(lambda: manager._f(*arguments), manager, grid_point, place, False)
        for place in np.ndindex(*manager._block_dim)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if failures := [thread.exception for thread in threads if thread.exception]:
        raise failures[0][0].with_traceback(failures[0][1])


def _sort_on_host(keys, with_order=True, origins=None):
    order = np.argsort(keys.to_host(), kind="stable")
    moved = origins.to_host()[order] if origins else order
    return keys.device.from_host(keys.to_host()[order]), keys.device.from_host(moved)


def install_native(monkeypatch):
    monkeypatch.setattr("hadoop_gpu.operators.radix.sort", _sort_on_host)
    monkeypatch.setattr("hadoop_gpu.operators.radix.KERNELS", ())
    monkeypatch.setattr("hadoop_gpu.operators.aggregates.base._MOST_COPIES", 1)
    monkeypatch.setattr("hadoop_gpu.devices.cuda.CudaDevice", NativeGpu)


def install(monkeypatch, runs_radix_sort):
    if not runs_radix_sort:  # Its passes take seconds each here, and it has a case of its own.
        monkeypatch.setattr("hadoop_gpu.operators.radix.sort", _sort_on_host)
    # Kernels have imported the primitives by name, so the functions themselves must change.
    for primitive, body in PRIMITIVES.items():
        monkeypatch.setattr(primitive, "__code__", _forward.__code__)
        monkeypatch.setattr(primitive, "__kwdefaults__", {"body": body})
    monkeypatch.setattr(BlockManager, "run", _run_block)
    monkeypatch.setattr("hadoop_gpu.devices.cuda.CudaDevice", SimulatedGpu)
