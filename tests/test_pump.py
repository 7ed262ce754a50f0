"""The native loop that brings a local file, or memory, to the GPU."""

import ctypes

import numpy as np
import pytest
from support import GPU

from hadoop_gpu import storage
from hadoop_gpu.devices import pump
from hadoop_gpu.devices.base import ReaderFrom, further_on, memory_reader
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import OpenFile

DATA = np.random.default_rng(3).bytes(10_000)
WAIT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64)
COPY = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 4)


def pumped(read, offset, size, failing_copy=None):
    """Each copy happens as late as a GPU's may, so that a buffer reused too soon shows."""
    buffer, target, waiting, copies = np.zeros(1024, np.uint8), np.zeros(size + 1, np.uint8), [], []

    def wait(stream):
        while waiting:
            ctypes.memmove(*waiting.pop())
        return int(stream != 77)

    def copy(*words):
        if len(copies) == failing_copy:
            return 700
        copies.append(words), waiting.append(words[:3])
        return 0

    places = buffer.ctypes.data, 512, target.ctypes.data
    done = pump.load()(WAIT(wait), COPY(copy), *pump.source_of(read, offset, size), *places, 77)
    assert not target[done:].any()
    return target[:done].tobytes()


def reader(file, spans=b""):
    return ReaderFrom(print, 0, file.fileno(), spans)


@pytest.mark.parametrize(
    ("offset", "size"), [(0, 10_000), (3, 1), (7, 512), (1, 1025), (9000, 5000), (10_000, 9)]
)
def test_it_copies_what_the_file_has(write, offset, size):
    """Where the file ends early, the last buffer is left for the reader that can say so."""
    whole = size if offset + size <= len(DATA) else (len(DATA) - offset) // 512 * 512
    with open(write(DATA, "data"), "rb") as file:
        assert pumped(reader(file), offset, size) == DATA[offset : offset + whole]


@pytest.mark.parametrize(("offset", "size"), [(0, 3536), (6, 1), (7, 512), (519, 3017), (3535, 1)])
def test_it_joins_spans(write, offset, size):
    spans = np.array([[9000, 7], [100, 512], [40, 3000], [5000, 1], [0, 16]], np.int64)
    joined = b"".join(DATA[start : start + length] for start, length in spans)
    with open(write(DATA, "data"), "rb") as file:
        assert pumped(reader(file, spans.tobytes()), offset, size) == joined[offset : offset + size]


def test_it_stops_at_a_failure(write):
    with open(write(DATA, "data"), "rb") as file:
        assert pumped(reader(file), 0, 10_000, failing_copy=3) == DATA[:1536]
    with open(write(DATA, "data"), "ab") as file:
        assert pumped(reader(file), 0, 10) == b""


@pytest.mark.parametrize(("offset", "size"), [(0, 9995), (3, 1), (7, 512), (1, 1025)])
def test_it_copies_memory_but_never_past_its_end(offset, size):
    read = further_on(memory_reader(DATA), 5)
    assert pumped(read, offset, size) == DATA[5 + offset :][:size]
    assert pump.source_of(read, offset, 9996 - offset) is None


@pytest.mark.parametrize("has_pump", [True, False])
@pytest.mark.parametrize("device", [GPU])
def test_a_gpu_gets_the_files_bytes_or_the_reason_why_not(write, device, has_pump, monkeypatch):
    from hadoop_gpu.devices.cuda import CudaDevice

    assert pump.load()
    if not has_pump:
        monkeypatch.setattr(pump, "load", lambda: None)
    data, gpu = DATA * 2000, CudaDevice()
    read = OpenFile(storage.file_system(url := f"file:{write(data, 'data')}", {}).open(url)).reader_from(5)
    assert isinstance(read, ReaderFrom) and read.descriptor >= 0
    gpu.fill(text := gpu.empty(len(data) - 12, np.uint8), read, 7)
    assert text.to_host().tobytes() == data[12:]
    gpu.fill(text, memory_reader(data), 3)
    assert text.to_host().tobytes() == data[3:-9]
    with pytest.raises(Error, match="it ends before byte"):
        gpu.fill(text, read, 8)
