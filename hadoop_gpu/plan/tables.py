"""Completes a job's plan with the columns that it reads from a `Table`, and the types of the fields that it emits.

The compiler finds both, once for each job and schema. For a function that is not compiled, every column that it
mentions is read, and the fields' types are those of the values that it has emitted so far.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

from hadoop_gpu.columns.schema import parse_schema
from hadoop_gpu.errors import CompileError, Error
from hadoop_gpu.formats.typed.description import DECLARED, INFERRED, JSON, UNSEEN, ColumnSpec, TableSpec
from hadoop_gpu.formats.typed.inference import Inferred
from hadoop_gpu.formats.typed.sampling import TableSurvey
from hadoop_gpu.kernels import cache, datatypes, faults, references
from hadoop_gpu.kernels.datatypes import BIGINT, DATE, MEMBER, STRING, TIMESTAMP, VOID, Field, Fields
from hadoop_gpu.operators.compiled_mapper import parameter_kinds
from hadoop_gpu.operators.job_code import Functions, frozen_step
from hadoop_gpu.operators.map_kernel import map_kernel
from hadoop_gpu.operators.named.layout import SUMMING, layout_of
from hadoop_gpu.plan.steps import Plan
from hadoop_gpu.plan.used_values import roots, walk

# For a column that has shown only nulls, the first of these that the job can use.
GUESSES = (BIGINT, STRING, TIMESTAMP, DATE, datatypes.array_of(STRING), datatypes.array_of(BIGINT))


def complete(
    plan: Plan,
    functions: Functions,
    parameters: dict[str, Any],
    survey: TableSurvey | None,
    facts: Mapping[str, str],
) -> Plan:
    inferred = survey.columns if survey else []
    named = mentioned(inferred, functions, parameters)
    failures: list[Error] = []
    guesses = sorted(GUESSES, key=lambda each: not survey or each != survey.guess)
    has_unseen = any(each.column.origin == UNSEEN for each in named)
    for is_compiled in {"compiled": [True], "interpreted": [True, False]}.get(plan.map.kind, [False]):
        for guess in guesses if has_unseen else guesses[:1]:
            columns = [_guessed(each.column, guess) for each in inferred]
            try:
                if is_compiled:
                    read, fields = _ask_compiler(plan, functions, parameters, columns)
                else:
                    read, fields = (
                        {each.column.name for each in named},
                        tuple(map(Field._make, facts.items())),
                    )
                read |= {*(plan.map.key_columns or ())}
                for each in (each for each in inferred if each.problem and each.column.name in read):
                    raise Error(each.problem)
                return _with_fields(_with_columns(plan, survey, columns, read), fields, not is_compiled)
            except Error as error:
                failures.append(error)
    is_unseen = survey and (survey.is_blank or all(each.column.origin == UNSEEN for each in inferred))
    if is_unseen and plan.map.kind == "compiled":
        # The samples had no rows. Should a task find a value after all, the job starts again with its type.
        unchecked = plan._replace(map=plan.map._replace(kind="interpreted"))
        return complete(unchecked, functions, parameters, survey, facts)
    first = failures[0 if plan.map.kind == "compiled" else -1]
    raise _with_hints(first, named, survey) if isinstance(first, CompileError) else first


def survey_of(fields: Fields) -> TableSurvey:
    """Describes the rows of an earlier step."""
    return TableSurvey(TableSpec(), [Inferred(ColumnSpec(*each, DECLARED)) for each in fields], True)


def fields_of(columns: Sequence[Inferred], guess: str = "") -> Fields:
    """`guess` is the type of a column that has shown only nulls."""
    return tuple(Field(*_guessed(each.column, guess or STRING)[:2]) for each in columns)


def with_types(survey: TableSurvey, fields: Fields) -> TableSurvey:
    """Settles the types of those columns, so that later steps guess no others."""
    types = dict(fields)
    settled = [
        each._replace(column=each.column._replace(type=types[each.column.name], origin=INFERRED))
        if each.column.name in types
        else each
        for each in survey.columns
    ]
    return survey._replace(columns=settled)


def for_later_step(plan: Plan, survey: TableSurvey) -> TableSurvey:
    """Checks that the job can take an earlier step's rows. For a reducer, the key's columns are put first."""
    if not plan.takes_table:
        raise Error(f"{plan.name} follows another step, so its input must be hg.Table()")
    if plan.map.file_parameter:
        raise Error(
            f"{plan.name} follows another step, so its rows are in no file; let the first job emit the name"
        )
    columns = {each.column.name: each for each in survey.columns}
    for name, type in parse_schema(plan.read.schema):
        if name in columns and columns[name].column.type != type:
            raise Error(
                f"the schema of {plan.name} makes {name} {type}, but an earlier step gives it as "
                f'{columns[name].column.type}; give the Dataset of its files settings={{"hadoop_gpu.schema": ...}}'
            )
    first = [columns.pop(name) for name in plan.map.key_columns or ()]
    return TableSurvey(TableSpec(), [*first, *columns.values()], True, survey.guess)


def _guessed(column: ColumnSpec, guess: str) -> ColumnSpec:
    if column.origin != UNSEEN:
        return column._replace(type=column.type or STRING)
    return column._replace(
        type=guess if column.type == VOID else datatypes.array_of(datatypes.item_of(guess) or guess)
    )


def mentioned(columns: list[Inferred], functions: Functions, parameters: dict[str, Any]) -> list[Inferred]:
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
    function = references.checked(frozen_step(functions.map))
    kinds = parameter_kinds(parameters | references.tables_of(function))
    code = cache.portable(map_kernel(function, step, kinds), "json", survey)[1]
    read, emitted = json.loads(code.image)
    types: dict[str, str] = {}
    for place, name, type in sorted(emitted, key=lambda each: each[0]):
        if not (wider := datatypes.common_type(types.get(name, VOID), type)):
            line = faults.describe(
                place * faults.PLACE, code.places, references.job_codes(function)
            ).partition(" raised ")[0]
            raise CompileError(
                f"{line}: the field {name} cannot hold both {types[name]} and {type}; convert it to one type"
            )
        types[name] = wider
    return set(read), tuple(map(Field._make, types.items()))


def _with_columns(plan: Plan, survey: TableSurvey | None, columns: list[ColumnSpec], read: set[str]) -> Plan:
    if not survey:
        return plan
    wanted = tuple(each for each in columns if each.name in read)
    others = tuple(each.name for each in columns if each.name not in read)
    step = plan.map._replace(columns=tuple(Field(*each[:2]) for each in wanted), other_columns=others)
    return plan._replace(read=plan.read._replace(table=survey.table._replace(columns=wanted)), map=step)


def _with_fields(plan: Plan, fields: Fields, learns: bool) -> Plan:
    if (grouping := plan.grouping) is None:
        return plan
    needed = dict.fromkeys(
        [
            *grouping.key,
            *(each.field for each in grouping.combined if each.field),
            *(each.field for each in grouping.sort),
        ]
    )
    for name in (name for name in needed if name not in dict(fields) and (fields or not learns)):
        counts = any(each.field == name and each.how == "count" for each in grouping.combined)
        hint = '. "count" counts the values of a field, and "size" counts rows' * counts
        raise Error(
            f"{plan.name} emits no field {name!r}, which its key, sort or combine names; it emits: "
            f"{', '.join(dict(fields)) or 'nothing'}{hint}"
        )
    fields = tuple(
        Field(name, STRING if type == VOID and name not in needed and not learns else type)
        for name, type in fields
    )
    fields = fields or tuple(Field(name, VOID) for name in needed)
    layout = layout_of(plan.name, fields, grouping)
    finite = tuple(dict.fromkeys(each.field for each in grouping.combined if each.how in SUMMING))
    for name in (each.field for each in grouping.sort if datatypes.item_of(layout.type_of(each.field))):
        raise Error(f"{plan.name} cannot sort by {name}, which is a list")
    step = plan.map._replace(fields=fields, finite=finite, learns_fields=learns)
    return plan._replace(map=step, aggregates=layout.aggregates)


def _with_hints(error: Error, named: list[Inferred], survey: TableSurvey | None) -> Error:
    text, hints = str(error), []
    line = datatypes.folded(text.split("\n")[:2][-1])
    used = [each for each in named if datatypes.folded(each.column.name.split(MEMBER)[-1]) in line]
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
        is_read = survey and survey.table.formats
        hints.append(
            f"The input was read with {types}. --schema declares other types."
            if is_read
            else f"It gets {types}."
        )
    elif survey and "has no column" in text and not survey.table.has_header:
        hints.append(
            "The input seems to have no header. Name its columns with --schema, or pass -D hadoop_gpu.header=true."
        )
    elif survey and "has no column" in text and (JSON in survey.table.formats or not survey.has_seen_all):
        hints.append(
            "Only samples were read. If other rows or files have that column, declare it with --schema 'NAME TYPE'."
        )
    return CompileError("\n".join([text, *hints]))
