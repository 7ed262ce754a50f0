"""Small looks at the input from this machine: its first rows, and cuts that share its keys evenly."""

import contextlib
from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.devices.base import Device
from hadoop_gpu.formats.pieces import InputReader, Piece, display_name
from hadoop_gpu.formats.readers import rows_of
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.runners.base import Runner
from hadoop_gpu.wsp.executor import Executor

_SAMPLES, _SAMPLE_BYTES, _MAX_HEADS, _HEAD_PIECES = 128, 32 << 10, 8, 8
_MOST_TOP_PIECES = 256


def choose_cuts(runner: Runner, executor: Executor, job: BoundJob, reducers: int) -> tuple[bytes, ...]:
    # A bad record is for the job itself to report.
    sampler = executor.with_settings(on_bad_record="skip")
    reader = InputReader(runner.settings, runner.configuration, job.plan.takes_rows, _SAMPLE_BYTES)
    job = job.with_plan(job.plan._replace(has_reducer=False))
    runs = sampler.results(job, sampler.map(job, _sample(runner, reader)).runs).blocks()
    keys = [run.key(row) for run in runs for row in range(len(run))]
    return tuple(keys[len(keys) * number // reducers] for number in range(1, reducers)) if keys else ()


def first_rows(runner: Runner, device: Device, count: int) -> list[np.ndarray]:
    """The input's first good rows, whatever its format. A bad one is for the job itself to report."""
    reader = InputReader(runner.settings, runner.configuration, True, _SAMPLE_BYTES)
    found = list[np.ndarray]()
    with contextlib.closing(_from_the_top(runner, reader)) as pieces:
        for piece in islice(pieces, _MOST_TOP_PIECES):
            device.fill(text := device.empty(piece.size, np.uint8), piece.read, 0)
            if piece.size and (table := rows_of(piece, text)).count:
                found.extend(table.parse(0, table.count).rows.to_host())
            if len(found) >= count:
                break
    return found[:count]


def _from_the_top(runner: Runner, reader: InputReader) -> Generator[Piece, None, None]:
    for file in runner.files:
        try:
            yield from runner.pieces(reader, storage.Split(file.url, 0, file.size))
        except storage.Unreachable:
            with runner.reading(file.url) as read:
                yield from reader.stream(display_name(file.url), read)


def _sample(runner: Runner, reader: InputReader) -> Iterator[Piece]:
    step, start, heads = max(runner.total_bytes // _SAMPLES, _SAMPLE_BYTES), 0, 0
    for file in runner.files:
        starts = range(start, file.size, step)
        start = (start - file.size) % step
        try:
            if not starts or _can_be_split(runner, reader, file.url):
                for at in starts:
                    split = storage.Split(file.url, at, min(step, file.size - at))
                    yield from islice(runner.pieces(reader, split), 1)
                continue
        except storage.Unreachable:
            pass
        if heads < _MAX_HEADS:  # Only its top can be reached.
            heads += 1
            with runner.reading(file.url) as read:
                yield from islice(reader.stream(display_name(file.url), read), _HEAD_PIECES)


def _can_be_split(runner: Runner, reader: InputReader, url: str) -> bool:
    if reader.rows and runner.binary_table(url):
        return True
    opened = reader.open(url)
    return not opened.is_compressed and reader.can_split(reader.encoding_of(display_name(url), opened.top))
