"""How a job's pairs cross Hadoop's shuffle, and reach its output files."""

import binascii
import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from hadoop_gpu.columns import block
from hadoop_gpu.columns.batch import KEY, VALUE
from hadoop_gpu.errors import Error
from hadoop_gpu.operators.partitioning import Partitioner, hash_partition
from hadoop_gpu.plan.bound import BoundJob
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.settings import Settings
from hadoop_gpu.task.host import Host
from hadoop_gpu.wsp.results import Results

LINE_OUTPUT_FORMAT, FILES_OUTPUT_FORMAT = "hadoop_gpu.LineOutputFormat", "hadoop_gpu.FilesOutputFormat"
_CHUNK_BYTES, _BLOCK_WEIGHT = 4 << 20, 8 << 20


def reducers_of(plan: Plan, configuration: Mapping[str, str]) -> int:
    if plan.script and plan.script.is_verbatim:  # Whatever follows the mapper is Hadoop's own work.
        return 0
    return int(configuration.get("mapreduce.job.reduces") or plan.order != "input")


def check_map(plan: Plan, reducers: int, settings: Settings, host: Host) -> None:
    """Refuses, before any work, what this way of running cannot honour."""
    if reducers and plan.order == "input":
        raise Error(f"{plan.name} keeps the input's order, so it needs -D mapreduce.job.reduces=0")
    if reducers and settings.shuffle == "blocks" and not host.is_binary:
        raise Error("the block shuffle needs -D stream.map.output=rawbytes -D stream.reduce.input=rawbytes")
    if plan.order == "total" and reducers > 1 and (plan.write.cuts is None or settings.shuffle != "blocks"):
        raise Error(
            "a total order over several reducers needs `hadoop-gpu run`, which samples the keys; or use one"
        )


def send_to_reducers(
    results: Results, configuration: Mapping[str, str], settings: Settings, host: Host
) -> None:
    plan = results.job.plan
    if settings.shuffle != "blocks":
        for lines in results.shuffle_lines():
            host.write_lines(lines)
        return
    reducers, task = reducers_of(plan, configuration), int(configuration.get("mapreduce.task.partition") or 0)
    cuts = None if plan.write.cuts is None else tuple(map(bytes.fromhex, plan.write.cuts))
    runs = results.shuffle_blocks(Partitioner(reducers, cuts, plan.deciding_types))
    # Hadoop drops the output of a reducer that gets no value, but a table has a header, and may have a row, even then.
    wakes = [(number, b"") for number in range(reducers)] if plan.output is not None and not task else []
    blocks = enumerate(
        itertools.chain(wakes, ((number, data) for number, run in runs for data in _encoded(run)))
    )
    host.emit((_block_key(task, serial, number, reducers), data) for serial, (number, data) in blocks)


def received(job: BoundJob, data: bytes) -> block.Block:
    """Kernels trust a block's types, so they must be the plan's."""
    run = block.decode(data)
    found = {name: column.type for name, column in run.columns.items() if column.rows == len(run)}
    found = {name: type.with_width(0) if name == VALUE else type for name, type in found.items()}
    if found != job.shuffled_types or len(found) != len(run.columns) or run[KEY].valid is not None:
        raise Error(
            f"the reducer got pairs of other types than {job.plan.name} emits; is its job the mapper's?"
        )
    return run


def send_output(results: Results, configuration: Mapping[str, str], host: Host) -> None:
    plan = results.job.plan
    if plan.write.is_read_back:  # A block on each line, since keys and values may be any bytes.
        texts: Iterable[Any] = (
            binascii.b2a_base64(data) for run in results.collected() for data in _encoded(run)
        )
    elif plan.write.output:
        number = int(configuration.get("mapreduce.task.partition") or 0)
        results.write_tables(
            Partitioner(), number, lambda name: contextlib.closing(_SentFile(host, name.encode()))
        )
        return
    elif plan.script:
        from hadoop_gpu.task.script_parts import script_parts

        number = int(configuration.get("mapreduce.task.partition") or 0)
        (texts,) = script_parts(results, Partitioner(), configuration, number)
    else:
        texts = (lines for _, lines in results.lines())
    in_bulk = host.is_binary and configuration.get("mapred.output.format.class") == LINE_OUTPUT_FORMAT
    for lines in texts:
        if in_bulk:
            host.emit((chunk, b"") for chunk in _chunks(memoryview(lines)))
        else:
            host.write_lines(lines)


class _SentFile(NamedTuple):
    """A file that FilesOutputFormat writes."""

    host: Host
    name: bytes

    def write(self, data: Any) -> None:
        whole: Any = memoryview(data)
        self.host.emit(
            (self.name, whole[at : at + _CHUNK_BYTES]) for at in range(0, len(whole), _CHUNK_BYTES)
        )

    def close(self) -> None:
        if not sys.exception():
            self.host.emit([(self.name, b"")])


def read_back(part: bytes) -> Iterator[block.Block]:
    return (block.decode(binascii.a2b_base64(line)) for line in part.split())


def _encoded(run: block.Block) -> Iterator[bytes]:
    return (block.encode(run.part(start, stop)) for start, stop, _ in run.windows(_BLOCK_WEIGHT))


def _chunks(lines: memoryview) -> Iterator[Any]:
    """Gives many lines to a key, without the last line feed, which Hadoop adds."""
    while lines:
        end = min(_CHUNK_BYTES, len(lines)) - 1
        while (found := bytes(lines[end : end + 4096]).find(b"\n")) < 0:
            end += 4096
        yield lines[: end + found]
        lines = lines[end + found + 1 :]


def _block_key(task: int, serial: int, number: int, reducers: int) -> bytes:
    """Sorts in the order of writing, and ends so that HashPartitioner picks that reducer."""
    stem = b"%08d %010d " % (task, serial)
    keys = (stem + salt.to_bytes(4).hex().encode() for salt in itertools.count())
    return next(key for key in keys if hash_partition(key, reducers) == number)
