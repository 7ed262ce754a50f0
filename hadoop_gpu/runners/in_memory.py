"""Runs jobs on an array in this process, which stands in for one binary file."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import InputReader, Piece
from hadoop_gpu.formats.tables import arrays
from hadoop_gpu.runners.base import WHOLE_FILES
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.local import LocalRunner
from hadoop_gpu.settings import read_settings
from hadoop_gpu.storage.base import Stamp

_NAME = "the array"


class ArrayRunner(LocalRunner):
    def __init__(
        self, values: np.ndarray, names: Sequence[str] | None, given: Mapping[str, str], console: Console
    ) -> None:
        self._values, self._names = values, None if names is None else tuple(names)
        super().__init__([], given, console)

    def list_files(self, inputs: Sequence[str]) -> list[storage.FileStatus]:
        values = self._values
        self._table = arrays.in_memory(_NAME, values, self._names, read_settings(self.configuration))
        return [storage.FileStatus(_NAME, values.nbytes, WHOLE_FILES, False)]

    def stamps(self, files: Sequence[storage.FileStatus]) -> Sequence[Stamp]:
        return [(file.size,) for file in files]

    def follow_input(self) -> bool:
        """Only reading an array would tell whether it has changed."""
        self._stamps = None
        return super().follow_input()

    def binary_table(self, url: str) -> arrays.ArrayTable:
        return self._table

    def types_in(self, url: str) -> None:
        raise Error("an array's columns have no names, so the job's input must be hg.Rows()")

    def pieces(self, reader: InputReader, split: storage.Split) -> Iterator[Piece]:
        if not reader.rows:
            raise Error("an array has rows and no lines, so the job's input must be hg.Rows()")
        return reader.parts(_NAME, self._table, split)
