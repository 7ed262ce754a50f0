"""Finds a Python client that gets through to an HDFS, and keeps it."""

import threading
import time
from collections.abc import Callable

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import native_hdfs, webhdfs
from hadoop_gpu.storage.base import FileSystem, Unreachable
from hadoop_gpu.storage.configuration import Configuration
from hadoop_gpu.storage.name_nodes import client_settings, user_name
from hadoop_gpu.storage.urls import split_url

CLIENT, JAVA = "hadoop_gpu.hdfs.client", "java"

# In order of preference. WebHDFS asks the NameNode before every read.
_CLIENTS: dict[str, Callable[[str, Configuration], FileSystem]] = {
    "hdfs-native": native_hdfs.NativeHdfs,
    "webhdfs": webhdfs.WebHdfs,
}
_STOCK_CLASSES = {
    "hdfs": "org.apache.hadoop.hdfs.DistributedFileSystem",
    "webhdfs": "org.apache.hadoop.hdfs.web.WebHdfsFileSystem",
    "swebhdfs": "org.apache.hadoop.hdfs.web.SWebHdfsFileSystem",
}
# Finding that no client gets through takes seconds, and is not repeated for every file.
_RETRY_SECONDS = 300
_connected: dict[tuple[object, ...], FileSystem] = {}
_failed: dict[tuple[object, ...], tuple[float, str]] = {}
_lock = threading.Lock()


def connect(url: str, conf: Configuration) -> FileSystem:
    scheme, authority, _ = split_url(url)
    chosen = conf.get(CLIENT)
    if chosen and chosen not in (*_CLIENTS, JAVA):
        raise Error(f"{CLIENT} must be one of {', '.join(_CLIENTS)} and {JAVA}, not {chosen!r}")
    if reason := _why_only_java(scheme, conf):
        raise Unreachable(f"cannot reach {url}: {reason}")
    names = ["webhdfs"] if scheme != "hdfs" else [chosen] if chosen else list(_CLIENTS)
    key = (scheme, authority, *names, user_name(conf), *client_settings(authority, conf).items())
    with _lock:
        if key not in _connected:
            if key in _failed and time.monotonic() < _failed[key][0]:
                raise Unreachable(_failed[key][1])
            try:
                _connected[key] = _first_to_answer(names, f"{scheme}://{authority}/", conf)
            except Unreachable as error:
                _failed[key] = (time.monotonic() + _RETRY_SECONDS, str(error))
                raise
        return _connected[key]


def _why_only_java(scheme: str, conf: Configuration) -> str | None:
    if scheme not in _STOCK_CLASSES:
        return f"Python has no client for {scheme}: urls"
    if conf.get(CLIENT) == JAVA:
        return f"{CLIENT} is {JAVA}"
    # Such as ViewFileSystemOverloadScheme, under which a path may lie on another file system.
    own_class = (conf.get(f"fs.{scheme}.impl") or "").strip()
    return f"fs.{scheme}.impl is {own_class}" if own_class not in ("", _STOCK_CLASSES[scheme]) else None


def _first_to_answer(names: list[str], root: str, conf: Configuration) -> FileSystem:
    causes = []
    for name in names:
        try:
            files = _CLIENTS[name](root, conf)
            files.status(root)
            return files
        except ImportError as error:
            causes.append(f"{name}: {error} (install hadoop_gpu[hdfs])")
        except Error as error:
            causes.append(f"{name}: {str(error).rpartition(f'{root}: ')[2]}")
    raise Unreachable(f"cannot reach {root}: {'; '.join(causes)}")
