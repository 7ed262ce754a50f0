"""Processes that compile kernels into the cache.

One fresh Python loads the compiler and then forks the rest. So the user's process, with its threads and its CUDA
context, is never forked, and none of the user's modules is run again.
"""

import contextlib
import functools
import gc
import io
import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any, cast

import cloudpickle

from hadoop_gpu.folders import PACKAGE
from hadoop_gpu.kernels import references
from hadoop_gpu.kernels.language import Int64s, first_thread, thread_count
from hadoop_gpu.threads import THREAD_NAME

_IDLE_SECONDS = 5.0
_OBJECTS_PER_COLLECTION = 500_000
# An order is its number and its size, followed by a pickle. The reply is the number.
_ORDER, _REPLY = struct.Struct("II"), struct.Struct("I")
_MAIN = """
import sys
sys.path.insert(0, sys.argv[1])
import hadoop_gpu
del sys.path[0]
from hadoop_gpu.devices.builders import serve
serve(sys.argv[2], int(sys.argv[3]))
"""
# A process that forks must have no threads, and a builder has no use for a GPU.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


class Builders:
    """They end with this process, or when they have been idle for some seconds."""

    def __init__(self, kind: str, count: int) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, os.path.dirname(PACKAGE), kind, str(count)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | _ENVIRONMENT,
                start_new_session=True,
            )
        # Ones that failed have not retired, and are not replaced.
        self.is_running, self.has_retired = True, False
        # Orders wait here until a builder is free, so that an urgent one can pass them. Each is a target and a kernel.
        self._waiting: dict[Any, None] = {}
        self._numbers: dict[Any, int] = {}
        self._in_hand: set[int] = set()
        self._count, self._changed = count, threading.Condition()
        threading.Thread(target=self._listen, name=THREAD_NAME, daemon=True).start()

    def order(self, target: Any, kernels: Iterable[Any], is_urgent: bool = False) -> None:
        with self._changed:
            orders = {(target, kernel): None for kernel in kernels if (target, kernel) not in self._numbers}
            self._waiting = orders | self._waiting if is_urgent else self._waiting | orders
            # Early orders came before any GPU was open, and so before its architecture was known.
            early = [kernel for own, kernel in (*self._numbers, *self._waiting) if not own.architectures]
            self._waiting |= {(target, each): None for each in early if (target, each) not in self._numbers}
            self._hand_out()

    def wait(self, target: Any, kernel: Any, show: Callable[[int], None]) -> None:
        """Returns when the kernel has been built, or will not be. `show` takes the number of orders left."""
        order = target, kernel
        with self._changed:
            while self.is_running and (order in self._waiting or self._numbers[order] in self._in_hand):
                show(len(self._waiting) + len(self._in_hand))
                self._changed.wait()

    def disown(self) -> None:
        """For a fork of this process."""
        self._socket.close()

    def _hand_out(self) -> None:
        while self.is_running and self._waiting and len(self._in_hand) < self._count:
            order = next(iter(self._waiting))
            number = self._numbers[order] = len(self._numbers)
            del self._waiting[order]
            if body := _pickled(order):
                self._send(number, body)

    def _send(self, number: int, body: bytes) -> None:
        try:
            self._in_hand.add(number)
            self._socket.sendall(_ORDER.pack(number, len(body)) + body, socket.MSG_NOSIGNAL)
        except BaseException as error:
            with contextlib.suppress(OSError):  # Nothing can follow half an order.
                self._socket.shutdown(socket.SHUT_RDWR)
            if not isinstance(error, OSError):
                raise

    def _listen(self) -> None:
        (replies := select.poll()).register(self._socket, select.POLLIN)
        while self.is_running:
            is_quiet = not replies.poll(1000 * _IDLE_SECONDS)
            reply = b"" if is_quiet else _received(self._socket, _REPLY.size)
            with self._changed:
                if reply:
                    self._in_hand.discard(*_REPLY.unpack(reply))
                    self._hand_out()
                elif not (is_quiet and self._in_hand):
                    self.is_running, self.has_retired = False, is_quiet
                self._changed.notify_all()
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._socket.close()


def _received(connection: socket.socket, size: int) -> bytes:
    """Or nothing, if the other end has gone."""
    data = bytearray()
    with contextlib.suppress(OSError):
        while len(data) < size and (more := connection.recv(size - len(data))):
            data += more
    return bytes(data) if len(data) == size else b""


class _Pickler(cloudpickle.Pickler):
    """A snapshot's functions and modules go by value. It refuses whatever would import a module of the user's."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is not value:
            members = dict(vars(value))
            if not references.is_library(value):
                del members[
                    "__getattr__"
                ]  # It leads to the real module, and the compiler does not follow it.
            return ModuleType, (value.__name__,), members
        reduced = super().reducer_override(value)
        is_imported = reduced is NotImplemented and type(value) is FunctionType
        is_plumbing = getattr(value, "__module__", None) == cloudpickle.Pickler.__module__
        if (
            (is_imported or isinstance(value, ModuleType | type))
            and not is_plumbing
            and references.is_users(value)
        ):
            raise pickle.PicklingError
        if type(value) is references.GlobalTable:  # It may be large.
            raise pickle.PicklingError
        return reduced


def _pickled(order: Any) -> bytes | None:
    try:
        _Pickler(file := io.BytesIO()).dump(order)
    except Exception:  # Each class has its own way to refuse.
        return None
    return file.getvalue()


def serve(kind: str, count: int) -> None:
    """The main function of the first builder, whose standard input is the socket."""
    try:
        gc.disable()
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        _warm_up(kind)
        gc.freeze()  # Or each fork's collector would copy the pages that they share.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()
        connection = socket.socket(fileno=os.dup(0))
        os.dup2(1, 0)
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), connection.close)
        pool.submit(int)  # It forks them all now.

        def reply(number: int, _: Any) -> None:
            connection.sendall(_REPLY.pack(number))

        while header := _received(connection, _ORDER.size):
            number, size = _ORDER.unpack(header)
            pool.submit(_build, _received(connection, size)).add_done_callback(
                functools.partial(reply, number)
            )
    finally:
        os.killpg(0, signal.SIGKILL)


def _warm_up(kind: str) -> None:
    """Much of Numba is loaded only by the first compilation."""
    if kind == "cpu":
        from hadoop_gpu.kernels.compiler.cpu import compile_to_bitcode as compile_kernel
    else:
        from hadoop_gpu.kernels.compiler.cuda import compile_to_ptx as compile_kernel
    compile_kernel(cast(FunctionType, _first_kernel))


def _first_kernel(cells: Int64s, count: int) -> None:
    for index in range(first_thread(), count, thread_count()):
        cells[index] = index


def _build(order: bytes) -> None:
    with contextlib.suppress(Exception):
        target, kernel = pickle.loads(order)
        target.entries(kernel)
