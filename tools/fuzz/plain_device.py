"""Runs kernels uncompiled, so that a fuzzer sees their branches, and a stray index raises."""

import ctypes
import inspect
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.devices.cpu import CpuDevice

_TYPES: dict[str, Any] = {
    "uint8": ctypes.c_uint8,
    "int32": ctypes.c_int32,
    "int64": ctypes.c_int64,
    "float64": ctypes.c_double,
}


class Cells:
    """A pointer that knows its bounds."""

    def __init__(self, cells: Any) -> None:
        self._cells = cells

    def __getitem__(self, index: int) -> Any:
        assert index >= 0
        return self._cells[index]

    def __setitem__(self, index: int, value: Any) -> None:
        assert index >= 0
        self._cells[index] = value


class PlainDevice(CpuDevice):
    # Line search reads text as words, this many bytes at a time. With 1, no word may pass an array's end.
    stride = 64

    def launch(self, kernel: Kernel, threads: int, *arguments: Array | int, block: int = 0) -> None:
        if threads > 0:
            hints = map(kernel.__annotations__.get, inspect.getargs(kernel.__code__).args)
            kernel(*(_as_argument(*each, self.stride) for each in zip(arguments, hints, strict=True)))

    def _allocate(self, size: int) -> tuple[int, Any]:
        address, memory = super()._allocate(size)
        memory[:] = ord("\r")
        return address, memory


def _as_argument(value: Array | int, hint: Any, stride: int) -> Any:
    if not isinstance(value, Array):
        return value
    name = hint.__metadata__[0]
    size = value.nbytes if value.dtype == name else -(-value.nbytes // stride) * stride
    return Cells((_TYPES[name] * (size // np.dtype(name).itemsize)).from_address(value.address))
