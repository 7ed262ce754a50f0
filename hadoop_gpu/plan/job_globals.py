"""Notes the values that a job uses when it is declared, to tell later which of them a task's import would not make."""

from collections.abc import Sequence
from typing import Any

from hadoop_gpu.kernels import references
from hadoop_gpu.plan.used_values import OWN_MODULE, Address, is_code, roots, walk

# For each address, its value and the objects directly inside that.
Record = dict[Address, list[Any]]


def record(functions: Sequence[Any]) -> Record:
    """The job's helpers may not be defined yet, so this takes all the globals of its file."""
    scope = functions[0].__globals__
    # No task imports a notebook, and the record would keep all of its variables alive.
    found = {(OWN_MODULE, name): value for name, value in scope.items()} if "__file__" in scope else {}
    found |= dict(walk(functions[0], roots(functions)))
    return {address: _outline(value) for address, value in found.items() if address}


def has_changed(declared: Record, address: Address, value: Any) -> bool:
    before = declared.get(address)
    return before is not None and list(map(id, before)) != list(map(id, _outline(value)))


def _outline(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [value, *value, *value.values()]
    if isinstance(value, list | set):
        return [value, *value]
    is_own_object = not is_code(value) and references.is_users(type(value))
    return [value, *(getattr(value, "__dict__", {}).values() if is_own_object else ())]
