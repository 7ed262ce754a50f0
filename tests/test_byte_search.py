"""A CPU searches 64 bytes at a time, which must neither find a byte past the text nor touch the next page."""

import ctypes
import mmap
import random

import numpy as np
from support import dataset, open_device

import hadoop_gpu as hg
from hadoop_gpu.kernels.language import Int64s
from hadoop_gpu.kernels.text import find_byte


def search_all(base: int, bounds: Int64s, count: int, found: Int64s) -> None:
    for case in range(count):
        found[case] = find_byte(base, bounds[2 * case], bounds[2 * case + 1], 44)


def test_text_may_end_where_memory_does():
    size, device = mmap.PAGESIZE, open_device("cpu")
    pages = mmap.mmap(-1, 2 * size)
    pages[size - 230] = pages[size - 70] = pages[size - 69] = pages[size - 3] = 44
    base = np.frombuffer(pages, np.uint8).ctypes.data
    assert ctypes.CDLL(None).mprotect(ctypes.c_size_t(base + size), ctypes.c_size_t(size), 0) == 0
    bounds = [(start, end) for start in range(size - 300, size + 1) for end in range(start, size + 1)]
    found = device.empty(len(bounds), np.int64)
    device.launch(search_all, 1, base, device.from_host(np.array(bounds)), len(bounds), found)
    text = pages[:size]
    assert found.to_host().tolist() == [
        start + len(text[start:end].partition(b",")[0]) for start, end in bounds
    ]


@hg.mapper(input=hg.Lines(), key=bytes, value=None, order="input")
def chosen_field(line, out):
    out.emit(hg.field(line, hg.to_int(hg.field(line, 0, b",")), b","))


def test_a_field_is_found_in_lines_of_any_length(device, write):
    draw = random.Random(3)
    rows = [
        [
            b"%d" % draw.randrange(12),
            *(b"x" * draw.choice([0, 1, 7, 62, 63, 64, 130]) for _ in range(draw.randrange(20))),
        ]
        for _ in range(3000)
    ]
    with dataset(write(b"\n".join(map(b",".join, rows))), device, on_bad_record="skip") as data:
        result = data.run(chosen_field)
    expected = [row[int(row[0])] for row in rows if int(row[0]) < len(row)]
    assert (result.keys.tolist(), result.skipped) == (expected, len(rows) - len(expected))
