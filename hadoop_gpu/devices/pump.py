"""Reads a local file, or memory, through a pinned buffer to the GPU, in a native loop.

A buffer must be small to stay in its core's cache. Were the loop in Python, so many steps would have the reading
threads queue for the interpreter's lock. It is kept as bare machine code, so that running it needs no compiler.
"""

import ctypes
import functools
import hashlib
import mmap
import os
from collections.abc import Callable

import numpy as np

from hadoop_gpu.devices.base import Reader, is_local_file, memory_of
from hadoop_gpu.errors import DeviceError, Error
from hadoop_gpu.kernels import cache

# Reads into one half of the buffer while the other is copied. It takes the file's spans as if they were joined, from
# `offset` on. With no file, a place is an address. Returns the bytes done, which any failure cuts short, once the last
# copy has ended.
_LOOP = """
define i64 @pump(ptr %read, ptr %move, ptr %wait, ptr %copy, i64 %file, ptr %spans, i64 %offset, i64 %size,
                 i64 %buffer, i64 %half, i64 %target, i64 %stream) nounwind {
start:
  br label %seeking
seeking:
  %span = phi ptr [%spans, %start], [%next, %skipping], [%span, %counting], [%span, %going]
  %within = phi i64 [%offset, %start], [%beyond, %skipping], [%further, %counting], [%further, %going]
  %filled = phi i64 [0, %start], [%filled, %skipping], [%held, %counting], [0, %going]
  %done = phi i64 [0, %start], [%done, %skipping], [%done, %counting], [%total, %going]
  %turn = phi i64 [0, %start], [%turn, %skipping], [%turn, %counting], [%other, %going]
  %size_cell = getelementptr i64, ptr %span, i64 1
  %span_size = load i64, ptr %size_cell
  %beyond = sub i64 %within, %span_size
  %is_inside = icmp slt i64 %beyond, 0
  br i1 %is_inside, label %reading, label %skipping
skipping:
  %next = getelementptr i64, ptr %span, i64 2
  br label %seeking
reading:
  %left = sub i64 %size, %done
  %is_last = icmp slt i64 %left, %half
  %goal = select i1 %is_last, i64 %left, i64 %half
  %room = sub i64 %goal, %filled
  %rest = sub i64 0, %beyond
  %is_short = icmp slt i64 %rest, %room
  %wanted = select i1 %is_short, i64 %rest, i64 %room
  %source = add i64 %buffer, %turn
  %into = add i64 %source, %filled
  %span_start = load i64, ptr %span
  %at = add i64 %span_start, %within
  %has_file = icmp sge i64 %file, 0
  br i1 %has_file, label %from_file, label %from_memory
from_file:
  %found = call i64 %read(i64 %file, i64 %into, i64 %wanted, i64 %at)
  %has_read = icmp sgt i64 %found, 0
  br i1 %has_read, label %counting, label %stopping
from_memory:
  call void %move(i64 %into, i64 %at, i64 %wanted)
  br label %counting
counting:
  %count = phi i64 [%found, %from_file], [%wanted, %from_memory]
  %further = add i64 %within, %count
  %held = add i64 %filled, %count
  %is_full = icmp eq i64 %held, %goal
  br i1 %is_full, label %copying, label %seeking
copying:
  %place = add i64 %target, %done
  %waited = call i32 %wait(i64 %stream)
  %copied = call i32 %copy(i64 %place, i64 %source, i64 %held, i64 %stream)
  %status = or i32 %waited, %copied
  %has_failed = icmp ne i32 %status, 0
  br i1 %has_failed, label %stopping, label %going
going:
  %total = add i64 %done, %held
  %other = xor i64 %turn, %half
  %is_whole = icmp eq i64 %total, %size
  br i1 %is_whole, label %stopping, label %seeking
stopping:
  %result = phi i64 [%done, %from_file], [%done, %copying], [%total, %going]
  %landed = call i32 %wait(i64 %stream)
  ret i64 %result
}
"""
_ONE_SPAN = np.array([0, 1 << 62], np.int64).tobytes()
_CLOSE_ON_EXEC = 1
_SIGNATURE = ctypes.CFUNCTYPE(
    ctypes.c_int64, *[ctypes.c_void_p] * 4, ctypes.c_int64, ctypes.c_char_p, *[ctypes.c_int64] * 6
)
_NAME = f"pump-{hashlib.sha256(_LOOP.encode()).hexdigest()[:12]}.{os.uname().machine}"


def source_of(read: Reader, offset: int, size: int) -> tuple[int, bytes, int, int] | None:
    """The loop's file, spans, offset and size for those of a reader's bytes, if it can read them."""
    if is_local_file(read):
        return read.descriptor, read.spans or _ONE_SPAN, read.start + offset, size
    memory = memory_of(read, offset, size)
    return None if memory is None else (-1, _ONE_SPAN, memory.ctypes.data, size)


def entry() -> tuple[str, cache.Code]:
    return _NAME, cache.fetch(_NAME, _compile)


@functools.cache
def load() -> Callable[..., int] | None:
    """It takes the loop's arguments after the first two. There is none where code cannot be built, or mapped to run."""
    libc = ctypes.CDLL(None)
    try:
        # Conda's Python has no `os.memfd_create`.
        with open(libc.memfd_create(_NAME.encode(), _CLOSE_ON_EXEC), "wb") as file:
            file.write(entry()[1].image)
            file.flush()
            pages = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
    except (OSError, AttributeError, ValueError, Error):
        return None
    loop = _SIGNATURE(np.frombuffer(pages, np.uint8).ctypes.data)
    vars(loop)["pages"] = pages  # They stay mapped as long as it lives.
    return functools.partial(loop, libc.pread, libc.memcpy)


def _compile() -> cache.Code:
    from hadoop_gpu.devices.cpu import load_llvm

    llvm = load_llvm()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        reloc="pic", codemodel="small"
    )
    sections = llvm.ObjectFileRef.from_data(machine.emit_object(llvm.parse_assembly(_LOOP))).sections()
    found = {part.name(): part.data() for part in sections}
    if b".text" not in found or b".rela.text" in found:
        raise DeviceError("the reading loop would need a linker on this processor")
    return cache.Code("pump", found[b".text"])
