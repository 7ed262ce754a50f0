"""The commands that people type."""

from __future__ import annotations

import argparse
import io
import itertools
import os
import re
import signal
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from hadoop_gpu.cli import cluster, compare, doctor, kmeans, label, run, schema, stream, tune
from hadoop_gpu.cli.common import JOB_HELP, add_command, add_setting_flags
from hadoop_gpu.cli.flags import OUTPUT_FLAGS, RUNNER_FLAGS, TASK_FLAGS
from hadoop_gpu.errors import Error
from hadoop_gpu.task.failure import describe

if TYPE_CHECKING:
    from hadoop_gpu.plan.job import Job

_TASKS = {
    "map": (
        "a Streaming mapper: records on stdin, pairs on stdout",
        "  cat book.txt | hadoop-gpu map wordcount\n"
        "  hadoop jar ... -mapper 'hadoop-gpu map mapper.py'    # an unchanged script, with any arguments after it",
    ),
    "reduce": (
        "a Streaming reducer or combiner",
        "  cat book.txt | hadoop-gpu map wordcount | sort | hadoop-gpu reduce wordcount",
    ),
    "pipes": (
        "a Pipes mapper and reducer",
        "  exec hadoop-gpu pipes wordcount    # in the script given to `mapred pipes`",
    ),
}

# Flags that users bring from Hadoop Streaming and other tools, without their dashes.
_FOREIGN_FLAGS = {
    **dict.fromkeys(("i", "input"), "name the inputs without a flag"),
    **dict.fromkeys(("f", "force", "overwrite"), "an output is never replaced, so remove the folder first"),
    "jobconf": "give a setting as -D NAME=VALUE",
    "numReduceTasks": "give the number of reducers as --reducers N",
}


class _Parser(argparse.ArgumentParser):
    """Reports a mistake under a short usage, and says what a mistyped flag may have meant."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._subparsers:
            return super().parse_known_args(args, namespace)
        # This comes first, as argparse would take `-output` for `-o utput`, or report only what is then missing.
        for word in itertools.takewhile("--".__ne__, args):
            if self._is_unknown(flag := word.partition("=")[0]):
                self.error(f"there is no flag {flag}; {self._advice(flag.lstrip('-'))}")
        options, rest = super().parse_known_args(args, namespace)
        if rest:
            hint = "; a flag takes one value, with commas in a list, and the inputs stand together"
            takes_inputs = hasattr(options, "inputs")
            self.error(f"unrecognized arguments: {' '.join(rest)}{hint * takes_inputs}")
        return options, rest

    def format_usage(self) -> str:
        formatter = self._get_formatter()
        formatter.add_usage(None, [action for action in self._actions if action.required], [])
        return f"{formatter.format_help().rstrip()} (--help says more)\n"

    def _is_unknown(self, flag: str) -> bool:
        known = self._option_string_actions
        if flag in known or not re.fullmatch(r"--?[A-Za-z][\w.-]*", flag):
            return False
        # A short flag may be joined to its value, as in -k8.
        return flag[:2] not in known or f"-{flag}" in known

    def _advice(self, name: str) -> str:
        import difflib

        from hadoop_gpu.settings import PREFIX, PUBLIC_NAMES

        flags = {flag.lstrip("-"): flag for flag in self._option_string_actions}
        if name in _FOREIGN_FLAGS and "output" in flags:
            return _FOREIGN_FLAGS[name]
        with_flags = {PREFIX + each[0] for each in (TASK_FLAGS | RUNNER_FLAGS | OUTPUT_FLAGS).values()}
        if "D" in flags and (setting := PREFIX + name.replace("-", ".")) in set(PUBLIC_NAMES) - with_flags:
            return f"give the setting as -D {setting}=VALUE"
        longer = sorted((each for each in flags if each.startswith(name)), key=len)
        for nearest in longer or difflib.get_close_matches(name, flags, 1, 0.7):
            return f"the nearest is {flags[nearest]}"
        if "param" in flags:
            return f"give a job's own parameter as --param {name}=VALUE"
        return "--help lists them"


class _Messages(io.FileIO):
    """Standard error, for which a closed pipe or a full disk ends neither a job nor its clearing up."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


class _Results(io.FileIO):
    """Standard output, whose failure is the command's."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # Python flushes again as it ends.
            raise Error(f"cannot write the output: {error.strerror}") from None


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version  # Too slow an import for every command.

        print(f"hadoop-gpu {version('hadoop_gpu')}")
        parser.exit()


def _reopened(stream: Any, kind: type[io.FileIO]) -> io.TextIOWrapper:
    stream.flush()
    raw = kind(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True)


def build_parser(job: Job | None) -> argparse.ArgumentParser:
    parser = _Parser(
        prog=None if job else "hadoop-gpu",
        description=job.__doc__ if job else "Run Hadoop jobs on GPUs.",
        allow_abbrev=False,  # Or a new flag could break a script that shortens an old one.
    )
    if job is None:
        parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    if job is None:
        kmeans.add_parser(commands)
        label.add_parser(commands)
        schema.add_parser(commands)
    run.add_parser(commands, job)
    if job is None:
        stream.add_parser(commands)
    # For --help alone: a task reads its arguments without argparse.
    for name, (purpose, example) in _TASKS.items():
        task = add_command(commands, name, purpose, example)
        if job is None:
            task.add_argument("job", metavar="JOB", help=JOB_HELP)
        add_setting_flags(task, TASK_FLAGS | {"--schema": RUNNER_FLAGS["--schema"]}, with_parameters=True)
    if job is None:
        tune.add_parser(commands)
        compare.add_parser(commands)
        cluster.add_parser(commands)
        doctor.add_parser(commands)
    return parser


def run_command(arguments: list[str], job: Job | None) -> NoReturn:
    options = build_parser(job).parse_args(arguments)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    if sys.stdout and sys.stdout is sys.__stdout__:
        sys.stdout = _reopened(sys.stdout, _Results)
    if sys.stderr and sys.stderr is sys.__stderr__:
        sys.stderr = _reopened(sys.stderr, _Messages)
    try:
        status = options.run(options)
    except KeyboardInterrupt:
        print("hadoop-gpu: interrupted", file=sys.stderr)
        status = 130
    except (Exception, SystemExit) as error:
        print(f"hadoop-gpu: {describe(error)}", file=sys.stderr)
        status = 1
    sys.exit(status)
