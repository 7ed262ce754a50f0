"""Runs `hadoop-gpu` in this process, or in a copy of it that is killed midway."""

import itertools
import os
import signal

import pytest

from hadoop_gpu.cli.parser import run_command
from hadoop_gpu.storage.local import LocalFileSystem


def status_of(*words):
    with pytest.raises(SystemExit) as ending:
        run_command([*map(str, words), "--device", "cpu"], None)
    return ending.value.code


def killed_at(step, *words, prepare=lambda: None):
    """Dies just before that change to a file. Returns whether the command made so many."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == signal.SIGKILL
    steps = itertools.count()

    def deadly(change):
        def wrapped(*arguments):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return change(*arguments)

        return wrapped

    try:
        for name in ("create", "rename", "delete", "make_folders"):
            setattr(LocalFileSystem, name, deadly(getattr(LocalFileSystem, name)))
        prepare()
        status_of(*words)
    finally:
        os._exit(0)
