"""`hadoop-gpu run`: one job, with Hadoop's layout of output."""

from __future__ import annotations

import argparse
import functools
import gc
import sys
from typing import TYPE_CHECKING

from hadoop_gpu.cli import tune
from hadoop_gpu.cli.common import JOB_HELP, add_command, add_dataset_arguments, add_reducers, open_dataset

if TYPE_CHECKING:
    from hadoop_gpu.plan.job import Job

_EXAMPLES = """\
  hadoop-gpu run my_job.py data.csv -o out --param width=0.5
  hadoop-gpu run kmeans hdfs:///points -o hdfs:///sums --param centers=centers.csv --on streaming"""


def add_parser(commands: argparse._SubParsersAction, job: Job | None) -> None:
    parser = add_command(commands, "run", "run a job over files", _EXAMPLES)
    if job is None:
        parser.add_argument("job", metavar="JOB", help=JOB_HELP)
    add_reducers(parser)
    add_dataset_arguments(parser, with_parameters=True)
    parser.set_defaults(run=_run, own_job=job)


def _run(options: argparse.Namespace) -> int:
    @functools.cache
    def job() -> Job:
        from hadoop_gpu.task.job_files import load_job

        if not options.own_job:
            # The collector would walk the libraries several times at exit. The job's own objects must still be closed.
            gc.freeze()
        return options.own_job or load_job(options.job)

    if options.tune:
        tune.apply(options, job())
    with open_dataset(options, explains=True) as dataset:
        if options.dry_run:  # Under Hadoop, standard output is for the commands alone.
            print(dataset._of_job(job()).explain(), file=sys.stdout if options.on == "local" else sys.stderr)
            if options.on == "local":
                return 0
        summary = dataset._write(job(), {}, options.output, dataset._runner.default_reducers(job()._plan))
        if not summary.records:
            dataset._console.warn("the input holds no usable records")
        for name, amount in summary.counters.items():
            dataset._console.say(f"{name}: {amount:,}")
        if summary.interpreted:
            dataset._console.say(f"Ran {summary.interpreted:,} records in the interpreter")
        dataset._console.say(
            f"Used {summary.records:,} records and skipped {summary.skipped:,}; wrote {options.output}"
        )
    return 0
