"""Finds a `Table`'s columns and their types, from samples across its files."""

import contextlib
import re
from collections.abc import Iterator

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import decoding, signatures
from hadoop_gpu.formats.boundaries import Boundaries, whole_records
from hadoop_gpu.formats.pieces import InputReader, data_start, read_head
from hadoop_gpu.formats.tables.dialect import HEAD_BYTES, Dialect
from hadoop_gpu.formats.typed import folders
from hadoop_gpu.formats.typed.description import HIVE, JSON
from hadoop_gpu.formats.typed.reading import PART
from hadoop_gpu.formats.typed.sampling import Sampler, TableSurvey
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.storage.urls import display_name

_MOST_FILES, _WINDOWS, _WINDOW_BYTES = 32, 8, 32 << 10
# A small input is read whole, up to the second of these.
_SAMPLE_ROWS, _ROWS_OF_SMALL_INPUT, _FEWEST_ROWS = 3000, 50_000, 50
# pyarrow decodes less Parquet than this in the time that loading the kernels would take.
KERNELS_PAY_FROM = 8 << 20


def survey_table(runner: Runner, schema: str = "") -> TableSurvey:
    """`schema` is the job's own, which the setting overrides."""
    try:
        return _survey(runner, schema, "")
    except _NotUtf8 as found:
        runner.console.say(f"Reading the text as {found.args[0]}, since {found.args[1]} is not UTF-8")
        return _survey(runner, schema, found.args[0])


class _NotUtf8(Exception):
    """Holds the encoding that the library has named, and the file's name."""


def _survey(runner: Runner, schema: str, code_page: str) -> TableSurvey:
    files, names = (
        [file for file in runner.files if file.size],
        [display_name(file.url) for file in runner.files],
    )
    count = min(len(files), _MOST_FILES)
    sampler = Sampler(runner.settings, schema, list(folders.values_in(names[0])) if names else [])
    sampler.table = sampler.table._replace(code_page=code_page)
    windows = max(_WINDOWS // max(count, 1), 1)
    rows = (
        _ROWS_OF_SMALL_INPUT
        if runner.total_bytes <= HEAD_BYTES
        else max(_SAMPLE_ROWS // (count * (windows + 1)), _FEWEST_ROWS)
    )
    chosen = [files[number * (len(files) - 1) // max(count - 1, 1)] for number in range(count)]
    with_empty_rows = [
        display_name(file.url) for file in chosen if _sample_file(runner, sampler, file, windows, rows)
    ]
    sampler.add_folders(names)
    sampler.add_facts(runner.facts)
    survey = sampler.finish(count == len(files))
    if with_empty_rows and not survey.table.keeps_empty_rows:
        runner.console.say(
            f"Passing over the empty rows in {with_empty_rows[0]}; -D hadoop_gpu.keep.empty.rows=true "
            "reads them as nulls"
        )
    return survey


def _sample_file(runner: Runner, sampler: Sampler, file: storage.FileStatus, windows: int, rows: int) -> bool:
    """Returns whether it has empty rows above others."""
    if found := runner.types_in(file.url):
        has_pages = found[0] == signatures.PARQUET and runner.total_bytes >= KERNELS_PAY_FROM
        sampler.add_types(display_name(file.url), found[1], has_pages)
        return False
    name, reader = (
        display_name(file.url),
        InputReader(runner.settings, runner.configuration, True, 1, sampler.table),
    )
    with runner.reading(file.url) as raw:
        encoding, read = reader.text(name, raw)
        data, whole = read_head(name, read, runner.settings)
    source = reader.source(name, head := data[:whole], encoding)
    if not source.dialect:
        return False
    samples = [(head, data_start(source, head))]
    if len(data) >= HEAD_BYTES and reader.can_split(encoding):
        with contextlib.suppress(storage.Unreachable):
            samples += [
                (window, 0) for window in _further_on(reader, file, source.dialect, windows, encoding)
            ]
    for sample, _ in samples if not (encoding or runner.settings.encoding) else ():
        if page := decoding.code_page(name, decoding.first_foreign_line(sample), runner.settings):
            if sampler.table.code_page:
                raise Error(f"{name} is partly UTF-8 and partly not; mend it, or pass --encoding")
            raise _NotUtf8(page, name)
    if source.dialect.titles and not sampler.table.width:
        runner.console.say(
            f"Passing over {source.dialect.titles} title or comment line{'s' * (source.dialect.titles > 1)} in {name}"
        )
    sampler.add_text(name, form := source.dialect, samples, rows)
    empty = re.compile(rf"\n{re.escape(form.delimiter * (form.choice.cells - 1))}\r?\n\S".encode())
    return (
        form.delimiter not in (JSON, HIVE)
        and not PART.search(name)
        and any(empty.search(sample, max(start - 1, 0)) for sample, start in samples)
    )


def _further_on(
    reader: InputReader, file: storage.FileStatus, form: Dialect, windows: int, encoding: str
) -> Iterator[bytes]:
    """Gives whole records from places spread over the file. Its last line is left out, as it may hold totals."""
    opened, name, delimiter = reader.open(file.url), display_name(file.url), reader.settings.record_delimiter
    for number in range(windows if not opened.is_compressed else 0):
        line = Boundaries(name, file.size, opened.fetch, delimiter).next_start(
            (file.size - _WINDOW_BYTES) * (number + 1) // windows, 0
        )
        start = form.record_from(opened.fetch, line, file.size, delimiter)
        data = opened.fetch(start, min(start + _WINDOW_BYTES, file.size - 2))
        data = data[: whole_records(data, delimiter)]
        yield decoding.convert(name, encoding, data, start) if encoding else data
