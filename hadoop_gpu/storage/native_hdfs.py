"""HDFS through hdfs-native, which speaks its protocols with no JVM."""

import contextlib
import os
import re
import socket
from collections.abc import Iterable
from typing import Any

from hadoop_gpu.storage.base import RandomAccessFile, Unreachable
from hadoop_gpu.storage.configuration import Configuration, integer_setting, login_name
from hadoop_gpu.storage.copying import copy_into
from hadoop_gpu.storage.deadlines import Deadline
from hadoop_gpu.storage.name_nodes import addresses, client_settings, is_highly_available, user_name
from hadoop_gpu.storage.permissions import new_modes
from hadoop_gpu.storage.remote import Entry, RemoteFileSystem, path_of
from hadoop_gpu.storage.urls import name_of, split_url

_CONNECT_SECONDS = 10
# The library's stream of packets would have threads queue for the interpreter's lock.
_RANGE_BYTES, _WRITE_BYTES = 4 << 20, 16 << 20
_ATTEMPTS = "dfs.client.failover.max.attempts"
_REMOTE = r'(?:Fatal)?RPCError\("[\w.$]*?(\w+)", "(.*?)(?:\\n|"\)$)'
# What a NameNode says of the client or of itself, and not of the path.
_NOT_FINAL = r"(?i)sasl|gssapi|kerberos|authenticat|invalidtoken|standby|retriable|unsupported"


class NativeHdfs(RemoteFileSystem):
    def __init__(self, root: str, conf: Configuration) -> None:
        import hdfs_native

        # Once it has freed so large a block, glibc reuses the library's buffers, and does not fault in new ones.
        bytes(4 * _RANGE_BYTES)
        authority = split_url(root)[1]
        name_nodes = addresses("rpc", authority, conf)
        _require_a_listener(name_nodes)
        if user_name(conf) != login_name():
            os.environ["HADOOP_USER_NAME"] = user_name(conf)  # the library takes it from nowhere else
        settings, self._modes = client_settings(authority, conf), new_modes(conf)
        target = authority if is_highly_available(authority, conf) else _as_in_token(name_nodes[0])
        self.in_time = Deadline(
            integer_setting(conf, "dfs.client.socket-timeout", 60_000) / 1000 or None
        ).call
        with self.reporting("reach", root):
            # The site's attempts outlast a failover, and take minutes where this client can never get through.
            few = {_ATTEMPTS: str(2 * len(name_nodes))}
            self.in_time(hdfs_native.Client(f"hdfs://{target}", settings | few).get_file_info, "/")
            self._client = hdfs_native.Client(f"hdfs://{target}", settings)
        self._write_options = hdfs_native.WriteOptions(
            permission=self._modes.file, overwrite=False, create_parent=True
        )

    def _status(self, path: str) -> Entry | None:
        try:
            return _entry(self.in_time(self._client.get_file_info, path))
        except FileNotFoundError:
            return None

    def _list(self, path: str) -> Iterable[Entry]:
        return self.in_time(lambda: list(map(_entry, self._client.list_status(path))))

    def _open(self, url: str, size: int) -> RandomAccessFile:
        return _NativeFile(url, self.in_time(self._client.read, path_of(url)), self)

    def _create(self, path: str) -> Any:
        self._require_an_answer()
        try:
            writer = self._client.create(path, self._write_options)
            # Only an erasure-coded file refuses a number of copies. The library does not say which code it has.
            copies = self._client.get_file_info(path).replication or 1
            if copies > 1 or self._client.set_replication(path, 1):
                return _NativeWriter(writer, self)
            writer.close()
            raise Unreachable("hdfs-native would write wrong parity for some erasure codes")
        except Exception as error:
            # The NameNode may have made the file, as when only its encryption key could not be had.
            if self._is_unreachable(error) and not re.match(_REMOTE, str(error)):
                self._require_an_answer()  # Unlike a change, this is tried again if the connection has broken.
                self._client.delete(path, recursive=False)
            raise

    def _make_folders(self, path: str) -> None:
        self._require_an_answer()
        self._client.mkdirs(path, self._modes.folder, create_parent=True)

    def _rename(self, source: str, target: str) -> None:
        self._require_an_answer()
        self._client.rename(source, target, overwrite=False)

    def _delete(self, path: str) -> None:
        self._require_an_answer()
        self._client.delete(path, recursive=True)

    def _require_an_answer(self) -> None:
        """A change itself cannot be abandoned, as it might be made long after."""
        self._status("/")

    def _describe(self, error: Exception) -> str:
        remote = re.match(_REMOTE, str(error))
        return f"{remote[2]} ({remote[1]})".replace('\\"', '"') if remote else str(error)

    def _is_unreachable(self, error: Exception) -> bool:
        """Whatever is not the NameNode's answer about a path may be this library's own shortcoming."""
        if remote := re.match(_REMOTE, str(error)):
            # What follows a slash is a path, which may hold any word.
            return bool(re.search(_NOT_FINAL, f"{remote[1]} {remote[2].partition('/')[0]}"))
        return not isinstance(
            error, FileNotFoundError | FileExistsError | IsADirectoryError | PermissionError
        )


class _NativeFile(RandomAccessFile):
    def __init__(self, url: str, reader: Any, files: NativeHdfs) -> None:
        super().__init__(url, reader.size)
        self._reader = reader
        self._files = files

    def _read_some(self, offset: int, view: memoryview) -> int:
        wanted = min(len(view), self.size - offset, _RANGE_BYTES)  # the library panics past the end
        if wanted <= 0:
            return 0
        with self._files.reporting("read", self.url):
            data = self._files.in_time(self._reader.read_range, offset, wanted)
        return copy_into(view, data)

    def close(self) -> None:
        self._reader.close()


class _NativeWriter:
    def __init__(self, writer: Any, files: NativeHdfs) -> None:
        self._writer, self._files = writer, files

    def write(self, data: Any) -> None:
        for start in range(0, len(view := memoryview(data).cast("B")), _WRITE_BYTES):
            self._files.in_time(self._writer.write, view[start : start + _WRITE_BYTES])

    def close(self) -> None:
        self._files.in_time(self._writer.close)


def _entry(status: Any) -> Entry:
    return Entry(
        name_of(status.path), status.length, status.blocksize or 0, status.isdir, status.modification_time
    )


def _as_in_token(address: str) -> str:
    """The library finds a task's token by the address as it is spelled, and Hadoop files tokens under IP addresses."""
    with contextlib.suppress(KeyError, OSError), open(os.environ["HADOOP_TOKEN_FILE_LOCATION"], "rb") as file:
        tokens, (host, _, port) = file.read(), address.rpartition(":")
        numeric = (f"{number}:{port}" for number in socket.gethostbyname_ex(host)[2])
        return next((each for each in numeric if each.encode() in tokens), address)
    return address


def _require_a_listener(name_nodes: list[str]) -> None:
    """Says at once what the library would say only after all its attempts."""
    causes = []
    for address in name_nodes:
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            return
        except (OSError, ValueError, OverflowError) as error:
            causes.append(f"{address} ({getattr(error, 'strerror', None) or error})")
    raise Unreachable(f"no NameNode answers at {', '.join(causes)}")
