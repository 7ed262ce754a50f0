"""Compiled kernels on disk, shared by every task on a machine.

A kernel has one portable form (PTX or LLVM bitcode) and a native form for each processor that has run it.
"""

import contextlib
import contextvars
import fcntl
import functools
import hashlib
import importlib.util
import json
import os
import stat
import sys
import zipimport
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from hadoop_gpu import collector
from hadoop_gpu.folders import cache_folder, is_private
from hadoop_gpu.kernels.references import fingerprint

# A zip file of the kernels that came with the job. They are found whatever compiler this machine has, if any.
SHIPPED_VARIABLE = "HADOOP_GPU_KERNELS"
# Every file, within this folder, that decides what a kernel compiles to and that no kernel's own hash covers.
_CHECKED = "bytecode calls complex_numbers emitter floats gamma integers kinds library numpy_numbers operators outputs"
_CHECKED += " program sequences steps translation tuples writer decimals moments objects rows strings"
_CHECKED += " groups lookups"
_CHECKED += (
    " exceptions extensions formatting frames iteration known lists loops passes rewrites scratch splits"
)
_CHECKED += " constant_lists inference templates text_methods variables"
_CALLED = "datatypes dates faults hashing numbers packed reductions text unicode wide"
_CALLED += " digits letters splitting"
_CHECKED += " json_values matcher matches pattern_tree patterns scanning time_formats"
_CALLED += " json_documents json_text"
_BACK_ENDS = (
    "binding callees cpu cuda deferred gpu_intrinsics intrinsics linker scores shortcuts tensor_scores"
)
COMPILER_MODULES = (
    *_CALLED.split(),
    *(f"compiler/{name}" for name in _BACK_ENDS.split()),
    *(f"compiler/checked/{name}" for name in _CHECKED.split()),
)
_COMPILERS = ("numba-", "numba_cuda-", "llvmlite-", "nvidia_nvvm-", "nvidia_nvjitlink", "nvidia_cuda_nvcc")
_may_build = contextvars.ContextVar("may_build", default=True)


class Missing(Exception):
    """An entry would have to be built, within `only_reading`."""


class Code(NamedTuple):
    entry: str
    image: bytes
    needs_numba: bool = False
    # Each is a `faults.Place`.
    places: Sequence[Sequence[Any]] = ()


class Shipped(NamedTuple):
    """Stands for a kernel that came with the job, whose source is then loaded only if it is needed after all."""

    fingerprint: str
    define: Callable[[], FunctionType]


def source_of(kernel: FunctionType | Shipped) -> FunctionType:
    return kernel.define() if isinstance(kernel, Shipped) else kernel


@contextlib.contextmanager
def only_reading() -> Iterator[None]:
    token = _may_build.set(False)
    try:
        yield
    finally:
        _may_build.reset(token)


def portable(
    kernel: FunctionType | Shipped, suffix: str, build: Callable[[FunctionType], Code]
) -> tuple[str, Code]:
    """Returns the name of the kernel's portable entry, and the entry, which is built if need be."""
    ending = f"-{compiler_revision()}.{suffix}"
    if isinstance(kernel, Shipped) and (code := shipped(kernel.fingerprint + ending)):
        return kernel.fingerprint + ending, code
    function = source_of(kernel)
    return (name := fingerprint(function) + ending), fetch(name, lambda: build(function))


def fetch(name: str, build: Callable[[], Code]) -> Code:
    """Returns the named entry. Of many tasks that miss at once, one builds it and the rest wait."""
    if code := shipped(name):
        return code
    folder = _folder()
    if code := _read(folder, name):
        return code
    if not _may_build.get():
        raise Missing(name)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Without locks, as on some NFS mounts, each task builds.
            lock = stack.enter_context(open(os.path.join(folder, f"{name}.lock"), "wb", opener=_open))
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not (code := _read(folder, name)):
            with collector.paused("numba"):  # Collecting would take a fifth of the time.
                code = build()
            with contextlib.suppress(OSError):  # A full disk costs the next task a build, no more.
                _write(folder, name, code)
    return code


def shipped(name: str) -> Code | None:
    """Hadoop chooses the file's owner and group, as it does for the job's code beside it."""
    if not (path := os.environ.get(SHIPPED_VARIABLE)):
        return None
    try:
        if (os.stat(path).st_mode | os.stat(os.path.dirname(path)).st_mode) & stat.S_IWOTH:
            return None
        return _decode(
            name, zipimport.zipimporter(path).get_data(name)
        )  # It is loaded already, unlike zipfile.
    except (OSError, ImportError, EOFError):
        return None


def encode(name: str, code: Code) -> bytes:
    body = json.dumps([code.entry, code.needs_numba, code.places]).encode() + b"\n" + code.image
    return _seal(name, body) + body


def _write(folder: str, name: str, code: Code) -> None:
    draft = os.path.join(folder, f".{name}.{os.urandom(8).hex()}")
    try:
        with open(draft, "wb", opener=_open) as file:
            file.write(encode(name, code))
        os.replace(draft, os.path.join(folder, name))
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


@functools.cache
def compiler_revision() -> str:
    """Changes with the toolkit's own compiler and with Python's bytecode."""
    digest = hashlib.sha256(repr(sys.version_info[:2]).encode())
    loader: Any = __spec__.loader  # The toolkit reaches workers as a zip file.
    for name in COMPILER_MODULES:
        digest.update(loader.get_data(os.path.join(os.path.dirname(__file__), f"{name}.py")))
    return digest.hexdigest()[:8]


def _open(path: str, flags: int) -> int:
    """Whatever the umask, and without waiting on a named pipe."""
    return os.open(path, flags | os.O_NONBLOCK, 0o600)


def _read(folder: str, name: str) -> Code | None:
    try:
        with open(os.path.join(folder, name), "rb", opener=_open) as file:
            status = os.fstat(file.fileno())
            return _decode(name, file.read()) if stat.S_ISREG(status.st_mode) and is_private(status) else None
    except OSError:
        return None


def _decode(name: str, data: bytes) -> Code | None:
    """The seal shows damage, and an entry under another's name. Only permissions can show who wrote it."""
    seal, body = data[:32], data[32:]
    if seal != _seal(name, body):
        return None
    header, _, image = body.partition(b"\n")
    try:
        entry, needs_numba, places = json.loads(header)
    except (ValueError, TypeError):  # Another version's layout.
        return None
    return Code(entry, image, needs_numba, places)


def _seal(name: str, body: bytes) -> bytes:
    return hashlib.sha256(name.encode() + body).digest()


def _folder() -> str:
    return cache_folder("kernels", _toolchain())


@functools.cache
def _toolchain() -> str:
    # Reading versions off the installers' folder names spares a task the import of importlib.metadata.
    spec = importlib.util.find_spec("llvmlite")
    packages = os.listdir(os.path.dirname(os.path.dirname(spec.origin))) if spec and spec.origin else []
    versions = sorted(name for name in packages if name.startswith(_COMPILERS))
    return hashlib.sha256(repr(versions).encode()).hexdigest()[:12]
