"""A job's own functions and their kernels. A task loads the functions only if it turns out to need them."""

import threading
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NamedTuple

from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.kernels.cache import Shipped
from hadoop_gpu.kernels.references import fingerprint


class Functions(NamedTuple):
    map: Any
    combine: Any = None
    reduce: Any = None


class JobCode:
    def __init__(
        self, name: str, load: Callable[[], Functions], shipped: Iterable[tuple[str, str]] = ()
    ) -> None:
        """`shipped` has the fingerprint of each kernel that came with the job, by its role."""
        self.name, self._load, self._shipped = name, load, dict(shipped)
        self._functions: Functions | None = None
        self._kernels: dict[str, Kernel] = {}
        self._lock = threading.RLock()

    @property
    def functions(self) -> Functions:
        with self._lock:
            self._functions = self._functions or self._load()
            return self._functions

    def kernel(self, role: str, define: Callable[[], FunctionType]) -> Kernel:
        with self._lock:
            if role not in self._kernels:
                self._kernels[role] = (
                    Shipped(self._shipped[role], define) if role in self._shipped else define()
                )
            return self._kernels[role]

    def fingerprints(self) -> tuple[tuple[str, str], ...]:
        """Covers the kernels that have been asked for."""
        return tuple((role, fingerprint(kernel)) for role, kernel in self._kernels.items())
