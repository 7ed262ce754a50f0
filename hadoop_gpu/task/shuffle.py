"""How a general job's pairs cross Hadoop's shuffle, and reach its output files."""

import binascii
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.settings import Settings
from hadoop_gpu.task.host import Host
from hadoop_gpu.wsp import text
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pairs.output import Output
from hadoop_gpu.wsp.pairs.partitioning import Partitioner
from hadoop_gpu.wsp.pairs.runs import encode_block

LINE_OUTPUT_FORMAT = "hadoop_gpu.LineOutputFormat"
_CHUNK_BYTES = 4 << 20


def send_map_output(output: Output, configuration: Mapping[str, str], settings: Settings, host: Host) -> None:
    reducers = int(configuration.get("mapreduce.job.reduces") or 1)
    if reducers == 0 or output.job._order == "input":
        texts = _as_blocks(output, settings) if settings.read_back else output.map_lines(for_shuffle=False)
        _send_final_lines(texts, configuration, host)
    elif settings.shuffle == "blocks":
        cuts = tuple(map(bytes.fromhex, json.loads(settings.cuts))) if settings.cuts else None
        task = int(configuration.get("mapreduce.task.partition") or 0)
        blocks = enumerate(output.blocks(Partitioner(reducers, cuts)))
        host.emit((_block_key(task, serial, number, reducers), block) for serial, (number, block) in blocks)
    else:
        for lines in output.map_lines(for_shuffle=True):
            host.write_lines(lines)


def send_reduce_output(
    output: Output, configuration: Mapping[str, str], settings: Settings, host: Host
) -> None:
    if settings.read_back:
        texts = _as_blocks(output, settings)
    else:
        texts = (lines for _, lines in output.final_lines(Partitioner(1), settings.values_seed))
    _send_final_lines(texts, configuration, host)


def check_map(job: Job, configuration: Mapping[str, str], settings: Settings, host: Host) -> None:
    """Refuses, before any work, what this way of running cannot honour."""
    reducers = int(configuration.get("mapreduce.job.reduces") or 1)
    if reducers and settings.shuffle == "blocks" and not host.is_binary:
        raise Error("the block shuffle needs -D stream.map.output=rawbytes -D stream.reduce.input=rawbytes")
    if job._order == "total" and reducers > 1 and not (settings.cuts and settings.shuffle == "blocks"):
        raise Error(
            "a total order over several reducers needs `hadoop-gpu run`, which samples the keys; or use one"
        )
    if job._order == "input" and reducers and "mapreduce.job.reduces" in configuration:
        raise Error(f"{job._name} keeps the input's order, so it needs -D mapreduce.job.reduces=0")


def _as_blocks(output: Output, settings: Settings) -> Iterator[bytes]:
    """A block on each line, so that `Dataset.run` gets keys and values at which a line would be cut."""
    return (binascii.b2a_base64(encode_block(run)) for run in output.final_runs(settings.values_seed))


def _send_final_lines(texts: Iterable[Any], configuration: Mapping[str, str], host: Host) -> None:
    in_bulk = host.is_binary and configuration.get("mapred.output.format.class") == LINE_OUTPUT_FORMAT
    for lines in texts:
        if in_bulk:
            host.emit((chunk, b"") for chunk in _chunks(memoryview(lines)))
        else:
            host.write_lines(lines)


def _chunks(lines: memoryview) -> Iterator[Any]:
    """Many lines to a key, without the last line feed, which Hadoop adds."""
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
    return next(key for key in keys if text.partition(key, reducers) == number)
