"""Decides which of the submitter's modules a task can import, and which files it needs for that."""

import ast
import functools
import importlib
import os
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType, ModuleType
from typing import Any

from hadoop_gpu.plan.job import Job
from hadoop_gpu.task import JOB_MODULE
from hadoop_gpu.task.shipped_jobs import job_file

# The globals of a module.
Scope = dict[str, Any]
# The files whose import has submitted a job, and so would do it again in a task.
_submitting: set[str] = set()


class Call:
    """Is pickled as a call, and so arrives as the call's result."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class Origins:
    def __init__(self, job: Job) -> None:
        self.own: Scope = job._functions.map.__globals__
        self._path = _file_of(self.own)
        running = dict(_running_files())
        _submitting.update(path for path, is_guarded in running.items() if not is_guarded)
        # Only a script that is now under its guard is known to have one.
        is_script = self.own.get("__name__") == "__main__"
        can_import = self._path and self._path not in _submitting and (self._path in running or not is_script)
        names = [name for name, value in self.own.items() if value is job] if can_import else []
        # The global under which a task's import makes the job. With none, the job travels by value.
        self.job_name = next((name for name in names if not self.is_set_later(self.own, name)), None)
        self.modules = _modules_under(self._folders())
        self.is_job_file = bool(can_import) and (
            self.own.get("__name__") == JOB_MODULE
            or bool(self.job_name and self.modules.get(self.own.get("__name__", "")) != self._path)
        )

    def files(self) -> dict[str, str]:
        """Each with its path in the bundle."""
        files = {path: _relative(name, path) for name, path in self.modules.items()}
        if self.is_job_file:
            # Beside the modules that it imports, unless one of them has its name.
            name = os.path.basename(self._path)
            files.setdefault(self._path, f"{JOB_MODULE}/{name}" if name in files.values() else name)
        return files

    def module(self, scope: Scope | None) -> Call | None:
        """How a task gets the module that has these globals, if it can."""
        if scope is self.own and self.is_job_file:
            return Call(job_file, self._path, self.own.get("__package__"))
        name = (scope or {}).get("__name__", "")
        if name in ("__main__", JOB_MODULE) or scope is None or scope is not self.scope_named(name):
            return None
        return None if scope.get("__file__") in _submitting else Call(importlib.import_module, name)

    def scope_named(self, name: str) -> Scope | None:
        if self.is_job_file and name == self.own.get("__name__"):
            return self.own
        return getattr(sys.modules.get(name), "__dict__", None)

    def is_shipped(self, scope: Scope | None) -> bool:
        """Whether a task imports the submitter's own file, and not a package that the worker has."""
        is_file = (scope is self.own and self.is_job_file) or (scope or {}).get("__name__") in self.modules
        return is_file and self.module(scope) is not None

    def is_set_later(self, scope: Scope | None, name: str) -> bool:
        """Whether a function, or the code under the script's guard, binds this global of the job's file."""
        return scope is self.own and bool(self._path) and name in self._set_later

    @functools.cached_property
    def _set_later(self) -> set[str]:
        tree = _parse(self._path)
        names = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
        if self.own.get("__name__") == "__main__":
            names |= {name for statement in _guarded(tree) for name in _bound_names(statement)}
        return names

    def _folders(self) -> list[str]:
        folders = [os.path.dirname(self._path)] if self._path else []
        if self._path and (package := self.own.get("__package__")):
            folders.append(os.path.normpath(os.path.join(folders[0], *[".."] * len(package.split(".")))))
        if not self.job_name:  # No task runs the lines with which the program may have added to its path.
            folders += [os.path.abspath(each) for each in sys.path]
        return [each for each in dict.fromkeys(folders) if not _is_installation(each)]


def _file_of(scope: Scope) -> str:
    path = scope.get("__file__")
    return os.path.abspath(path) if isinstance(path, str) and os.path.isfile(path) else ""


def _relative(name: str, path: str) -> str:
    return name.replace(".", "/") + ("/__init__.py" if os.path.basename(path) == "__init__.py" else ".py")


def _modules_under(folders: list[str]) -> dict[str, str]:
    """The files of those that have been imported from these folders. A package with native code is the worker's."""
    files = {
        name: os.path.abspath(path)
        for name, module in sys.modules.copy().items()
        # Not getattr, which would wake a module that loads lazily.
        if issubclass(type(module), ModuleType)
        and isinstance(path := object.__getattribute__(module, "__dict__").get("__file__"), str)
    }
    native = {name.partition(".")[0] for name, path in files.items() if path.endswith((*EXTENSION_SUFFIXES,))}
    return {
        name: path
        for name, path in files.items()
        if name.partition(".")[0] not in {"hadoop_gpu", "__main__", JOB_MODULE, *native}
        and any(path == os.path.join(folder, _relative(name, path)) for folder in folders)
        and path not in _submitting
        and os.path.isfile(path)
    }


def _is_installation(folder: str) -> bool:
    return folder == os.path.dirname(os.__file__) or folder.endswith("-packages")


def _running_files() -> Iterator[tuple[str, bool]]:
    """The files whose top level is running, and whether a task's import would stop short of that line."""
    for innermost in sys._current_frames().values():
        frame: FrameType | None = innermost
        called = ""
        while frame:
            path = _file_of(frame.f_globals) if frame.f_code.co_name == "<module>" else ""
            # A cell may run in the globals of a file, as after IPython's %run.
            if path and path == os.path.abspath(frame.f_code.co_filename):
                is_script = frame.f_globals.get("__name__") == "__main__"
                # `hg.main` is a guard of its own.
                yield path, called == "run_job_file" or (is_script and _is_guarded(path, frame.f_lineno))
            called, frame = frame.f_code.co_name, frame.f_back


def _is_guarded(path: str, line: int) -> bool:
    return any(each.lineno <= line <= (each.end_lineno or 0) for each in _guarded(_parse(path)))


def _parse(path: str) -> ast.Module:
    with open(path, "rb") as file:
        source = file.read()
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # It has been edited since it was loaded.
        return ast.Module([], [])


def _guarded(tree: ast.Module) -> Iterator[ast.stmt]:
    """The statements under each `if __name__ == "__main__":`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and _is_main_test(node.test):
            yield from node.body


def _is_main_test(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return any(map(_is_main_test, test.values))
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq | ast.In):
        return False
    return all(word in ast.unparse(test) for word in ("__name__", "'__main__'"))


def _bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound_names(child)
