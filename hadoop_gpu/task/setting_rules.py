"""A setting that would change the output is honoured, or refused by name. These are the rules.

Every task imports this module, so whatever is slow to import is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from hadoop_gpu.errors import Error

if TYPE_CHECKING:
    from hadoop_gpu.plan.steps import Plan

REDUCERS, COMPRESS = "mapreduce.job.reduces", "mapreduce.output.fileoutputformat.compress"
_RECURSIVE = "mapreduce.input.fileinputformat.input.dir.recursive"
_SWITCHES = (COMPRESS, _RECURSIVE, "mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs")
# Hadoop has too many settings to know them all, so only a near miss of one of these counts as misspelt.
_OFTEN_TYPED = (
    *_SWITCHES,
    REDUCERS,
    "mapred.reduce.tasks",
    "mapreduce.output.textoutputformat.separator",
    "textinputformat.record.delimiter",
)
_NEAR_MISS = 0.94


class Entry(NamedTuple):
    # The flag or the name that the user wrote.
    spelling: str
    name: str
    value: str


class Use(NamedTuple):
    plan: Plan
    under_hadoop: bool
    # Whether part files are left. If not, how they would be laid out changes nothing.
    writes: bool


class _Rule(NamedTuple):
    # By name, the values that change nothing. A name that ends in `.` stands for all that start with it.
    harmless: Mapping[str, tuple[str, ...]]
    reason: str
    is_honoured: Callable[[Use], bool] = lambda use: False


def _takes_tables(use: Use) -> bool:
    return use.plan.takes_columns


def _is_named(use: Use) -> bool:
    return use.plan.grouping is not None


def _by_hadoop(use: Use) -> bool:
    """Whether the job's pairs are few enough for Hadoop's own classes to take them one by one."""
    return use.under_hadoop and use.plan.shuffles_totals


OF_TABLES: Mapping[str, tuple[str, ...]] = {
    "hadoop_gpu.columns": (),
    "hadoop_gpu.id.column": (),
    "hadoop_gpu.delimiter": (),
    "hadoop_gpu.decimal": (),
    "hadoop_gpu.header": ("auto", "false"),
    "hadoop_gpu.title.rows": ("0",),
    "hadoop_gpu.quotes": ("auto", "text"),
    "hadoop_gpu.escape": ("auto",),
}
_ONLY_TOTALS = "only under Hadoop, for a job with int keys and a built-in combiner"
_OF_PARTS = (
    _Rule(
        {"hadoop_gpu.format": (), "hadoop_gpu.compress": (), "hadoop_gpu.partition.by": ()},
        "it is for named fields, and this job emits pairs, which are written as lines of KEY TAB VALUE",
        _is_named,
    ),
    _Rule(
        {COMPRESS: ("false",), f"{COMPRESS}.": ()},
        "for named fields, use --compress",
        lambda use: not _is_named(use),
    ),
    _Rule(
        {COMPRESS: ("false",), f"{COMPRESS}.": ()},
        "a local run writes plain text; compress the parts afterwards, or add --on streaming",
        lambda use: use.under_hadoop,
    ),
    _Rule(
        {
            "mapreduce.output.textoutputformat.separator": ("\t",),
            "mapred.output.format.class": (),
        },
        f"parts are lines of KEY TAB VALUE, and can be written otherwise {_ONLY_TOTALS}",
        _by_hadoop,
    ),
    _Rule(
        {
            "mapred.partitioner.class": ("org.apache.hadoop.mapred.lib.HashPartitioner",),
            "mapreduce.partition.keypartitioner.options": (),
            "mapreduce.partition.binarypartitioner.": (),
            "mapreduce.map.output.key.field.separator": ("\t",),
            "num.key.fields.for.partition": (),
        },
        f"the whole key picks a pair's part, and a partitioner can do so {_ONLY_TOTALS}",
        _by_hadoop,
    ),
    _Rule(
        {
            "mapreduce.output.basename": ("part",),
            "mapreduce.output.lazyoutputformat.": (),
            "mapreduce.job.outputformat.class": (),
            "mapreduce.job.partitioner.class": (),
            "mapreduce.fileoutputcommitter.marksuccessfuljobs": ("true",),
        },
        "an output always has `_SUCCESS`, and a file part-NNNNN for each reducer or map task",
    ),
)
_OF_JOBS = (
    _Rule(
        OF_TABLES,
        "it is for tables, and this job's input is hg.Lines(), whose records are whole lines",
        _takes_tables,
    ),
    _Rule(
        {"hadoop_gpu.columns": (), "hadoop_gpu.id.column": ()},
        "it is for hg.Rows(), and a job on a Table reads the columns that it names",
        lambda use: not use.plan.takes_table,
    ),
    _Rule(
        {"hadoop_gpu.schema": (), "hadoop_gpu.date.order": (), "hadoop_gpu.keep.empty.rows": ("false",)},
        "it is for a job whose input is hg.Table()",
        lambda use: use.plan.takes_table,
    ),
    _Rule(
        {"hadoop_gpu.shuffle": ("blocks",)},
        "named fields cross the shuffle only as typed blocks",
        lambda use: not _is_named(use),
    ),
    _Rule(
        {
            "mapreduce.job.output.key.comparator.class": (),
            "mapreduce.job.output.group.comparator.class": (),
            "mapreduce.job.combiner.group.comparator.class": (),
            "mapreduce.partition.keycomparator.options": (),
            "mapreduce.fieldsel.": (),
            "stream.num.map.output.key.fields": ("1",),
            "stream.num.reduce.output.key.fields": ("1",),
            "map.sort.class": ("org.apache.hadoop.util.QuickSort",),
        },
        "pairs are grouped and sorted by the whole key that the job emits; emit a key that sorts as you want",
    ),
    _Rule(
        {
            "mapred.input.format.class": (),
            "mapreduce.job.inputformat.class": (),
            "mapreduce.pipes.inputformat": (),
            "mapreduce.input.keyvaluelinerecordreader.": (),
            "mapreduce.input.lineinputformat.": (),
            "mapreduce.input.multipleinputs.": (),
            "mapreduce.input.pathFilter.class": (),
            "fixedlengthinputformat.": (),
            "stream.recordreader.": (),
        },
        "the toolkit reads the input; choose files with a glob, and records with textinputformat.record.delimiter",
    ),
    _Rule(
        {"mapreduce.input.fileinputformat.inputdir": (), "mapreduce.output.fileoutputformat.outputdir": ()},
        "the input and the output are the command's own arguments",
    ),
    _Rule(
        {
            "mapreduce.input.linerecordreader.line.maxlength": ("2147483647",),
            "mapreduce.job.skiprecords": ("false",),
            "mapreduce.map.skip.maxrecords": ("0",),
            "mapreduce.reduce.skip.maxgroups": ("0",),
            "mapreduce.map.failures.maxpercent": ("0",),
            "mapreduce.reduce.failures.maxpercent": ("0",),
            "stream.non.zero.exit.is.failure": ("true",),
        },
        "no record may be dropped uncounted; to skip bad ones and count them, use --on-bad-record skip",
    ),
    _Rule(
        {
            **{
                f"stream.{side}.{end}.field.separator": ("\t",)
                for side in ("map", "reduce")
                for end in ("input", "output")
            },
            **dict.fromkeys(("stream.map.", "stream.reduce.", "stream.combine.", "stream.io."), ()),
            **{f"mapred.{part}.class": () for part in ("mapper", "reducer", "combiner", "map.runner")},
            **{f"mapreduce.job.{part}.class": () for part in ("map", "reduce", "combine")},
            **{
                f"mapreduce.{stage}.output.{part}.class": ()
                for stage in ("map", "job")
                for part in ("key", "value")
            },
            **dict.fromkeys(("mapred.mapper.new-api", "mapred.reducer.new-api"), ("false",)),
            **dict.fromkeys(("mapreduce.pipes.isjavamapper", "mapreduce.pipes.isjavareducer"), ("false",)),
            **dict.fromkeys(
                ("mapreduce.pipes.isjavarecordreader", "mapreduce.pipes.isjavarecordwriter"), ("true",)
            ),
            "stream.stderr.reporter.prefix": ("reporter:",),
            "hadoop_gpu.job": (),
        },
        "the job supplies its own tasks, and decides how they exchange pairs",
    ),
)


def gather(entries: Iterable[Entry]) -> dict[str, str]:
    """The settings under Hadoop's current names. Of several that are spelled alike, the last counts."""
    from hadoop_gpu.storage.older_names import CURRENT_NAMES

    last = {(entry.spelling, entry.name.strip()): entry.value for entry in entries}
    found: dict[str, Entry] = {}
    for (spelling, written), value in last.items():
        name = CURRENT_NAMES.get(written, written)
        earlier = found.setdefault(name, Entry(spelling, name, value))
        if earlier.value != value:
            raise Error(
                f"{name} is given twice: as {earlier.value!r} by {earlier.spelling}, and as {value!r} by {spelling}"
            )
        _refuse_misspelt(written, name, value)
    return {name: entry.value for name, entry in found.items()}


def check(given: Mapping[str, str], use: Use) -> None:
    from hadoop_gpu.storage.older_names import CURRENT_NAMES

    for name, value in given.items():
        for rule in (*_OF_JOBS, *(_OF_PARTS if use.writes else ())):
            if _changes_output(rule, name, value) and not rule.is_honoured(use):
                older = "".join(f" (or {old})" for old, current in CURRENT_NAMES.items() if current == name)
                raise Error(f"{use.plan.name} cannot honour the setting {name}{older}: {rule.reason}")


def needs_single_pairs(given: Mapping[str, str]) -> bool:
    """Whether Hadoop's own classes must get the job's pairs one by one, and not in blocks."""
    rules = [rule for rule in _OF_PARTS if rule.is_honoured is _by_hadoop]
    return any(_changes_output(rule, name, value) for rule in rules for name, value in given.items())


def shapes_parts(name: str) -> bool:
    return any(_harmless_values(rule, name) is not None for rule in _OF_PARTS)


def overrides_of_site(site: Mapping[str, str]) -> dict[str, str]:
    """Undoes a site's defaults that would make a job's pairs differ from those of a local run."""
    return {
        name: harmless[0]
        for rule in (*_OF_JOBS, *_OF_PARTS)
        for name, harmless in rule.harmless.items()
        if harmless
        and name != COMPRESS
        and not name.startswith("hadoop_gpu.")
        and _changes_output(rule, name, site.get(name, ""))
    }


def _harmless_values(rule: _Rule, name: str) -> tuple[str, ...] | None:
    """None if the rule is not about that setting."""
    matches = (
        each for each in rule.harmless if each == name or (each.endswith(".") and name.startswith(each))
    )
    return rule.harmless.get(next(matches, ""))


def _changes_output(rule: _Rule, name: str, value: str) -> bool:
    harmless = _harmless_values(rule, name)
    return harmless is not None and value not in ("", *harmless) and value.strip().lower() not in harmless


def _refuse_misspelt(written: str, name: str, value: str) -> None:
    from hadoop_gpu.settings import PREFIX, PUBLIC_NAMES, refuse_unknown

    refuse_unknown([name])
    if name in _SWITCHES and value.strip().lower() not in ("true", "false", ""):
        raise Error(f"{written} is {value!r}, but must be true or false")
    if name == REDUCERS and value and not value.strip().isdecimal():
        raise Error(f"{written} must be a whole number from 0 up, not {value}")
    if name.startswith(PREFIX) or name in _OFTEN_TYPED or name != written:
        return
    import difflib

    letters = _letters(name).removeprefix("hadoopgpu")
    meant = [each for each in PUBLIC_NAMES if _letters(each.removeprefix(PREFIX)) == letters]
    if not meant and letters != _letters(name):
        meant = difflib.get_close_matches(name, PUBLIC_NAMES, 1, 0)
    if not meant and not name.startswith(f"{COMPRESS}."):
        meant = difflib.get_close_matches(name.lower(), _OFTEN_TYPED, 1, _NEAR_MISS)
    if meant:
        raise Error(f"there is no setting {name}; the nearest is {meant[0]}")


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name.lower()))
