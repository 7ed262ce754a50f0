"""Avro container files, which fastavro decodes. A group is the blocks that start in a stretch of bytes."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

import fastavro
import pyarrow as pa

from hadoop_gpu.formats import signatures
from hadoop_gpu.formats.tables.arrow_files import ArrowFile

_GROUP_BYTES, _SEARCH_BYTES, _MARK_BYTES, _MOST_ROWS = 4 << 20, 256 << 10, 16, 1 << 16
_PLAIN = {
    **dict.fromkeys(("int", "long"), pa.int64()),
    **dict.fromkeys(("float", "double"), pa.float64()),
    **dict.fromkeys(("string", "enum"), pa.large_string()),
    **dict.fromkeys(("bytes", "fixed"), pa.large_binary()),
    "boolean": pa.bool_(),
    "null": pa.null(),
    "date": pa.date32(),
    **{f"timestamp-{unit}": pa.timestamp("us", "UTC") for unit in ("millis", "micros")},
    **{f"local-timestamp-{unit}": pa.timestamp("us") for unit in ("millis", "micros")},
}
# Stands for any type that has no place in a table.
_OTHER = pa.map_(pa.string(), pa.null())


class AvroFile(ArrowFile):
    form = signatures.AVRO

    def _open(self) -> None:
        schema = fastavro.reader(source := self.buffered_source()).writer_schema
        self._header = self._fetch(0, source.tell())
        if not isinstance(record := _arrow_type(schema, {}), pa.StructType):
            raise OSError("its items are not records")
        self.schema, self.positions = pa.schema(record), list(range(0, self.size, _GROUP_BYTES))

    def _batches(self, rows: int, group: int, names: list[str]) -> Iterator[Any]:
        start, stop = (self._block_from(_GROUP_BYTES * each) for each in (group, group + 1))
        records: Any = fastavro.reader(io.BytesIO(self._header + self._fetch(start, stop)))
        while some := list(islice(records, min(rows, _MOST_ROWS))):
            kinds = {name: self.schema.field(name).type for name in names}
            columns = {
                name: pa.array([_plain(each[name], kind) for each in some], kind)
                for name, kind in kinds.items()
            }
            yield pa.record_batch(columns or {"": pa.nulls(len(some))})

    def _fetch(self, start: int, stop: int) -> bytes:
        self.read(start, memoryview(data := bytearray(min(stop, self.size) - start)))
        return bytes(data)

    def _block_from(self, position: int) -> int:
        """The header and each block end in the file's own mark."""
        for at in range(max(position, len(self._header) - _MARK_BYTES), self.size, _SEARCH_BYTES):
            if (
                found := self._fetch(at, at + _SEARCH_BYTES + _MARK_BYTES).find(self._header[-_MARK_BYTES:])
            ) >= 0:
                return at + found + _MARK_BYTES
        return self.size


def _arrow_type(schema: Any, named: dict[str, Any]) -> Any:
    if isinstance(schema, list):
        kinds = {_arrow_type(each, named) for each in schema} - {pa.null()}
        return _OTHER if len(kinds) > 1 else next(iter(kinds), pa.null())
    if isinstance(schema, str):
        return _PLAIN.get(schema) or named.get(schema, _OTHER)
    if (logical := schema.get("logicalType", "")) == "decimal":
        kind = (
            pa.decimal128(schema["precision"], schema.get("scale", 0))
            if schema["precision"] <= 38
            else _OTHER
        )
    elif schema["type"] == "record":
        kind = pa.struct([(field["name"], _arrow_type(field["type"], named)) for field in schema["fields"]])
    elif schema["type"] == "array":
        kind = pa.large_list(_arrow_type(schema["items"], named))
    else:
        kind = (
            _OTHER
            if logical.startswith("time-")
            else _PLAIN.get(logical) or _arrow_type(schema["type"], named)
        )
    named[schema.get("name", "")] = kind
    return kind


def _plain(value: Any, kind: Any) -> Any:
    """Leaves out what a table cannot hold, and spells a UUID."""
    if value is None or kind == _OTHER:
        return None
    if isinstance(value, dict):
        return {member.name: _plain(value[member.name], member.type) for member in kind}
    if isinstance(value, list):
        return [_plain(item, kind.value_type) for item in value]
    return str(value) if kind == _PLAIN["string"] else value
