"""`hadoop-gpu stream`: unchanged Streaming scripts."""

from __future__ import annotations

import argparse
import contextlib
import gc
import os
import re
import shlex
from collections import Counter
from typing import TYPE_CHECKING

from hadoop_gpu.cli.common import (
    add_command,
    add_dataset_arguments,
    add_reducers,
    open_dataset,
    read_settings,
)
from hadoop_gpu.errors import CompileError, Error, StartAgain
from hadoop_gpu.task import IMPORTS_TOOLKIT, READS_STANDARD_INPUT
from hadoop_gpu.task.setting_rules import REDUCERS

if TYPE_CHECKING:
    from hadoop_gpu.api.dataset import Dataset
    from hadoop_gpu.plan.bound import BoundJob
    from hadoop_gpu.plan.job import Job
    from hadoop_gpu.runners.base import Counts
    from hadoop_gpu.scripts.description import Script

_EXAMPLES = """\
  hadoop-gpu stream logs/ -o out --mapper mapper.py --reducer reducer.py --reducers 8
  hadoop-gpu stream hdfs:///logs -o hdfs:///counts --mapper mapper.py --combine sum --on streaming"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = add_command(commands, "stream", "run unchanged Hadoop Streaming scripts over files", _EXAMPLES)
    parser.add_argument(
        "--mapper",
        required=True,
        metavar="COMMAND",
        help="a .py script, which is compiled if it can be, or any command",
    )
    parser.add_argument(
        "--reducer", metavar="COMMAND", help="runs as it is, once for each part; NONE skips the sort too"
    )
    parser.add_argument(
        "--combine",
        choices=("sum", "min", "max"),
        help="leave one line for each key, whose values are numbers",
    )
    for flag, purpose in (("--files", "files and folders"), ("--archives", "zip and tar files to unpack")):
        parser.add_argument(
            flag,
            action="append",
            default=[],
            metavar="PATH[#NAME],...",
            help=f"{purpose} for the scripts' working folder",
        )
    parser.add_argument(
        "--cmdenv",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a variable of the scripts' environment",
    )
    parser.add_argument("--partitioner", metavar="CLASS", help="KeyFieldBasedPartitioner, as for Streaming")
    add_reducers(parser)
    add_dataset_arguments(
        parser, with_parameters=False, tunes=False, without=["--columns", "--id-column", "--schema"]
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    import tempfile

    from hadoop_gpu.scripts import description

    if options.partitioner:
        options.settings.append(("-D", f"{description.PARTITIONER}={options.partitioner}"))
    if options.reducer == "NONE":
        options.reducer = None
        options.settings.append(("-D", f"{REDUCERS}=0"))
    given = read_settings(options)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="hadoop-gpu-scripts-", ignore_cleanup_errors=True)
        )
        dataset = stack.enter_context(open_dataset(options, explains=True, without=description.KEY_SETTINGS))
        from hadoop_gpu.scripts import programs  # It is slow to import, so the GPU starts opening first.

        stack.callback(programs.end_all)
        script = _script(options, given, dataset, folder)
        gc.freeze()  # The collector would walk the libraries several times at exit.
        reducers = int(given.get(REDUCERS) or 1)
        if not reducers and (script.reducer or script.combine):
            raise Error(
                "a job with no reducers has no shuffle, so it can have neither --reducer nor --combine"
            )
        if dataset._runner.settings.shuffle == "text":
            raise Error(
                "what scripts print crosses the shuffle only as blocks; leave hadoop_gpu.shuffle unset"
            )
        if counts := _write(options, dataset, script, reducers):
            _report(options, dataset, counts)
    return 0


def _script(options: argparse.Namespace, given: dict[str, str], dataset: Dataset, folder: str) -> Script:
    from hadoop_gpu.cli.script_files import WorkingFolder
    from hadoop_gpu.runners.base import MAPS, MIN_SPLIT
    from hadoop_gpu.scripts import description, programs

    work = WorkingFolder(folder, dataset._runner)
    for listed in options.files:
        work.add_all(listed)
    for listed in options.archives:
        work.add_all(listed, unpacks=True)
    mapper, reducer = (work.add_command(_words(options, role)) for role in ("mapper", "reducer"))
    for words in filter(None, (mapper, reducer)):
        if options.on == "local" or words[0].endswith(".py"):
            programs.command_of(words, work.path)
        if len(own := programs.python_file(words, work.path)) == 1:
            _refuse_job_file(own[0], work.path)
    environment = programs.as_variables(given | {REDUCERS: given.get(REDUCERS) or "1"})
    for text in options.cmdenv:
        if "=" not in text[1:]:
            raise Error(f"--cmdenv takes NAME=VALUE, not {text!r}")
        environment.update([text.split("=", 1)])
    return description.Script(
        mapper,
        reducer,
        options.combine or "",
        description.key_fields(given),
        tuple(work.files.items()),
        work.path,
        tuple(environment.items()),
        has_own_splits=bool(dataset._runner.settings.split_bytes or {MIN_SPLIT, MAPS} & given.keys()),
    )


def _refuse_job_file(name: str, folder: str) -> None:
    """As a program with no arguments, a job's file would map nothing and succeed."""
    with open(os.path.join(folder, name), "rb") as file:
        source = file.read()
    if re.search(IMPORTS_TOOLKIT, source) and not re.search(READS_STANDARD_INPUT, source):
        raise Error(f"{name} is a job and not a Streaming script; use `hadoop-gpu run {name} ...`")


def _words(options: argparse.Namespace, role: str) -> list[str]:
    if (command := getattr(options, role)) is None:
        return []
    # As in Streaming, only spaces and quotes mean anything, so `sed s/\t/,/` keeps its backslash.
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace, lexer.whitespace_split, lexer.escape, lexer.commenters = " ", True, "", ""
    try:
        words = [command] if os.path.isfile(command) else list(lexer)
    except ValueError as error:
        raise Error(f"--{role} {command!r}: {error}") from None
    if not words:
        raise Error(f"--{role} needs a command")
    return words


def _write(options: argparse.Namespace, dataset: Dataset, script: Script, reducers: int) -> Counts | None:
    """The job starts again if a total needs floats, or if the mapper's lines prove to depend on each other."""
    from hadoop_gpu.scripts import description, programs
    from hadoop_gpu.scripts.names import NotCompiled
    from hadoop_gpu.task import script_jobs

    runner, said = dataset._runner, ""
    refusal: Exception | None = None
    runner.output_folder(options.output).require_absent()
    if runner.settings.record_delimiter:
        refusal = NotCompiled(0, "a record may hold several lines")
    while True:
        try:
            make = script_jobs.program_job if refusal else script_jobs.compiled_job
            job = _prepared(dataset, make(script, bool(reducers)))
        except (NotCompiled, CompileError) as error:
            if refusal:
                raise
            refusal = error
            continue
        verb = "Interpreting" if job.plan.map.kind == "interpreted" else "Compiled"
        news = script_jobs.why_as_it_is(script, refusal) if refusal else f"{verb} {job.plan.name}"
        if news != said:
            dataset._console.say(said := news)
        if options.dry_run and options.on == "local":
            return None
        programs.begin_job()
        try:
            return runner.write(job, options.output, reducers)
        except StartAgain as error:
            if description.OPEN_LINE in error.facts:
                refusal = NotCompiled(0, error.facts[description.OPEN_LINE])
            elif description.FRACTIONS in error.facts:
                dataset._console.say("Starting again: some values are not integers")
                script = script._replace(has_fractions=True)
            else:
                raise


def _prepared(dataset: Dataset, job: Job) -> BoundJob:
    """Raises CompileError if the compiler refuses the mapper."""
    from hadoop_gpu.task.script_jobs import require_kernel

    dataset._of_job(job).check_settings({})
    require_kernel(bound := dataset._prepare(job, {}), dataset._runner.settings)
    return bound


def _report(options: argparse.Namespace, dataset: Dataset, counts: Counts) -> None:
    from hadoop_gpu.scripts import reporting

    counters = Counter(counts.counters)
    counters.update(reporting.of_programs)
    for name, amount in sorted(counters.items()):
        dataset._console.say(f"{name.replace(',', ': ', 1)}: {amount:,}")
    if counts.interpreted:
        dataset._console.say(f"Ran {counts.interpreted:,} records in the interpreter")
    if counts.skipped:
        dataset._console.say(f"Skipped {counts.skipped:,} records")
    dataset._console.say(f"Wrote {options.output}")
