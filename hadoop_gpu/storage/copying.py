"""Copies bytes without the interpreter's lock, which a slice assignment would hold against every other reader."""

import ctypes


def copy_into(target: memoryview, source: bytes | memoryview) -> int:
    """Fills a prefix of the target, and returns its length. A view must be writable, even as the source."""
    if count := len(source):
        ctypes.memmove(
            _address(target, count), source if isinstance(source, bytes) else _address(source, count), count
        )
    return count


def _address(view: memoryview, count: int) -> ctypes.c_void_p:
    if len(view) < count:
        raise ValueError(f"{count} bytes do not fit in {len(view)}")
    return ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(view)))
