"""The toolkit's own settings, each spelled `hadoop_gpu.NAME` among Hadoop's."""

import codecs
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from hadoop_gpu.errors import Error

PREFIX = "hadoop_gpu."
PARAMETER_PREFIX = "hadoop_gpu.param."
RECORD_DELIMITER = "textinputformat.record.delimiter"
FORMATS = ("csv", "tsv", "jsonl", "parquet")
# These pass from one part of the toolkit to another. The underscore marks them as private.
FIRST_FILE_COLUMNS, TASK_BYTES = "hadoop_gpu._first.file.columns", "hadoop_gpu._task.bytes"
ENCODINGS, INPUT_ORDER = "hadoop_gpu._encodings", "hadoop_gpu._input.order"
FILES_ARE_WHOLE = "hadoop_gpu._whole.files"
ENCODED_DELIMITER, PROBED_HOSTS = "hadoop_gpu._record.delimiter", "hadoop_gpu._probe.hosts"
# As the value of `encoding`: a file is taken as it is, whatever its first bytes look like.
OWN_BYTES = "bytes"
MAX_BATCH_BYTES = 1 << 30


class Settings(NamedTuple):
    device: str = "auto"
    route: str = "auto"
    on_bad_record: str = "fail"
    checked: bool = True
    threads: int = 0
    batch_bytes: int = 0
    batch_timeout: int = 3600
    resident_bytes: int = -1
    columns: str = ""
    id_column: str = ""
    delimiter: str = ""
    decimal: str = ""
    header: str = "auto"
    title_rows: int | None = None
    quotes: str = "auto"
    escape: str = "auto"
    encoding: str = ""
    schema: str = ""
    date_order: str = ""
    partitions: str = ""
    format: str = ""
    compress: str = ""
    partition_by: str = ""
    keep_totals: bool = False
    keep_empty_rows: bool = False
    round_integers: bool = False
    memory_bytes: int = 0
    gpu_bytes: int = 0
    broadcast_bytes: int | None = None
    gpus: int = 0
    shuffle: str = ""
    values_seed: int | None = None
    split_bytes: int = 0
    python: str = ""
    environment: str = ""
    staging: str = ""
    # Set by the runners: the columns chosen from the first file, for every other file to follow.
    first_file_columns: str = ""
    # The encodings that the submitter found, each as `DIGEST=CODEC` for the sample that showed it.
    encodings: str = ""
    record_delimiter: bytes = b""


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d+)\s*(?:([kmgtp])i?)?b?", text.strip().lower())
    if not match:
        raise ValueError("a number of bytes, such as 4096, 64k, 128m or 2g")
    return int(match[1]) << 10 * " kmgtp".index(match[2] or " ")


def _batch_bytes(text: str) -> int:
    if byte_count(text) > MAX_BATCH_BYTES:
        raise ValueError("at most 1g")
    return byte_count(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("a whole number")
    return int(text)


def _count_up_to(most: int) -> Callable[[str], int]:
    def check(text: str) -> int:
        if _count(text) > most:
            raise ValueError(f"at most {most:,}")
        return int(text)

    return check


def _one_of(*choices: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if text not in choices:
            raise ValueError("one of " + ", ".join(map(repr, choices)))
        return text

    return check


def _switch(text: str) -> bool:
    return _one_of("true", "false")(text) == "true"


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "ctrl-a": "\x01"}.get(text, text)
    if len(text) != 1 or not text.isascii() or text.isalnum() or text in '"+-.\r\n':
        raise ValueError("one ASCII sign, or tab, space, comma or ctrl-a")
    return text


def _encoding(text: str) -> str:
    if text == OWN_BYTES:
        return text
    try:
        "a".encode(text)  # This also refuses the codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        raise ValueError(f"an encoding, such as utf-8, utf-16 or cp1252, or {OWN_BYTES!r}") from None
    return codecs.lookup(text).name.removesuffix("-sig")


_READERS: dict[str, Callable[[str], Any]] = {
    "device": _one_of("auto", "gpu", "cpu", "hybrid", "python"),
    "route": _one_of("auto", "direct", "blocks", "lines"),
    "on.bad.record": _one_of("fail", "skip"),
    "checked": _switch,
    "threads": _count_up_to(4096),
    "batch.bytes": _batch_bytes,
    "batch.timeout": _count,
    "resident.bytes": byte_count,
    "columns": str,
    "id.column": str,
    "delimiter": _delimiter,
    "decimal": _one_of(".", ","),
    "header": _one_of("auto", "true", "false"),
    "title.rows": _count,
    "quotes": _one_of("auto", "multi-line", "single-line", "text"),
    "escape": _one_of("auto", "quote", "backslash"),
    "schema": str,
    "date.order": _one_of("dmy", "mdy", "ymd"),
    "partitions": str,
    "format": _one_of(*FORMATS),
    "compress": _one_of("gzip", "zstd", "snappy"),
    "partition.by": str,
    "encoding": _encoding,
    "keep.totals": _switch,
    "keep.empty.rows": _switch,
    "round.integers": _switch,
    "memory.bytes": byte_count,
    "gpu.bytes": byte_count,
    "broadcast.bytes": byte_count,
    "gpus": _count_up_to(64),
    "shuffle": _one_of("text", "blocks"),
    "values.seed": _count,
    "split.bytes": byte_count,
    "python": str,
    "environment": str,
    "staging": str,
    "_first.file.columns": str,
    "_encodings": str,
}
NAMES = tuple(PREFIX + name for name in _READERS)
# The others are read by the InputFormat, by storage and by the pydoop bridge.
_KNOWN = (
    *NAMES,
    ENCODED_DELIMITER,
    PROBED_HOSTS,
    "hadoop_gpu.block.bytes",
    TASK_BYTES,
    INPUT_ORDER,
    FILES_ARE_WHOLE,
    "hadoop_gpu.hdfs.client",
    "hadoop_gpu.job",
)
# Those that say how files are read.
_OF_INPUT = "columns id.column delimiter decimal header title.rows quotes escape schema date.order partitions encoding"
_OF_INPUT += " keep.totals keep.empty.rows round.integers"
OF_INPUT = (RECORD_DELIMITER, *(PREFIX + name for name in _OF_INPUT.split()))
PUBLIC_NAMES = tuple(name for name in _KNOWN if not name.startswith(f"{PREFIX}_"))


def read_settings(configuration: Mapping[str, str]) -> Settings:
    values = {}
    for name, read in _READERS.items():
        if text := configuration.get(PREFIX + name):
            try:
                values[name.lstrip("_").replace(".", "_")] = read(text)
            except ValueError as error:
                raise Error(f"{PREFIX}{name} is {text!r}, but must be {error}") from None
    delimiter = configuration.get(RECORD_DELIMITER, "").encode(errors="surrogateescape")
    return Settings(**values, record_delimiter=delimiter)


def refuse_unknown(given: Iterable[str]) -> None:
    for name in given:
        if name.startswith(PREFIX) and name not in _KNOWN and not name.startswith(PARAMETER_PREFIX):
            import difflib

            (nearest,) = difflib.get_close_matches(name, PUBLIC_NAMES, 1, 0)
            raise Error(f"there is no setting {name}; the nearest is {nearest}")
