"""A first look at the input: the columns that jobs will get, and each file's encoding."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import decoding, signatures
from hadoop_gpu.formats.pieces import InputReader
from hadoop_gpu.formats.tables import dialect
from hadoop_gpu.formats.tables.columns import Choice, first_file, is_index, with_weights
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.runners.in_memory import ArrayRunner
from hadoop_gpu.settings import OWN_BYTES, Settings
from hadoop_gpu.storage.streams import read_fully
from hadoop_gpu.storage.urls import display_name

_REMOTE_READERS = 16
FindIds = Callable[[Choice], Sequence[int]]


class Survey(NamedTuple):
    choice: Choice
    # A binary file has none.
    text: dialect.Dialect | None = None
    # The columns of numbers that were left out as ids.
    ids: Sequence[int] = ()
    # Whether the last of the chosen columns holds the rows' weights.
    has_weights: bool = False

    def features(self) -> Choice:
        return self.choice._replace(columns=self.choice.columns[:-1]) if self.has_weights else self.choice


def first_table(
    runner: Runner, find_ids: FindIds | None = None, weight_column: str | None = None
) -> Survey | None:
    """Looks for the first file that has rows, and tells the user what will be read."""
    for file in runner.files:
        found = _look_at(runner, file)
        if found and found.choice.columns:
            if not found.text:
                _refuse_settings_of_text(runner, found.choice)
            if weight_column is not None:
                choice = with_weights(display_name(file.url), runner.settings, found.choice, weight_column)
                found = found._replace(choice=choice, has_weights=True)
            if find_ids and not (runner.settings.columns or runner.settings.first_file_columns):
                ids = find_ids(found.features())
                kept = tuple(column for column in found.choice.columns if column not in ids)
                found = found._replace(choice=found.choice._replace(columns=kept), ids=ids)
            _announce(runner, display_name(file.url), found)
            return found
    return None


def shipped_encodings(runner: Runner, plan: Plan) -> str:
    """Names each file's encoding here, for `Settings.encodings`. A file that no task could read is refused."""
    _look_at_tops(
        tuple(runner.files), runner.settings, tuple(runner.configuration.items()), plan.takes_columns
    )
    return decoding.answers_so_far()


@functools.lru_cache(maxsize=2)  # K-means submits many jobs over the same files.
def _look_at_tops(
    files: tuple[storage.FileStatus, ...],
    settings: Settings,
    configuration: tuple[tuple[str, str], ...],
    takes_rows: bool,
) -> None:
    from concurrent.futures import ThreadPoolExecutor

    reader = InputReader(settings, dict(configuration), takes_rows, 1)
    first = first_file(settings)
    goes_by_position = takes_rows and len(files) > 2 and first and not first.names

    def look(file: storage.FileStatus) -> None:
        if not file.size:
            return
        name, opened = display_name(file.url), reader.open(file.url)
        if takes_rows and signatures.form_of(opened.top) in signatures.BINARY:
            if goes_by_position and (table := reader.binary_table(file.url)):
                reader.follow(name, table.choice)
            return
        with contextlib.suppress(storage.Unreachable):  # Hadoop may have the codec.
            content = opened.content()
            if not reader.encoding_of(name, content.top) and takes_rows:
                decoding.code_page(name, read_fully(content.read, decoding.HEADER_BYTES), settings)
            if goes_by_position:  # No task sees every file's header.
                reader.dialect_of(name, opened.content().read)

    look(files[0])
    if storage.local_path(files[-1].url):
        for file in files[1:]:
            look(file)
    else:
        with ThreadPoolExecutor(_REMOTE_READERS) as pool:
            list(pool.map(look, files[1:]))


def _look_at(runner: Runner, file: storage.FileStatus) -> Survey | None:
    if not file.size:
        return None
    if table := runner.binary_table(file.url):
        return Survey(table.choice)
    name, reader = display_name(file.url), InputReader(runner.settings, runner.configuration, True, 1)
    with runner.reading(file.url) as raw:
        found = reader.dialect_of(name, raw)
    return Survey(found.choice, found) if found else None


def _refuse_settings_of_text(runner: Runner, choice: Choice) -> None:
    settings = runner.settings
    is_set = {
        "delimiter": settings.delimiter,
        "decimal": settings.decimal == ",",
        "quotes": settings.quotes != "auto",
        "title.rows": settings.title_rows,
        "header": settings.header == "true" and choice.names is None,
        "encoding": settings.encoding not in ("", "utf-8", OWN_BYTES),
    }
    name = next(filter(is_set.get, is_set), None)
    # An estimator that was fitted to text keeps its settings for the arrays that it is given.
    if not name or isinstance(runner, ArrayRunner):
        return
    if all(runner.binary_table(file.url) for file in runner.files if file.size):
        raise Error(
            f"the setting hadoop_gpu.{name} is for text, and the input is all in binary files; remove it"
        )


def _announce(runner: Runner, name: str, found: Survey) -> None:
    choice, console = found.choice, runner.console
    if titles := found.text and found.text.titles:
        console.say(f"Passing over {titles} title or comment line{'s' * (titles > 1)} in {name}")
    notes = "" if choice.id_column is None else f"; the id is column {choice.label(choice.id_column)}"
    notes += f"; the weight is column {choice.labels()[-1]}" * found.has_weights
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
    if found.ids:
        console.warn(
            f"{name}: left out, as its name says that it holds ids: column "
            f"{_listed(list(map(choice.label, found.ids)))}. To use it as a feature, name it in --columns"
        )
    labels = found.features().labels()
    console.say(f"Using {len(labels)} of {choice.cells} columns: {_listed(labels)}{notes}")


def _listed(labels: list[str]) -> str:
    return ", ".join(labels if len(labels) <= 20 else [*labels[:3], "...", labels[-1]])
