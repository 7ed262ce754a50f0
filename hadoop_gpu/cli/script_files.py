"""The working folder of a job's scripts, with links to their files, as Hadoop's distributed cache makes one."""

import os
import shutil
import tarfile
import zipfile

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.submit.staging import copy_file


class WorkingFolder:
    def __init__(self, parent: str, runner: Runner) -> None:
        self.path, self._copies, self._runner = f"{parent}/work", f"{parent}/copies", runner
        self.files: dict[str, str] = {}
        os.mkdir(self.path)
        os.mkdir(self._copies)

    def add_all(self, listed: str, unpacks: bool = False) -> None:
        """Takes `PATH[#NAME],...`."""
        for entry in listed.split(","):
            place, _, name = (entry, "", "") if os.path.exists(entry) else entry.partition("#")
            name, path = name or os.path.basename(os.path.abspath(place)), self._local(place)
            self._link(name, self._unpacked(place, path) if unpacks else path)

    def add_command(self, words: list[str]) -> tuple[str, ...]:
        """A command's script need not be listed. It is the first word, or the one after an interpreter."""
        for at, word in enumerate(words[:2]):
            is_script = word.endswith((".py", ".sh", ".pl", ".rb")) or not (at or os.path.isabs(word))
            if os.path.normpath(word).partition("/")[0] in self.files:
                return (*words[:at], os.path.normpath(word), *words[at + 1 :])
            if is_script and os.path.isfile(word):
                self._link(name := os.path.basename(word), os.path.abspath(word))
                return (*words[:at], name, *words[at + 1 :])
        return tuple(words)

    def _link(self, name: str, path: str) -> None:
        if "/" in name or name in ("", ".", "..") or name.startswith("hadoop-gpu-"):
            raise Error(
                f"a file cannot have the name {name!r} in the scripts' folder; give it another as PATH#NAME"
            )
        if name not in self.files:
            os.symlink(path, os.path.join(self.path, name))
        if not os.path.samefile(self.files.setdefault(name, path), path):
            raise Error(
                f"{self.files[name]} and {path} would have one name; list one in --files as PATH#NAME"
            )

    def _local(self, place: str) -> str:
        url = storage.qualify(place, self._runner.configuration)
        if not place or not (status := self._runner.file_system(url).status(url)):
            raise Error(f"the scripts' file {place!r} does not exist")
        if path := storage.local_path(url):
            return path
        if status.is_dir:
            raise Error(
                f"{place} is a folder on another file system; list its files, or pack it for --archives"
            )
        copy_file(self._runner.file_system, url, f"file:{(path := self._new_path())}")
        return path

    def _unpacked(self, place: str, path: str) -> str:
        folder = self._new_path()
        try:
            if zipfile.is_zipfile(path):
                shutil.unpack_archive(path, folder, "zip")
            else:
                shutil.unpack_archive(path, folder, "tar", filter="data")
        except (OSError, zipfile.BadZipFile, tarfile.TarError) as error:
            raise Error(f"cannot unpack {place}: {error}") from None
        return folder

    def _new_path(self) -> str:
        return f"{self._copies}/{len(os.listdir(self._copies))}"
