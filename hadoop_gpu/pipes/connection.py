"""A Pipes task's socket to its Java parent. It imports little: a child that dies before connecting hangs Hadoop."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from hadoop_gpu import profiling
from hadoop_gpu.errors import Error
from hadoop_gpu.pipes import codec
from hadoop_gpu.task.failure import PARENT_GONE, fail_task
from hadoop_gpu.task.host import as_pairs

_PORT, _SECRET = "mapreduce.pipes.command.port", "hadoop.pipes.shared.secret.location"
_CHUNK_BYTES = 1 << 20


def _variable(name: str) -> str | None:
    """Hadoop spells these with dots up to 3.4.2, and with underscores since."""
    return os.environ.get(name) or os.environ.get(name.replace(".", "_"))


def under_pipes() -> bool:
    return _variable(_PORT) is not None


class Connection:
    is_binary = True

    def __init__(self) -> None:
        port = _variable(_PORT)
        if port is None:
            raise Error(f"{_PORT} is not set: only Hadoop Pipes can start this, and not through /bin/sh")
        self._socket = socket.create_connection(("127.0.0.1", int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._decoder = codec.Decoder()
        self._sending = threading.Lock()
        self._counter_ids: dict[tuple[str, str], int] = {}
        self._finished = False
        self.events = self._receive()

    def handshake(self) -> tuple[dict[str, str], codec.RunMap | codec.RunReduce]:
        """Returns the job's settings and what to run."""
        settings: dict[str, str] = {}
        for event in self.events:
            if isinstance(event, codec.AuthRequest):
                self._send(codec.auth_response(_read_secret(), event))
            elif isinstance(event, codec.JobConf):
                settings = event.settings
            elif isinstance(event, codec.RunMap | codec.RunReduce):
                if settings.get("mapreduce.framework.name", "local") == "local":
                    _remove_secret()
                return settings, event
        raise Error("Hadoop closed the Pipes connection before naming a task")

    def batches(self) -> Iterator[codec.MapItems | codec.ReducePairs]:
        for event in self.events:
            if isinstance(event, codec.Close):
                self.watch_parent()
                return
            if isinstance(event, codec.MapItems | codec.ReducePairs):
                yield event
        raise Error("Hadoop closed the Pipes connection before the input ended")

    def watch_parent(self) -> None:
        """Call once the input has all arrived: then only an abort or the parent's death can follow."""

        def watch() -> None:
            cause: BaseException | str = PARENT_GONE
            try:
                for _ in self.events:
                    pass
            except (Error, OSError) as error:
                cause = error
            if not self._finished:
                fail_task(cause)

        threading.Thread(target=watch, daemon=True).start()

    def emit(self, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        buffer = bytearray()
        for key, value in pairs:
            buffer += codec.output(key, value)
            if len(buffer) > _CHUNK_BYTES:
                self._send_pairs(buffer)
        self._send_pairs(buffer)

    def _send_pairs(self, buffer: bytearray) -> None:
        profiling.add("emit bytes", len(buffer))
        self._send(buffer)
        buffer.clear()

    def write_lines(self, lines: Any) -> None:
        self.emit(as_pairs(lines))

    def count(self, group: str, name: str, amount: int) -> None:
        if (group, name) not in self._counter_ids:
            self._counter_ids[group, name] = len(self._counter_ids)
            self._send(codec.register_counter(self._counter_ids[group, name], group, name))
        self._send(codec.increment_counter(self._counter_ids[group, name], amount))

    def status(self, text: str) -> None:
        self._send(codec.status(text[:500]) + codec.progress(0.0))

    def finish(self) -> None:
        self._finished = True
        self._send(codec.progress(1.0) + codec.done())
        self._socket.shutdown(socket.SHUT_WR)

    def _send(self, data: bytes | bytearray) -> None:
        with self._sending, _parent_may_die():
            self._socket.sendall(data)

    def _read(self) -> bytes:
        with _parent_may_die():
            return self._socket.recv(_CHUNK_BYTES)

    def _receive(self) -> Iterator[codec.Event]:
        while data := self._read():
            self._decoder.feed(data)
            for event in self._decoder.events():
                if isinstance(event, codec.Abort):
                    raise Error("Hadoop aborted the task")
                yield event
        self._decoder.end()


@contextlib.contextmanager
def _parent_may_die() -> Iterator[None]:
    try:
        yield
    except ConnectionError:
        raise Error(PARENT_GONE) from None


def _read_secret() -> bytes:
    try:
        with open(_variable(_SECRET) or "", "rb") as file:
            return file.read()
    except OSError as error:
        raise Error(f"cannot read the file that {_SECRET} names: {error.strerror}") from None


def _remove_secret() -> None:
    """LocalJobRunner's tasks share a folder, and the next could not overwrite this read-only file."""
    folder, name = os.path.split(_variable(_SECRET) or "")
    for leftover in (name, f".{name}.crc"):
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(folder, leftover))
