"""A run's temporary files: a folder on this machine and, on a cluster, one that its workers can reach."""

import contextlib
import fcntl
import glob
import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping
from typing import IO
from urllib.parse import quote

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.folders import is_private
from hadoop_gpu.runners.submit.login import short_name
from hadoop_gpu.storage.base import copy_file
from hadoop_gpu.storage.urls import default_file_system, split_url
from hadoop_gpu.task.failure import NOT_LOGGED_IN

_PREFIX = "hadoop-gpu-"
# A run keeps this file locked while it lives. It says what the run has elsewhere.
_CLAIM = "claim.json"
_JOB_NOTE = "job-folder"
_JOB_FOLDER = re.compile(r"/\.staging/job_\d+_\d+$")
FileSystems = Callable[[str], storage.FileSystem]


class Staging:
    def __init__(
        self, file_system: FileSystems, configuration: Mapping[str, str], on_cluster: bool, chosen: str
    ) -> None:
        self.file_system = file_system
        default, parent = default_file_system(configuration).rstrip("/"), chosen
        if not chosen and on_cluster and not default.startswith("file:"):
            parent = f"{default}/user/{short_name(configuration)}/.hadoop-gpu"
        self.local = tempfile.mkdtemp(prefix=_PREFIX, dir=_plain_folder())
        self.shared = f"file:{self.local}/shared"
        if parent:
            self.shared = f"{storage.qualify(parent, configuration)}/run-{os.urandom(8).hex()}"
        self.is_remote = storage.local_path(self.shared) is None
        # In a dry run, the commands that would have prepared the cluster's folder.
        self.rehearsal: list[str] | None = None
        self._used = False
        self._claim: IO[str] | None = None
        self._stake_claim()
        # Any other may be gone, and would keep this run waiting.
        self._in_reach = {split_url(url)[:2] for url in (self.shared, f"{default}/")}

    def make_folder(self, name: str) -> str:
        url = f"{self.shared}/{name}"
        if self.rehearsal is None and not self._used:
            self._sweep()
        if self.rehearsal is not None and self.is_remote:
            self.rehearsal.append(shlex.join(["hadoop", "fs", "-mkdir", "-p", url]))
        else:
            self._used = True
            try:
                self.file_system(url).make_folder(url)
            except Error as error:
                if NOT_LOGGED_IN in str(error):
                    raise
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

    def remove_job_files(self, job_folder: str) -> None:
        """A killed job leaves Hadoop's copy of its files."""
        if _JOB_FOLDER.search(job_folder):
            self.remove_folder(job_folder)

    def remove_folder(self, url: str) -> None:
        with contextlib.suppress(Error):
            self.file_system(url).delete(url)

    def remove(self) -> None:
        if self.rehearsal is None:
            if self._used:
                self.remove_folder(self.shared)
            shutil.rmtree(self.local, ignore_errors=True)
        else:
            with contextlib.suppress(OSError):  # A dry run's files are meant to outlive it.
                os.unlink(os.path.join(self.local, _CLAIM))
        if self._claim:
            self._claim.close()

    def _stake_claim(self) -> None:
        """It gets its name only once it is locked. A folder with no claim is never swept."""
        claim = {"host": os.uname().nodename, "shared": self.shared}
        path = os.path.join(self.local, _CLAIM)
        with contextlib.suppress(OSError):
            with open(f"{path}.draft", "x") as draft:
                json.dump(claim, draft)
            self._claim = open(draft.name, "r+")  # noqa: SIM115
            fcntl.flock(self._claim, fcntl.LOCK_EX)
            os.rename(draft.name, path)

    def _sweep(self) -> None:
        """Removes the temporary files of this user's runs that were killed. Their outputs are the user's."""
        for path in glob.glob(f"{os.path.dirname(self.local)}/{_PREFIX}*/{_CLAIM}"):
            folder = os.path.dirname(path)
            with contextlib.suppress(OSError, Error, ValueError, KeyError):
                if folder == self.local or os.path.islink(folder) or not is_private(os.stat(folder)):
                    continue
                with open(path, "r+") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    claim = json.load(file)
                    if claim["host"] == os.uname().nodename:  # Locks may not reach across machines.
                        self._remove_dead(folder, claim["shared"])

    def _remove_dead(self, folder: str, shared: str) -> None:
        urls = [shared] if re.search(r"/run-[0-9a-f]{16}$", shared) else []
        for note in glob.glob(f"{glob.escape(folder)}/*/{_JOB_NOTE}"):
            with open(note, encoding="utf-8") as file:
                urls += filter(_JOB_FOLDER.search, [file.read()])
        # Otherwise the claim stays, for a run on that cluster.
        if all(storage.local_path(url) or split_url(url)[:2] in self._in_reach for url in urls):
            for url in urls:
                self.file_system(url).delete(url)
            shutil.rmtree(folder)


def as_uri(url: str) -> str:
    """For Hadoop's distributed cache. The authority stays as it is, since Azure's has a literal `@`."""
    path = split_url(url)[2]
    return url.removesuffix(path) + quote(path)


def note_job(folder: str, job_folder: str) -> None:
    """Lets a later run remove Hadoop's copy of the job's files, should this one be killed."""
    with open(os.path.join(folder, _JOB_NOTE), "w", encoding="utf-8") as file:
        file.write(job_folder)


def _plain_folder() -> str:
    """Hadoop's options and LocalJobRunner cannot take every path."""
    folder = tempfile.gettempdir()
    return folder if re.fullmatch(r"[\w./-]+", folder, re.ASCII) else "/tmp"
