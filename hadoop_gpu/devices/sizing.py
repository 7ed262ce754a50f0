"""What decides on a device before anything heavy is imported."""

import os

# The settings of `device` under which a GPU is looked for.
MAY_USE_GPU = ("auto", "gpu", "hybrid")
_SMALL_BYTES_PER_CORE = 256 << 10


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_small(input_bytes: int) -> bool:
    """Whether the CPU may well be done before a CUDA context would be open."""
    return input_bytes <= _SMALL_BYTES_PER_CORE * usable_cores()


def wants_gpu(device: str, input_bytes: int | None) -> bool:
    """Whether a GPU is worth opening before the CPU has tried an input of this size, which may be unknown."""
    is_light = device == "auto" and input_bytes is not None and is_small(input_bytes)
    return device in MAY_USE_GPU and not is_light
