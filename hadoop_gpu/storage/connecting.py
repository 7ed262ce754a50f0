"""Finds a client that gets through to an HDFS, and keeps it."""

import threading
from collections.abc import Callable

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import libhdfs, native_hdfs, webhdfs
from hadoop_gpu.storage.base import FileSystem, Unreachable
from hadoop_gpu.storage.configuration import Configuration
from hadoop_gpu.storage.name_nodes import client_settings, user_name
from hadoop_gpu.storage.urls import split_url

CLIENT = "hadoop_gpu.hdfs.client"

# In order of preference. libhdfs starts a JVM, and WebHDFS asks the NameNode before every read.
_CLIENTS: dict[str, Callable[[str, Configuration], FileSystem]] = {
    "hdfs-native": native_hdfs.NativeHdfs,
    "libhdfs": libhdfs.connect,
    "webhdfs": webhdfs.WebHdfs,
}
_connected: dict[tuple[object, ...], FileSystem] = {}
_lock = threading.Lock()


def connect(url: str, conf: Configuration) -> FileSystem:
    scheme, authority, _ = split_url(url)
    chosen = conf.get(CLIENT) if scheme == "hdfs" else "webhdfs"
    if chosen and chosen not in _CLIENTS:
        raise Error(f"{CLIENT} must be one of {', '.join(_CLIENTS)}, not {chosen!r}")
    key = (scheme, authority, chosen, user_name(conf), *client_settings(authority, conf).items())
    with _lock:
        if key not in _connected:
            names = [chosen] if chosen else list(_CLIENTS)
            _connected[key] = _first_to_answer(names, f"{scheme}://{authority}/", conf)
        return _connected[key]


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
