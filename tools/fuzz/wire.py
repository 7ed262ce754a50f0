"""Targets for what comes from Hadoop. Each takes any bytes, and raises if a parser is wrong about them."""

import contextlib
import io
import struct
from typing import Any

import numpy as np

from hadoop_gpu.columns import block
from hadoop_gpu.errors import Error
from hadoop_gpu.operators import summaries
from hadoop_gpu.pipes import codec
from hadoop_gpu.streaming.host import read_frames


def blocks(data: bytes) -> None:
    try:
        run = block.decode(data)
    except Error:
        return
    assert sum(column.data.nbytes for column in run.columns.values()) <= len(data)
    again = block.decode(block.encode(run))
    for name, column in run.columns.items():
        np.testing.assert_equal(again[name].to_numpy().tolist(), column.to_numpy().tolist())


def as_value(state: bytes) -> bytes:
    return struct.pack("<8xII", 0, 1) + state


def states(data: bytes) -> None:
    """The bytes serve both as a labelled value and as what one holds."""
    for value in (data, as_value(data)):
        try:
            state = summaries.from_values([value])
        except Error:
            continue
        assert sum(array.nbytes for arrays in state.values() for array in arrays) <= len(data)
        np.testing.assert_equal(summaries.from_values(summaries.to_values(state)), state)


def frames(data: bytes) -> None:
    """They are only parsed: no url in them is opened."""

    def read(buffer_size: int) -> list[Any]:
        found: list[Any] = []
        try:
            for key, value in read_frames(io.BufferedReader(io.BytesIO(data), buffer_size)):
                assert len(value) == key.value_bytes and value in data
                found.append((key, value))
        except Error:
            found.append("refused")
        return found

    assert read(7) == read(1 << 16)


def pipes(data: bytes) -> None:
    """The first byte is the size of the pieces that arrive, on which the events must not depend."""
    size, data = sum(data[:1]) + 1, data[1:]
    assert _events(data, size) == _events(data, len(data) + 1)


def _events(data: bytes, size: int) -> list[Any] | None:
    decoder = codec.Decoder()
    found: list[Any] = []
    try:
        for at in range(0, len(data), size):
            decoder.feed(data[at : at + size])
            for event in decoder.events():
                is_batch = isinstance(event, codec.MapItems | codec.ReducePairs)
                found += zip(*event, strict=True) if is_batch else [repr(event)]
                if isinstance(event, codec.RunMap):
                    with contextlib.suppress(Error):
                        found.append(codec.decode_file_split(event.split))
        decoder.end()
    except Error:
        return None
    return found
