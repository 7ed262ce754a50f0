"""Passes GPU arrays to and from other libraries, without copying where the layout allows."""

import ctypes
import functools
import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.language import Bytes, Float32s, Float64s, Int32s, Int64s, first_thread, thread_count

_DLPACK_CUDA = 2
_SOURCES = {
    "bool": Bytes,
    "uint8": Bytes,
    "int32": Int32s,
    "int64": Int64s,
    "float32": Float32s,
    "float64": Float64s,
}


class GpuArray:
    """A batch's array as job code sees it. CuPy, PyTorch and Numba take it as it is; `np.asarray` copies it."""

    def __init__(self, array: Array, ordinal: int) -> None:
        self._array, self._ordinal = array, ordinal
        self.shape, self.dtype = array.shape, array.dtype
        self.__cuda_array_interface__ = array.interface() | {"stream": 1, "strides": None}

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._array.to_host(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._ordinal

    def __dlpack__(self, **_: Any) -> Any:
        self._array.device.synchronize()
        # NumPy builds the capsule, and keeps the memory alive, without reading it. Only the device is then wrong.
        capsule = np.asarray(
            SimpleNamespace(__array_interface__=self._array.interface(), owner=self)
        ).__dlpack__()
        open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + ctypes.sizeof(ctypes.c_void_p))[:] = list(
            self.__dlpack_device__()
        )
        return capsule


def import_array(device: Device, owner: Any, interface: dict[str, Any], dtype: np.dtype) -> Array:
    found, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    packed = tuple(found.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    strides = tuple(interface.get("strides") or packed)
    source = Array(device, owner, interface["data"][0], shape, found)
    if found == dtype and strides == packed:
        return source
    if found.name not in _SOURCES or len(shape) > 2 or not np.can_cast(found, dtype, "same_kind"):
        raise Error(f"a GPU array of {found} with shape {shape} cannot serve as {dtype}")
    rows, columns = (*shape, 1, 1)[:2]
    steps = [stride // found.itemsize for stride in (*strides, 0, 0)[:2]]
    target = device.empty(shape, dtype)
    device.launch(converter(found.name, dtype.name), rows * columns, source, *steps, rows, columns, target)
    device.synchronize()  # Its maker may reuse the source at once.
    return target


def usual_converters(to_floats: bool) -> list[Kernel]:
    """Those to ship with a job, for workers that have no compiler."""
    pairs = [("int32", "int64"), ("int64", "int64")] + [
        ("float32", "float64"),
        ("float64", "float64"),
    ] * to_floats
    return [converter(*pair) for pair in pairs]


@functools.cache
def converter(source_type: str, target_type: str) -> Kernel:
    def convert(source: Any, row_step: int, column_step: int, rows: int, columns: int, target: Any) -> None:
        for cell in range(first_thread(), rows * columns, thread_count()):
            target[cell] = source[cell // columns * row_step + cell % columns * column_step]

    convert.__annotations__.update(source=_SOURCES[source_type], target=_SOURCES[target_type])
    return convert
