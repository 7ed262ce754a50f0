"""`hadoop-gpu kmeans`."""

import argparse
import math
import os
from typing import Any

from hadoop_gpu.cli import tune
from hadoop_gpu.cli.common import add_command, add_dataset_arguments, at_least, open_dataset, read_settings
from hadoop_gpu.errors import Error

_MOST_INIT_BYTES = 1 << 30
_EXAMPLES = """\
  hadoop-gpu kmeans points.csv -k 8 -o clusters
  hadoop-gpu kmeans customers.parquet -k 4,8,16 -o clusters --standardize --labels --id-column id
  hadoop-gpu kmeans hdfs:///points -k 256 -o clusters --columns 2-17 --on streaming"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = add_command(commands, "kmeans", "cluster the rows of tables", _EXAMPLES)
    parser.add_argument(
        "-k", type=_counts, metavar="K[,K...]", help="the number of clusters, or several to compare"
    )
    parser.add_argument(
        "--init", metavar="FILE", help="starting centres, CSV or .npy, for plain Lloyd iterations"
    )
    parser.add_argument(
        "--max-iter",
        type=at_least(0),
        metavar="N",
        help="iterations over all the data (default: what fits in 4 passes; 300 with --init)",
    )
    parser.add_argument(
        "--tol", type=_tolerance, default=1e-4, metavar="T",
        help="stop when the centres' squared moves sum to T times the columns' mean variance (default: 1e-4)",
    )  # fmt: skip
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="S", help="default: 0")
    parser.add_argument(
        "--restarts",
        type=at_least(1),
        default=1,
        metavar="N",
        help="at least so many (default: up to 10, as size allows)",
    )
    parser.add_argument("--standardize", action="store_true", help="give every column the same weight")
    parser.add_argument(
        "--weight-column", metavar="C", help="the column, by name or number, that holds each row's weight"
    )
    parser.add_argument("--labels", action="store_true", help="write each record's cluster to OUT/labels")
    parser.add_argument("--resume", action="store_true", help="go on from the last pass that OUT records")
    add_dataset_arguments(parser, with_parameters=False, without=["--schema"])
    parser.set_defaults(run=_run)


def _tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")
    return float(text)


def _counts(text: str) -> list[int]:
    return sorted({at_least(1)(part.strip()) for part in text.split(",")})


def _run(options: argparse.Namespace) -> int:
    if options.k is None and options.init is None:
        raise Error("kmeans needs -k, or --init")
    if options.init and options.restarts > 1:
        raise Error("--restarts cannot be honoured with --init, which gives the one start")
    if options.tune:
        _tune(options)
    with open_dataset(options) as dataset:
        from hadoop_gpu.kmeans import features, fitting, output, run_folder
        from hadoop_gpu.kmeans.reading import Reader

        def find_ids(choice: Any) -> list[int]:
            """A run goes on with the features that it was begun with."""
            if options.resume and run_folder.was_begun_with(dataset._runner, options.output, choice.labels()):
                return []
            return features.id_columns(choice)

        if not options.resume:
            dataset._runner.output_folder(options.output).require_absent()
        reader = Reader(dataset, find_ids, options.weight_column)
        start = _starting_centres(options, reader.layout.names) if options.init else options.k
        plan = fitting.FitOptions(
            start, options.max_iter, options.tol, options.seed, options.standardize, options.restarts
        )
        request = output.Request(options.inputs, options.output, options.on, options.labels, options.resume)
        if models := output.fit_into_folder(reader, plan, request):
            for model in models:
                reader.say(f"k = {len(model.centers)}: {_verdict(model)}")
            reader.say(
                f"Used {reader.last.records:,} records and skipped {reader.last.skipped:,}, in {reader.passes} "
                f"passes; wrote {options.output}"
            )
    return 0


def _tune(options: argparse.Namespace) -> None:
    from hadoop_gpu.kernels.datatypes import folded
    from hadoop_gpu.kmeans.features import without_ids
    from hadoop_gpu.task.job_files import load_job

    def count_clusters(columns: list[str]) -> int:
        features = [each for each in columns if folded(each) != folded(options.weight_column or "")]
        # With no header, they are numbers.
        names = None if all(map(str.isdigit, columns)) else without_ids(features)
        return sum(options.k or [len(_starting_centres(options, names))])

    tune.apply(options, load_job("kmeans"), count_clusters)


def _starting_centres(options: argparse.Namespace, names: list[str] | None) -> Any:
    from hadoop_gpu.formats.tables.side_inputs import load_centres
    from hadoop_gpu.settings import read_settings as parse_settings

    if os.path.isfile(options.init) and os.path.getsize(options.init) > _MOST_INIT_BYTES:
        raise Error(f"{options.init} is over the limit of 1 GiB for starting centres")
    start = load_centres(options.init, names, parse_settings(read_settings(options)))
    if start.ndim != 2 or options.k not in (None, [len(start)]):
        raise Error(
            f"{options.init} must hold one row for each of the k centres, but its shape is {start.shape}"
        )
    return start


def _verdict(model: Any) -> str:
    text = f"{'converged' if model.converged else 'stopped'} at iteration {model.iterations}"
    text += f" with inertia {model.inertia:.10g}"
    if not model.converged and model.iterations and model.history[-2]:
        text += f"; the last gained {1 - model.inertia / model.history[-2]:.3%}, and --max-iter allows more"
    if empty := int((model.weights == 0).sum()):
        text += f"; {empty} clusters are empty"
    return text
