"""The calls that are translated by a function of their own, which sees which arguments are constants."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from hadoop_gpu.kernels.compiler.checked.steps import Operand

if TYPE_CHECKING:
    from hadoop_gpu.kernels.compiler.checked.writer import Writer


class Calling(Protocol):
    writer: "Writer"

    def call(self, function: Any, /, *given: Operand, **named: Operand) -> Operand:
        """Translates a call as job code's own would be. It takes an operand or the function itself."""


# It takes a `Calling` and the arguments, and returns the result, or None to leave the call to others.
Rewrite = Callable[..., Operand | None]
_Rewrite = TypeVar("_Rewrite", bound=Rewrite)
OF_FUNCTIONS: dict[Any, list[Rewrite]] = defaultdict(list)
OF_METHODS: dict[str, list[Rewrite]] = defaultdict(list)
# By a constant's type: what takes the `Writer` and the constant, and gives its value at run time, or None.
OF_CONSTANTS: dict[type, Callable[..., Operand | None]] = {}


def function(*functions: Any) -> Callable[[_Rewrite], _Rewrite]:
    return _adding(OF_FUNCTIONS, functions)


def method(*names: str) -> Callable[[_Rewrite], _Rewrite]:
    """The rewrite gets the method's name and its holder, whatever that is, before the arguments."""
    return _adding(OF_METHODS, names)


def _adding(table: dict[Any, list[Rewrite]], keys: tuple[Any, ...]) -> Callable[[_Rewrite], _Rewrite]:
    def add(rewrite: _Rewrite) -> _Rewrite:
        for key in keys:
            table[key].append(rewrite)
        return rewrite

    return add
