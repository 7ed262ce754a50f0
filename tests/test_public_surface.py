"""All that users may rely on, a line for each in `stored/public-surface.txt`. Lines may be added, never removed."""

import argparse
import importlib
import inspect
import pkgutil
import zipfile
from pathlib import Path

import hadoop_gpu.jobs
import pandas as pd

import hadoop_gpu as hg
import hadoop_gpu.pydoop
import hadoop_gpu.task
from hadoop_gpu.cli.parser import build_parser
from hadoop_gpu.operators.batch_tables import TableColumn
from hadoop_gpu.settings import PUBLIC_NAMES
from hadoop_gpu.tuning.advice import Advice, Change

STORED = Path(__file__).parent / "stored/public-surface.txt"


def public(value):
    return [name for name in dir(value) if not name.startswith("_")]


def arguments(title, function, skipped=0):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters[skipped:]):
        default = (
            "" if each.default is each.empty else f"={getattr(each.default, '__name__', each.default)!r}"
        )
        yield {
            each.POSITIONAL_ONLY: f"{title}({place}: _{default})",
            each.POSITIONAL_OR_KEYWORD: f"{title}({place}: {each.name}{default})",
            each.KEYWORD_ONLY: f"{title}({each.name}{default})",
            each.VAR_POSITIONAL: f"{title}(*)",
            each.VAR_KEYWORD: f"{title}(**)",
        }[each.kind]


def members(title, value):
    for name in public(value):
        yield f"{title}.{name}"
        if inspect.isroutine(member := getattr(value, name)) and not inspect.isbuiltin(member):
            yield from arguments(f"{title}.{name}", member)


def python_names():
    for name in hg.__all__:
        yield f"hg.{name}"
        if name != "Error":
            yield from arguments(f"hg.{name}", getattr(hg, name))
    assert issubclass(hg.Error, Exception)
    yield from members("Lines", hg.Lines())
    yield from members("Rows", hg.Rows())
    yield from members("Table", hg.Table())
    yield from members("column", TableColumn)
    yield from members("KMeans", hg.KMeans(1, device="cpu").fit(pd.DataFrame({"x": [1.0]})))


def what_jobs_meet(path):
    found = []

    @hg.mapper(input=hg.Lines(), key=bytes, value=None)
    def per_record(line, out):
        found.extend(members("out", out))

    @hg.batch_mapper(input=hg.Lines(), key=bytes, value=None)
    def per_batch(batch, out):
        found.extend([f"batch = {', '.join(batch._fields)}", *members("batch out", out)])

    with hg.Dataset(path, device="python") as data:
        data.run(per_record)
        result = data.run(per_batch)
        assert not isinstance(result, tuple)
        return [*found, *members("job", per_record), *members("Dataset", data), *members("result", result)]


def shipped_jobs():
    for name in (each.name for each in pkgutil.iter_modules(hadoop_gpu.jobs.__path__)):
        job = getattr(importlib.import_module(f"hadoop_gpu.jobs.{name}"), name)
        yield f"hadoop_gpu.jobs.{name}.{name}"
        yield from arguments(f"job {name}", job._functions.map, skipped=2)


def commands(title, parser):
    assert not parser.allow_abbrev
    yield title
    for place, action in enumerate(parser._get_positional_actions()):
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from commands(f"{title} {name}", command)
        else:
            yield f"{title} {place}: {action.metavar}{'...' * (action.nargs == '+')}"
    for action in parser._get_optional_actions():
        listed = action.metavar.split("|") if "|" in (action.metavar or "") else []
        for flag in set(action.option_strings) - {"-h", "--help"}:
            yield f"{title} {flag}"
            yield from (f"{flag} {choice}" for choice in action.choices or listed if choice.islower())


def for_hadoops_commands():
    yield from (f"-D {name}" for name in PUBLIC_NAMES)
    assert callable(hadoop_gpu.pydoop.__main__)
    with zipfile.ZipFile(Path(hadoop_gpu.task.__path__[0], "hadoop-gpu.jar")) as jar:
        yield from (f"hadoop-gpu.jar {name}" for name in jar.namelist() if name.endswith("Format.class"))


def surface(path):
    job = importlib.import_module("hadoop_gpu.jobs.grep").grep
    return {
        *python_names(),
        *what_jobs_meet(path),
        *shipped_jobs(),
        *commands("hadoop-gpu", build_parser(None)),
        *(line for line in commands("JOB_FILE", build_parser(job)) if " -" not in line),
        *for_hadoops_commands(),
        *(f"tune --json {name}" for name in Advice._fields),
        *(f"tune --json changes.{name}" for name in Change._fields),
    }


def test_nothing_is_withdrawn_and_nothing_becomes_public_by_accident(write):
    stored, found = set(STORED.read_text().splitlines()), surface(write("a\n"))
    assert not sorted(stored - found), "these are released, and must stay"
    assert not sorted(found - stored), f"make these private, or add them to {STORED.name} for good"
