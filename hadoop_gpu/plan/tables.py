"""Completes a job's plan with the columns that it reads from a `Table`, and the types of the fields that it emits.

The compiler finds both, once for each job and schema. For a function that is not compiled, every column that it
mentions is read, and the fields' types are those of the values that it has emitted so far.
"""

import json
import re
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

from hadoop_gpu.errors import CompileError, Error
from hadoop_gpu.formats.typed.description import JSON, UNSEEN, ColumnSpec
from hadoop_gpu.formats.typed.inference import Inferred
from hadoop_gpu.formats.typed.sampling import TableSurvey
from hadoop_gpu.formats.typed.writing import Output
from hadoop_gpu.kernels import cache, datatypes, faults, references, snapshots
from hadoop_gpu.kernels.datatypes import BIGINT, DATE, MEMBER, STRING, TIMESTAMP, VOID, Field, Fields
from hadoop_gpu.operators.compiled_mapper import parameter_kinds
from hadoop_gpu.operators.job_code import Functions
from hadoop_gpu.operators.map_kernel import map_kernel
from hadoop_gpu.operators.mapper import FIELD_FACT
from hadoop_gpu.operators.named.layout import SUMMING, layout_of
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.plan.used_values import roots, walk
from hadoop_gpu.settings import Settings

# For a column that has shown only nulls, the first of these that the job can use.
_GUESSES = (BIGINT, STRING, TIMESTAMP, DATE, datatypes.array_of(STRING), datatypes.array_of(BIGINT))


def complete(
    plan: Plan, functions: Functions, parameters: dict[str, Any], survey: TableSurvey | None, settings: Settings,
    facts: Mapping[str, str],
) -> Plan:  # fmt: skip
    inferred = survey.columns if survey else []
    mentioned = _mentioned(inferred, functions, parameters)
    failures: list[Error] = []
    has_unseen = any(each.column.origin == UNSEEN for each in mentioned)
    for is_compiled in {"compiled": [True], "interpreted": [True, False]}.get(plan.map.kind, [False]):
        for guess in _GUESSES if has_unseen else _GUESSES[:1]:
            columns = [_guessed(each.column, guess) for each in inferred]
            try:
                if is_compiled:
                    read, fields = _ask_compiler(plan, functions, parameters, columns)
                else:
                    read = {each.column.name for each in mentioned}
                    fields = tuple(
                        Field(fact.removeprefix(FIELD_FACT), type)
                        for fact, type in facts.items()
                        if fact.startswith(FIELD_FACT)
                    )
                for each in (each for each in inferred if each.problem and each.column.name in read):
                    raise Error(each.problem)
                return _with_fields(
                    _with_columns(plan, survey, columns, read), fields, not is_compiled, settings
                )
            except Error as error:
                failures.append(error)
    if survey and plan.map.kind == "compiled" and all(each.column.origin == UNSEEN for each in inferred):
        # The samples had no rows. Should a task find a value after all, the job starts again with its type.
        unchecked = plan._replace(map=plan.map._replace(kind="interpreted"))
        return complete(unchecked, functions, parameters, survey, settings, facts)
    first = failures[0 if plan.map.kind == "compiled" else -1]
    raise _with_hints(first, mentioned, survey) if isinstance(first, CompileError) else first


def _guessed(column: ColumnSpec, guess: str) -> ColumnSpec:
    if column.origin != UNSEEN:
        return column._replace(type=column.type or STRING)
    return column._replace(
        type=guess if column.type == VOID else datatypes.array_of(datatypes.item_of(guess) or guess)
    )


def _mentioned(columns: list[Inferred], functions: Functions, parameters: dict[str, Any]) -> list[Inferred]:
    def words(value: Any) -> Iterator[str]:
        value = getattr(value, "__code__", value)
        if isinstance(value, CodeType):
            value = (*value.co_names, *value.co_consts)
        if isinstance(value, str):
            yield datatypes.folded(value)
        for item in value if isinstance(value, tuple | list | set | frozenset | dict) else ():
            yield from words(item)

    used = [
        functions.map,
        *parameters.values(),
        *(value for _, value in walk(functions.map, roots(functions[:1]))),
    ]
    found = set(words(used))
    return [each for each in columns if found.issuperset(datatypes.folded(each.column.name).split(MEMBER))]


def _ask_compiler(
    plan: Plan, functions: Functions, parameters: dict[str, Any], columns: list[ColumnSpec]
) -> tuple[set[str], Fields]:
    def survey(kernel: Any) -> cache.Code:
        from hadoop_gpu.kernels.compiler import cpu

        return cpu.survey(kernel)

    step = plan.map._replace(
        kind="compiled", columns=tuple(Field(*each[:2]) for each in columns) if plan.takes_table else None
    )
    function = references.checked(snapshots.frozen(functions.map))
    code = cache.portable(map_kernel(function, step, parameter_kinds(parameters)), "json", survey)[1]
    read, emitted = json.loads(code.image)
    types: dict[str, str] = {}
    for place, name, type in sorted(emitted, key=lambda each: each[0]):
        if not (wider := datatypes.common_type(types.get(name, VOID), type)):
            line = faults.describe(
                place * faults.PLACE, code.places, references.job_codes(function)
            ).partition(" raised ")[0]
            raise CompileError(f"{line}: the field {name} cannot hold both {types[name]} and {type}")
        types[name] = wider
    return set(read), tuple(map(Field._make, types.items()))


def _with_columns(plan: Plan, survey: TableSurvey | None, columns: list[ColumnSpec], read: set[str]) -> Plan:
    if not survey:
        return plan
    wanted = tuple(each for each in columns if each.name in read)
    others = tuple(each.name for each in columns if each.name not in read)
    step = plan.map._replace(columns=tuple(Field(*each[:2]) for each in wanted), other_columns=others)
    return plan._replace(read=plan.read._replace(table=survey.table._replace(columns=wanted)), map=step)


def _with_fields(plan: Plan, fields: Fields, learns: bool, settings: Settings) -> Plan:
    if (grouping := plan.grouping) is None:
        return plan
    needed = dict.fromkeys([*grouping.key, *(each.field for each in grouping.combined if each.field)])
    for name in (name for name in needed if name not in dict(fields) and (fields or not learns)):
        raise Error(
            f"{plan.name} emits no field {name!r}, which its key or combine names; it emits: "
            f"{', '.join(dict(fields)) or 'nothing'}"
        )
    fields = tuple(
        Field(name, STRING if type == VOID and name not in needed and not learns else type)
        for name, type in fields
    )
    fields = fields or tuple(Field(name, VOID) for name in needed)
    layout = layout_of(plan.name, fields, grouping)
    finite = tuple(dict.fromkeys(each.field for each in grouping.combined if each.how in SUMMING))
    output = Output(
        settings.format or "csv",
        settings.compress,
        tuple(filter(None, map(str.strip, settings.partition_by.split(",")))),
    )
    if not plan.write.is_read_back and (fields or not learns):
        output = output.for_fields(plan.name, layout.output)
    step = plan.map._replace(fields=fields, finite=finite, learns_fields=learns)
    return plan._replace(map=step, aggregates=layout.aggregates, write=plan.write._replace(output=output))


def _with_hints(error: Error, mentioned: list[Inferred], survey: TableSurvey | None) -> Error:
    text, hints = str(error), []
    line = datatypes.folded(text.rpartition("\n")[2])
    used = [each for each in mentioned if datatypes.folded(each.column.name.split(MEMBER)[-1]) in line]
    for each in used:
        if each.problem:
            return Error(each.problem)
        if each.odd_cell and "a string" in text:
            hints.append(
                f"Column {each.column.name} is text, as it holds {each.odd_cell[:40]!r}. To read it as numbers, pass "
                f"{each.column.flag_for(datatypes.DOUBLE)}, and for cells that are none --on-bad-record skip."
            )
    if used and not hints and re.search(r"has no `|does not take|is needed here", text):
        types = ", ".join(f"{each.column.label} as {each.column.type}" for each in used)
        hints.append(f"The input was read with {types}. --schema declares other types.")
    elif survey and "has no column" in text and not survey.table.has_header:
        hints.append(
            "The input seems to have no header. Name its columns with --schema, or pass -D hadoop_gpu.header=true."
        )
    elif survey and "has no column" in text and (JSON in survey.table.formats or not survey.has_seen_all):
        hints.append(
            "Only samples were read. If other rows or files have that column, declare it with --schema 'NAME TYPE'."
        )
    return CompileError("\n".join([text, *hints]))
