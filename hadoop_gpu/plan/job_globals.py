"""Sends the values that a job's functions use to Hadoop's tasks, which import the job's file afresh.

Data travels as a pickle, and replaces what the import made. Code, and what cannot be pickled, is left as the import
makes it, so a program must not have changed that since it declared the job.
"""

import importlib
from collections.abc import Sequence
from typing import IO, Any

from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import references
from hadoop_gpu.plan.used_values import OWN_MODULE, Address, Use, is_code, roots, try_pickling, walk

# For each address, its value and the objects directly inside that.
Record = dict[Address, list[Any]]


def record(functions: Sequence[Any]) -> Record:
    """Notes the values when a job is declared. Its helpers may not be defined yet, so it takes all of its module's."""
    found = {(OWN_MODULE, name): value for name, value in functions[0].__globals__.items()}
    found |= dict(walk(functions[0], roots(functions)))
    return {address: _outline(value) for address, value in found.items()}


def pack(functions: Sequence[Any], declared: Record, file: IO[bytes]) -> None:
    import pickle

    mapper, waiting, sent = functions[0], roots(functions), []
    for address, value in walk(mapper, waiting):
        if not address:
            continue
        before = declared.get(address)
        has_changed = before is not None and list(map(id, before)) != list(map(id, _outline(value)))
        has_own_name = is_code(value) and getattr(value, "__name__", None) == address[-1]
        if is_code(value) and not has_changed and (before or has_own_name):
            continue
        trial = try_pickling(value)
        waiting += [Use((), code, mapper) for code in trial.code]
        if not (trial.holds_resource or trial.is_unsendable or has_own_name):
            sent.append((address, value))
        elif has_changed:
            raise Error(
                f"`{address[-1]}` has been changed since {mapper.__name__} was declared, and this "
                f"{type(value).__name__} cannot be sent to Hadoop's tasks. Pass it as a parameter, or set it above "
                "the job"
            )
    pickle.dump(mapper.__globals__["__name__"], file)
    pickle.dump(sent, file, 5)


def restore(functions: Sequence[Any], file: IO[bytes]) -> None:
    import pickle

    own_name, own = pickle.load(file), importlib.import_module(functions[0].__globals__["__name__"])

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return super().find_class(own.__name__ if module == own_name else module, name)

    for (root, *keys, last), value in Unpickler(file).load():
        holder: Any = functions[root] if type(root) is int else importlib.import_module(root or own.__name__)
        for key in keys:
            if type(key) is int:
                holder = holder.__closure__[key].cell_contents
            else:
                holder = vars(holder)[key] if isinstance(holder, type) else getattr(holder, key)
        if type(last) is int:
            holder.__closure__[last].cell_contents = value
        else:
            setattr(holder, last, value)


def _outline(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [value, *value, *value.values()]
    if isinstance(value, list | set):
        return [value, *value]
    is_own_object = not is_code(value) and references.is_users(type(value))
    return [value, *(getattr(value, "__dict__", {}).values() if is_own_object else ())]
