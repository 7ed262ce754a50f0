"""Where this process finds Hadoop's Java client: in the JVM above a task, or in one that a submitter starts."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from hadoop_gpu.storage.base import Unreachable
from hadoop_gpu.storage.configuration import Configuration, installed_home

if TYPE_CHECKING:
    from hadoop_gpu.storage.java_files import JavaFileSystem
    from hadoop_gpu.storage.java_server import JavaServer

FindHadoop = Callable[[], list[str]]
# These vary from job to job, and no file system reads them.
_OF_JOBS = ("hadoop_gpu.", "mapred.", "mapreduce.", "stream.", "textinputformat.", "yarn.")
# The variables that choose a Hadoop, or a login.
_VARIABLES = ("HADOOP_", "JAVA_HOME", "PATH", "KRB5", "AWS_", "AZURE_", "GOOGLE_")
_JVMS_KEPT = 3
_source: Callable[[Configuration], JavaServer] | None = None
_is_in_task = False
_lock = threading.Lock()


def use_parent(address: str) -> None:
    """For a task, whose parent has the job's settings, jars and tokens."""
    global _source, _is_in_task
    _is_in_task = True
    server = functools.cache(lambda: _server_at(address))
    _source = lambda _: server()  # noqa: E731


def use_hadoop(find_hadoop: FindHadoop) -> None:
    """For a submitter. `find_hadoop` returns the `hadoop` command, and is called only if Java is needed."""
    global _source, _is_in_task

    def source(conf: Configuration) -> JavaServer:
        settings = frozenset(item for item in conf.items() if not item[0].startswith(_OF_JOBS))
        variables = frozenset(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
        return _process(find_hadoop, settings, variables)

    _source, _is_in_task = source, False


def java_file_system(url: str, conf: Configuration) -> JavaFileSystem:
    files = _unstarted(url, conf)
    files.server.address()
    return files


def installed_file_system(url: str, conf: Configuration) -> JavaFileSystem | None:
    """Its JVM starts with its first call. There is none where Hadoop would first have to be downloaded."""
    return _unstarted(url, conf) if _source and (_is_in_task or installed_home()) else None


def _unstarted(url: str, conf: Configuration) -> JavaFileSystem:
    from hadoop_gpu.storage.java_files import JavaFileSystem

    if _source is None:
        raise Unreachable("Hadoop's Java client serves a task only on the direct and blocks routes")
    with _lock:
        return JavaFileSystem(url, _source(conf))


def _server_at(address: str) -> JavaServer:
    from hadoop_gpu.storage.java_server import JavaServer

    return JavaServer(address)


@functools.lru_cache(_JVMS_KEPT)
def _process(find_hadoop: FindHadoop, settings: frozenset[tuple[str, str]], _variables: object) -> JavaServer:
    from hadoop_gpu.storage.java_process import JavaProcess

    return JavaProcess(find_hadoop, dict(settings))
