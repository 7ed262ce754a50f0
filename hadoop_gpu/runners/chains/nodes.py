"""A chain as the user has written it. Nodes are told apart by identity."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hadoop_gpu.operators.named.layout import Order
from hadoop_gpu.plan.job import Job
from hadoop_gpu.runners.source import Source


@dataclass(frozen=True, eq=False)
class Mapped:
    parent: "Node"
    # A mapper, or the compiled reducer of its parent's job.
    job: Job
    # A lookup's value is a node.
    parameters: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Joined:
    parent: "Node"
    other: "Node"
    by: Mapping[str, str]
    how: str
    suffix: str


@dataclass(frozen=True, eq=False)
class Sorted:
    parent: "Node"
    order: tuple[Order, ...]
    limit: int | None


Node = Source | Mapped | Joined | Sorted


def inputs_of(node: Node) -> list[Node]:
    if isinstance(node, Source):
        return []
    others = node.parameters.values() if isinstance(node, Mapped) else [getattr(node, "other", None)]
    return [node.parent, *(each for each in others if isinstance(each, Node))]


def in_order(last: Node) -> list[Node]:
    """Lists each node once, after its inputs."""
    done: dict[Node, None] = {}
    waiting: list[tuple[Node, Iterator[Node]]] = [(last, iter(inputs_of(last)))]
    while waiting:
        if (node := next((each for each in waiting[-1][1] if each not in done), None)) is None:
            done[waiting.pop()[0]] = None
        else:
            waiting.append((node, iter(inputs_of(node))))
    return list(done)


def copied_by(last: Node) -> set[Node]:
    """Returns the nodes all of whose columns reach the output, as no job stands between."""
    found, waiting = set[Node](), [last]
    while waiting:
        if (node := waiting.pop()) not in found and not isinstance(node, Mapped):
            found.add(node)
            waiting += inputs_of(node)
    return found


def source_of(node: Node) -> Source:
    """Returns the leftmost, whose host and settings the node's step has."""
    while not isinstance(node, Source):
        node = node.parent
    return node


def has_set_order(node: Node) -> bool:
    """Whether the order of its rows is the same for any number of reducers, and either way to join."""
    while isinstance(node, Mapped) and node.job._plan.order == "input":
        node = node.parent
    grouping = node.job._plan.grouping if isinstance(node, Mapped) else None
    return isinstance(node, Source | Sorted) or bool(grouping and not grouping.key)
