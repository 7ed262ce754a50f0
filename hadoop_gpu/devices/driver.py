"""The CUDA driver, through ctypes, so that a worker needs no CUDA package to run shipped kernels.

This module imports nothing heavy: a task opens its context here while the rest is still being imported.
"""

import ctypes
import fcntl
import functools
import os
import sys
import threading
from collections.abc import Container
from typing import Any

from hadoop_gpu.errors import DeviceError, Error, NoDriver, OutOfDeviceMemory
from hadoop_gpu.folders import cache_folder

_OUT_OF_MEMORY = 2
_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76
OLDEST_ARCHITECTURE = 75


class DriverError(DeviceError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


# The context that each thread last entered.
_entered = threading.local()


def _load_library(kind: type[ctypes.CDLL]) -> ctypes.CDLL:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        raise DeviceError("CUDA_VISIBLE_DEVICES is empty")
    try:
        return kind("libcuda.so.1")
    except OSError:
        raise NoDriver("no NVIDIA driver is installed (libcuda.so.1 was not found)") from None


def is_installed() -> bool:
    try:
        return bool(_load_library(ctypes.CDLL))
    except DeviceError:
        return False


class Driver:
    """For one device: that with this ordinal, or else the one that this user's processes use least."""

    def __init__(self, ordinal: int | None = None, passed_over: Container[int] = ()) -> None:
        self._library, self._holding_lock = _load_library(ctypes.CDLL), _load_library(ctypes.PyDLL)
        self._context: int | None = None
        self.call("cuInit", 0)
        version = self.get("cuDriverGetVersion", ctypes.c_int)
        self.version = f"{version // 1000}.{version % 1000 // 10}"
        self.count = self.get("cuDeviceGetCount", ctypes.c_int)
        claim: tuple[int, Any] = claim_device(self.count, passed_over) if ordinal is None else (ordinal, None)
        self.ordinal, self._claim = claim
        self._device = self.get("cuDeviceGet", ctypes.c_int, self.ordinal)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), self._device)
        self.name = name.value.decode()
        self.multiprocessors = self._attribute(_MULTIPROCESSORS)
        self.architecture = self._attribute(_MAJOR) * 10 + self._attribute(_MINOR)

    def open_context(self) -> None:
        try:
            if self.architecture < OLDEST_ARCHITECTURE:
                capability = f"{self.architecture / 10:.1f}"
                raise DeviceError(f"{self.name} has compute capability {capability}, and 7.5 is the least")
            self._context = self.get("cuDevicePrimaryCtxRetain", ctypes.c_void_p, self._device)
        except DeviceError:
            if self._claim:  # Whoever comes next may find the card free.
                self._claim.close()
            raise

    def enter(self) -> None:
        """Makes this the calling thread's device. Every call does, unless it was so the last time."""
        _entered.driver = self
        self.call("cuCtxSetCurrent", self._context)

    def _stay_entered(self) -> None:
        if self._context is not None and getattr(_entered, "driver", None) is not self:
            self.enter()

    def call(self, name: str, *arguments: Any, is_quick: bool = False) -> None:
        """A quick call keeps the interpreter's lock, since getting it back would take longer than the call."""
        self._stay_entered()
        words = [ctypes.c_int64(value) if isinstance(value, int) else value for value in arguments]
        if status := getattr(self._holding_lock if is_quick else self._library, name)(*words):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, ctypes.byref(text))
            message = f"{name} failed: {(text.value or b'unknown').decode()} (CUDA error {status})"
            raise OutOfDeviceMemory(message) if status == _OUT_OF_MEMORY else DriverError(message, status)

    def function(self, name: str) -> Any:
        """For native code to call, on this thread."""
        self._stay_entered()
        return getattr(self._library, name)

    def drain(self, stream: int) -> None:
        """Waits for a stream's work, if there is any. Asking first spares a hand-over of the interpreter's lock."""
        self._stay_entered()
        if self._holding_lock.cuStreamQuery(ctypes.c_int64(stream)):
            self.call("cuStreamSynchronize", stream)

    def get(self, name: str, result_type: Any, *arguments: Any) -> int:
        """Calls a function that returns its result through its first argument."""
        result = result_type()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value or 0

    def _attribute(self, number: int) -> int:
        return self.get("cuDeviceGetAttribute", ctypes.c_int, number, self._device)


def claim_device(count: int, passed_over: Container[int] = ()) -> tuple[int, Any]:
    """Spreads this user's processes over the devices: each holds the lowest free ticket while it lives."""
    if count == 0:
        raise DeviceError("the NVIDIA driver lists no device")
    if count > 1:
        try:
            folder = cache_folder(f"tickets-{os.uname().nodename}")
            for ticket in (each for each in range(1024) if each % count not in passed_over):
                file = open(os.path.join(folder, str(ticket)), "wb")  # noqa: SIM115
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return ticket % count, file
                except BlockingIOError:
                    file.close()
        except (OSError, Error):
            pass
    ordinals = [ordinal for ordinal in range(count) if ordinal not in passed_over]
    return ordinals[os.getpid() % len(ordinals)], None


def _open_usable() -> Driver:
    """A card may be too old, full, or held by another process in exclusive mode, while the next one is free."""
    failures: dict[int, DeviceError] = {}
    while True:
        driver = Driver(passed_over=failures)
        try:
            driver.open_context()
            return driver
        except DeviceError as error:
            failures[driver.ordinal] = error
            if len(failures) == driver.count:
                raise next(iter(failures.values())) from None


class _Opening(threading.Thread):
    result: Driver | DeviceError

    def run(self) -> None:
        try:
            self.result = _open_usable()
        except DeviceError as error:
            self.result = error
        except AttributeError as error:
            self.result = DeviceError(f"the NVIDIA driver is too old: {error}")


_opening: _Opening | None = None


def begin_opening() -> _Opening:
    """Opens the context on a thread. Nothing may change the environment until `open_driver` has returned."""
    global _opening
    if _opening is None:
        _opening = _Opening()
        _opening.start()
    return _opening


def start_opening() -> None:
    """Opens the context beside the imports. It changes the process, so it is not for a user's own program."""
    if _opening is None:
        # NumPy's import sets this unless it is there, and would then have to wait for the driver.
        os.environ.setdefault("OPENBLAS_MAIN_FREE", "1")
        # Each hardware queue that the driver sets up adds to the start of every task.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
        begin_opening()
        sys.addaudithook(_pause_for_opening)


def _pause_for_opening(event: str, _: Any) -> None:
    """The driver reads the environment from its own thread, and a change meanwhile can crash the process."""
    if event in ("os.putenv", "os.unsetenv") and _opening and _opening is not threading.current_thread():
        _opening.join()


def open_driver(place: int = 0) -> Driver:
    """The process's context on its own device, or on one that many places further round."""
    opening = begin_opening()
    opening.join()
    if isinstance(opening.result, DeviceError):
        raise opening.result
    first = opening.result
    driver = _open_another((first.ordinal + place) % first.count) if place % first.count else first
    driver.enter()
    return driver


@functools.cache
def _open_another(ordinal: int) -> Driver:
    driver = Driver(ordinal)
    driver.open_context()
    return driver
