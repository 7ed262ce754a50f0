"""The flags that are short for a setting."""

from hadoop_gpu.errors import Error

# Flag: the setting's name after `hadoop_gpu.`, what the flag takes, and its help.
TASK_FLAGS = {
    "--device": (
        "device",
        "auto|gpu|cpu|hybrid|python",
        "where to compute (default: what suits the input); hybrid is GPU and CPU together; python is for a debugger",
    ),
    "--columns": (
        "columns",
        "LIST",
        "header names, numbers from 0 and ranges such as 2-5 (default: the numeric ones)",
    ),
    "--id-column": (
        "id.column",
        "C",
        "the header name, or number from 0, of a column that identifies rows and is never a feature",
    ),
    "--encoding": (
        "encoding",
        "NAME",
        "the input's encoding, such as cp1252, to convert to UTF-8; or `bytes` for none (default: detected)",
    ),
    "--on-bad-record": (
        "on.bad.record",
        "fail|skip",
        "what a record that cannot be used does (default: fail)",
    ),
}
OUTPUT_FLAGS = {
    "--format": (
        "format",
        "csv|tsv|jsonl|parquet",
        "how named fields are written (default: as OUT's name ends, or csv)",
    ),
    "--compress": (
        "compress",
        "gzip|zstd|snappy",
        "how their files are compressed (default: only Parquet, with snappy)",
    ),
    "--partition-by": (
        "partition.by",
        "FIELD,...",
        "write a folder FIELD=VALUE for each value of these fields",
    ),
}
RUNNER_FLAGS = {
    "--schema": (
        "schema",
        "'NAME TYPE,...'",
        "for a Table: some columns' types, or with no header all columns in order",
    ),
    "--partitions": (
        "partitions",
        "CONDITIONS",
        "read only the KEY=VALUE folders that meet these, as in 'year>=2020,region=EU|US'",
    ),
    "--split-size": (
        "split.bytes",
        "BYTES",
        "the size of a split, such as 512m (default: few, large splits)",
    ),
    "--route": (
        "route",
        "auto|direct|blocks|lines",
        "how a Hadoop task gets its bytes (default: direct where it can)",
    ),
    "--python": ("python", "PATH", "the workers' Python (default: this one's path, then python3)"),
    "--env": (
        "environment",
        "ARCHIVE|pack",
        "ship a venv-pack or conda-pack archive; `pack` makes it from this environment",
    ),
}


def setting(flag: str, text: str) -> tuple[str, str]:
    """The name and value that a flag sets."""
    if flag not in ("-D", "--param"):
        return "hadoop_gpu." + (TASK_FLAGS | RUNNER_FLAGS | OUTPUT_FLAGS)[flag][0], text
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise Error(f"{flag} takes NAME=VALUE, not {text!r}")
    return ("hadoop_gpu.param." if flag == "--param" else "") + name, value
