"""The working folder of a job's scripts, with links to their files, as Hadoop's distributed cache makes one."""

import os
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.storage.base import copy_file

_INTERPRETER = re.compile(r"(python|pypy|perl|ruby|php|node|Rscript|(ba|da|k|z)?sh)[\d.]*")
_SCRIPTS = (".py", ".sh", ".pl", ".rb")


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
        """A command's script need not be listed. It is the first word, or the first file after an interpreter."""
        words = words.copy()
        for at, word in enumerate(words):
            is_interpreter = not at and _INTERPRETER.fullmatch(os.path.basename(word))
            if os.path.normpath(word).partition("/")[0] in self.files:
                words[at] = os.path.normpath(word)
            elif not os.path.isfile(word):
                if at:  # It is for the interpreter.
                    continue
            elif is_interpreter:  # It finds its libraries by its own path.
                words[at] = os.path.abspath(word)
            elif at or word.endswith(_SCRIPTS) or not os.path.isabs(word):
                words[at] = os.path.basename(word)
                self._link(words[at], os.path.abspath(word))
            if not is_interpreter:
                break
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
                for each in Path(folder).rglob("*"):  # As Hadoop does. Python drops a zip file's modes.
                    each.chmod(0o700)
            else:  # A packed environment links to the machine's own Python, which the filter "data" refuses.
                shutil.unpack_archive(path, folder, "tar", filter="tar")
        except (OSError, zipfile.BadZipFile, tarfile.TarError) as error:
            raise Error(f"cannot unpack {place}: {error}") from None
        return folder

    def _new_path(self) -> str:
        return f"{self._copies}/{len(os.listdir(self._copies))}"
