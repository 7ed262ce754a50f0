"""A first look at the input as a table: the columns that jobs will get."""

import contextlib
import re
from typing import NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.wsp.pieces import display_name, read_head
from hadoop_gpu.wsp.tables import dialect, formats
from hadoop_gpu.wsp.tables.columns import Choice, is_index

_TAIL_BYTES = 64 << 10
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|average|mean):?", re.IGNORECASE)


class Survey(NamedTuple):
    choice: Choice
    # A binary file has none.
    text: dialect.Dialect | None = None
    encoding: str = formats.TEXT


def first_table(runner: Runner) -> Survey | None:
    """Looks for the first file that has rows, and tells the user what will be read."""
    for file in runner.files:
        found = _look_at(runner, file)
        if found and found.choice.columns:
            _announce(runner, display_name(file.url), found)
            _warn_of_totals(runner, file, found)
            return found
    return None


def _look_at(runner: Runner, file: storage.FileStatus) -> Survey | None:
    if not file.size:
        return None
    if table := runner.binary_table(file.url):
        return Survey(table.choice)
    name = display_name(file.url)
    with runner.reading(file.url) as raw:
        encoding, read = formats.as_utf8(raw)
        data, whole = read_head(name, read, runner.settings)
    found = dialect.detect(name, data[:whole], runner.settings)
    return Survey(found.choice, found, encoding) if found else None


def _announce(runner: Runner, name: str, found: Survey) -> None:
    choice, console = found.choice, runner.console
    if titles := found.text and found.text.titles:
        console.say(f"Passing over {titles} title or comment line{'s' * (titles > 1)} in {name}")
    notes = "" if choice.id_column is None else f"; the id is column {choice.label(choice.id_column)}"
    if not runner.settings.columns:
        unused = sorted(set(range(choice.cells)) - {*choice.columns, choice.id_column})
        if index := [column for column in unused if is_index(choice.names, column)]:
            notes += f"; column {index[0]} is taken for an index"
        if empty := [
            choice.label(column) for column in (found.text.empty if found.text else ()) if column in unused
        ]:
            console.warn(
                f"{name}: left out, as empty in the first rows: column {_listed(empty)}. "
                "To choose the columns yourself, pass --columns"
            )
    console.say(f"Using {len(choice.columns)} of {choice.cells} columns: {_listed(choice.labels())}{notes}")


def _warn_of_totals(runner: Runner, file: storage.FileStatus, found: Survey) -> None:
    """A spreadsheet's row of totals is a good row in every way but its label."""
    if not found.text or storage.codec_of(file.url) or len(found.choice.columns) == found.choice.cells:
        return
    start = max(file.size - _TAIL_BYTES, 0) // 4 * 4
    tail = bytearray(file.size - start)
    with (
        contextlib.suppress(storage.Unreachable),
        storage.file_system(file.url, runner.configuration).open(file.url) as opened,
    ):
        opened.read_into(start, memoryview(tail))
        last = tail.decode(found.encoding, "replace").rstrip("\r\n\t ,;|").splitlines()[-1:]
        for label in list(filter(_TOTAL.fullmatch, found.text.split("".join(last))[:2]))[:1]:
            if label not in (found.choice.names or ()):
                runner.console.warn(
                    f"{display_name(file.url)}: the last row is labelled {label!r}, and is read like any other; "
                    "remove it if it sums up the others"
                )


def _listed(labels: list[str]) -> str:
    return ", ".join(labels if len(labels) <= 20 else [*labels[:3], "...", labels[-1]])
