"""A job's own functions and their kernels. A task loads the functions only if it turns out to need them."""

import threading
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NamedTuple

from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.kernels.cache import Shipped
from hadoop_gpu.kernels.references import fingerprint
from hadoop_gpu.kernels.snapshots import frozen


class Functions(NamedTuple):
    map: Any
    combine: Any = None
    reduce: Any = None

    def combiner(self, aggregate: str) -> Any:
        """A job of named fields has a tuple of them, each after the name of its aggregate."""
        return dict(self.combine)[aggregate] if type(self.combine) is tuple else self.combine


def frozen_step(function: FunctionType) -> FunctionType:
    """Takes a snapshot of a mapper or a reducer. It is always given all its parameters, so it needs no defaults."""

    def as_table(value: Any) -> Any:
        from hadoop_gpu.operators.python_tables import table_of

        return table_of(value)

    snapshot = frozen(function, as_table)
    snapshot.__defaults__ = None
    return snapshot


class JobCode:
    def __init__(
        self, name: str, load: Callable[[], Functions], shipped: Iterable[tuple[str, str]] = ()
    ) -> None:
        """`shipped` has the fingerprint of each kernel that came with the job, by its role."""
        self.name, self._load, self._shipped = name, load, dict(shipped)
        self._functions: Functions | None = None
        self._kernels: dict[str, Kernel] = {}
        self._lock, self._loading = threading.RLock(), threading.Lock()
        # While this is set, it wakes the thread that must do the loading.
        self.on_need: Callable[[], None] | None = None
        # Words a row of a column of keys, for a message.
        self.describe_key: Callable[[Any, int], str] = lambda keys, row: repr(keys.item(row))
        # Says why the mapper cannot run in forked processes, or gives "".
        self.why_no_fork: Callable[[], str] = str
        self._needed, self._loaded = threading.Event(), threading.Event()

    @property
    def functions(self) -> Functions:
        if not self._functions:
            self._needed.set()
            (self.on_need or self.load_if_needed)()
            self._loaded.wait()
        assert self._functions
        return self._functions

    def load_if_needed(self) -> None:
        with self._loading:
            if self._needed.is_set() and not self._functions:
                self._functions = self._load()
                self._loaded.set()

    def kernel(self, role: str, define: Callable[[], FunctionType]) -> Kernel:
        with self._lock:
            if role not in self._kernels:
                self._kernels[role] = (
                    Shipped(self._shipped[role], define) if role in self._shipped else define()
                )
            return self._kernels[role]

    def kernels(self) -> list[Kernel]:
        """Lists those that have been asked for."""
        return list(self._kernels.values())

    def fingerprints(self) -> tuple[tuple[str, str], ...]:
        return tuple((role, fingerprint(kernel)) for role, kernel in self._kernels.items())
