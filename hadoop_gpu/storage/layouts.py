"""Refuses the folders whose files are not simply their data: tables with a log, and what is still being written."""

import os
import re
from collections.abc import Collection, Iterator, Sequence

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.base import FileStatus, FileSystem
from hadoop_gpu.storage.urls import child_url, local_path, name_of, parent_url

_UNFINISHED, _FINISHED, _ICEBERG_LOG = "_temporary", "_SUCCESS", "metadata"
# The empty folder that a run of the toolkit's keeps in its output until it ends.
_OWN_MARK = "unfinished"
# By the entry that marks the table's top folder.
_TABLES = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
_HIVE = "a transactional Hive table"
# Write ids have seven digits, which tells these from a user's own `base_20240101`.
_HIVE_FOLDER = r"(base_\d{7}|delta_\d{7}_\d{7}|delete_delta_\d{7,}_\d{7,})(_\d{4})?(_v\d+)?|_orc_acid_version"
_HIVE_FILE = r"\d{6}_\d+(_copy_\d+)?"
_HALF_COPIED = ("._COPYING_", ".crdownload", ".filepart")


def check_folder(folder: str, entries: Sequence[FileStatus], files: FileSystem) -> None:
    """For a folder whose files are to be read."""
    names = {name_of(entry.url) for entry in entries}
    _refuse_unfinished(folder, names)
    _refuse_table(folder, names, files)


def check_places(matches: Sequence[FileStatus], files: FileSystem) -> None:
    """For what a path names, which may lie anywhere inside a table or an output."""
    places = {match.url if match.is_dir else parent_url(match.url) for match in matches}
    # A link may lead into a table.
    linked = {"file:" + os.path.realpath(path) for path in map(local_path, places) if path} - places
    parents = linked | {parent_url(match.url) for match in matches}
    above = {folder for url in parents for folder in _from(url)}
    outputs = {folder for url in places for folder in _outputs_that_could_hold(url)}
    asked = [child_url(folder, name) for folder in sorted(above) for name in (*_TABLES, _ICEBERG_LOG)]
    asked += [child_url(folder, name) for folder in sorted(outputs) for name in (_UNFINISHED, _FINISHED)]
    found: dict[str, set[str]] = {}
    for url in files.existing(asked):
        found.setdefault(parent_url(url), set()).add(name_of(url))
    for folder in above | {match.url for match in matches if match.is_dir}:
        if re.fullmatch(_HIVE_FOLDER, name_of(folder)):
            found.setdefault(parent_url(folder), set()).add(name_of(folder))
    # A table that was made transactional keeps its old files, beside folders that say which rows are gone.
    for folder in {
        parent_url(match.url) for match in matches if re.fullmatch(_HIVE_FILE, name_of(match.url))
    }:
        found.setdefault(folder, set()).update(name_of(entry.url) for entry in files.list(folder))
    for folder, names in sorted(found.items()):
        _refuse_unfinished(folder, names)
        _refuse_table(folder, names, files)


def check_file(url: str) -> None:
    if url.endswith(_HALF_COPIED):
        raise Error(f"input {url} is a copy that has not finished; wait for it, or remove it")


def _from(folder: str) -> Iterator[str]:
    """The folder, and those above it."""
    yield folder
    while folder != (folder := parent_url(folder)):
        yield folder


def _outputs_that_could_hold(url: str) -> Iterator[str]:
    """A job writes to its own folder, to partitions such as `day=1` in that, and under `_temporary`."""
    for folder in _from(url):
        yield folder
        if (
            "=" not in name_of(folder)
            and name_of(folder) != _OWN_MARK
            and f"/{_UNFINISHED}/" not in f"{folder}/"
        ):
            return


def _refuse_unfinished(folder: str, names: Collection[str]) -> None:
    if _UNFINISHED in names and _FINISHED not in names:
        raise Error(
            f"input {folder} is an unfinished output: it holds {_UNFINISHED} and no {_FINISHED}. "
            "Wait for the job that writes it, or run that job again"
        )


def _refuse_table(folder: str, names: Collection[str], files: FileSystem) -> None:
    for name in sorted(names):
        what = _TABLES.get(name) or (_HIVE if re.fullmatch(_HIVE_FOLDER, name) else None)
        if name == _ICEBERG_LOG and _is_iceberg_log(child_url(folder, name), files):
            what = "an Iceberg table"
        if what:
            raise Error(
                f"{folder} is {what} (it holds {name}), whose files may hold rows that were deleted or never "
                "committed. Have its own engine write the live rows to a plain folder, and read that"
            )


def _is_iceberg_log(url: str, files: FileSystem) -> bool:
    try:
        entries = files.list(url)
    except Error:  # It is a file, or somebody else's.
        return False
    return any(entry.url.endswith((".metadata.json", ".metadata.json.gz")) for entry in entries)
