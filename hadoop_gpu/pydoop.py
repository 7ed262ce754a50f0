"""The entry point for `pydoop submit hadoop_gpu.pydoop INPUT OUTPUT -D hadoop_gpu.job=JOB`.

pydoop's Java half speaks Pipes, so the toolkit's own host answers it. Its Python half would make a call for
each record, and would report a task as done after an error at its end.
"""

import os
import sys
from typing import NoReturn

from hadoop_gpu.errors import Error
from hadoop_gpu.pipes import codec
from hadoop_gpu.pipes.connection import Connection
from hadoop_gpu.task.failure import fail_task

__all__: list[str] = []

_JOB = "hadoop_gpu.job"
_INPUT_FORMAT = "mapreduce.job.inputformat.class"
_TEXT_FORMAT = "org.apache.hadoop.mapreduce.lib.input.TextInputFormat"


def __main__() -> NoReturn:
    """pydoop's launcher calls this name."""
    try:
        connection = Connection()
        settings, task = connection.handshake()
        if not settings.get(_JOB):
            raise Error(f"name the job with -D {_JOB}=JOB, a shipped job's name or a file")
        from hadoop_gpu.pipes import host
        from hadoop_gpu.task.job_files import load_job
        from hadoop_gpu.task.task_job import OwnJob

        job = OwnJob(load_job(settings[_JOB]))
        host.run(job, settings | _as_stock_pipes(settings, task), connection, task)
        sys.stdout.flush()
        connection.finish()
    except BaseException as error:
        fail_task(error)
    os._exit(0)


def _as_stock_pipes(settings: dict[str, str], task: codec.RunMap | codec.RunReduce) -> dict[str, str]:
    """pydoop uses Hadoop's newer API, which names the InputFormat elsewhere and the split's file nowhere."""
    if not isinstance(task, codec.RunMap) or not task.java_reader:
        return {}
    if (input_format := settings.get(_INPUT_FORMAT, _TEXT_FORMAT)) != _TEXT_FORMAT:
        return {"mapred.input.format.class": input_format}
    split = codec.decode_file_split(task.split)
    return {"mapreduce.map.input.file": split.url, "mapreduce.map.input.start": str(split.start)}
