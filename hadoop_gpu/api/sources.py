"""Opens what a user passes as a Dataset's input, or as a lookup."""

import contextlib
import os
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hadoop_gpu.errors import Error
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.source import Source
from hadoop_gpu.settings import PREFIX, RECORD_DELIMITER
from hadoop_gpu.task import setting_rules
from hadoop_gpu.task.setting_rules import Entry

HOSTS = ("local", "streaming", "pipes")
# The settings of a job that also apply to its lookups. The rest describe the job's own input and output.
_OF_LOOKUPS = (
    "on.bad.record",
    "threads",
    "memory.bytes",
    "gpu.bytes",
    "gpus",
    "broadcast.bytes",
    "hdfs.client",
)


def gathered(settings: Mapping[str, Any], device: str | None = None) -> dict[str, str]:
    entries = [Entry(name, name, _as_text(value)) for name, value in settings.items()]
    return setting_rules.gather(entries + ([Entry("device=", f"{PREFIX}device", device)] if device else []))


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return os.fsdecode(value)
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def open_source(
    on: str,
    inputs: Any,
    names: Sequence[str] | None,
    given: dict[str, str],
    console: Console,
    output: str | None,
) -> Source:
    if on not in HOSTS:
        raise Error(f"a job runs on one of {', '.join(HOSTS)}, not on {on!r}")
    if isinstance(inputs, np.ndarray):
        if on != "local":
            raise Error(
                f"an array in memory can only be used locally; to run on {on}, save it as a .npy file"
            )
        from hadoop_gpu.runners.in_memory import ArrayRunner

        return Source(ArrayRunner(inputs, names, given, console), on, "the array")
    if is_table(inputs):
        return _open_table(on, inputs, given, console)
    paths = _as_paths(inputs)
    label = ", ".join(paths[:3]) + f" and {len(paths) - 3} more" * (len(paths) > 3)
    return Source(_runner(on, paths, given, console, output), on, label)


def is_table(rows: Any) -> bool:
    """Whether it is an Arrow table, a data frame or a list of dicts."""
    if isinstance(rows, list):
        return bool(rows) and all(isinstance(each, Mapping) for each in rows)
    return getattr(rows, "ndim", 2) == 2 and (hasattr(rows, "__arrow_c_stream__") or hasattr(rows, "iloc"))


def open_lookup(value: Any, settings: Mapping[str, Any], runner: Runner) -> Source:
    """It is read in this process, wherever the job runs."""
    given = {
        name: text
        for name, text in runner.given.items()
        if name.removeprefix(PREFIX) in _OF_LOOKUPS
        or not name.startswith((PREFIX, "mapred", RECORD_DELIMITER))
    }
    given |= {f"{PREFIX}device": runner.settings_here.device} | gathered(settings)
    if isinstance(value, list) and not value:  # It has no rows, where a Dataset would have no paths.
        return _open_table("local", value, given, runner.console)
    return open_source("local", value, None, given, runner.console, None)


def _open_table(on: str, rows: Any, given: dict[str, str], console: Console) -> Source:
    from hadoop_gpu.api.rows_in_memory import TableRunner, as_table

    table, label = as_table(rows), "the table in memory"
    if on == "local":
        return Source(TableRunner(label, table, given, console), on, label)
    import pyarrow.parquet

    folder = tempfile.TemporaryDirectory(prefix="hadoop-gpu-table-")
    pyarrow.parquet.write_table(table, path := f"{folder.name}/table.parquet")
    source = Source(_runner(on, [path], given, console, None), on, label)
    source.remove_input = weakref.finalize(source, folder.cleanup)
    return source


def _runner(on: str, paths: list[str], given: dict[str, str], console: Console, output: str | None) -> Runner:
    if on == "local":
        from hadoop_gpu.runners.local import LocalRunner

        return LocalRunner(paths, given, console, output)
    from hadoop_gpu.runners.submit.runner import HadoopRunner

    return HadoopRunner(on, paths, given, console, output)


def _as_paths(inputs: Any) -> list[str]:
    if isinstance(inputs, str | os.PathLike):
        return [os.path.expanduser(inputs)]
    if getattr(inputs, "ndim", 1) == 1 and not isinstance(inputs, Mapping):
        with contextlib.suppress(TypeError):
            return list(map(os.path.expanduser, inputs))
    raise Error(
        "a Dataset takes a path, a list of paths, an Arrow table, a pandas frame, a list of dicts or a NumPy array"
    )
