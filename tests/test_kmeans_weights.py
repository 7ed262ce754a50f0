"""Rows' weights, against scikit-learn and against repeated rows."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from commands import status_of
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import as_csv, cli, dataset, open_device, read_model, read_parts
from test_resident import facts, steps  # noqa: F401
from test_scheduling import gpu  # noqa: F401

import hadoop_gpu as hg
from hadoop_gpu.kmeans.fitting import FitOptions, Progress, fit
from hadoop_gpu.kmeans.reading import Reader
from hadoop_gpu.kmeans.running_sums import RunningSums

RANDOM = np.random.default_rng(40)
POINTS = make_blobs(3000, 3, centers=5, cluster_std=2.5, random_state=41)[0]
WEIGHTS = RANDOM.lognormal(0, 2, len(POINTS)) * (RANDOM.random(len(POINTS)) > 0.1)
COPIES = RANDOM.integers(0, 5, len(POINTS))
TABLE = "x,w,y\n0,1,0\n0,3,4\n10,0.5,0\n12,1.5,0\n90,0,90\n"


def weighted(points, weights, device, start, max_iter=None, standardize=False, tol=0, **settings):
    with dataset(np.column_stack([points, weights]), device, **settings) as data:
        plan = FitOptions([start] if isinstance(start, int) else start, max_iter, tol, 0, standardize)
        return fit(Reader(data, None, str(points.shape[1])), plan, Progress())[0]


@pytest.mark.parametrize("kind", ["array", "frame", "frame's column", "file's column"])
def test_agrees_with_scikit_learn(device, kind, write):
    frame = pd.DataFrame({"a": POINTS[:, 0], "w": WEIGHTS, "b": POINTS[:, 1], "c": POINTS[:, 2]})
    given, weights = {
        "array": (POINTS, WEIGHTS.tolist()),
        "frame": (frame.drop(columns="w").assign(note="text"), frame["w"]),
        "frame's column": (frame, "w"),
        "file's column": (write(as_csv(frame)), "1"),
    }[kind]
    theirs = KMeans(5, init=POINTS[:5], n_init=1, tol=0).fit(POINTS, sample_weight=WEIGHTS)
    ours = hg.KMeans(5, init=POINTS[:5], tol=0, device=device, settings={"hadoop_gpu.batch.bytes": 9000})
    np.testing.assert_array_equal(ours.fit_predict(given, sample_weight=weights), theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, 1e-9)
    assert (ours.inertia_, ours.n_features_in_) == (pytest.approx(theirs.inertia_, 1e-9), 3)
    assert ours.score(given, sample_weight=weights) == -ours.inertia_
    assert ours.score(given) == pytest.approx(theirs.score(POINTS), 1e-9)
    np.testing.assert_array_equal(ours.predict(POINTS + 1), theirs.predict(POINTS + 1))
    if kind != "file's column":
        np.testing.assert_allclose(ours.fit_transform(given, None, weights), theirs.transform(POINTS), 1e-6)


def test_scales_are_weighted_as_in_a_pipeline(device):
    piped = make_pipeline(StandardScaler(), hg.KMeans(5, device=device))
    piped.fit(POINTS, standardscaler__sample_weight=WEIGHTS, kmeans__sample_weight=WEIGHTS)
    own = hg.KMeans(5, device=device, standardize=True).fit(POINTS, sample_weight=WEIGHTS)
    np.testing.assert_allclose(own.scale_, piped[0].scale_, 1e-12)
    assert own.inertia_ == pytest.approx(piped[1].inertia_, 1e-3)


@pytest.mark.parametrize("offset", [0, 1e13])
@pytest.mark.parametrize(
    "options", [{}, {"standardize": True}, {"init": POINTS[:5]}], ids=["seeded", "scaled", "plain"]
)
def test_whole_weights_give_the_bits_of_repeated_rows(device, options, offset):
    options, points = (
        {name: each + offset if name == "init" else each for name, each in options.items()},
        POINTS + offset,
    )
    own = hg.KMeans(5, device=device, **options).fit(points, sample_weight=COPIES)
    repeated = hg.KMeans(5, device=device, **options).fit(points.repeat(COPIES, axis=0))
    assert own.cluster_centers_.tolist() == repeated.cluster_centers_.tolist()
    assert (own.inertia_, own.n_iter_) == (repeated.inertia_, repeated.n_iter_)
    np.testing.assert_array_equal(own.labels_.repeat(COPIES), repeated.labels_)


@pytest.mark.parametrize("weight", [2.0**-300, 2.0**300])
def test_one_weight_for_all_only_scales_the_inertia(weight):
    plain, scaled = (hg.KMeans(5, device="cpu").fit(POINTS, sample_weight=each) for each in (None, weight))
    assert scaled.cluster_centers_.tolist() == plain.cluster_centers_.tolist()
    assert scaled.inertia_ == plain.inertia_ * weight


def test_an_empty_cluster_takes_a_far_row_with_all_its_weight(device):
    start, weights = np.vstack([POINTS[:3], [500] * 3]), WEIGHTS + 0.5
    theirs = KMeans(4, init=start, n_init=1, max_iter=1).fit(POINTS, sample_weight=weights)
    # Neither the row that the far centre wins nor the farthest of all has any weight.
    ours = weighted(np.vstack([POINTS, [499] * 3, [-900] * 3]), [*weights, 0, 0], device, start, 1)
    np.testing.assert_allclose(ours.centers, theirs.cluster_centers_, 1e-9)
    assert (ours.empty_clusters_moved, ours.sizes.sum()) == (1, len(POINTS) + 2)


def test_the_summary_finds_a_few_heavy_rows_and_ignores_weightless_ones(device, small_summary):
    random = np.random.default_rng(42)
    means = random.normal(size=(6, 12))
    heavy = means.repeat(10, axis=0) + random.normal(0, 0.01, (60, 12))
    points = np.vstack([random.normal(size=(30_000, 12)), heavy, random.normal(size=(99, 12)) * 1e200])
    weights = np.repeat([1e-6, 1, 0], [30_000, 60, 99])
    model = weighted(points, weights, device, 6, 0)
    np.testing.assert_allclose(model.centers, means[np.argsort(means[:, 0])], atol=0.02)
    assert model.restarts[0] == pytest.approx(model.inertia, 0.2)
    order = np.r_[:15, 15 + random.permutation(len(points) - 15)]
    again = weighted(points[order], weights[order], "cpu", 6, 0, batch_bytes=100_000, threads=3)
    assert facts(again) == facts(model)


def test_few_points_with_many_weights(small_summary):
    points, weights = np.arange(20_000)[:, None] % 3 * 1.0, np.random.default_rng(43).random(20_000)
    assert weighted(points, weights, "cpu", 3).centers.tolist() == [[0], [1], [2]]
    for count in (9, 20_000):
        with pytest.raises(hg.Error, match="4 distinct points of weight above zero"):
            weighted(points[:count], weights[:count], "cpu", 4)


LONE = np.vstack([POINTS, np.arange(1, 61).reshape(20, 3) * 77.7])
WIDE = RANDOM.normal(size=(20_000, 40)) + RANDOM.integers(0, 3, (20_000, 1))
CASES = {
    "plain": (POINTS, POINTS[:5], {}),
    "scaled": (POINTS, POINTS[:5], {"standardize": True}),
    "with an empty cluster": (POINTS, np.vstack([POINTS[:3], [500] * 3]), {}),
    "with rows that are alone": (LONE, np.vstack([POINTS[:5], LONE[-20:] + 1]), {}),
    "on tensor cores": (WIDE, WIDE[:200], {"max_iter": 4}),
}


@pytest.mark.parametrize("case", CASES)
def test_rows_that_a_gpu_holds_give_the_cpus_bits(gpu, case, steps):  # noqa: F811
    points, start, options = CASES[case]
    weights = np.resize(WEIGHTS, len(points)) + 0.1 * (np.arange(len(points)) >= len(POINTS))
    expected = weighted(points, weights, "cpu", start, **options)
    found = weighted(points, weights, "gpu", start, batch_bytes=300_000, **options)
    assert (facts(found), found.weights.tolist()) == (facts(expected), expected.weights.tolist())
    np.testing.assert_allclose(found.history, expected.history, 1e-11)
    assert max(steps) > 3


def test_running_sums_lose_nothing_of_a_product(any_device):
    device, random = open_device(any_device), np.random.default_rng(44)
    rows = random.normal(size=(40, 3)) * 10.0 ** random.integers(-20, 20, (40, 3))
    rows[:, 2], labels = np.abs(rows[:, 2]) * (np.arange(40) % 7 > 0), random.integers(3, size=40)
    sums = RunningSums(device.from_host(rows), device.from_host(squares := rows[:, 0] ** 2), 3, True)
    sums.update(device.from_host(labels))
    labels[changed := np.arange(0, 40, 3, np.int32)] = 1
    found = sums.update(device.from_host(labels), device.from_host(changed)).to_host()
    for cluster, own in enumerate(np.flatnonzero(labels == each) for each in range(3)):
        columns = rows[:, 0], rows[:, 1], np.ones(40), squares
        expected = [
            float(sum(Fraction(each[row]) * Fraction(rows[row, 2]) for row in own)) for each in columns
        ]
        assert found[cluster].tolist() == [*expected, len(own), own.sum()]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], r"from 0 to 1e\+100, but sample_weight is -2.0 for row 1"),
        ([1, 1, math.nan], "NaN or missing for row 2"),
        ([None, 1, 1], "NaN or missing for row 0"),
        (np.ma.masked_equal([1, 2, 3], 2), "NaN or missing for row 1"),
        ([1, math.inf, 1], "is inf for row 1"),
        ([0, 0, 0], "weights are all zero"),
        ([1, 0, 0], "2 distinct points of weight above zero, but the input has only 1"),
        ([1e-200] * 3, "add up to less than 1e-150"),
        ([1, 1], "each of the 3 rows, but its shape is"),
        (np.ones((3, 1)), "each of the 3 rows, but its shape is"),
        (["a", "b", "c"], "must be real numbers"),
        ([1j, 1, 1], "must be real numbers"),
        ("w", "no header"),
    ],
)
def test_bad_weights_in_memory(weights, message):
    with pytest.raises(ValueError, match=message):
        hg.KMeans(2, device="cpu").fit(POINTS[:3], sample_weight=weights)


def test_skipped_rows_take_their_weights_with_them():
    model = hg.KMeans(1, device="cpu", columns=[2], settings={"hadoop_gpu.on.bad.record": "skip"})
    model.fit([[9, 9, 0], [9, 9, math.nan], [math.nan, 9, 4]], sample_weight=[1, 100, 3])
    assert (model.cluster_centers_.tolist(), model.labels_.tolist()) == ([[3]], [0, -1, 0])


def test_files_take_only_a_column_that_is_no_feature(write):
    model = hg.KMeans(2, device="cpu").fit(path := write(TABLE))
    with pytest.raises(ValueError, match="for files, sample_weight must be a string"):
        model.score(path, sample_weight=[1] * 5)
    with pytest.raises(ValueError, match="column w is one of the model's"):
        model.score(path, sample_weight="w")


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_the_command_on_a_table_worked_by_hand(device, form, write, tmp_path, capsys):
    path, out = write(TABLE), tmp_path / "out"
    if form == "parquet":
        pd.read_csv(path).to_parquet(path := tmp_path / "table.parquet")
    assert (
        status_of("kmeans", path, "-k", 2, "--weight-column", "W", "--labels", "-o", out, "--device", device)
        == 0
    )
    assert "Using 2 of 3 columns: x, y; the weight is column w" in capsys.readouterr().err
    centers, summary = read_model(out)
    assert centers.tolist() == [[0, 3], [11.5, 0]]
    shown = [summary[name] for name in ("inertia", "sizes", "weights", "columns", "weight_column")]
    assert shown == [13.5, [2, 3], [4, 2], ["x", "y"], "w"]
    assert [line[-1:] for line in read_parts(out / "labels")["part-00000"].split(b"\n")] == [
        *b"0 0 1 1 1".split(),
        b"",
    ]
    page = (out / "report.html").read_text()
    assert (
        "weighted by column <code><bdi>w</bdi></code>" in page
        and "Total weights from 4 down to 2" in page
        and "66.7%" in page
    )
    assert status_of("label", out, write("y,x\n0,9\n", "new.csv"), "-o", tmp_path / "new") == 0
    assert read_parts(tmp_path / "new") == {"part-00000": b"0,9\t1\n"}


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (TABLE + "5,-1,6\n", [], "the row with the features 5.0, 6.0 has the weight -1.0"),
        (TABLE + "5,-1,6\n", ["--on-bad-record", "skip", "--standardize"], "has the weight -1.0"),
        (TABLE + "5,1e200,6\n", [], "from 0 to 1e+100"),
        (TABLE + "5,,6\n", [], "column w"),
        (TABLE + "5,NaN,6\n", [], "column w"),
        ("x,w\n1,a\n2,b\n", [], "column w"),
        ("x,w\n1,0\n2,0\n", [], "the weights are all zero"),
        ("x,w\n1e140,1e90\n2,1\n3,1\n", ["--standardize"], "or less if weighted"),
        ("x,y\n1,0\n2,0\n", [], "no column named 'w'"),
        ("w\n1\n2\n", [], "besides the weight column"),
        (TABLE, ["--columns", "x,w"], "cannot also be in --columns"),
        (TABLE, ["--id-column", "w"], "both the id column and the weight column"),
    ],
)
def test_bad_weights_in_a_file(table, flags, message, write, tmp_path, capsys):
    assert (
        status_of("kmeans", write(table), "-k", 2, "--weight-column", "w", *flags, "-o", tmp_path / "out")
        == 1
    )
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("start", ["0,0\n9,0\n", "0,7,0\n9,7,0\n", "y,w,x\n0,7,0\n0,7,9\n"])
def test_starting_centres_may_hold_weights(start, write, tmp_path):
    flags = ["--init", write(start, "start.csv"), "--weight-column", "w", "-o", tmp_path / "out"]
    assert status_of("kmeans", write(TABLE), *flags) == 0
    assert read_model(tmp_path / "out")[0].tolist() == [[0, 3], [11.5, 0]]


def test_a_range_of_columns_leaves_out_the_weights_and_a_missing_one_can_be_skipped(write, tmp_path):
    flags = ["--columns", "0-2", "--weight-column", 1, "--on-bad-record", "skip", "-o", tmp_path / "out"]
    assert status_of("kmeans", write(TABLE + "5,,6\n"), "-k", 2, *flags) == 0
    centers, summary = read_model(tmp_path / "out")
    assert (centers.tolist(), summary["skipped"]) == ([[0, 3], [11.5, 0]], 1)


@pytest.mark.hadoop
@pytest.mark.slow
def test_hadoop_gives_the_local_bytes(tmp_path):
    np.save(path := tmp_path / "points.npy", np.column_stack([WEIGHTS, POINTS]))
    flags = [path, "-k", 5, "--weight-column", 0, "--max-iter", 0, "--device", "cpu"]
    assert status_of("kmeans", *flags, "-o", here := tmp_path / "here") == 0
    cli("kmeans", *flags, "-o", there := tmp_path / "there", "--on", "streaming", "--split-size", "50k")
    centers, summary = read_model(there)
    assert (centers.tolist(), summary) == (read_model(here)[0].tolist(), read_model(here)[1])
    squares = np.square(POINTS[:, None] - centers).sum(axis=2)
    assert summary["inertia"] == pytest.approx(squares.min(axis=1) @ WEIGHTS, 1e-12)
    np.testing.assert_allclose(summary["weights"], np.bincount(squares.argmin(axis=1), WEIGHTS), 1e-12)
