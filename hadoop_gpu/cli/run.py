"""`hadoop-gpu run`: one job, with Hadoop's layout of output."""

from __future__ import annotations

import argparse
import functools
import gc
import os
import sys
from typing import TYPE_CHECKING

from hadoop_gpu.cli import tune
from hadoop_gpu.cli.common import JOB_HELP, add_command, add_dataset_arguments, add_reducers, open_dataset
from hadoop_gpu.errors import Error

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
        try:
            return options.own_job or load_job(options.job)
        except Exception:
            scripts = [path for path in options.inputs if path.endswith(".py")]
            if scripts and ".py" not in options.job and os.path.exists(options.job):
                raise Error(f"the job comes before its inputs: run {scripts[0]} {options.job}") from None
            raise

    if options.tune:
        tune.apply(options, job())
    with open_dataset(options, explains=True) as dataset:
        reducers = dataset._runner.default_reducers(job()._plan)
        if options.dry_run:  # Under Hadoop, standard output is for the commands alone.
            stages = dataset._of_job(job()).explain(options.output, reducers)
            print(stages, file=sys.stdout if options.on == "local" else sys.stderr)
            if options.on == "local":
                return 0
        summary = dataset._write(job(), {}, options.output, reducers)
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
