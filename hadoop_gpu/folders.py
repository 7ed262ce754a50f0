"""Where the toolkit keeps what it can rebuild: compiled kernels and Hadoop's jars."""

import os
from collections.abc import Iterator

from hadoop_gpu.errors import Error


def cache_folder(*names: str) -> str:
    """Returns a writable folder that only this user can change, creating it if need be."""
    roots = list(_candidate_roots())
    for root in roots:
        folder = os.path.join(root, *names)
        try:
            os.makedirs(root, mode=0o700, exist_ok=True)
            if is_private(root):
                os.makedirs(folder, mode=0o700, exist_ok=True)
                if is_private(folder) and os.access(folder, os.W_OK):
                    return folder
        except OSError:
            continue
    raise Error(f"no private, writable cache folder among {', '.join(roots)}; set HADOOP_GPU_CACHE to one")


def is_private(folder: str) -> bool:
    status = os.stat(folder)
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _candidate_roots() -> Iterator[str]:
    if chosen := os.environ.get("HADOOP_GPU_CACHE"):
        yield os.path.abspath(chosen)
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
