"""A job on a table as the script of Hive's or Spark's TRANSFORM: cells between TABs, and `\\N` for a null."""

import os
import tempfile
from collections.abc import Iterator, Mapping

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
from hadoop_gpu.settings import RECORD_DELIMITER

_SCHEMA = "hadoop_gpu.schema"
# Apart from its delimiter, the input is Hive's own text, in which nothing is quoted and every line is a row.
_AS_HIVES = {
    "hadoop_gpu.delimiter": "ctrl-a",
    "hadoop_gpu.encoding": "utf-8",
    "hadoop_gpu.quotes": "text",
    "hadoop_gpu.header": "false",
    "hadoop_gpu.title.rows": "0",
    "hadoop_gpu.keep.totals": "true",
    "hadoop_gpu.keep.empty.rows": "true",
}
_TAB, _LF = b"\t\n"
# A job that has no shuffle takes so much of its input at a time.
_CHUNK_BYTES, _READ_BYTES = 256 << 20, 4 << 20


def transform(kind: str, job: Job, given: Mapping[str, str], output: int) -> None:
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
    settings = {
        RECORD_DELIMITER: "\n",
        **(_AS_HIVES if plan.takes_table else {"hadoop_gpu.encoding": "bytes"}),
        **given,
    }
    cells = len(parse_schema(schema)) if plan.takes_table else 0
    with tempfile.TemporaryDirectory() as folder, open(output, "wb", closefd=False) as target:
        for path in _chunks(
            os.path.join(folder, "standard input"), cells, 1 << 62 if is_grouped else _CHUNK_BYTES
        ):
            with Dataset(path, settings=settings, verbose=False) as rows:
                done, blocks, _ = rows._of_job(job).blocks()
                target.writelines(_as_lines(done, block) for block in filter(len, blocks))


def _chunks(path: str, cells: int, most: int) -> Iterator[str]:
    """Fills the file with the next lines. With `cells`, they are a table's."""
    with open(os.dup(0), "rb") as source:
        while source.peek(1):
            with open(path, "wb") as file:
                while file.tell() < most and (text := source.read(_READ_BYTES) + source.readline()):
                    file.write(_with_hives_delimiter(text, cells) if cells else text)
            yield path


def _with_hives_delimiter(text: bytes, cells: int) -> bytes:
    text += b"\n" * (not text.endswith(b"\n"))
    signs = np.frombuffer(text, np.uint8)
    signs = signs[(signs == _TAB) | (signs == _LF) | (signs == 1)].tobytes()
    if signs != (b"\t" * (cells - 1) + b"\n") * text.count(b"\n"):
        line = next(each for each in text.split(b"\n") if each.count(b"\t") != cells - 1 or b"\1" in each)
        raise Error(
            f"the schema names {cells} cells, between TABs and with no Ctrl-A in them, but a row is {line!r:.200}"
        )
    return text.replace(b"\t", b"\1")


def _as_lines(plan: Plan, block: Block) -> bytes:
    batch = upload(CpuDevice(), [block])
    if plan.output is None:
        return pairs.to_lines(batch, plan.write.allows_tabs, False).tobytes()
    cells = [_spelled(batch[field.name], field) for field in plan.output]
    text = strings.pack(*zip(cells, [*[_TAB] * (len(cells) - 1), _LF], strict=True))[0].to_host().tobytes()
    if sum(map(text.count, b"\t\n\r")) != len(batch) * len(cells):
        raise Error(
            f"{plan.name} emitted text with a TAB or a line break, at which TRANSFORM would cut the row"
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
