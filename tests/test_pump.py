"""The native loop that brings a local file to the GPU."""

import ctypes

import numpy as np
import pytest
from support import GPU

from hadoop_gpu import storage
from hadoop_gpu.devices import pump
from hadoop_gpu.devices.base import ReaderFrom
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import OpenFile

DATA = np.random.default_rng(3).bytes(10_000)
WAIT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64)
COPY = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 4)


def pumped(descriptor, offset, size, failing_copy=None):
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
    done = pump.load()(WAIT(wait), COPY(copy), descriptor, offset, size, *places, 77)
    wait(77)
    assert not target[done:].any()
    return target[:done].tobytes()


@pytest.mark.parametrize(
    ("offset", "size"), [(0, 10_000), (3, 1), (7, 512), (1, 1025), (9000, 5000), (10_000, 9)]
)
def test_it_copies_what_the_file_has(write, offset, size):
    with open(write(DATA, "data"), "rb") as file:
        assert pumped(file.fileno(), offset, size) == DATA[offset : offset + size]


def test_it_stops_at_a_failure(write):
    with open(write(DATA, "data"), "rb") as file:
        assert pumped(file.fileno(), 0, 10_000, failing_copy=3) == DATA[:1536]
    assert pumped(-1, 0, 10) == b""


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
    with pytest.raises(Error, match="it ends before byte"):
        gpu.fill(text, read, 8)
