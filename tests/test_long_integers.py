"""A whole number that float64 cannot hold is never rounded into another, except as a feature of K-means."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hadoop_gpu.jobs.kmeans import kmeans
from support import cli, dataset, read_parts
from test_binary_tables import copy, npy, parquet

import hadoop_gpu as hg

LONG = 1234567890123456789
REASON = r"column (id|0|id\[1\]) holds .*cannot hold exactly.*hadoop_gpu\.round\.integers=true"


@hg.mapper(input=hg.Rows(), key=int, value=int, combine="sum")
def count_ids(row, out):
    out.emit(int(row[0]), 1)


@hg.batch_mapper(input=hg.Rows(), key=int, value=list[float], order="input")
def show(rows, out, table: np.ndarray):
    out.emit(np.zeros(len(table), np.int64), table)


IDS = [7, LONG, 2**60, LONG + 1]
SOURCES = {
    "text": "id\n" + "".join(f"{n}\n" for n in IDS),
    "quoted, with decimals": "id;x\n" + "".join(f'" {n},00";1,5\n' for n in IDS),
    "int64": parquet({"id": IDS}),
    "uint64": parquet({"id": pa.array(IDS, pa.uint64())}),
    "decimal": parquet({"x": ["a"] * 4, "id": pa.array(map(Decimal, IDS), pa.decimal128(38, 2))}),
    "npy": npy(np.array(IDS, ">i8")),
    "memory": np.array(IDS, np.uint64),
}


@pytest.mark.parametrize("source", SOURCES)
def test_long_ids_are_bad_records(device, write, source):
    inputs = SOURCES[source] if source == "memory" else write(SOURCES[source])
    for job in (count_ids, copy):
        with pytest.raises(hg.Error, match=REASON):
            dataset(inputs, device).run(job)
    result = dataset(inputs, device, on_bad_record="skip", batch_bytes=16).run(count_ids)
    assert (sorted(result.keys.tolist()), result.skipped) == ([7, 2**60], 2)
    rounded = dataset(inputs, device, round_integers=True).run(copy)
    assert rounded.values[:, 0].tolist() == list(map(float, IDS))


def test_exactly_the_numbers_that_a_float_cannot_hold_are_bad(device, write):
    random = np.random.default_rng(0)
    numbers = [2**53 + step for step in range(-2, 5)] + [10**power for power in range(15, 40)]
    numbers += [int(random.integers(2**52, 2**55)) << int(shift) for shift in random.integers(0, 70, 500)]
    numbers += [2**63 - 1, 2**63, 2**64 - 1, int(1e300)]
    numbers += [-number for number in numbers]
    signed, unsigned = ([n for n in numbers if low <= n < low + 2**64] for low in (-(2**63), 0))
    text = write("x\n" + "".join(f"{number}\n" for number in numbers))
    for inputs, own in (
        (text, numbers),
        (np.array(signed), signed),
        (np.array(unsigned, np.uint64), unsigned),
    ):
        result = dataset(inputs, device, on_bad_record="skip").run(copy)
        assert result.values[:, 0].tolist() == [number for number in own if float(number) == number]


def test_a_number_written_as_a_float_is_rounded(any_device, write):
    cells = ["1e30", "1.234567890123456789E18", f"{LONG}.5", "6.022e23"]
    assert dataset(write("\n".join(cells)), any_device).run(copy).values[:, 0].tolist() == list(
        map(float, cells)
    )


def test_long_ids_beside_nulls_and_in_lists(device, write):
    for columns, kept in (({"id": [1, None, LONG]}, [1]), ({"id": [[1, 2], [3], [4, LONG], [1, 2]]}, [1, 2])):
        result = dataset(path := write(parquet(columns)), device, on_bad_record="skip").run(copy)
        assert (result.values.tolist()[0], result.skipped) == (kept, 2)
    assert dataset(path, device, on_bad_record="skip", columns="id[0]").run(copy).records == 3
    with pytest.raises(hg.Error, match=REASON):
        dataset(write(parquet({"id": [LONG, None]})), device).run(copy)
    with pytest.raises(hg.Error, match="cannot hold exactly"):
        dataset(np.ma.masked_equal([1, 2, LONG], 2), device, on_bad_record="skip").run(copy)


def test_rows_kept_on_the_device_follow_each_jobs_rule(device, write):
    path, centers = write(SOURCES["text"]), np.zeros((1, 1))
    for jobs in ([kmeans, count_ids], [count_ids, kmeans]):
        data = dataset(path, device, on_bad_record="skip")
        for job in jobs * 2:
            result = data.run(job, centers=centers) if job is kmeans else data.run(job)
            assert result.skipped == (0 if job is kmeans else 2)


def test_try_job_does_not_round():
    with pytest.raises(hg.Error, match=REASON):
        hg.try_job(count_ids, [[LONG], [LONG + 1]])


def test_parameters(write):
    data, text = dataset(np.ones(1), "cpu"), write(f"id,rate\n{LONG},0.5\n", "rates.csv")
    for table in (text, write(f"{LONG},1\n"), [[LONG, 0.5]], pd.DataFrame({"id": [LONG], "rate": [0.5]})):
        with pytest.raises(hg.Error, match=REASON):
            data.run(show, table=table)
    allowed = dataset(np.ones(1), "cpu", round_integers=True)
    assert allowed.run(show, table=text).values.tolist() == [[float(LONG), 0.5]]
    assert data.run(show, table=write(f"{2**60},1e30\n")).values.tolist() == [[2**60, 1e30]]


def test_kmeans_rounds_features_and_keeps_ids(write, tmp_path):
    path = write("id,x\n" + "".join(f"{LONG + n},{LONG + n % 2 * 10**9}\n" for n in range(4)))
    start = write(f"x\n{LONG}\n{LONG + 10**9}\n", "start.csv")
    common = ["--id-column", "ID", "--device", "cpu"]
    cli("kmeans", path, "--init", start, "-o", tmp_path / "model", *common)
    cli("label", tmp_path / "model", path, "-o", tmp_path / "labels", *common)
    expected = b"".join(b"%d\t%d\n" % (LONG + n, n % 2) for n in range(4))
    assert b"".join(read_parts(tmp_path / "labels").values()) == expected
    features = np.array([[LONG], [LONG + 1], [0], [5]])
    # The far centre gets no row, so the pass that looks for the farthest rows runs too.
    model = hg.KMeans(3, init=[[0], [LONG], [-9e18]], device="cpu").fit(features)
    assert model.labels_[0] == model.labels_[1] != model.labels_[2]
