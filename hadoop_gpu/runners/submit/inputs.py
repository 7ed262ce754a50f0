"""Names a job's input for Hadoop, first copying what the workers could not reach."""

import functools
import re
from collections.abc import Mapping, Sequence

from hadoop_gpu import storage
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.submit.staging import Staging
from hadoop_gpu.storage.urls import name_of
from hadoop_gpu.wsp.pieces import display_name

# Past this many files, Hadoop is given the folders and globs to list for itself.
_MAX_NAMED_FILES = 300


class Inputs:
    def __init__(
        self,
        paths: Sequence[str],
        files: Sequence[storage.FileStatus],
        configuration: Mapping[str, str],
        staging: Staging,
        console: Console,
    ) -> None:
        self._paths, self._urls = paths, [file.url for file in files]
        self._configuration, self._staging, self._console = configuration, staging, console
        # By each copy's url, the path that the user knows it by.
        self.originals: dict[str, str] = {}

    @functools.cached_property
    def patterns(self) -> list[str]:
        """The values for `-input`."""
        local = list(filter(storage.local_path, self._urls))
        if local and self._staging.is_remote:
            remote = [url for url in self._urls if not storage.local_path(url)]
            return list(map(storage.escape_input, [self._copy(local), *remote]))
        if len(self._urls) <= _MAX_NAMED_FILES:
            return list(map(storage.escape_input, self._urls))
        urls = [storage.qualify(path, self._configuration) for path in self._paths]
        return [storage.escape_input(u) if self._staging.file_system(u).status(u) else u for u in urls]

    def _copy(self, urls: list[str]) -> str:
        folder = self._staging.make_folder("input")
        self._console.say(f"Copying the local input to {folder}")
        for number, url in enumerate(urls):
            target = f"{folder}/{number:06}-" + re.sub(r"[^\w.-]", "_", name_of(url), flags=re.ASCII)
            self.originals[self._staging.upload(url, target)] = display_name(url)
        return folder
