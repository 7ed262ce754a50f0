"""Parquet files from other writers give the rows that pyarrow reads, and damaged ones are refused."""

import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import dataset
from test_binary_tables import copy, parquet, rows_of

import hadoop_gpu as hg

REFUSED = {
    "datapage_v1-corrupt-checksum": "checksum",
    **dict.fromkeys(
        ["int96_from_spark", "nested_structs.rust", "nulls.snappy", "rle_boolean_encoding"],
        "no column of numbers",
    ),
}


def cell(row, label, lengths):
    """None stands for a gap."""
    name, _, index = label.rstrip("]").partition("[")
    if not index:
        return row[name]
    return row[name][int(index)] if row[name] and len(row[name]) == lengths.count(name) else None


def test_public_files_against_pyarrow(device, shared):
    paths = sorted((shared / "data/parquet").glob("*.parquet"))
    assert len(paths) > 20
    for path in paths:
        if path.stem in REFUSED:
            with pytest.raises(hg.Error, match=REFUSED[path.stem]):
                rows_of(path, device, on_bad_record="skip")
            continue
        data = dataset(path, device, on_bad_record="skip", split_bytes=path.stat().st_size // 2)
        lengths = [label.partition("[")[0] for label in data.columns]
        stored = pq.ParquetFile(path).read(list(dict.fromkeys(lengths))).to_pylist()
        rows = np.array([[cell(row, label, lengths) for label in data.columns] for row in stored], float)
        good, result = rows[np.isfinite(rows).all(axis=1)], data.run(copy)
        assert (result.values.tolist(), result.skipped) == (good.tolist(), len(rows) - len(good)), path.name
        assert len(rows) == 6 or path.stem != "repeated_no_annotation"


def test_a_page_with_a_wrong_checksum(write):
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    sound = parquet({"x": pa.array([1.0, 2.5, 3.0])}, **options)
    assert rows_of(write(sound), "cpu") == [[1], [2.5], [3]]
    with pytest.raises(hg.Error, match="checksum"):
        rows_of(
            write(sound.replace(struct.pack("d", 2.5), struct.pack("d", 1e6))), "cpu", on_bad_record="skip"
        )


def test_a_later_file_cut_off_anywhere(write):
    whole = parquet({"x": np.arange(50.0)}, row_group_size=20)
    for size in (1, 3, 4, 5, 30, len(whole) // 2, len(whole) - 8, len(whole) - 1):
        with pytest.raises(hg.Error):
            rows_of([write(whole, "a"), write(whole[:size], "b")], "cpu", on_bad_record="skip")
