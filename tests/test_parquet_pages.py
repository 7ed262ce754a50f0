"""Parquet's pages, decoded by the kernels, give the rows and the errors that pyarrow gives."""

import datetime as dt
import random
from decimal import Decimal

import cramjam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import dataset
from typed_tables import copy_all, random_rows, run, save

import hadoop_gpu as hg
from hadoop_gpu.devices import cuda
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.errors import DeviceError
from hadoop_gpu.formats.parquet import decoding, layout, on_host, snappy
from hadoop_gpu.formats.typed import decoded, reading
from hadoop_gpu.formats.typed.description import DECLARED, INFERRED, PAGES, UNSEEN, ColumnSpec, TableSpec
from hadoop_gpu.storage import Split
from hadoop_gpu.wsp.cutting import cut_front
from tools.fuzz import parquet
from tools.fuzz.parquet import columns_of, open_bytes, outcome

DAY_MICROS = 86_400 * 10**6


@pytest.fixture
def target(table_device):
    return cuda.CudaDevice() if table_device == "gpu" else CpuDevice()


@pytest.fixture
def by_pyarrow(monkeypatch):
    """The columns that pyarrow has decoded where the kernels were allowed."""
    names, make = set(), decoded.Wanted._piece

    def noting(wanted, *rest):
        names.update(each.name for each in wanted.names if PAGES in wanted.table.formats)
        return make(wanted, *rest)

    monkeypatch.setattr(decoded.Wanted, "_piece", noting)
    return names


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr("hadoop_gpu.runners.table_survey.KERNELS_PAY_FROM", 0)


def written(columns, **options):
    pq.write_table(pa.table(columns), sink := pa.BufferOutputStream(), **options)
    return sink.getvalue().to_pybytes()


def agreed(data, device, columns=None, **sizes):
    """Returns what both routes give."""
    file = open_bytes(data)
    table = TableSpec(columns or columns_of(file))
    expected = outcome(file, table, CpuDevice())
    assert outcome(file, table._replace(formats=(PAGES,)), device, **sizes) == expected
    return expected


def random_table(draw, count):
    def integers(low, high, dtype=np.int64):
        pool = draw.integers(low, high, draw.choice([1, 2, 9, 300, count]), dtype, endpoint=True)
        pool[:2] = np.array([low, high], dtype)[: len(pool)]
        return np.repeat(draw.choice(pool, count), draw.choice([1, 1, 5, 70]))[:count]

    def decimals(precision):
        factor = 10 ** max(precision - 18, 0)
        most = 10**precision // factor - 1
        return [Decimal(f"{each * factor + each % factor}e-1") for each in integers(-most, most).tolist()]

    def texts():
        return [
            f"{each:x}é😀"[: each % 23] * (1 + 40 * (each % 97 == 0)) for each in integers(0, 2**62).tolist()
        ]

    first, last = -719_162 * DAY_MICROS, 2_932_897 * DAY_MICROS - 1
    kinds = "int8 int16 int32 int64 uint8 uint16 uint32".split()  # noqa: SIM905
    columns = {kind: (integers(np.iinfo(kind).min, np.iinfo(kind).max, kind), kind) for kind in kinds}
    columns |= {f"decimal{p}": (decimals(p), pa.decimal128(p, 1)) for p in (2, 9, 14, 18, 19, 27, 38)}
    columns |= {
        "uint64": (integers(0, 2**63 - 1, np.uint64), pa.uint64()),
        "float": (integers(0, 2**32 - 1, np.uint32).view(np.float32), pa.float32()),
        "double": (integers(-(2**63), 2**63 - 1).view(np.float64), pa.float64()),
        "flag": (integers(0, 1) == 1, pa.bool_()),
        "text": (texts(), pa.string()),
        "bytes": ([each.encode()[1:] for each in texts()], pa.binary()),
        "day": (integers(-719_162, 2_932_896, np.int32), pa.date32()),
        "millis": (integers(first // 1000, last // 1000), pa.timestamp("ms", "UTC")),
        "micros": (integers(first, last), pa.timestamp("us")),
        "nanos": (integers(-(2**53), 2**53) * 1000, pa.timestamp("ns")),
    }
    arrays, fields = [], []
    for name, (values, kind) in columns.items():
        share = draw.choice([0, 0, 0.001, 0.3, 0.99, 1])
        nulls = np.repeat(draw.random(count) < share, draw.choice([1, 30]))[:count]
        arrays.append(pa.array(values, kind, mask=nulls))
        fields.append(pa.field(name, kind, nullable=bool(share or draw.integers(2))))
    return pa.table(arrays, pa.schema(fields)).append_column(
        "category", pa.array(texts()).dictionary_encode()
    )


@pytest.mark.parametrize("seed", range(10))
def test_random_tables(seed, target, by_pyarrow):
    draw, choose = np.random.default_rng(seed), random.Random(seed).choice
    count = (1, 1025, 5000, 2048, 3333)[seed % 5]
    data = written(
        random_table(draw, count),
        compression=("snappy", "none", "snappy", "zstd", "snappy", "gzip", "brotli")[seed % 7],
        data_page_version=("1.0", "2.0")[seed % 2],
        use_dictionary=seed % 3 != 0,
        dictionary_pagesize_limit=choose([500, 1 << 20]),
        data_page_size=choose([200, 4000, 1 << 20]),
        write_batch_size=choose([77, 1024]),
        row_group_size=choose([700, 2500, count]),
        write_page_checksum=choose([False, True]),
        store_decimal_as_integer=choose([False, True]),
        use_deprecated_int96_timestamps=choose([False, False, True]),
    )
    found = agreed(data, target, size=choose([60_000, 1 << 24]), budget=choose([50_000, 1 << 26]))
    assert len(found["text"]) == count and not by_pyarrow


def test_what_duckdb_writes(target, by_pyarrow, tmp_path):
    duckdb = pytest.importorskip("duckdb")
    duckdb.execute(
        f"""COPY (SELECT i, (i % 7)::INT small, nullif(i % 5, 0) / 3 AS real,
        'k' || i % 90 word, md5(i::VARCHAR) AS long,
        (i / 8)::DECIMAL(12, 3) price, (-i)::DECIMAL(30, 2) wide, DATE '2020-01-01' + (i % 999)::INT AS day,
        make_timestamp(i * 1234567) AS time, i % 3 = 0 AS flag, NULL::INT AS nothing FROM range(9000) t(i))
        TO '{tmp_path}/t.parquet' (ROW_GROUP_SIZE 4096)"""
    )
    assert agreed((tmp_path / "t.parquet").read_bytes(), target)["i"] == [[each] for each in range(9000)]
    assert not by_pyarrow


def test_public_files(target, by_pyarrow, shared):
    in_kernels = set()
    for path in sorted((shared / "data/parquet").glob("*.parquet")):
        by_pyarrow.clear()
        # The cells of a list hold addresses.
        columns = tuple(
            each for each in columns_of(open_bytes(path.read_bytes())) if "array" not in each.type
        )
        found = agreed(path.read_bytes(), target, columns) if columns else None
        if "corrupt" in path.name:
            assert "checksum" in found[1]
        elif isinstance(found, dict) and not by_pyarrow:
            in_kernels.add(path.stem)
    assert in_kernels >= {
        "alltypes_dictionary",
        "alltypes_plain",
        "alltypes_plain.snappy",
        "datapage_v1-uncompressed-checksum",
        "datapage_v2_empty_datapage.snappy",
        "dict-page-offset-zero",
        "fixed_length_decimal",
        "int32_decimal",
        "int32_with_null_pages",
        "rle-dict-snappy-checksum",
    }


@pytest.mark.parametrize("size", [3000, 1 << 20])
def test_pyarrow_takes_only_the_columns_that_it_must(target, by_pyarrow, size):
    columns = {
        "plain": np.arange(3000),
        "delta": np.arange(3000) * 3,
        "struct": [{"a": at} if at % 3 else None for at in range(3000)],
        "lz4": np.arange(3000.0),
        "zstd": [f"z{at % 11}" for at in range(3000)],
    }
    codecs = {"plain": "snappy", "lz4": "lz4", "zstd": "zstd"}
    options = {"use_dictionary": ["zstd"], "column_encoding": {"delta": "DELTA_BINARY_PACKED"}}
    data = written(
        columns, compression=codecs, row_group_size=1100, data_page_size=1, write_batch_size=99, **options
    )
    assert agreed(data, target, size=size)["delta"][-1] == [8997]
    assert by_pyarrow == {"delta", "struct", "struct\x1fa", "lz4"}


@pytest.mark.parametrize(
    ("values", "type", "origin", "message"),
    [
        (pa.array([2**63], pa.uint64()), "bigint", INFERRED, "decimal(20,0)"),
        (pa.array([b"a", b"\xff"]), "string", DECLARED, "does not fit string"),
        (pa.array([b"a", b"\xed\xa0\x80"]).view(pa.string()), "string", INFERRED, "x binary"),
        (pa.array([b"a"]), "string", INFERRED, "in other files"),
        (pa.array([2_932_897], pa.date32()), "date", INFERRED, "years 1 to 9999"),
        (pa.array([-719_163], pa.date32()), "timestamp", INFERRED, "years 1 to 9999"),
        (pa.array([2**62], pa.timestamp("ms")), "timestamp", INFERRED, "does not fit"),
        (pa.array([2**62], pa.timestamp("us")), "timestamp", INFERRED, "years 1 to 9999"),
        (pa.array([1001], pa.timestamp("ns")), "timestamp", INFERRED, "cut it to microseconds"),
        (pa.array([1.5]), "bigint", INFERRED, "in other files"),
        (pa.array([1]), "bigint", UNSEEN, "in other files"),
        (pa.array([2**60 + 1]), "double", INFERRED, "does not fit double"),
        (pa.array([Decimal("123.4")]), "decimal(3,1)", DECLARED, "does not fit"),
    ],
    ids=range(13),
)
def test_values_that_do_not_fit(target, values, type, origin, message):
    assert message in agreed(written({"x": values}), target, (ColumnSpec("x", type, origin),))[1]


@pytest.mark.parametrize(
    ("values", "type", "origin", "cells"),
    [
        (pa.array([1999, -1999, -2000], pa.timestamp("ns")), "timestamp", DECLARED, [[1], [-1], [-2]]),
        (pa.array([dt.date(1969, 12, 31)]), "timestamp", INFERRED, [[-DAY_MICROS]]),
        (pa.array([Decimal("-1.5"), None]), "decimal(30,1)", INFERRED, [[-15, -1], None]),
        (pa.array(["é".encode()]), "string", DECLARED, ["é".encode()]),
        (
            pa.array([1e-45, -0.0, np.inf], pa.float32()),
            "double",
            INFERRED,
            [[874 << 52], [-(2**63)], [2047 << 52]],
        ),
    ],
    ids=range(5),
)
def test_the_kernels_convert_types(target, by_pyarrow, values, type, origin, cells):
    assert agreed(written({"x": values}), target, (ColumnSpec("x", type, origin),)) == {"x": cells}
    assert not by_pyarrow


def test_pyarrow_goes_on_from_a_window_that_was_declined(target, by_pyarrow):
    """Only the kernels mind a decimal with more digits than its type has."""
    digits = np.arange(6000) % 99
    digits[4321] = 120
    values = pa.array([Decimal(int(each)) for each in digits], pa.decimal128(3)).view(pa.decimal128(2))
    data = written(
        {"x": values}, use_dictionary=False, data_page_size=1, write_batch_size=500, row_group_size=2500
    )
    for sizes in ({"budget": 5000}, {"size": 2000}):
        by_pyarrow.clear()
        assert agreed(data, target, **sizes)["x"] == digits[:, None].tolist() and by_pyarrow


def test_a_worker_without_the_cpus_kernels_reads_zstd(monkeypatch, by_pyarrow):
    def refuse(kernels):
        raise DeviceError("running on the CPU needs llvmlite")

    monkeypatch.setattr(on_host._CPU, "prepare", refuse)
    assert agreed(written({"x": [4, 5]}, compression="zstd"), CpuDevice()) == {"x": [[4], [5]]}
    assert by_pyarrow


def test_changed_pages(target):
    """The fuzzer's files, with the compiled kernels."""
    draw = random.Random(5)
    for seed in parquet.seeds() * 25:
        data = bytearray(seed)
        for _ in range(draw.choice([1, 1, 2, 5])):
            at = draw.randrange(1, len(data))
            data[at] = draw.choice([0, 255, 128, data[at] ^ 1 << draw.randrange(8), draw.randrange(256)])
        parquet.compare(parquet.file_of(bytes(data)), CpuDevice(), target)


@pytest.mark.parametrize("codec", ["snappy", "none", "zstd"])
def test_a_long_page_with_a_wrong_checksum(target, codec):
    values = np.random.default_rng(1).integers(0, 1 << 20, 3000)
    data = written({"x": values}, use_dictionary=False, write_page_checksum=True, compression=codec)
    for at in (100, 1024, 3000, parquet.footer_at(data) - 1):
        assert "checksum" in agreed(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :], target)[1]


def random_snappy(draw):
    """Has elements that the usual compressor never writes: far copies, long literals, and wide lengths."""
    elements, size = bytearray(), 0
    for _ in range(draw.choice([1, 30, 1500])):
        kind = draw.randrange(4) if size else 0
        if kind == 0:
            length = draw.choice([1, 2, 3, 7, 60, 61, draw.choice([5, 511, 1025, 3000])])
            extra = draw.randint(2, 4) if length > 60 or draw.random() < 0.1 else 0
            elements += (
                bytes([(59 + extra if extra else length - 1) << 2])
                + (length - 1).to_bytes(4, "little")[:extra]
            )
            elements += draw.randbytes(length)
        else:
            offset = min(
                draw.choice([1, 3, 8, 9, draw.randint(1, size)]), size, (2047, 65535, size)[kind - 1]
            )
            length = draw.randint(4, 11) if kind == 1 else draw.randint(1, 64)
            tag = offset >> 8 << 5 | length - 4 << 2 | 1 if kind == 1 else length - 1 << 2 | kind
            elements += bytes([tag]) + offset.to_bytes(4, "little")[: (1, 2, 4)[kind - 1]]
        size += length
    return bytes(elements), size


def expanded(device, raw, elements, size):
    """Returns None if the kernels decline it."""
    stored = device.from_host(np.frombuffer(raw + elements + bytes(layout.PADDING), np.uint8))
    page, full = np.zeros((1, layout.PAGE_FIELDS), np.int64), len(raw) + size
    page[0, [layout.END, layout.FULL, layout.IS_EXPANDED]] = len(raw + elements), full, True
    page[0, [layout.RAW, layout.TAGS]] = len(raw)
    result, notes = device.empty(full + layout.PADDING, np.uint8), device.zeros(1, np.int64)
    snappy.expand(stored, page, device.from_host(page), result, full, notes)
    return None if notes.item(0) else result.to_host()[:full].tobytes()


def test_snappy_against_its_library(target):
    draw, refused = random.Random(2), 0
    for turn in range(150):
        (elements, size), raw = random_snappy(draw), draw.randbytes(draw.choice([0, 0, 5, 512, 1300]))
        if turn % 2:
            at = draw.randrange(min(len(elements), draw.choice([9, 1 << 20])))
            elements = elements[:at] + draw.randbytes(draw.randrange(2)) + elements[at + 1 :]
        preamble = bytes(size >> shift & 127 | 128 * (shift < 28) for shift in range(0, 35, 7))
        try:
            expected = raw + bytes(cramjam.snappy.decompress_raw(preamble + elements))
        except cramjam.DecompressionError:
            expected, refused = None, refused + 1
        assert expanded(target, raw, elements, size) == expected
    assert 30 < refused <= 75


def test_a_gpus_threads_share_the_work(monkeypatch, by_pyarrow):
    import simulator

    simulator.install(monkeypatch, runs_radix_sort=False)
    draw = np.random.default_rng(4)
    columns = {
        "n": draw.integers(0, 300, 1100),
        "t": [None if at % 9 == 0 else f"é{at % 50}" for at in range(1100)],
    }
    data = written(columns, use_dictionary=["t"], write_page_checksum=True)
    assert len(agreed(data, cuda.CudaDevice())["t"]) == 1100 and not by_pyarrow


def test_many_row_groups_share_a_piece_which_can_be_cut():
    file = open_bytes(written({"x": np.arange(1000), "y": np.arange(1000.0)}, row_group_size=100))
    table = TableSpec(columns_of(file), formats=(PAGES,))
    (piece,) = decoded.pieces_of(file, Split("", 0, file.size), table, 1 << 20)
    front, rest = cut_front(piece, piece.size // 3)
    assert [each.decoded.count for each in (piece, front, rest)] == [1000, 300, 700]
    assert piece.decoded.pages.file_bytes(1000) == file.size
    assert rest.decoded.place(5) == "row 305 (from 0)"


@pytest.mark.parametrize(("length", "batches"), [(3, 1), (1000, 10)])
def test_long_text_in_a_dictionary_makes_batches_shorter(length, batches):
    file = open_bytes(written({"x": ["é" * (length // 2)] * 10_000}, data_page_size=1, write_batch_size=100))
    table = TableSpec(columns_of(file), formats=(PAGES,))
    (piece,) = decoded.pieces_of(file, Split("", 0, file.size), table, 1 << 20)
    CpuDevice().fill(data := CpuDevice().empty(piece.size, np.uint8), piece.read, 0)
    assert len(list(reading.reader_of(piece, data, table).batches(1 << 19, False))) == batches


@hg.mapper(input=hg.Table(), combine={"total": "sum"})
def inverse(row, out):
    out.emit(total=1 // (row.x - 4321))


@pytest.mark.usefixtures("any_size")
def test_whole_jobs(table_device, tmp_path, by_pyarrow):
    rows = random_rows(3, 2000)
    path = save(rows, tmp_path / "t.parquet")
    assert run(copy_all, path, table_device, split_bytes=path.stat().st_size // 3) == rows
    pq.write_table(pa.table({"x": np.arange(6000)}), tmp_path / "x.parquet", row_group_size=1000)
    with pytest.raises(hg.Error, match=r"at row 4321 \(from 0\).*x=4321"):
        dataset(tmp_path / "x.parquet", table_device, batch_bytes=20_000).run(inverse)
    assert not by_pyarrow


def test_a_job_is_sent_every_kernel_that_it_launches(target, monkeypatch):
    launched, launch = set(), target.launch
    monkeypatch.setattr(
        target, "launch", lambda *given, **named: (launched.add(given[0]), launch(*given, **named))
    )
    file = open_bytes(written({"x": [1, None] * 99}, write_page_checksum=True))
    table = TableSpec(columns_of(file), formats=(PAGES,))
    outcome(file, table, target)
    assert len(launched) > 6 and launched <= set(reading.kernels(table, target.kind))


@pytest.mark.slow
def test_the_kernels_compile_for_a_gpu():
    for kernel in decoding.kernels("gpu"):
        assert cuda.entries(kernel, [75])[1][1].image.startswith(b"\x7fELF")
