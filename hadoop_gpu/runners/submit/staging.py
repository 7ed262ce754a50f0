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
from hadoop_gpu.storage.urls import split_url

_COPY_BYTES = 8 << 20
FileSystems = Callable[[str], storage.FileSystem]


class Staging:
    def __init__(
        self, file_system: FileSystems, configuration: Mapping[str, str], on_cluster: bool, chosen: str
    ) -> None:
        self.file_system = file_system
        self.local = tempfile.mkdtemp(prefix="hadoop-gpu-", dir=_plain_folder())
        self.shared = f"file:{self.local}/shared"
        default = configuration.get("fs.defaultFS", "file:///").strip().rstrip("/")
        user = os.environ.get("HADOOP_USER_NAME") or login_name()
        hadoops = configuration.get("yarn.app.mapreduce.am.staging-dir", "/tmp/hadoop-yarn/staging").strip()
        hadoops = hadoops if split_url(hadoops)[0] else default + hadoops
        self._hadoops_own = f"{hadoops}/{user}/.staging" if on_cluster else None
        if chosen or (on_cluster and not default.startswith("file:")):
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
            try:
                self.file_system(url).make_folder(url)
            except Error as error:
                raise Error(
                    f"{error}; name a folder for temporary files with -D hadoop_gpu.staging=URL"
                ) from None
        return url

    def upload(self, source: str, target: str) -> str:
        if self.rehearsal is not None:
            self.rehearsal.append(shlex.join(["hadoop", "fs", "-put", source, target]))
        else:
            copy_file(self.file_system, source, target)
        return target

    def remove_unfinished(self, job_id: str, output: str) -> None:
        """A killed job leaves Hadoop's copy of its files, and any failed one a folder that blocks a rerun."""
        with contextlib.suppress(Error):
            if not self.file_system(output).status(f"{output}/_SUCCESS"):
                self.file_system(output).delete(output)
        if self._hadoops_own:
            with contextlib.suppress(Error):
                self.file_system(self._hadoops_own).delete(f"{self._hadoops_own}/{job_id}")

    def remove(self) -> None:
        if self.rehearsal is None:
            if self._used:
                with contextlib.suppress(Error):
                    self.file_system(self.shared).delete(self.shared)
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
