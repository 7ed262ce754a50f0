"""Tells the toolkit's threads from those of a job, which a fork would lack."""

import threading

# The name of each thread that may outlive its work starts with this. A pool adds a number.
THREAD_NAME = "hadoop_gpu"


def has_other_threads() -> bool:
    """Whether any but the calling thread and the toolkit's are alive."""
    others = (each for each in threading.enumerate() if each is not threading.current_thread())
    return not all(each.name.startswith(THREAD_NAME) for each in others)
