"""Compressed files are inflated side by side, and a job cannot tell."""

import contextlib
import gzip
import threading
import time

import numpy as np
import pytest
from hadoop_gpu.jobs.grep import grep
from packed_files import READABLE
from support import as_csv, dataset
from test_scheduling import gpu  # noqa: F401

import hadoop_gpu as hg
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.formats.pieces import InputReader, Source, in_memory
from hadoop_gpu.wsp.decoding import Decoder

NAMES = ["a.gz", "a.zst", "plain", "a.bz2", "hadoop.snappy", "utf-16-le", "a.xz", "hadoop.lz4"]
SMALL_PIECES = {"threads": 4, "batch_bytes": 3000}


@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum")
def total(line, out):
    out.emit(0, hg.to_int(line))


@pytest.fixture(params=["cpu", "gpu"])
def where(request, gpu):  # noqa: F811
    return request.param


@pytest.fixture
def first_is_last(monkeypatch):
    """Holds the file named "0" back, after its head, until the others have had time to end."""
    rest = InputReader.rest

    def late(reader, source, *others):
        time.sleep(0.15 * source.name.endswith("/0"))
        yield from rest(reader, source, *others)

    monkeypatch.setattr(InputReader, "rest", late)


def numbers(first, count=3000):
    return b"".join(b"%d\n" % number for number in range(first, first + count))


def test_the_input_keeps_its_order(where, write, first_is_last):
    files = [write(READABLE[name](numbers(3000 * n)), f"{name}/{n}") for n, name in enumerate(NAMES)]
    with dataset(files, where, **SMALL_PIECES) as data:
        assert data.run(grep, pattern="").keys.tolist() == numbers(0, 3000 * len(files)).splitlines()


def test_the_earliest_fault_is_reported(where, write, first_is_last):
    good, bad = gzip.compress(numbers(0)), gzip.compress(numbers(0) + b"oops\n")
    at = f"at byte {len(numbers(0))}"
    cases = {
        f"/0 {at}": [bad, gzip.compress(b"oops\n"), good[:-9]],
        "/0: its gzip data is cut off": [good[:-9], gzip.compress(b"oops\n"), b"oops\n"],
        f"/1 {at}": [good, bad, b"oops\n", b"PK\3\4\0"],
    }
    for message, contents in cases.items():
        files = [write(content, str(n)) for n, content in enumerate(contents)]
        with dataset(files, where, **SMALL_PIECES) as data, pytest.raises(hg.Error, match=message):
            data.run(total)


def test_k_means_labels_rows_in_their_order(where, write, first_is_last):
    points = np.random.default_rng(0).normal(size=(1200, 2)).round(3)
    files = [
        write(gzip.compress(as_csv(part).encode()), str(n)) for n, part in enumerate(np.split(points, 3))
    ]
    settings = {"hadoop_gpu.threads": 4, "hadoop_gpu.batch.bytes": 3000}
    model = hg.KMeans(3, init=points[:3], max_iter=2, device=where, settings=settings).fit(files)
    nearest = ((points[:, None] - model.cluster_centers_) ** 2).sum(axis=2).argmin(axis=1)
    assert model.predict(files).tolist() == nearest.tolist()


def test_later_tables_follow_the_first_ones_columns(write, first_is_last):
    @hg.mapper(input=hg.Rows(), key=int, value=float, combine="sum")
    def first_column(row, out):
        out.emit(0, row[0])

    texts = [b"a,b\n" + b"1,1000\n" * 900, *[b"b,a\n" + b"1000,1\n" * 900] * 4]
    with dataset(
        [write(gzip.compress(text), str(n)) for n, text in enumerate(texts)], "cpu", **SMALL_PIECES
    ) as data:
        assert data.run(first_column).values.tolist() == [4500]


def test_a_limit_keeps_the_earliest_of_rows_that_tie(where, write, first_is_last):
    files = [write(gzip.compress(b"rank,file\n" + b"1,%d\n" % n * 2000), str(n)) for n in range(3)]
    with dataset(files, where, **SMALL_PIECES) as data:
        assert data.sort("rank", limit=2).to_arrow()["file"].to_pylist() == [0, 0]


class Files:
    """Endless pending pieces, which count what they have made."""

    def __init__(self):
        self.begun, self.made = set(), 0

    def pieces(self, weight):
        def own(number):
            self.begun.add(number)
            while True:
                self.made += 1
                yield in_memory(Source(str(number)), None, b"x" * 10)

        for number in range(99):
            yield in_memory(Source(""), None, b"")._replace(size=weight, pending=own(number))


@pytest.mark.parametrize(
    ("threads", "weight", "at_once"), [(4, 20, 4), (4, 400, 2), (4, 5000, 1), (1, 20, 1)]
)
def test_only_so_many_files_are_under_way_as_threads_and_memory_allow(threads, weight, at_once):
    files, before = Files(), threading.active_count()
    with contextlib.closing(Decoder(files.pieces(weight), threads, 1000)) as decoder:
        assert decoder.take(1 << 30)
        deadline = time.monotonic() + 20
        while files.made <= 2 * at_once and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.05)
        assert files.begun == set(range(at_once)) and files.made == 2 * at_once + 1
    while threading.active_count() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threading.active_count() <= before


def test_files_take_turns_when_the_workers_are_slower():
    files, taken = Files(), []
    with contextlib.closing(Decoder(files.pieces(20), 4, 1000)) as decoder:
        for turn in range(12):
            taken.append(decoder.take(1 << 30)[1].source.name)
            deadline = time.monotonic() + 20
            while files.made < 9 + turn and time.monotonic() < deadline:
                time.sleep(0.002)
            time.sleep(0.01)
    assert sorted(taken) == sorted("0123" * 3)


def test_lines_are_mapped_where_they_were_inflated(write, monkeypatch):
    path, fills = write(READABLE["a.zst"](numbers(0, 400_000)), "a.zst"), []
    fill = CpuDevice.fill
    monkeypatch.setattr(CpuDevice, "fill", lambda *given: fills.append(len(given[1])) or fill(*given))
    assert dataset(path, "cpu", batch_bytes=1 << 18).run(total).values.tolist() == [sum(range(400_000))]
    assert sum(fills) < len(numbers(0, 400_000)) // 4


def test_a_bad_row_is_shown_as_the_file_has_it(write):
    """Kernels take the quotes off a table's cells, so they must work on a copy."""
    rows = b'"1","2"\n' * 50_000
    path = write(READABLE["a.zst"](rows + b'"1,5""x","2"\n' + rows), "a.zst")

    @hg.mapper(input=hg.Table("a string, b bigint"), combine={"n": "sum"})
    def as_numbers(row, out):
        out.emit(n=int(row.a))

    with pytest.raises(hg.Error, match='"1,5""x","2"'):
        dataset(path, "cpu", batch_bytes=100_001).map(as_numbers).to_arrow()
