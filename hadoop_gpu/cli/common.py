"""The arguments that `run` and `kmeans` share."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from hadoop_gpu import collector
from hadoop_gpu.cli.flags import OUTPUT_FLAGS, RUNNER_FLAGS, TASK_FLAGS
from hadoop_gpu.cli.tasks import entry_of
from hadoop_gpu.devices.sizing import wants_gpu
from hadoop_gpu.errors import Error
from hadoop_gpu.task import setting_rules

if TYPE_CHECKING:
    from hadoop_gpu.api.dataset import Dataset

JOB_HELP = (
    "a Python file, where FILE:NAME picks one of several jobs; or a shipped job: grep, histogram, inverted_index, "
    "kmeans, matmul, page_views, sort or wordcount"
)


def add_command(
    commands: argparse._SubParsersAction, name: str, purpose: str, examples: str
) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=purpose,
        description=purpose,
        epilog=f"examples:\n{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def add_setting_flags(
    parser: argparse.ArgumentParser, flags: Mapping[str, tuple[str, str, str]], with_parameters: bool = False
) -> None:
    described = {flag: (takes, purpose) for flag, (_, takes, purpose) in flags.items()}
    if with_parameters:
        described["--param"] = ("NAME=VALUE", "a parameter of the job; for an array, a .npy or CSV file")
    described["-D"] = ("NAME=VALUE", "a setting of Hadoop's or of hadoop_gpu's")
    for flag, (takes, purpose) in described.items():
        parser.add_argument(
            flag,
            dest="settings",
            action="append",
            default=[],
            type=_tagged(flag),
            metavar=takes,
            help=purpose,
        )


def add_input_arguments(
    parser: argparse.ArgumentParser, with_parameters: bool, without: Collection[str] = ()
) -> None:
    """`without` names the flags that mean nothing to the command."""
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="a file, folder or glob: local, hdfs:// or webhdfs://"
    )
    parser.add_argument(
        "--on", choices=("local", "streaming", "pipes"), default="local", help="where to run (default: local)"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
    flags = TASK_FLAGS | RUNNER_FLAGS | (OUTPUT_FLAGS if with_parameters else {})
    add_setting_flags(parser, {flag: flags[flag] for flag in flags if flag not in without}, with_parameters)


def add_dataset_arguments(
    parser: argparse.ArgumentParser, with_parameters: bool, tunes: bool = True, without: Collection[str] = ()
) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="a folder that does not exist yet"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="show the stages and the Hadoop command, and run nothing"
    )
    parser.add_argument(
        "--profile", action="store_true", help="print each phase's time and bytes, and the bottleneck"
    )
    if tunes:
        parser.add_argument(
            "--tune", action="store_true", help="first find the best settings, as `tune` does"
        )
    add_input_arguments(parser, with_parameters, without)


def add_reducers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reducers",
        dest="settings",
        action="append",
        default=[],
        type=lambda text: ("--reducers", str(at_least(0)(text))),
        metavar="N",
        help="how many parts the keys are divided among; with 0, each map task writes its pairs unshuffled "
        "(default: 1, or under Hadoop more for a large job with no combiner)",
    )


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**63:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return whole_number


def read_settings(options: argparse.Namespace) -> dict[str, str]:
    for flag, _ in options.settings:
        if flag in ("--route", "--python", "--env") and options.on == "local":
            raise Error(f"{flag} is for Hadoop's tasks; add --on streaming or --on pipes")
    return setting_rules.gather(entry_of(flag, text) for flag, text in options.settings)


@contextlib.contextmanager
def open_dataset(
    options: argparse.Namespace, explains: bool = False, without: Collection[str] = ()
) -> Iterator[Dataset]:
    """With `explains`, the caller has something to show in a dry run that submits nothing.

    `without` names the settings that the caller honours itself.
    """
    settings = {name: value for name, value in read_settings(options).items() if name not in without}
    device = settings.get("hadoop_gpu.device", "auto")
    size = _apparent_bytes(options.inputs) if device == "auto" else None
    if options.on == "local" and wants_gpu(device, size):
        from hadoop_gpu.devices.driver import start_opening

        start_opening()
    with collector.paused("numpy"):
        from hadoop_gpu.api.dataset import Dataset
        from hadoop_gpu.runners import profiles
        from hadoop_gpu.runners.base import DryRun

    with Dataset._for_output(
        options.inputs, options.output, on=options.on, settings=settings, verbose=not options.quiet
    ) as dataset:
        if options.dry_run and not (explains and options.on == "local"):
            dataset._runner.rehearse()
        try:
            with dataset._console.running():
                yield dataset
        except DryRun as commands:
            print(commands)
        else:
            profiles.report(dataset._runner.profiles(), options.profile)


def _apparent_bytes(paths: list[str]) -> int:
    """From a glance at local files and folders. If it is wrong, the GPU only opens a little later."""
    try:
        entries: Iterable[Any] = (os.scandir(path) if os.path.isdir(path) else [path] for path in paths)
        return sum(map(os.path.getsize, itertools.islice(itertools.chain.from_iterable(entries), 1000)))
    except (OSError, ValueError):
        return 0


def _tagged(flag: str) -> Callable[[str], tuple[str, str]]:
    return lambda text: (flag, text)
