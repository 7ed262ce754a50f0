"""A job on a table as the script of Hive's or Spark's TRANSFORM, with `\\N` for a null.

Hive puts TABs between cells. Spark does the same if it has Hive's support, and otherwise puts Ctrl-A.
"""

import os
import tempfile
from collections.abc import Mapping

import numpy as np

from hadoop_gpu.api.dataset import Dataset
from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import KEY, Batch, Column, concatenate
from hadoop_gpu.columns.block import Block, Stored, upload
from hadoop_gpu.columns.schema import parse_schema
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import pairs
from hadoop_gpu.formats.typed import printing
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.plan.job import Job
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.settings import RECORD_DELIMITER, read_settings
from hadoop_gpu.streaming.environment import StreamingConfiguration
from hadoop_gpu.streaming.output import StreamingHost
from hadoop_gpu.task import job_counters
from hadoop_gpu.task.host import COUNTER_GROUP

_SCHEMA, _DELIMITER = "hadoop_gpu.schema", "hadoop_gpu.delimiter"
# Apart from its delimiter, the input is Hive's own text, in which nothing is quoted and every line is a row.
_AS_HIVES = {
    _DELIMITER: "ctrl-a",
    "hadoop_gpu.encoding": "utf-8",
    "hadoop_gpu.quotes": "text",
    "hadoop_gpu.header": "false",
    # An empty title comes first, or the first row could be taken for a byte-order mark or for Excel's `sep=` line.
    "hadoop_gpu.title.rows": "1",
    "hadoop_gpu.keep.totals": "true",
    "hadoop_gpu.keep.empty.rows": "true",
}
_CTRL_A, _LF = b"\1\n"
# A job that has no shuffle takes so much of its input at a time.
_CHUNK_BYTES, _READ_BYTES = 256 << 20, 4 << 20


def transform(kind: str, job: Job, given: Mapping[str, str], output: int) -> None:
    host = StreamingHost(output, configuration := StreamingConfiguration(given), kind)
    plan, schema = job._plan, given.get(_SCHEMA) or job._plan.read.schema
    if plan.takes_table and not schema:
        raise Error(
            f"{plan.name} reads a Table, whose types are found when it is submitted; start it with `hadoop-gpu run`, "
            "and --on streaming or --on pipes. For TRANSFORM, name its columns with hg.Table(schema=...) or --schema"
        )
    is_grouped = plan.order != "input"
    if kind == "map" and plan.grouping is not None and is_grouped:
        raise Error(
            f"{plan.name} groups its rows, and a map task has only some; start it with `hadoop-gpu run`. For "
            "TRANSFORM, use `hadoop-gpu reduce` after DISTRIBUTE BY its key"
        )
    usual = _AS_HIVES if plan.takes_table else {"hadoop_gpu.encoding": "bytes"}
    settings = {
        RECORD_DELIMITER: "\n",
        **usual,
        **{name: given[name] for name in given.keys() - {_DELIMITER}},
    }
    cells, most = len(parse_schema(schema)) * plan.takes_table, 1 << 62 if is_grouped else _CHUNK_BYTES
    with (
        tempfile.TemporaryDirectory() as folder,
        open(os.dup(0), "rb") as source,
        open(output, "wb", closefd=False) as target,
    ):
        text, path = source.readline(), os.path.join(folder, "standard input")
        mark = read_settings(given).delimiter.encode() or (b"\1" if 0 < text.count(1) == cells - 1 else b"\t")
        while text:
            with open(path, "wb") as file:
                file.write(b"\n" * bool(cells))
                while text and file.tell() < most:
                    file.write(_with_hives_delimiter(text, cells, mark) if cells else text)
                    text = source.read(_READ_BYTES) + source.readline()
            with Dataset(path, settings=settings, verbose=False) as rows:
                done, blocks, counts = rows._of_job(job).blocks()
                target.writelines(_as_lines(done, block, mark) for block in filter(len, blocks))
            job_counters.report(host, counts.counters, "mapreduce.task.partition" in configuration)
            host.count(COUNTER_GROUP, "records skipped", counts.skipped)


def _with_hives_delimiter(text: bytes, cells: int, mark: bytes) -> bytes:
    text += b"\n" * (not text.endswith(b"\n"))
    signs, wanted = np.frombuffer(text, np.uint8), mark * (cells - 1)
    found = signs[(signs == mark[0]) | (signs == _LF) | (signs == _CTRL_A)].tobytes()
    if found != (wanted + b"\n") * text.count(_LF):
        line = next(
            line for line, own in zip(text.split(b"\n"), found.split(b"\n"), strict=True) if own != wanted
        )
        raise Error(
            f"the schema names {cells} cells, which stand between {mark.decode()!r} and hold no Ctrl-A, but a row is "
            f"{line!r:.200}"
        )
    return text.replace(mark, b"\1")


def _as_lines(plan: Plan, block: Block, mark: bytes) -> bytes:
    batch = upload(CpuDevice(), [block])
    if plan.output is None:
        return pairs.to_lines(batch, plan.write.allows_tabs, False).tobytes().replace(b"\t", mark)
    cells = [_spelled(batch[field.name], field) for field in plan.output]
    text = strings.pack(*zip(cells, mark * (len(cells) - 1) + b"\n", strict=True))[0].to_host().tobytes()
    if sum(map(text.count, mark + b"\n\r")) != len(batch) * len(cells):
        raise Error(
            f"{plan.name} emitted text with {mark.decode()!r} or a line break, at which its row would be cut"
        )
    return text


def _spelled(column: Column, field: datatypes.Field) -> Column:
    if datatypes.item_of(field.type):
        raise Error(f"the field {field.name} is a list, which TRANSFORM cannot read; join it into text")
    is_text = datatypes.is_viewed(field.type)
    text = (
        Column(column.type, column.cells, column.owners)
        if is_text
        else printing.spelled(column, field.type, False)
    )
    if column.valid is None:
        return text
    null = upload(column.device, [Block({KEY: Stored.of_bytes([b"\\N"])})])
    rows = np.where(column.valid.to_host(), np.arange(len(text)), len(text))
    return concatenate([Batch({KEY: text}), null])[KEY].take(column.device.from_host(rows))
