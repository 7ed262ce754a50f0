"""Picks the file system that serves a url."""

from hadoop_gpu.storage.base import FileSystem, Unreachable
from hadoop_gpu.storage.configuration import Configuration
from hadoop_gpu.storage.local import LocalFileSystem
from hadoop_gpu.storage.urls import split_url


def file_system(url: str, conf: Configuration) -> FileSystem:
    """Raises `Unreachable` where no Python client gets through."""
    scheme = split_url(url)[0]
    if scheme in ("", "file"):
        return LocalFileSystem(conf)
    if scheme in ("hdfs", "webhdfs", "swebhdfs"):
        from hadoop_gpu.storage.connecting import connect

        return connect(url, conf)
    raise Unreachable(f"cannot reach {url}: Python has no client for {scheme}: urls")
