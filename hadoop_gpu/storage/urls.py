"""Urls as Hadoop's Path.toString() spells them: never percent-encoded, with no query or fragment."""

import os
import posixpath

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.configuration import Configuration

_NEED_AUTHORITY = ("hdfs", "webhdfs", "swebhdfs")


def qualify(path: str, conf: Configuration) -> str:
    """Returns the full url of a path. One with no scheme is local, whatever fs.defaultFS says."""
    if not path or "\0" in path:
        raise Error(f"{path!r} is not a path")
    scheme, authority, rest = split_url(path)
    if not scheme:
        return "file:" + _absolute(path)
    if scheme == "file":
        if authority not in ("", "localhost"):
            raise Error(f"{path} names the host {authority}; a local file is spelled file:///path")
        return "file:" + _absolute(rest)
    if not authority:
        default_scheme, default_authority, _ = split_url(default_file_system(conf))
        if default_scheme == scheme:
            authority = default_authority
    if not authority and scheme in _NEED_AUTHORITY:
        raise Error(
            f"{path} names no host, and fs.defaultFS is {default_file_system(conf)}; "
            f"write {scheme}://HOST:PORT{rest}, or set HADOOP_CONF_DIR"
        )
    return f"{scheme}:{'//' + authority if authority else ''}{_normal(rest)}"


def local_path(url: str) -> str | None:
    """Returns the operating system's path for a `file:` url, and None for any other."""
    scheme, _, path = split_url(url)
    return path if scheme in ("", "file") else None


def display_name(url: str) -> str:
    return local_path(url) or url


def default_file_system(conf: Configuration) -> str:
    return (conf.get("fs.defaultFS") or conf.get("fs.default.name") or "file:///").strip()


def split_url(url: str) -> tuple[str, str, str]:
    """Returns scheme, authority and path. A name such as `12:30.csv` has no scheme."""
    scheme, found, rest = url.partition(":/")
    if not (found and scheme[:1].isalpha() and all(c.isalnum() or c in "+-." for c in scheme)):
        return "", "", url
    if not rest.startswith("/"):
        return scheme.lower(), "", "/" + rest
    authority, _, path = rest[1:].partition("/")
    return scheme.lower(), authority, "/" + path


def child_url(url: str, name: str) -> str:
    return f"{url.removesuffix('/')}/{name}"


def parent_url(url: str) -> str:
    path = split_url(url)[2]
    return url.removesuffix(path) + posixpath.dirname(path)


def name_of(url: str) -> str:
    return url.rpartition("/")[2]


def _absolute(path: str) -> str:
    # `link/..` is the parent of the link's target, which text alone cannot tell.
    head, found, tail = f"/{path}/".rpartition("/../")
    if found:
        path = f"{os.path.realpath((head + found)[1:])}/{tail}"
    return _normal(os.path.abspath(path))


def _normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))
