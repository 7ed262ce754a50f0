"""Reads the numbers of a Parquet, ORC or Avro file for `Rows`. It is imported only once such a file is met."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.tables import binary, columns, sum_rows, summaries, vectors
from hadoop_gpu.formats.tables.arrow_files import ArrowFile
from hadoop_gpu.formats.tables.binary import StoredRows, Texts
from hadoop_gpu.formats.tables.cells import split_cells
from hadoop_gpu.settings import Settings

_SAMPLE_ROWS = 100
# In a long file, a column that takes more for each row holds prose, which is slow to decode and names no total.
_LABEL_BYTES, _FEW_ROWS = 100, 20_000
# Decoding takes several times a batch's size on the host.
_MAX_BATCH_BYTES = 32 << 20
_TEXT_TYPES = ("string", "large_string", "string_view")


class _Field(NamedTuple):
    name: str
    type: Any
    first_cell: int
    # A list of numbers has a cell for each.
    length: int | None


class ArrowTable:
    holds_bytes = True

    def __init__(self, file: ArrowFile, settings: Settings) -> None:
        self._file, self._name, self.rows = file, file.name, sum(file.counts)
        with file.reporting():
            self._labels = [] if settings.keep_totals else self._label_columns()
            self._owners: list[_Field] = []
            self.choice = self._choose(settings) if self.rows else columns.Choice(0, None)

    def parts(self, start: int, length: int, size: int) -> Iterator[StoredRows]:
        if not self.rows:
            return
        choice = self.choice
        places: dict[str, list[int]] = {}
        for place, column in enumerate(choice.columns):
            places.setdefault(self._owners[column].name, []).append(place)
        fields = [self._owners[choice.columns[own[0]]] for own in places.values()]
        wanted = [*places, *([] if choice.id_column is None else [self._owners[choice.id_column].name])]
        wanted += [name for name in self._labels if name not in wanted]
        row_bytes = 8 * sum(field.length or 1 for field in fields) + _LABEL_BYTES * len(self._labels)
        # Python runs for each column of each batch, so many columns need long batches.
        step = max(min(max(size // row_bytes, len(fields)), _MAX_BATCH_BYTES // row_bytes), 1)
        with self._file.reporting():
            for group in self._file.owned(start, length):
                row = sum(self._file.counts[:group])
                for batch in self._file.batches(step, [group], wanted):
                    yield self._pack(batch, row, fields, places)
                    row += len(batch)

    def _choose(self, settings: Settings) -> columns.Choice:
        plain = (each.with_type(vectors.plain_type(each.type)) for each in self._file.schema)
        schema, names, numeric = pa.schema(plain), list[str](), list[int]()
        for each in schema:
            is_list = self._is_list(each.type) and self._is_number(each.type.value_type)
            field = _Field(each.name, each.type, len(names), self._length(each) if is_list else None)
            columns.check_width(self._name, len(names) + (field.length or 1))
            own = [f"{each.name}[{index}]" for index in range(field.length or 0)] or [each.name]
            if field.length or self._is_number(each.type):
                numeric += range(len(names), len(names) + len(own))
            names += own
            self._owners += [field] * len(own)
        if not settings.columns and not settings.first_file_columns:
            for each in filter(self._is_vector, schema):
                raise columns.unread_vectors(self._name, each.name, f"vectors of the type {each.type}")
        choice = columns.choose(self._name, settings, tuple(names), len(names), numeric)
        for name in {self._owners[c].name for c in (*choice.columns, choice.id_column) if c is not None}:
            if schema.get_field_index(name) < 0:
                raise Error(f"{self._name} has several columns named {name!r}")
        listed = list(map(columns.folded, split_cells(settings.columns, ",")))
        for field, taken in Counter(self._owners[column] for column in choice.columns).items():
            if not (field.length or self._is_number(field.type) or pa.types.is_boolean(field.type)):
                raise Error(f"{self._name}: column {field.name} holds {field.type}, not numbers")
            if taken < (field.length or 1) and (not settings.columns or columns.folded(field.name) in listed):
                raise Error(
                    f"{self._name}: the lists in column {field.name} hold {field.length} numbers, "
                    f"but those of the first file hold {taken}"
                )
        if choice.id_column is not None and pa.types.is_nested(self._owners[choice.id_column].type):
            field = self._owners[choice.id_column]
            raise Error(f"{self._name}: column {field.name} holds {field.type}, which cannot be an id")
        return choice

    def _is_number(self, kind: Any) -> bool:
        types = pa.types
        return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)

    def _is_list(self, kind: Any) -> bool:
        types = pa.types
        return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)

    def _is_vector(self, field: Any) -> bool:
        """Whether it holds vectors in a form that cannot be read, such as a tensor or a view of lists."""
        kind = getattr(field.type, "storage_type", field.type)
        if pa.types.is_struct(kind):
            return {"type", "indices", "values"} <= {member.name for member in kind}
        has_items = hasattr(kind, "value_type") and not pa.types.is_dictionary(kind)
        return has_items and self._is_number(kind.value_type) and not self._is_list(field.type)

    def _label_columns(self) -> list[str]:
        """The first column of text, and any that pandas wrote from its index."""
        schema, types = self._file.schema, pa.types
        kinds = [each.type.value_type if types.is_dictionary(each.type) else each.type for each in schema]
        texts = [name for name, kind in zip(schema.names, kinds, strict=True) if str(kind) in _TEXT_TYPES]
        labels = dict.fromkeys(texts[:1] + texts[-1:] * (b"pandas" in (schema.metadata or {})))
        is_short = self.rows <= _FEW_ROWS
        return [
            name for name in labels if is_short or self._file.column_bytes(name) <= _LABEL_BYTES * self.rows
        ]

    def _whole(self, names: list[str]) -> Any:
        return pa.Table.from_batches(self._file.batches(_FEW_ROWS, None, names)).select(names)

    def _totals_in(self, batch: Any, first_row: int) -> list[int]:
        found = [row - first_row for row in self._inner_sums if 0 <= row - first_row < len(batch)]
        for name in self._labels:
            import pyarrow.compute

            labels = batch.column(batch.schema.names.index(name)).cast("large_string")
            wanted = summaries.TOTAL | summaries.GROUP_TOTAL
            likely = pyarrow.compute.match_substring_regex(labels, summaries.total_pattern())
            for row in pyarrow.compute.indices_nonzero(likely).to_pylist():
                found += [row] * summaries.holds_label(labels[row].as_py(), wanted)
            if first_row + len(batch) == self.rows:
                found += [len(batch) - 1] * summaries.holds_label(labels[-1].as_py() or "", summaries.AVERAGE)
        return found

    @functools.cached_property
    def _inner_sums(self) -> list[int]:
        """In a short file, such as the result of a `ROLLUP`, the rows that sum up others."""
        fields = [self._owners[column] for column in self.choice.columns[: summaries.FEW_COLUMNS]]
        names = [field.name for field in fields if not field.length]
        if not (self._labels and names) or self.rows > _FEW_ROWS:
            return []
        import pyarrow.compute

        labels = self._whole(self._labels[:1]).column(0).cast("large_string").fill_null("")
        is_hinted = pyarrow.compute.match_substring_regex(labels, f"(?i)^$|\\b({sum_rows.WORDS})\\b")
        hints = pyarrow.compute.sum(is_hinted).as_py()
        if not hints or (hints > 3 and self.rows > _FEW_ROWS // 10):  # Python would take too long.
            return []
        table = self._whole(names)
        cells = [list(map(str, table[name].to_pylist())) for name in names]
        rows = list(map(list, zip(*cells, labels.to_pylist(), strict=True)))
        return sum_rows.sums_among(rows, range(len(names)), [len(names)], True)

    def _length(self, field: Any) -> int | None:
        """The usual length of a column's first lists."""
        if pa.types.is_fixed_size_list(field.type):
            return field.type.list_size
        # A few rows tell whether they are past the limit, before many are decoded.
        for rows in (2, _SAMPLE_ROWS):
            lengths = Counter[int]()
            for batch in self._file.batches(rows, None, [field.name]):
                lengths.update(filter(None, vectors.lengths(batch.column(field.name)).to_pylist()))
                if lengths or rows < _SAMPLE_ROWS:
                    break
            columns.check_width(self._name, min(lengths, default=0))
        return lengths.most_common(1)[0][0] if lengths else None

    def _pack(
        self, batch: Any, first_row: int, fields: list[_Field], places: dict[str, list[int]]
    ) -> StoredRows:
        choice = self.choice
        plain = {each.name: vectors.as_lists(batch.column(each.name), each.length or 0) for each in fields}
        stored = [(field, self._numbers(plain[field.name], field.length)) for field in fields]
        stored.sort(key=lambda pair: -pair[1].itemsize)  # Which aligns them all.
        layout, size = np.empty((len(choice.columns), 3), np.int64), 0
        for field, values in stored:
            stride, kind = values[:1].nbytes, binary.type_code(values.dtype)
            for place in places[field.name]:
                layout[place] = (
                    size + (choice.columns[place] - field.first_cell) * values.itemsize,
                    stride,
                    kind,
                )
            size += values.nbytes
        arrays, marks = [values for _, values in stored], np.zeros(len(batch), np.int32)
        for field, values in stored:
            for row, place in self._rounded(plain[field.name], field, values, places[field.name]):
                marks[row] = binary.LONG_INTEGER_MARK + place
        marks[self._totals_in(batch, first_row)] = binary.TOTAL_MARK
        if marks.any():
            layout = np.concatenate([layout, binary.layout_of(np.array([size]), marks.itemsize, marks.dtype)])
            arrays, size = [*arrays, marks], size + marks.nbytes
        read = binary.joined([each.nbytes for each in arrays], [binary.reader_of(v, v.dtype) for v in arrays])
        ids = None
        if choice.id_column is not None:
            ids = functools.partial(self._ids, batch.column(self._owners[choice.id_column].name))
        return StoredRows(choice, first_row, len(batch), layout, size, read, ids)

    def _rounded(
        self, column: Any, field: _Field, values: np.ndarray, places: list[int]
    ) -> Iterator[tuple[int, int]]:
        """The row and place of each whole number that `_numbers` rounded. The device checks those left as integers."""
        kind = field.type.value_type if field.length else field.type
        if values.dtype.kind != "f" or pa.types.is_floating(kind):
            return
        own = [self.choice.columns[place] - field.first_cell for place in places]
        is_long = (abs(values) >= binary.LONG).reshape(len(column), -1)
        rows = np.flatnonzero(is_long.any(axis=1))
        for row, exact in zip(rows.tolist(), column.take(rows).to_pylist() if len(rows) else [], strict=True):
            at = binary.first_rounded([exact[item] for item in own] if field.length else [exact])
            if at is not None:
                yield row, places[at]

    def _numbers(self, column: Any, length: int | None) -> np.ndarray:
        """A null becomes NaN, and so does a list of another length."""
        if length:
            import pyarrow.compute

            fits = pyarrow.compute.list_value_length(column).to_numpy(zero_copy_only=False) == length
            if fits.all():
                return self._numbers(column.flatten(), None).reshape(-1, length)
            values = np.full((len(column), length), np.nan)
            values[fits] = self._numbers(column.filter(fits).flatten(), None).reshape(-1, length)
            return values
        if pa.types.is_decimal(column.type):
            column = column.cast("string").cast("float64")  # A direct cast misses the nearest float.
        elif pa.types.is_boolean(column.type):
            column = column.cast("uint8")
        return column.to_numpy(zero_copy_only=False)

    def _ids(self, column: Any) -> Texts:
        with self._file.reporting():
            if pa.types.is_dictionary(column.type):
                column = column.dictionary_decode()
            column = getattr(column, "storage", column)
            if "binary" not in str(column.type):
                column = column.cast("large_string")
            column = column.cast("large_binary").fill_null(b"")
        _, offsets, text = column.buffers()
        bounds = np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1]
        return Texts(np.frombuffer(text or b"", np.uint8), bounds[:-1], bounds[1:])
