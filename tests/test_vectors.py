"""Spark ML's vectors and older Hive's arrays, in Parquet."""

import numpy as np
import pyarrow as pa
import pytest
from support import dataset
from test_binary_tables import parquet

import hadoop_gpu as hg

VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


@hg.mapper(input=hg.Rows(), key=int, value=list[float], order="input")
def copy(row, out):
    out.emit(0, row)


def dense(*values):
    return {"type": 1, "values": list(values)}


def sparse(size, indices, values):
    return {"type": 0, "size": size, "indices": indices, "values": values}


def read(write, column, **settings):
    result = dataset(write(parquet({"features": column})), "cpu", **settings).run(copy)
    return result.values.tolist(), result.skipped


def test_dense_and_sparse_vectors_give_their_numbers(write):
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(3000, 7)) * (rng.random((3000, 7)) < 0.3)
    column = [
        sparse(7, np.flatnonzero(row), row[row != 0]) if rng.random() < 0.7 else dense(*row) for row in rows
    ]
    assert read(write, pa.array(column, VECTOR), batch_bytes=5000) == (rows.tolist(), 0)


@pytest.mark.parametrize(
    "wrong",
    [
        None,
        dense(1, 2),
        dense(1, None, 3),
        sparse(2**31 - 1, [0], [1]),
        sparse(3, [3], [1]),
        sparse(3, [-1], [1]),
        sparse(3, [1, 1], [1, 2]),
        sparse(3, [0, 1], [1]),
        sparse(3, None, None),
        sparse(None, [0], [1]),
    ],
)
def test_a_vector_that_does_not_fit_is_a_bad_row(write, wrong):
    column = pa.array([dense(1, 2, 3), wrong, sparse(3, [1], [5]), sparse(3, [], [])], VECTOR)
    assert read(write, column, on_bad_record="skip") == ([[1, 2, 3], [0, 5, 0], [0, 0, 0]], 1)
    with pytest.raises(hg.Error, match="at row 1 "):
        read(write, column)


def test_very_long_sparse_vectors_are_refused_before_they_are_filled_in(write):
    with pytest.raises(hg.Error, match="65,536"):
        read(write, pa.array([sparse(2**30, [0], [1])] * 3, VECTOR))


def test_hives_wrapped_items(write):
    rows = [[1, 2], None, [3, None], [2**53 + 1, 0], [5, 6]]
    column = [row and [{"array_element": item} for item in row] for row in rows]
    assert read(write, column, on_bad_record="skip") == ([[1, 2], [5, 6]], 3)


def test_kmeans_clusters_the_vectors_and_not_the_ids(write):
    column = pa.array([sparse(2, [], []), dense(0, 2), dense(10, 0), sparse(2, [0], [12])], VECTOR)
    model = hg.KMeans(2, device="cpu").fit(write(parquet({"id": [1, 900, 2, 901], "features": column})))
    assert sorted(model.cluster_centers_.tolist()) == [[0, 1], [11, 0]]
