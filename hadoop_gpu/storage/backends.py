"""Picks the file system that serves a url."""

from hadoop_gpu.storage.base import FileSystem, Unreachable
from hadoop_gpu.storage.configuration import Configuration
from hadoop_gpu.storage.local import LocalFileSystem
from hadoop_gpu.storage.urls import split_url


def file_system(url: str, conf: Configuration) -> FileSystem:
    """Raises `Unreachable` where no Python client gets through, and Hadoop's Java client is not to be had."""
    if split_url(url)[0] in ("", "file"):
        return LocalFileSystem(conf)
    from hadoop_gpu.storage.connecting import connect
    from hadoop_gpu.storage.fallback import WithJava, java_instead

    try:
        return WithJava(connect(url, conf), conf)
    except Unreachable as cause:
        return java_instead(url, conf, cause)
