"""Names a job's input for Hadoop, first copying what the workers could not reach."""

import itertools
import re
from collections.abc import Sequence

from hadoop_gpu import storage
from hadoop_gpu.formats.typed.folders import segments_of
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.submit.staging import Staging
from hadoop_gpu.storage.urls import display_name, name_of


class Inputs:
    def __init__(self, staging: Staging, console: Console) -> None:
        self._staging, self._console, self._numbers = staging, console, itertools.count(1)
        self._folder: str | None = None
        self._copies: dict[str, str] = {}

    @property
    def originals(self) -> dict[str, str]:
        """By each copy's url, the path that the user knows it by."""
        return {copy: display_name(url) for url, copy in self._copies.items()}

    def patterns(self, files: Sequence[storage.FileStatus]) -> list[str]:
        """One for each file. Given a folder, Hadoop might find other files in it, or another order."""
        return [storage.escape_input(self.in_reach(file.url)) for file in files]

    def forget_copies(self) -> None:
        if self._folder:
            self._staging.file_system(self._folder).delete(self._folder)
        self._folder, self._copies = None, {}

    def in_reach(self, url: str) -> str:
        if not (self._staging.is_remote and storage.local_path(url)):
            return url
        if not self._folder:
            self._folder = self._staging.make_folder(f"input-{next(self._numbers)}")
            self._console.say(f"Copying the local input to {self._folder}")
        if url not in self._copies:
            name = re.sub(r"[^\w.-]", "_", name_of(url), flags=re.ASCII)
            # A table gets columns from the names of its folders.
            path = "/".join([self._folder, *segments_of(url), f"{len(self._copies):06}-{name}"])
            self._copies[url] = self._staging.upload(url, path)
        return self._copies[url]
