"""`hadoop-gpu kmeans`."""

import argparse
import json
import math

from hadoop_gpu.cli.common import add_command, add_dataset_arguments, at_least, open_dataset
from hadoop_gpu.errors import Error

_SUMMARY_FORMAT = 1
_EXAMPLES = """\
  hadoop-gpu kmeans points.csv -k 8 -o clusters
  hadoop-gpu kmeans hdfs:///points -k 256 -o clusters --columns 2-17 --on streaming"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = add_command(commands, "kmeans", "cluster the rows of tables", _EXAMPLES)
    parser.add_argument("-k", type=at_least(1), help="the number of clusters (with --init: its rows)")
    parser.add_argument(
        "--init", metavar="FILE", help="starting centres, CSV or .npy (default: seeded from a sample)"
    )
    parser.add_argument("--max-iter", type=at_least(0), default=300, metavar="N", help="default: 300")
    parser.add_argument(
        "--tol", type=_tolerance, default=1e-4, metavar="T",
        help="stop when the centres' squared moves sum to T times the columns' mean variance (default: 1e-4)",
    )  # fmt: skip
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="S", help="default: 0")
    add_dataset_arguments(parser, with_parameters=False)
    parser.set_defaults(run=_run)


def _tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")
    return float(text)


def _run(options: argparse.Namespace) -> int:
    if options.k is None and options.init is None:
        raise Error("kmeans needs -k, or --init")
    with open_dataset(options) as dataset, dataset._runner.new_output(options.output) as folder:
        from hadoop_gpu.jobs.kmeans._lloyd import fit
        from hadoop_gpu.wsp.side_tables import load_array

        say = dataset._console.say
        start = load_array(options.init, dataset.columns) if options.init else None
        if start is not None and (start.ndim != 2 or options.k not in (None, len(start))):
            raise Error(
                f"{options.init} must hold one row for each of the k centres, but its shape is {start.shape}"
            )
        model = fit(
            dataset, options.k if start is None else start, options.max_iter, options.tol, options.seed, say
        )
        summary = {
            "format": _SUMMARY_FORMAT,
            "k": len(model.centers),
            **model._asdict(),
            "columns": dataset.columns,
        }
        del summary["centers"]
        centers = "".join(",".join(map(repr, row)) + "\n" for row in model.centers.tolist())
        dataset._runner.write_file(f"{folder}/summary.json", (json.dumps(summary, indent=2) + "\n").encode())
        dataset._runner.write_file(f"{folder}/centers.csv", centers.encode())
        say(
            f"{'Converged' if model.converged else 'Stopped'} after {model.iterations} iterations with inertia "
            f"{model.inertia:.10g}; used {model.records:,} records and skipped {model.skipped:,}; "
            f"wrote {options.output}"
        )
    return 0
