"""A run's temporary files: a folder on this machine and, on a cluster, one that its workers can reach."""

import contextlib
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.storage.configuration import login_name

_COPY_BYTES = 8 << 20
FileSystems = Callable[[str], storage.FileSystem]


class Staging:
    def __init__(
        self, file_system: FileSystems, configuration: Mapping[str, str], on_cluster: bool, chosen: str
    ) -> None:
        self._file_system = file_system
        self.local = tempfile.mkdtemp(prefix="hadoop-gpu-", dir=_plain_folder())
        self.shared = f"file:{self.local}/shared"
        default = configuration.get("fs.defaultFS", "file:///").strip().rstrip("/")
        if chosen or (on_cluster and not default.startswith("file:")):
            user = os.environ.get("HADOOP_USER_NAME") or login_name()
            parent = storage.qualify(chosen or f"{default}/user/{user}/.hadoop-gpu", configuration)
            self.shared = f"{parent}/run-{os.urandom(8).hex()}"
        self.is_remote = storage.local_path(self.shared) is None
        # In a dry run, the commands that would have prepared the cluster's folder.
        self.rehearsal: list[str] | None = None
        self._used = False

    def make_folder(self, name: str) -> str:
        url = f"{self.shared}/{name}"
        if self.rehearsal is not None and self.is_remote:
            self.rehearsal.append(shlex.join(["hadoop", "fs", "-mkdir", "-p", url]))
        else:
            self._used = True
            self._file_system(url).make_folder(url)
        return url

    def upload(self, source: str, target: str) -> str:
        if self.rehearsal is not None:
            self.rehearsal.append(shlex.join(["hadoop", "fs", "-put", source, target]))
        else:
            copy_file(self._file_system, source, target)
        return target

    def remove(self) -> None:
        if self.rehearsal is None:
            if self._used:
                with contextlib.suppress(Error):
                    self._file_system(self.shared).delete(self.shared)
            shutil.rmtree(self.local, ignore_errors=True)


def copy_file(file_system: FileSystems, source: str, target: str) -> None:
    with file_system(source).open(source) as reader, file_system(target).create(target) as writer:
        buffer = memoryview(bytearray(min(reader.size, _COPY_BYTES)))
        for offset in range(0, reader.size, _COPY_BYTES):
            part = buffer[: reader.size - offset]
            reader.read_into(offset, part)
            writer.write(part)


def read_file(file_system: FileSystems, url: str) -> bytes:
    with file_system(url).open(url) as reader:
        data = bytearray(reader.size)
        reader.read_into(0, memoryview(data))
    return bytes(data)


def _plain_folder() -> str:
    """Hadoop's options and LocalJobRunner cannot take every path."""
    folder = tempfile.gettempdir()
    return folder if re.fullmatch(r"[\w./-]+", folder, re.ASCII) else "/tmp"
