"""From the paths a user names to the files a job reads."""

from collections.abc import Callable, Iterator, Sequence

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import layouts
from hadoop_gpu.storage.backends import file_system
from hadoop_gpu.storage.base import FileStatus, FileSystem
from hadoop_gpu.storage.configuration import Configuration
from hadoop_gpu.storage.local import require_regular_file
from hadoop_gpu.storage.urls import display_name, local_path, name_of, qualify, split_url

RECURSIVE = "mapreduce.input.fileinputformat.input.dir.recursive"
SKIP_SUBFOLDERS = "mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs"


def list_inputs(
    paths: Sequence[str],
    conf: Configuration,
    file_system: Callable[[str, Configuration], FileSystem] = file_system,
) -> list[FileStatus]:
    """Returns the files of each path in turn, sorted by name. A path is a file, a folder or a glob."""
    if not paths:
        raise Error("the list of inputs is empty")
    inputs: list[FileStatus] = []
    for path in paths:
        url = qualify(path, conf)
        files = file_system(url, conf)
        matches = _visible_matches(path, url, files)
        layouts.check_places(matches, files)
        for match in matches:
            inputs.extend(_files_under(match.url, files, conf) if match.is_dir else [match])
    if not inputs:
        raise Error(f"no input files in {', '.join(paths)} (names that start with _ or . are skipped)")
    for found in inputs:
        layouts.check_file(found.url)
        if not found.size and local_path(found.url):
            require_regular_file(found.url)
    return inputs


def escape_input(url: str) -> str:
    r"""Spells one file so that Hadoop's -input matches it and nothing else.

    The option is cut at commas and braces are counted, both before backslashes mean anything, and the job's
    settings expand `${`. So those characters must not appear at all: each becomes a set such as `[\x2c]`.
    """
    path = split_url(url)[2]
    if ":" in path:
        raise Error(f"Hadoop cannot read {url}, because of the colon in its path; rename it or link to it")
    if any("\ud800" <= character <= "\udfff" for character in path):
        raise Error(f"Hadoop cannot read {url!a}, because its path is not UTF-8; rename it or link to it")
    return url.removesuffix(path) + "".join(map(_escape, path))


def _escape(character: str) -> str:
    if character in ',{}"' or character < " ":
        return f"[\\x{ord(character):02x}]"
    return "\\" + character if character in "*?[]\\" else character


def _visible_matches(path: str, url: str, files: FileSystem) -> list[FileStatus]:
    from hadoop_gpu.storage.globs import find_matches, has_glob

    name, hint = display_name(url), ""
    if not split_url(path)[0]:
        hint = (
            f"; a path with no scheme is on this machine, so write one on HDFS as hdfs:///{path.lstrip('/')}"
        )
        hint = hint if path.startswith("/") else hint.replace("hdfs:///", "hdfs:///user/NAME/", 1)
    if literal := files.status(url):
        matches = [literal]
    elif has_glob(url):
        matches = find_matches(url, files)
    else:
        raise Error(f"input {name} does not exist{hint}")
    if not matches:
        raise Error(f"input {name} does not exist, and matches no files as a pattern{hint}")
    if visible := [match for match in matches if not _is_hidden(match)]:
        return visible
    raise Error(f"input {name} is hidden: Hadoop skips names that start with _ or .")


def _files_under(folder: str, files: FileSystem, conf: Configuration) -> Iterator[FileStatus]:
    entries = files.list(folder)
    layouts.check_folder(folder, entries, files)
    for entry in entries:
        if _is_hidden(entry):
            continue
        if not entry.is_dir:
            yield entry
        elif _is_on(conf, RECURSIVE) or ("=" in name_of(entry.url)[1:] and not _is_on(conf, SKIP_SUBFOLDERS)):
            yield from _files_under(entry.url, files, conf)
        elif not _is_on(conf, SKIP_SUBFOLDERS):
            raise Error(
                f"input {display_name(folder)} holds the folder {display_name(entry.url)}; to read it too, "
                f"pass -D {RECURSIVE}=true"
            )


def _is_hidden(entry: FileStatus) -> bool:
    return name_of(entry.url).startswith(("_", "."))


def _is_on(conf: Configuration, name: str) -> bool:
    return (conf.get(name) or "").strip().lower() == "true"
