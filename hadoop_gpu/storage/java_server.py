"""The connections to a JVM that serves Hadoop's file systems. `java/hadoop_gpu/FileSession.java` has the protocol."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hmac
import mmap
import os
import socket
import struct
import threading
from collections.abc import Iterator
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.copying import copy_into

# Each call has a buffer, so these bound the memory. An object store answers each read with one request.
CALLS_AT_ONCE, READ_BYTES = 16, 4 << 20
_CLOSE_ON_EXEC = 1
_REPLY = struct.Struct(">?I")


class Connection:
    """For one thread at a time. Java's failures are `Error`s, after which the connection is still of use."""

    def __init__(self, address: str) -> None:
        port, _, text = address.partition(" ")
        secret = bytes.fromhex(text)
        half = len(secret) // 2
        self._socket = socket.create_connection(("127.0.0.1", int(port)))
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.sendall(secret[:half])
            # Another user may have taken the port of a JVM that has ended.
            if not hmac.compare_digest(self._receive(half), secret[half:]):
                raise ConnectionError("another program has its port")
        except BaseException:
            self.close()
            raise

    def call(self, action: str, url: str, data: Any = b"", count: int = 0) -> bytes:
        return self._receive(self._ask(action, url, data, 0, count))

    def read(self, url: str, opening: bytes, offset: int, view: memoryview) -> int:
        shared = self._shared
        length = self._ask("read", url, opening, offset, min(len(view), READ_BYTES))
        if shared:
            return copy_into(view, shared[:length])
        self._receive_into(view[:length])
        return length

    def close(self) -> None:
        self._socket.close()

    @functools.cached_property
    def _shared(self) -> memoryview | None:
        """Memory that Java reads into. It has no name, and there is none if Java cannot open this process's files."""
        try:
            # Conda's Python has no `os.memfd_create`.
            with open(ctypes.CDLL(None).memfd_create(b"hadoop_gpu", _CLOSE_ON_EXEC), "r+b", 0) as file:
                file.write(sign := os.urandom(16))
                file.truncate(READ_BYTES)
                memory = mmap.mmap(file.fileno(), READ_BYTES)
                self.call("share", f"/proc/{os.getpid()}/fd/{file.fileno()}", sign)
        except ConnectionError:
            raise
        except (OSError, AttributeError, ValueError, Error):
            return None
        return memoryview(memory)

    def _ask(self, action: str, url: str, data: Any, offset: int, count: int) -> int:
        fields = (part for field in (action.encode(), url.encode(), data) for part in counted(field))
        self._socket.sendall(b"".join([*fields, struct.pack(">qi", offset, count)]))
        has_failed, length = _REPLY.unpack(self._receive(_REPLY.size))
        if has_failed:
            raise Error(self._receive(length).decode(errors="replace"))
        return length

    def _receive(self, length: int) -> bytes:
        self._receive_into(memoryview(data := bytearray(length)))
        return bytes(data)

    def _receive_into(self, view: memoryview) -> None:
        while view:
            if not (count := self._socket.recv_into(view)):
                raise ConnectionError("it closed the connection")
            view = view[count:]


class JavaServer:
    def __init__(self, address: str = "") -> None:
        self._address = address
        self._turns = threading.Semaphore(CALLS_AT_ONCE)
        # By process and address, since a fork must not speak on its parent's connections.
        self._idle: dict[tuple[int, str], list[Connection]] = {}

    def address(self) -> str:
        return self._address

    def connect(self) -> Connection:
        """One of the caller's own, for a stream."""
        return Connection(self.address())

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Connection]:
        with self._turns:
            idle = self._idle.setdefault((os.getpid(), self.address()), [])
            try:
                connection = idle.pop()
            except IndexError:
                connection = self.connect()
            try:
                yield connection
            except Error:
                idle.append(connection)
                raise
            except BaseException:  # A reply may be half read.
                connection.close()
                raise
            idle.append(connection)


def counted(field: Any) -> tuple[bytes, Any]:
    return len(field).to_bytes(4), field
