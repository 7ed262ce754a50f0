"""Keeps Python's garbage collector from walking the libraries while they load."""

import contextlib
import gc
import sys
from collections.abc import Iterator

# At most so many objects are frozen when Python starts.
_FROZEN_BY_PYTHON = 1000


@contextlib.contextmanager
def paused(module: str) -> Iterator[None]:
    """For work that may import this module, and keeps nearly all that it allocates. It must run no job code."""
    was_enabled, is_first = gc.isenabled(), module not in sys.modules
    if was_enabled:  # Otherwise another thread may be about to enable it, and that must last.
        gc.disable()
    try:
        yield
    finally:
        # This makes the module's objects old at once. It would also thaw whatever the program has frozen.
        if is_first and gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
