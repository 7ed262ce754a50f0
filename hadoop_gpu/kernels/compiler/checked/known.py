"""Values that exist only while job code is translated. Each is held by a `Constant`."""

from typing import Any, NamedTuple

from hadoop_gpu.kernels.compiler.checked.steps import Constant, Operand


class Method(NamedTuple):
    holder: Operand
    name: str


class Nested(NamedTuple):
    function: Any
    defaults: dict[str, Operand]


class Generator(NamedTuple):
    """A call that is inlined where a loop takes its items."""

    function: Any
    arguments: dict[str, Operand]
    # The variable that says whether no loop has done so yet.
    is_fresh: str


class Display(NamedTuple):
    """A list that is being written out, or a call's arguments. Each item comes with whether it has a star."""

    items: tuple[tuple[Operand, bool], ...]
    kind: type = list

    @property
    def plain(self) -> list[Operand] | None:
        return None if any(has_star for _, has_star in self.items) else [item for item, _ in self.items]


class Keywords(NamedTuple):
    """A dict that is written out with constant keys, or a call's keywords."""

    items: dict[Any, Operand]


class Name(NamedTuple):
    """A string that an operation gets as a part of its type."""

    text: str


KINDS = (Method, Nested, Generator, Display, Keywords, Name)


def as_name(operand: Operand) -> Operand:
    return Constant(Name(operand.value)) if is_a(operand, str) else operand  # type: ignore[union-attr]


def is_a(operand: Operand | None, *kinds: type) -> bool:
    """Whether it is a constant of exactly one of those types."""
    return isinstance(operand, Constant) and type(operand.value) in kinds


def value_of(operand: Operand | None) -> Any:
    """Or None, if it is no constant."""
    return operand.value if isinstance(operand, Constant) else None
