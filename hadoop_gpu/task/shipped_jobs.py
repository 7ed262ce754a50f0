"""Loads a job that `ship_job` has sent. Its pickle calls the functions here, and is trusted as its files are."""

import importlib
import importlib.machinery
import importlib.util
import linecache
import marshal
import os
import pickle
import sys
from collections.abc import Sequence
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.operators.job_code import Functions
from hadoop_gpu.task.job_files import load_job, run_file

PICKLE, CODE = "job.pickle", "code"


class Manifest(NamedTuple):
    """What must be in place before the job itself is unpickled."""

    # For each file as the submitter knows it, the copy's path under CODE.
    files: dict[str, str]
    # The file of each module that is imported by its name.
    modules: dict[str, str]
    # The lines of each file or notebook cell whose functions travel as bytecode.
    sources: dict[str, list[str]]


class _Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return _compile_copy(_modules[fullname])


class _Finder:
    @staticmethod
    def find_spec(name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        if name not in _modules:
            return None
        copy = _copies[_modules[name]]
        return importlib.util.spec_from_file_location(name, copy, loader=_Loader(name, copy))


# All the jobs of one task come from one process, and so agree on these.
_copies: dict[str, str] = {}
_modules: dict[str, str] = {}
_job_files: dict[str, ModuleType] = {}
# The references that are being loaded.
loading: list[str] = []


def load_shipped(reference: str) -> Functions:
    """Gives the job's functions, with the values that they had when the job was submitted."""
    if not reference.endswith(PICKLE):
        return load_job(reference)._functions
    folder = os.path.join(os.path.dirname(os.path.abspath(reference)), CODE)
    loading.append(reference)
    try:
        with open(reference, "rb") as file:
            _install(pickle.load(file), folder)
            functions, changes = pickle.load(file)
    finally:
        loading.pop()
    for (root, *keys), value in changes:
        _assign(functions[root] if type(root) is int else root, keys, value)
    return functions


def _install(manifest: Manifest, folder: str) -> None:
    _copies.update({path: os.path.join(folder, relative) for path, relative in manifest.files.items()})
    _modules.update(manifest.modules)
    for path, lines in manifest.sources.items():
        _remember(path, lines)
    sys.path.insert(0, folder)  # For the packages that have no __init__.py.
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _assign(holder: Any, keys: Sequence[Any], value: Any) -> None:
    """Each key is an attribute's name, or the number of a closure's cell."""
    *path, last = keys
    for key in path:
        if type(key) is int:
            holder = holder.__closure__[key].cell_contents
        else:
            holder = vars(holder)[key] if isinstance(holder, type) else getattr(holder, key)
    if type(last) is int:
        holder.__closure__[last].cell_contents = value
    else:
        setattr(holder, last, value)


def _compile_copy(path: str) -> CodeType:
    """Under the submitter's name for the file, so that messages name the user's line."""
    with open(_copies[path], "rb") as file:
        source = file.read()
    _remember(path, [f"{line}\n" for line in importlib.util.decode_source(source).split("\n")])
    return compile(source, path, "exec", dont_inherit=True)


def _remember(path: str, lines: list[str]) -> None:
    # With no time of change, linecache never looks for the file.
    linecache.cache[path] = sum(map(len, lines)), None, lines, path


def job_file(path: str, package: str | None) -> ModuleType:
    """Imports a file that has no module name of its own, once for all of its jobs."""
    if path not in _job_files:
        _job_files[path] = run_file(_copies[path], _compile_copy(path), package)
    return _job_files[path]


def member(holder: Any, name: str) -> Any:
    for part in name.split("."):
        holder = getattr(holder, part)
    return holder


def bytecode(version: str, where: str, data: bytes) -> CodeType:
    if version != (own := python_version()):
        raise Error(
            f"{where} travels as bytecode of Python {version}, but {sys.executable} is Python {own}; choose a "
            f"Python {version} with --python or --env, or define the job at the top level of a module and import it"
        )
    return marshal.loads(data)


def python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def new_function(code: CodeType, scope: dict[str, Any], cells: tuple[CellType, ...] | None) -> FunctionType:
    scope.setdefault("__builtins__", __builtins__)
    return FunctionType(code, scope, closure=cells)


def fill_function(function: FunctionType, state: tuple[dict[str, Any], dict[str, Any], Any]) -> None:
    """The last of the state is modules, which unpickling has imported."""
    attributes, used_globals, _ = state
    function.__globals__.update(used_globals)
    for name, value in attributes.items():
        setattr(function, name, value)


def new_cell() -> CellType:
    return CellType()


def fill_cell(cell: CellType, state: tuple[Any]) -> None:
    (cell.cell_contents,) = state


def cached(function: FunctionType, options: dict[str, Any]) -> Any:
    import functools

    return functools.lru_cache(**options)(function)
