"""`hadoop-gpu run`: one job, with Hadoop's layout of output."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from hadoop_gpu.cli.common import add_command, add_dataset_arguments, at_least, open_dataset

if TYPE_CHECKING:
    from hadoop_gpu.wsp.job import Job

JOB_HELP = "a shipped job's name or a Python file; FILE:NAME picks one of several"
_EXAMPLES = """\
  hadoop-gpu run my_job.py data.csv -o out --param width=0.5
  hadoop-gpu run kmeans hdfs:///points -o hdfs:///sums --param centers=centers.csv --on streaming"""


def add_parser(commands: argparse._SubParsersAction, job: Job | None) -> None:
    parser = add_command(commands, "run", "run a job over files", _EXAMPLES)
    if job is None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
    parser.add_argument(
        "--reducers", type=at_least(0), metavar="N", help="0 writes each map task's own pairs (default: 1)"
    )
    add_dataset_arguments(parser, with_parameters=True)
    parser.set_defaults(run=_run, own_job=job)


def _run(options: argparse.Namespace) -> int:
    with open_dataset(options) as dataset:
        from hadoop_gpu.task.job_files import load_job

        job = options.own_job or load_job(options.job)
        reducers = dataset._runner.default_reducers(job) if options.reducers is None else options.reducers
        summary = dataset._write(job, {}, options.output, reducers)
        if not summary.records:
            dataset._console.warn("the input holds no usable records")
        for name, amount in summary.counters.items():
            dataset._console.say(f"{name}: {amount:,}")
        dataset._console.say(
            f"Used {summary.records:,} records and skipped {summary.skipped:,}; wrote {options.output}"
        )
    return 0
