"""`hadoop-gpu tune`, and the `--tune` of other commands."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hadoop_gpu.cli.common import (
    JOB_HELP,
    add_command,
    add_input_arguments,
    add_reducers,
    at_least,
    read_settings,
)
from hadoop_gpu.errors import Error

if TYPE_CHECKING:
    from hadoop_gpu.plan.job import Job
    from hadoop_gpu.tuning.advice import Advice

# From the names of the columns.
Clusters = Callable[[list[str]], int]
_EXAMPLES = """\
  hadoop-gpu tune sort hdfs:///logs --on streaming
  hadoop-gpu tune kmeans points.csv -k 256 --on pipes --json
  hadoop-gpu tune wordcount books/ --on streaming --what-if nodes=100,gpus=4,input=100t"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = add_command(commands, "tune", "predict a job's time, and find its best settings", _EXAMPLES)
    parser.add_argument("job", metavar="JOB", help=JOB_HELP)
    parser.add_argument(
        "-k", type=at_least(1), metavar="K", help="for kmeans: tune one pass with so many centres"
    )
    parser.add_argument(
        "--what-if",
        metavar="NAME=VALUE,...",
        help="another size of `input`, other `nodes`, or each node's `cores`, `gpus`, `memory`, and "
        "`disk`, `network` and `pcie` bytes a second",
    )
    parser.add_argument("--recalibrate", action="store_true", help="measure again, even within a day")
    parser.add_argument("--json", action="store_true", help="print the answer for a program to read")
    add_reducers(parser)
    add_input_arguments(parser, with_parameters=True)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from hadoop_gpu.task.job_files import load_job
    from hadoop_gpu.tuning.shape import read_what_if

    what_if = read_what_if(options.what_if) if options.what_if is not None else {}
    if options.k and options.job != "kmeans":
        raise Error("-k is for the job kmeans alone")
    advice = _advise(
        options, load_job(options.job), options.k and (lambda _: options.k), what_if, options.recalibrate
    )
    print(json.dumps(advice.as_json(), indent=2) if options.json else advice.as_text())
    return 0


def apply(options: argparse.Namespace, job: Job, clusters: Clusters | None = None) -> None:
    """Adds the tuner's settings to the command's own. With `clusters`, the job is one pass of K-means."""
    from hadoop_gpu import profiling

    advice = _advise(options, job, clusters, {}, False)
    settings, predicted, ends = dict(advice.settings), advice.predicted_s, advice.range_s
    if clusters:
        settings.pop("mapreduce.job.reduces", None)  # The command's other jobs have none.
        if options.on == "local" and "hadoop_gpu.device" in settings.keys() - read_settings(options).keys():
            # Here a device opens once for all the passes, so the better for one may be the worse for all.
            settings, predicted, ends = {}, advice.default_predicted_s, advice.default_range_s
    options.settings = [
        ("-D", f"{name}={value}") for name, value in (read_settings(options) | settings).items()
    ]
    if not options.quiet:
        words = " ".join(f"-D {name}={value}" for name, value in settings.items()) or "the defaults"
        spread = " ({:,.1f} to {:,.1f})".format(*ends) if ends else ""
        times = f"{predicted:,.1f}{spread} s{' a pass' * bool(clusters)}, against {advice.default_predicted_s:,.1f} s"
        print(f"Tuned to {words}; predicted {times}", file=sys.stderr)
    profiling.start_again()


def _advise(
    options: argparse.Namespace, job: Job, clusters: Clusters | None, what_if: dict[str, int], afresh: bool
) -> Advice:
    from hadoop_gpu.api.dataset import Dataset
    from hadoop_gpu.tuning.advice import advise, imagine
    from hadoop_gpu.tuning.calibration import calibrate

    settings = read_settings(options) | (
        {"mapreduce.job.reduces": "1"} if clusters and options.on != "local" else {}
    )
    output = getattr(options, "output", None)
    with Dataset._for_output(
        options.inputs, output, on=options.on, settings=settings, verbose=not options.quiet
    ) as data:
        if getattr(options, "dry_run", False) and options.on == "local":
            data._runner.rehearse()
        if output and not getattr(options, "resume", False):
            data._runner.output_folder(output).require_absent()
        bound = data._prepare(
            job, {"centers": _some_centres(data, clusters(data.columns))} if clusters else {}
        )
        data._of_job(job).check_reducers(data._runner.default_reducers(job._plan))
        model = calibrate(data._runner, options.on, job, bound, afresh)
    return advise(imagine(model, what_if) if what_if else model, model)


def _some_centres(data: Any, clusters: int) -> Any:
    """Among the first rows, so that they lie as real ones would."""
    import numpy as np

    from hadoop_gpu.devices.cpu import CpuDevice
    from hadoop_gpu.kmeans.fitting import check_limits
    from hadoop_gpu.runners.sampling import first_rows

    check_limits([clusters], len(data.columns))
    rows = np.array(first_rows(data._runner, CpuDevice(), clusters))
    if not len(rows):
        raise Error("the input holds no records, so there is nothing to tune")
    centres = rows[np.arange(clusters) % len(rows)]
    return centres + np.random.default_rng(0).normal(size=centres.shape) * rows.std(axis=0) / 10
