"""Small looks at the input from this machine: its first rows, and cuts that share its keys evenly."""

import contextlib
from collections.abc import Generator, Iterator
from itertools import islice
from typing import Any

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.columns.batch import RECORD
from hadoop_gpu.devices.base import Device
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.formats.bad_records import BadRecord
from hadoop_gpu.formats.pieces import InputReader, Piece, made_here
from hadoop_gpu.formats.readers import rows_of
from hadoop_gpu.formats.typed.description import TableSpec
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.storage.urls import display_name
from hadoop_gpu.wsp.executor import Executor

_SAMPLES, _SAMPLE_BYTES, _MAX_HEADS, _HEAD_PIECES = 128, 32 << 10, 8, 8
_MOST_TOP_PIECES = 256


def choose_cuts(runner: Runner, executor: Executor, job: BoundJob, reducers: int) -> tuple[bytes, ...]:
    # A bad record is for the job itself to report.
    sampler = executor.with_settings(on_bad_record="skip")
    reader = job.input_reader(runner.settings, runner.configuration, _SAMPLE_BYTES)
    job = job._replace(plan=job.plan._replace(has_reducer=False), after=())
    outcome = sampler.map(job, _sample(runner, reader))
    runs = sampler.results(job, outcome.runs, outcome.tally).blocks()
    keys = [run.key(row) for run in runs for row in range(len(run))]
    return tuple(keys[len(keys) * number // reducers] for number in range(1, reducers)) if keys else ()


def first_rows(runner: Runner, device: Device, count: int) -> list[np.ndarray]:
    """The input's first good rows, whatever its format. A bad one is for the job itself to report."""
    reader = InputReader(runner.settings, runner.configuration, True, _SAMPLE_BYTES)
    found = list[np.ndarray]()
    with contextlib.closing(_from_the_top(runner, reader)) as pieces:
        for piece in islice(pieces, _MOST_TOP_PIECES):
            text = device.loaded(piece.read, piece.size)
            with contextlib.suppress(BadRecord):
                for parsed, _ in rows_of(piece, text).batches(1 << 30, True) if piece.size else ():
                    found.extend(parsed.batch[RECORD].cells.to_host())
            if len(found) >= count:
                break
    return found[:count]


def first_values(runner: Runner, table: TableSpec, count: int) -> dict[str, list[Any]]:
    """Returns the first good rows of a table, column by column."""
    from hadoop_gpu.columns.arrow import to_python
    from hadoop_gpu.formats.typed.reading import reader_of

    reader, device = (
        InputReader(runner.settings, runner.configuration, True, _SAMPLE_BYTES, table),
        CpuDevice(),
    )
    has_warned = False
    found: dict[str, list[Any]] = {column.name: [] for column in table.columns}
    with contextlib.closing(_from_the_top(runner, reader)) as pieces, contextlib.suppress(BadRecord):
        for piece in islice(pieces, _MOST_TOP_PIECES):
            data = device.loaded(piece.read, piece.size)
            rows = reader_of(piece, data, table) if piece.size else None
            for parsed, _ in rows.batches(1 << 30, True) if rows else ():
                if parsed.unreadable and not has_warned:
                    has_warned = True
                    _warn_of_bad_record(runner, piece, table)
                for column in table.columns:
                    found[column.name] += to_python(parsed.batch.part(0, count)[column.name], column.type)
            if all(len(values) >= count for values in found.values()):
                break
    return {name: values[:count] for name, values in found.items()}


def _warn_of_bad_record(runner: Runner, piece: Piece, table: TableSpec) -> None:
    from hadoop_gpu.formats.typed.reading import reader_of

    data = CpuDevice().loaded(piece.read, piece.size)
    try:
        list(reader_of(piece, data, table).batches(1 << 30, False))
    except BadRecord as bad:
        runner.console.warn(str(bad.worded(0)))


def _from_the_top(runner: Runner, reader: InputReader) -> Generator[Piece, None, None]:
    for file in runner.files:
        try:
            yield from made_here(runner.pieces(reader, storage.Split(file.url, 0, file.size)))
        except storage.Unreachable:
            with runner.reading(file.url) as read:
                yield from reader.stream(display_name(file.url), read)


def _sample(runner: Runner, reader: InputReader) -> Iterator[Piece]:
    step, start, heads = max(runner.total_bytes // _SAMPLES, _SAMPLE_BYTES), 0, 0
    for file in runner.files:
        starts = range(start, file.size, step)
        start = (start - file.size) % step
        try:
            if not starts or runner.can_be_split(reader, file.url):
                for at in starts:
                    split = storage.Split(file.url, at, min(step, file.size - at))
                    yield from islice(made_here(runner.pieces(reader, split)), 1)
                continue
        except storage.Unreachable:
            pass
        if heads < _MAX_HEADS:  # Only its top can be reached.
            heads += 1
            with runner.reading(file.url) as read:
                yield from islice(reader.stream(display_name(file.url), read), _HEAD_PIECES)
