"""`hadoop-gpu schema`: a table's columns, their types and its first rows, as a job would get them."""

from __future__ import annotations

import argparse

from hadoop_gpu.cli.common import add_command, add_input_arguments, read_settings

_EXAMPLES = """\
  hadoop-gpu schema flights.csv
  hadoop-gpu schema flights.csv --schema 'arr_delay decimal(6,1)'"""
_ROWS, _WIDEST_VALUE = 3, 28


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = add_command(
        commands, "schema", "show a table's columns, their types and its first rows", _EXAMPLES
    )
    add_input_arguments(parser, with_parameters=False)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from hadoop_gpu.api.dataset import Dataset
    from hadoop_gpu.formats.typed.description import UNSEEN
    from hadoop_gpu.kernels.datatypes import STRUCT
    from hadoop_gpu.runners.sampling import first_values
    from hadoop_gpu.runners.table_survey import survey_table

    with Dataset(
        options.inputs, on=options.on, settings=read_settings(options), verbose=not options.quiet
    ) as dataset:
        survey = survey_table(dataset._runner)
        readable = [
            each.column for each in survey.columns if not each.problem and each.column.origin != UNSEEN
        ]
        values = first_values(dataset._runner, survey.table._replace(columns=tuple(readable)), _ROWS)
    lines = [["column", "type", "first rows"]]
    for column in (each.column for each in survey.columns):
        type = "unknown (only nulls so far)" if column.origin == UNSEEN else column.type or "unsupported"
        shown = [] if column.type == STRUCT else list(map(_shown, values.get(column.name, [])))
        lines.append([column.label if column.label.isprintable() else repr(column.label), type, *shown])
    widths = [max(len(line[at]) for line in lines if at < len(line)) for at in range(max(map(len, lines)))]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=False)).rstrip())
    for problem in filter(None, (each.problem for each in survey.columns)):
        dataset._console.warn(problem)
    return 0


def _shown(value: object) -> str:
    text = repr(value) if isinstance(value, str | bytes) else str(value)
    return text if len(text) <= _WIDEST_VALUE else text[: _WIDEST_VALUE - 3] + "..."
