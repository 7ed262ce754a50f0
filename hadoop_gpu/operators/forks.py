"""Forked processes, in which a job's own Python runs beside that of others."""

import contextlib
import gc
import io
import os
import random
import signal
import sys
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe

import numpy as np

_GPU_LIBRARIES = ("cupy", "torch", "jax", "tensorflow", "pycuda")
# A fork closes these, so that each process sees the end of its link when the parent dies.
_near_ends: set[Connection] = set()


def gpu_library() -> str | None:
    """One that has been imported, and that a fork could not use."""
    return next(filter(sys.modules.__contains__, _GPU_LIBRARIES), None)


def flush_files() -> None:
    """A job may write to a file of its own, which a fork would flush twice and `os._exit` not at all."""
    kinds: dict[type, int] = {io.TextIOWrapper: 0, io.BufferedWriter: 1, io.BufferedRandom: 1}
    for file in sorted(
        (each for each in gc.get_objects() if type(each) in kinds), key=lambda each: kinds[type(each)]
    ):
        with contextlib.suppress(ValueError):  # It is closed.
            file.flush()


class Fork:
    """Runs `serve` with the far end of `link`. Flush the files first."""

    def __init__(self, serve: Callable[[Connection], None]) -> None:
        self.link, far_end = Pipe()
        _near_ends.add(self.link)
        # Each process gets numbers of its own, which are repeatable if the job has set a seed.
        seeds = random.getrandbits(128), np.random.randint(1 << 32, size=4)
        # Python would warn of the GPU driver's threads.
        with far_end, warnings.catch_warnings(action="ignore"):
            self._id = os.fork()
            if not self._id:
                try:
                    random.seed(seeds[0])
                    np.random.seed(seeds[1])
                    while _near_ends:
                        _near_ends.pop().close()
                    serve(far_end)
                finally:
                    os._exit(0)

    def end(self) -> None:
        if self.link in _near_ends:
            _near_ends.discard(self.link)
            os.kill(self._id, signal.SIGKILL)
            os.waitpid(self._id, 0)
