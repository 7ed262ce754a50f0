"""Where the toolkit keeps what it can rebuild: compiled kernels and Hadoop's jars."""

import os
import stat
from collections.abc import Iterator

from hadoop_gpu.errors import Error

PACKAGE = os.path.dirname(__file__)


def cache_folder(*names: str) -> str:
    """Returns a writable folder that only this user can change, creating it if need be."""
    # Whoever names a folder answers for those above it, which in a container are often open to all.
    chosen = os.environ.get("HADOOP_GPU_CACHE")
    roots = [*([os.path.abspath(chosen)] if chosen else []), *_usual_roots()]
    for place, root in enumerate(roots):
        try:
            return _private_folder(root, names, trust_parents=bool(chosen) and place == 0)
        except OSError:
            continue
    raise Error(f"no private, writable cache folder among {', '.join(roots)}; set HADOOP_GPU_CACHE to one")


def is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _private_folder(root: str, names: tuple[str, ...], trust_parents: bool) -> str:
    os.makedirs(os.path.dirname(root), mode=0o700, exist_ok=True)
    if os.path.islink(root) and os.lstat(root).st_uid not in (0, os.geteuid()):
        raise PermissionError(root)
    # With its links resolved, the path cannot come to mean another folder than the one that was checked.
    folder = os.path.realpath(root)
    if not trust_parents and not _stays_in_place(folder):
        raise PermissionError(root)
    _make_private(folder)
    for name in names:
        folder = os.path.realpath(os.path.join(folder, name))
        _make_private(folder)
    if not os.access(folder, os.W_OK):
        raise PermissionError(folder)
    return folder


def _make_private(folder: str) -> None:
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if not is_private(os.stat(folder)):
        raise PermissionError(folder)


def _stays_in_place(path: str) -> bool:
    """Whether no other user can rename it or a folder above it, to put their own there."""
    owners = (0, os.geteuid(), os.stat("/").st_uid)  # In a user namespace, root has another number.
    while path != "/":
        path = os.path.dirname(path)
        status = os.stat(path)
        is_open = status.st_mode & stat.S_IWOTH or (
            status.st_mode & stat.S_IWGRP and _is_shared(status.st_gid)
        )
        if status.st_uid not in owners or (is_open and not status.st_mode & stat.S_ISVTX):
            return False
    return True


def _is_shared(group: int) -> bool:
    """Many systems give each user a group of the same name, and let it write."""
    import grp
    import pwd

    try:
        return grp.getgrgid(group).gr_name != pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return True


def _usual_roots() -> Iterator[str]:
    if base := os.environ.get("XDG_CACHE_HOME"):
        yield os.path.join(base, "hadoop_gpu")
    # YARN sets HOME to /home/, which is nobody's.
    home = os.environ.get("HOME", "")
    if os.path.isdir(home) and os.stat(home).st_uid == os.geteuid() and home.rstrip("/") != "/home":
        yield os.path.join(home, ".cache", "hadoop_gpu")
    temporaries = [os.environ.get("TMPDIR"), "/tmp"]
    # In a YARN container TMPDIR is the task's own, but a node's tasks must share kernels and GPU tickets.
    for temporary in reversed(temporaries) if "CONTAINER_ID" in os.environ else temporaries:
        if temporary:
            yield os.path.join(temporary, f"hadoop_gpu-{os.geteuid()}")
