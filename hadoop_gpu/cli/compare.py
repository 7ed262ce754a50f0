"""`hadoop-gpu compare`: runs a job on two devices, and shows where the results differ."""

import argparse
import itertools
from typing import Any

from hadoop_gpu.cli.common import JOB_HELP, add_command, add_setting_flags, read_settings
from hadoop_gpu.cli.flags import RUNNER_FLAGS, TASK_FLAGS
from hadoop_gpu.errors import Error

_SHOWN = 10
_EXAMPLES = """\
  hadoop-gpu compare my_job.py sample.txt
  hadoop-gpu compare my_job.py sample.txt --devices cpu python --tolerance 0"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = add_command(
        commands, "compare", "check that a job gives the same result on the GPU and the CPU", _EXAMPLES
    )
    parser.add_argument("job", metavar="JOB", help=JOB_HELP)
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="small enough for the results to fit in memory"
    )
    parser.add_argument("--devices", nargs=2, choices=("gpu", "cpu", "python"), default=["gpu", "cpu"])
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-9,
        help="the relative difference allowed in floats (default: 1e-9)",
    )
    add_setting_flags(
        parser,
        {flag: (TASK_FLAGS | RUNNER_FLAGS)[flag] for flag in ("--columns", "--schema", "--on-bad-record")},
        with_parameters=True,
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    import numpy as np

    from hadoop_gpu.api.dataset import Dataset
    from hadoop_gpu.devices import driver
    from hadoop_gpu.task.job_files import load_job

    job, listings = load_job(options.job), []
    for device in options.devices:
        with Dataset(options.inputs, device=device, settings=read_settings(options)) as dataset:
            if device == "gpu" and not driver.is_installed():
                raise Error("no usable GPU: there is no NVIDIA driver here; try --devices cpu python")
            result = dataset.run(job)
        counts = {"records": result.records, "skipped": result.skipped, **result.counters}
        rows = list(zip(*(column.tolist() for column in result.columns.values()), strict=True))
        cells = [
            (f"{name} in row {number}", value)
            for number, row in enumerate(rows, 1)
            for name, value in zip(result.columns, row, strict=True)
        ]
        listings.append(
            [*counts.items(), *zip(result.keys.tolist(), result.values.tolist(), strict=True), *cells]
        )

    def agree(one: Any, other: Any) -> bool:
        if one == other or not one or not other or one[0] != other[0]:
            return bool(one == other)
        if any(np.asarray(value).dtype != float for value in (one[1], other[1])) or np.shape(
            one[1]
        ) != np.shape(other[1]):
            return False
        return bool(np.allclose(one[1], other[1], rtol=options.tolerance, atol=0, equal_nan=True))

    differing = [both for both in itertools.zip_longest(*listings) if not agree(*both)]
    for both in differing[:_SHOWN]:
        print(
            *(f"{device}: {pair!r:.200}" for device, pair in zip(options.devices, both, strict=True)),
            sep="\n",
            end="\n\n",
        )
    same = f"{len(rows):,} rows" if result.columns else f"{len(result.keys):,} pairs"
    print(f"{len(differing):,} differences" if differing else f"The same {same} on both")
    return 1 if differing else 0
