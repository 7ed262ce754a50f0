"""Builds kernels side by side, ahead of their use.

The builders (`builders.py`) only fill the cache. Whatever they do not put there, this process builds when it needs it,
so errors are raised here as if there were no builders.
"""

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hadoop_gpu.devices import driver
from hadoop_gpu.devices.sizing import MAY_USE_GPU, usable_cores
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import cache

if TYPE_CHECKING:
    from hadoop_gpu.devices.builders import Builders

_Result = TypeVar("_Result")
# Builders also make some kernels that are never launched. With fewer cores, that would cost what they save.
_FEWEST_BUILDERS, _MOST_BUILDERS = 4, 16
_BUILDER_BYTES = 256 << 20
_builders: dict[str, "Builders"] = {}
_starting = threading.Lock()
_watchers: list[Callable[[str], None]] = []


class Target(NamedTuple):
    """What a kernel is built for: "cpu", or "gpu" with the architectures that get a binary."""

    kind: str
    architectures: tuple[int, ...] = ()

    def entries(self, kernel: Any) -> list[tuple[str, cache.Code]]:
        """The kernel's cache entries, which this process builds if need be."""
        if self.kind == "cpu":
            from hadoop_gpu.devices import cpu

            return cpu.entries(kernel)
        from hadoop_gpu.devices import cuda

        return cuda.entries(kernel, list(self.architectures))


def built(target: Target, kernel: Any, expected: Iterable[Any], load: Callable[[Any], _Result]) -> _Result:
    """Returns `load(kernel)` for a kernel that the cache lacks. The expected kernels are built meanwhile."""
    kernels = list(dict.fromkeys([kernel, *expected]))
    with shown():
        if builders := _running(target.kind):
            builders.order(target, kernels, is_urgent=True)
            builders.wait(target, kernel, _show)
        elif capacity() and _lacks_several(target, kernels) and (builders := start(target.kind)):
            # This process can load the compiler sooner than they can.
            builders.order(target, kernels[1:])
        return load(kernel)


def all_entries(target: Target, kernels: Sequence[Any]) -> dict[str, cache.Code]:
    entries: dict[str, cache.Code] = {}
    for place, kernel in enumerate(kernels):
        try:
            with cache.only_reading():
                entries.update(target.entries(kernel))
                continue
        except cache.Missing:
            pass
        entries.update(built(target, kernel, kernels[place:], target.entries))
    return entries


def start(kind: str) -> "Builders | None":
    """Starts builders, if this process may have any and has none."""
    if not capacity():
        return None
    from hadoop_gpu.devices.builders import Builders
    from hadoop_gpu.devices.cpu import host_free_bytes

    with _starting:
        last, count = _builders.get(kind), min(capacity(), host_free_bytes() // _BUILDER_BYTES)
        if count >= _FEWEST_BUILDERS and (last is None or last.has_retired):
            with contextlib.suppress(OSError):  # Such as a limit on processes.
                _builders[kind] = Builders(kind, count)
    return _running(kind)


def likely_kind(device: str) -> str:
    """The kind of kernels that this setting will probably need, before any device is open."""
    return "gpu" if device == "gpu" or (device in MAY_USE_GPU and driver.is_installed()) else "cpu"


def start_early(device: str) -> None:
    """For a process that is about to use the compiler itself. `device` is that setting."""
    if device != "python":
        start(likely_kind(device))


def order_early(kernels: Callable[[str], Iterable[Any]]) -> None:
    """For those that a later stage will need. `kernels` takes a kind, and is called only if builders are running."""
    for kind in _builders.copy():
        if builders := _running(kind):
            builders.order(Target(kind), kernels(kind))


def capacity() -> int:
    """How many builders may run. A YARN container has none, since it is killed if its processes' memory adds up."""
    is_task = "CONTAINER_ID" in os.environ or cache.SHIPPED_VARIABLE in os.environ
    # The executable of a frozen program, or of one that embeds Python, is that program.
    is_python = os.path.basename(sys.executable or "").startswith("python")
    if is_task or not is_python or usable_cores() < _FEWEST_BUILDERS:
        return 0
    return min(usable_cores(), _MOST_BUILDERS)


@contextlib.contextmanager
def watched(watcher: Callable[[str], None]) -> Iterator[None]:
    """The watcher gets a line of progress while a thread waits for kernels, and "" when that ends."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


@contextlib.contextmanager
def shown() -> Iterator[None]:
    _show(0)
    try:
        yield
    finally:
        for watcher in _watchers.copy():
            watcher("")


def _show(left: int) -> None:
    for watcher in _watchers.copy():
        watcher("Compiling kernels" + f", {left} to go" * bool(left))


def _lacks_several(target: Target, kernels: list[Any]) -> bool:
    # One that lacks only a binary counts where several are wanted. Linking one is quick, and may be impossible.
    probed = target if len(target.architectures) > 1 else Target(target.kind)
    missing = (kernel for kernel in kernels if _is_missing(probed, kernel))
    return len(list(itertools.islice(missing, 2))) == 2


def _is_missing(target: Target, kernel: Any) -> bool:
    try:
        with cache.only_reading():
            target.entries(kernel)
    except cache.Missing:
        return True
    except Error:  # It is raised again if the kernel is needed.
        pass
    return False


def _running(kind: str) -> "Builders | None":
    builders = _builders.get(kind)
    return builders if builders and builders.is_running else None


def _after_fork() -> None:
    global _starting
    _starting = threading.Lock()
    while _builders:
        _builders.popitem()[1].disown()


os.register_at_fork(after_in_child=_after_fork)
