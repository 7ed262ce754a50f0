"""The CUDA driver, through ctypes, so that a worker needs no CUDA package to run shipped kernels.

This module imports nothing heavy: a task opens its context here while the rest is still being imported.
"""

import ctypes
import fcntl
import os
import sys
import threading
from typing import Any

from hadoop_gpu.errors import DeviceError, Error
from hadoop_gpu.folders import cache_folder

OUT_OF_MEMORY = 2
_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76


class DriverError(DeviceError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Driver:
    def __init__(self) -> None:
        if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
            raise DeviceError("CUDA_VISIBLE_DEVICES is empty")
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
            self._holding_lock = ctypes.PyDLL("libcuda.so.1")
        except OSError:
            raise DeviceError("no NVIDIA driver is installed (libcuda.so.1 was not found)") from None
        self.call("cuInit", 0)
        version = self.get("cuDriverGetVersion", ctypes.c_int)
        self.version = f"{version // 1000}.{version % 1000 // 10}"
        self.ordinal, self._claim = claim_device(self.get("cuDeviceGetCount", ctypes.c_int))
        self._device = self.get("cuDeviceGet", ctypes.c_int, self.ordinal)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), self._device)
        self.name = name.value.decode()
        self.multiprocessors = self._attribute(_MULTIPROCESSORS)
        self.architecture = self._attribute(_MAJOR) * 10 + self._attribute(_MINOR)

    def open_context(self) -> None:
        self._context = self.get("cuDevicePrimaryCtxRetain", ctypes.c_void_p, self._device)

    def enter(self) -> None:
        """Lets the calling thread use the device."""
        self.call("cuCtxSetCurrent", self._context)

    def call(self, name: str, *arguments: Any) -> None:
        words = [ctypes.c_int64(value) if isinstance(value, int) else value for value in arguments]
        if status := getattr(self._library, name)(*words):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, ctypes.byref(text))
            raise DriverError(
                f"{name} failed: {(text.value or b'unknown').decode()} (CUDA error {status})", status
            )

    def drain(self, stream: int) -> None:
        """Waits for a stream's work, if there is any. Asking first spares a hand-over of the interpreter's lock."""
        if self._holding_lock.cuStreamQuery(ctypes.c_int64(stream)):
            self.call("cuStreamSynchronize", stream)

    def get(self, name: str, result_type: Any, *arguments: Any) -> int:
        """Calls a function that returns its result through its first argument."""
        result = result_type()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value or 0

    def _attribute(self, number: int) -> int:
        return self.get("cuDeviceGetAttribute", ctypes.c_int, number, self._device)


def claim_device(count: int) -> tuple[int, Any]:
    """Spreads this user's processes over the devices: each holds the lowest free ticket while it lives."""
    if count == 0:
        raise DeviceError("the NVIDIA driver lists no device")
    if count > 1:
        try:
            folder = cache_folder(f"tickets-{os.uname().nodename}")
            for ticket in range(1024):
                file = open(os.path.join(folder, str(ticket)), "wb")  # noqa: SIM115
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return ticket % count, file
                except BlockingIOError:
                    file.close()
        except (OSError, Error):
            pass
    return os.getpid() % count, None


class _Opening(threading.Thread):
    result: Driver | DeviceError

    def run(self) -> None:
        try:
            self.result = Driver()
            self.result.open_context()
        except DeviceError as error:
            self.result = error
        except AttributeError as error:
            self.result = DeviceError(f"the NVIDIA driver is too old: {error}")


_opening: _Opening | None = None


def start_opening() -> _Opening:
    global _opening
    if _opening is None:
        # NumPy's import sets this unless it is there, and would then have to wait for the driver.
        os.environ.setdefault("OPENBLAS_MAIN_FREE", "1")
        # Each hardware queue that the driver sets up adds to the start of every task.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
        _opening = _Opening()
        _opening.start()
        sys.addaudithook(_pause_for_opening)
    return _opening


def _pause_for_opening(event: str, _: Any) -> None:
    """The driver reads the environment from its own thread, and a change meanwhile can crash the process."""
    if event in ("os.putenv", "os.unsetenv") and _opening and _opening is not threading.current_thread():
        _opening.join()


def open_driver() -> Driver:
    """The process's one context."""
    opening = start_opening()
    opening.join()
    if isinstance(opening.result, DeviceError):
        raise opening.result
    opening.result.enter()
    return opening.result
