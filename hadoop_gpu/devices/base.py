"""What the engine asks of any device: memory, copies and launches."""

import contextlib
import math
import sys
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np

from hadoop_gpu.devices import building
from hadoop_gpu.errors import Error, OutOfDeviceMemory
from hadoop_gpu.kernels import cache, faults, references
from hadoop_gpu.kernels.cache import Code, Shipped, source_of
from hadoop_gpu.profiling import phase

Kernel = Any
Reader = Callable[[int, memoryview], None]
# Of a limit, one part in so many is left for the pages that small arrays share.
_OVERHEAD_SHARE = 32


@dataclass(frozen=True)
class ReaderFrom:
    """Reads further on. If what `read` reads is a local file, `descriptor` is open on it."""

    read: Reader
    start: int
    descriptor: int = -1
    # If `read` joins stretches of that file: the place and the size of each, as 64-bit integers.
    spans: bytes = b""
    # If `read` reads an array of bytes that never changes: that array.
    memory: np.ndarray | None = None

    def __call__(self, at: int, view: memoryview) -> None:
        self.read(self.start + at, view)


def further_on(read: Reader, start: int) -> ReaderFrom:
    """However often it is applied, it nests no calls."""
    if isinstance(read, ReaderFrom):
        return replace(read, start=read.start + start)
    return ReaderFrom(read, start)


def memory_reader(data: Any) -> ReaderFrom:
    """Reads a buffer or a contiguous array. Past its end, it leaves the view's bytes as they are."""
    whole = data.reshape(-1).view(np.uint8) if isinstance(data, np.ndarray) else np.frombuffer(data, np.uint8)

    def read(at: int, view: memoryview) -> None:
        some = whole[at : at + len(view)]
        np.frombuffer(view, np.uint8)[: len(some)] = some

    return ReaderFrom(read, 0, memory=whole)


def memory_of(read: Reader, offset: int, size: int) -> np.ndarray | None:
    """Those of the bytes that it reads, if all of them are in an array."""
    if not isinstance(read, ReaderFrom) or read.memory is None:
        return None
    return found if len(found := read.memory[read.start + offset :][:size]) == size else None


def is_local_file(read: Reader) -> TypeGuard[ReaderFrom]:
    return isinstance(read, ReaderFrom) and read.descriptor >= 0


class Allocation:
    """Device memory, which goes back to its pool when the last array over it is gone."""

    __slots__ = ("_handle", "_pool", "address")

    def __init__(self, address: int, handle: Any, pool: list[tuple[int, Any]]) -> None:
        self.address, self._handle, self._pool = address, handle, pool

    def __del__(self) -> None:
        self._pool.append((self.address, self._handle))


class Array:
    """A C-contiguous array in a device's memory."""

    __slots__ = ("address", "device", "dtype", "owner", "shape")

    def __init__(
        self, device: "Device", owner: Any, address: int, shape: tuple[int, ...], dtype: Any
    ) -> None:
        self.device, self.owner, self.address = device, owner, address
        self.shape, self.dtype = shape, np.dtype(dtype)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def part(self, start: int, stop: int) -> "Array":
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        shape = (stop - start, *self.shape[1:])
        return Array(self.device, self.owner, self.address + start * row_bytes, shape, self.dtype)

    def reshaped(self, shape: tuple[int, ...], dtype: Any = None) -> "Array":
        return Array(self.device, self.owner, self.address, shape, dtype or self.dtype)

    def item(self, index: int) -> int:
        return int(self.part(index, index + 1).to_host()[0])

    def to_host(self) -> np.ndarray:
        """The contents, once earlier launches have ended. On the CPU this is a view, not a copy."""
        return self.device.download(self)

    def interface(self, read_only: bool = False) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address, read_only),
            "version": 3,
        }


class Device(ABC):
    kind: str
    name: str
    target: building.Target
    # How many of its kind this process may use.
    peers = 1
    # How many idle bytes may wait for reuse.
    pool_limit = 1 << 30
    # How many bytes may be held in all, or 0 for as many as there are.
    limit = 0
    # Above half of this, memory comes in whole multiples of it.
    _page_bytes = 1

    def __init__(self) -> None:
        # Only a copy may be walked, since other threads add to it.
        self._pools: dict[int, list[tuple[int, Any]]] = defaultdict(list)
        self._loaded: dict[Kernel, Any] = {}
        self._loading, self._counting = threading.Lock(), threading.Lock()
        self._held = 0
        # The kernels that may be launched soon. Once one is found missing, all of them are built side by side.
        self.expected: Sequence[Kernel] = ()

    @property
    def role(self) -> str:
        """How it is scheduled and counted, while `kind` picks its kernels."""
        return self.kind

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        shape = (shape,) if isinstance(shape, int) else shape
        size = _size_class(math.prod(shape) * np.dtype(dtype).itemsize)
        pool = self._pools[size]
        try:
            address, handle = pool.pop()
        except IndexError:
            if sum(size * len(idle) for size, idle in self._pools.copy().items()) > self.pool_limit:
                self.trim()
            try:
                address, handle = self._allocate_within_limit(size)
            except OutOfDeviceMemory:
                self.trim()
                address, handle = self._allocate_within_limit(size)
        return Array(self, Allocation(address, handle, pool), address, shape, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        array = self.empty(shape, dtype)
        self.clear(array)
        return array

    def from_host(self, values: np.ndarray) -> Array:
        array = self.empty(values.shape, values.dtype)
        self.upload(array, np.asarray(values, order="C"))
        return array

    def loaded(self, read: Reader, size: int, may_change: bool = True) -> Array:
        """Gives the reader's first bytes on this device. Unless kernels `may_change` them, they need not be a copy."""
        array = self.empty(size, np.uint8)
        self.synchronize()  # A kernel may still be using the memory just taken from the pool.
        self.fill(array, read, 0)
        return array

    def adopt(self, values: Any, dtype: Any) -> Array:
        """An array of job code's as one of this device's, copied only where it must be."""
        return self.from_host(host_values(values, dtype))

    def prepare(self, kernels: Sequence[Kernel]) -> bool:
        """Loads them, and returns whether any had to be built."""
        has_built = False
        with self._loading:
            for kernel in (kernel for kernel in kernels if kernel not in self._loaded):
                try:
                    with cache.only_reading():
                        self._loaded[kernel] = self._load(kernel)
                except cache.Missing:
                    has_built = True
                if kernel not in self._loaded:  # Outside the handler, which would add itself to any error.
                    others = (each for each in (*kernels, *self.expected) if each not in self._loaded)
                    self._loaded[kernel] = building.built(self.target, kernel, others, self._load)
        return has_built

    def launch(self, kernel: Kernel, threads: int, *arguments: Array | int, block: int = 0) -> None:
        """Runs a kernel that has work for so many threads. It may get more or fewer, unless it names its block."""
        if threads > 0:
            if kernel not in self._loaded:
                with phase("start-up"):
                    self.prepare([kernel])
            if not isinstance(kernel, Shipped) and len(arguments) != kernel.__code__.co_argcount:
                raise TypeError(f"{kernel.__name__} was launched with {len(arguments)} arguments")
            words = [value.address if isinstance(value, Array) else value for value in arguments]
            self._launch(self._loaded[kernel], threads, block, words)

    def describe_fault(self, kernel: Kernel, status: int) -> str:
        """The line and the reason, from a status that the kernel reported."""
        if root := references.checked_part(source_of(kernel)):
            return faults.describe(status, self._portable(kernel).places, references.job_codes(root))
        return faults.describe(status, (), ()) + " (with hadoop_gpu.checked=false, its line is not known)"

    def trim(self) -> None:
        """Gives pooled memory back to the system."""
        for size, pool in self._pools.copy().items():
            with contextlib.suppress(IndexError):  # Other threads take from it too.
                while True:
                    self._free(pool.pop()[0])
                    self._count(size, -1)

    def _allocate_within_limit(self, size: int) -> tuple[int, Any]:
        try:
            if self._count(size, 1) > self.limit - self.limit // _OVERHEAD_SHARE > 0:
                raise OutOfDeviceMemory(
                    f"the job needs more than hadoop_gpu.gpu.bytes, {self.limit >> 20} MiB"
                )
            return self._allocate(size)
        except OutOfDeviceMemory:
            self._count(size, -1)
            raise

    def _count(self, size: int, sign: int) -> int:
        if 2 * size > self._page_bytes:
            size += -size % self._page_bytes
        with self._counting:
            self._held += sign * size
            return self._held

    def download_all(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        return [self.download(array) for array in arrays]

    def synchronize(self) -> None:  # noqa: B027
        """Waits for every launch so far."""

    @abstractmethod
    def clear(self, array: Array) -> None: ...

    @abstractmethod
    def copy(self, target: Array, source: Array) -> None: ...

    @abstractmethod
    def upload(self, array: Array, values: np.ndarray) -> None: ...

    @abstractmethod
    def download(self, array: Array) -> np.ndarray: ...

    @abstractmethod
    def fill(self, array: Array, read: Reader, offset: int) -> None:
        """Fills a byte array through `read(offset, view)`. Many threads may do so beside running kernels."""

    @abstractmethod
    def export(self, array: Array) -> Any:
        """The array as job code sees it."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def _allocate(self, size: int) -> tuple[int, Any]:
        """Returns an address, aligned to 64 bytes, and whatever keeps it valid."""

    def _free(self, address: int) -> None:  # noqa: B027
        pass

    @abstractmethod
    def _portable(self, kernel: Kernel) -> Code: ...

    @abstractmethod
    def _load(self, kernel: Kernel) -> Any: ...

    @abstractmethod
    def _launch(self, function: Any, threads: int, block: int, words: list[int]) -> None: ...


def host_values(values: Any, dtype: Any) -> np.ndarray:
    if "numpy.ma" in sys.modules and np.ma.is_masked(values):
        raise Error("an array has masked values; leave those out, or fill them in")
    values = np.asarray(values)
    if values.size and not np.can_cast(values.dtype, dtype, "same_kind"):
        raise Error(f"{np.dtype(dtype)} values are needed here, not {values.dtype}")
    if values.dtype == np.uint64 and np.dtype(dtype) == np.int64 and values.size and values.max() >= 2**63:
        raise Error(f"{values.max()} does not fit in a signed 64-bit integer")
    return np.asarray(values, dtype, order="C")


def _size_class(size: int) -> int:
    step = 1 << max(8, size.bit_length() - 4)
    return (size // step + 1) * step
