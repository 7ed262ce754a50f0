"""The CPU with temporary files as its memory, for rows that must all be in reach at once and may be of any size."""

import ctypes
import mmap
import os
import tempfile
import threading
import time
import weakref
from typing import Any

from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.errors import Error
from hadoop_gpu.threads import THREAD_NAME

_FILE_BYTES = 32 << 20
_RELEASE_SECONDS = 0.02


class DiskDevice(CpuDevice):
    pool_limit = 0

    def __init__(self, kernels_of: CpuDevice) -> None:
        super().__init__()
        self._loaded, self._loading = kernels_of._loaded, kernels_of._loading
        self._files: list[weakref.ref[mmap.mmap]] = []
        self._last: mmap.mmap | None = None
        self._used, self._placing = 0, threading.Lock()
        threading.Thread(
            target=_release_pages, args=(weakref.ref(self),), name=THREAD_NAME, daemon=True
        ).start()

    def release_pages(self) -> None:
        """A page that has been touched counts as the process's memory until it is handed back. Its contents stay."""
        for file in self._files:
            if (memory := file()) is not None:
                memory.madvise(mmap.MADV_DONTNEED)

    def _allocate(self, size: int) -> tuple[int, Any]:
        size += 64 + -size % 64
        with self._placing:
            if self._last is None or self._used + size > len(self._last):
                alive = [file for file in self._files if file() is not None]
                # Each holds a descriptor, so they grow with their number.
                self._last, self._used = _mapped_file(max(size, _FILE_BYTES * (1 + len(alive) // 4))), 0
                self._files = [*alive, weakref.ref(self._last)]
            self._used += size
            return ctypes.addressof(ctypes.c_char.from_buffer(self._last, self._used - size)), self._last


def _mapped_file(size: int) -> mmap.mmap:
    try:
        with tempfile.TemporaryFile() as file:
            os.posix_fallocate(file.fileno(), 0, size)  # Or a full disk would end the process with a signal.
            return mmap.mmap(file.fileno(), size)
    except OSError as error:
        raise Error(
            f"cannot spill to {tempfile.gettempdir()}: {error}; set TMPDIR to a larger disk"
        ) from None


def _release_pages(reference: "weakref.ref[DiskDevice]") -> None:
    while device := reference():
        device.release_pages()
        del device
        time.sleep(_RELEASE_SECONDS)
