"""Runs a job on records in memory."""

import os
import tempfile
from collections.abc import Iterable
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.runners.dataset import Dataset
from hadoop_gpu.wsp.job import Job


def try_job(
    job: Job, records: Iterable[Any], /, *, device: str = "cpu", **parameters: Any
) -> list[tuple[Any, Any]]:
    """Returns the job's pairs. A record is a line (`bytes` or `str`) or a row of numbers.

    With `device="python"` the function is not compiled, so a debugger can step through it.
    """
    if isinstance(records, str | bytes):
        raise Error("records must be a list of lines or rows, not one text")
    lines = list(map(_as_line, records))
    if any(b"\n" in line or b"\r" in line for line in lines):
        raise Error("a record cannot hold a line break")
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "records"), "wb") as file:
            file.writelines(line + b"\n" for line in lines)
        with Dataset(file.name, device=device, settings={"hadoop_gpu.header": False}) as dataset:
            result = dataset.run(job, **parameters)
    return list(zip(result.keys.tolist(), result.values.tolist(), strict=True))


def _as_line(record: Any) -> bytes:
    if isinstance(record, str):
        return record.encode(errors="surrogateescape")
    if isinstance(record, bytes | bytearray):
        return bytes(record)
    return ",".join(repr(float(number)) for number in record).encode()
