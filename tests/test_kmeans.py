"""K-means against scikit-learn and against cases worked by hand."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer, make_blobs
from sklearn.preprocessing import StandardScaler
from support import as_csv, cli, cluster, read_model

import hadoop_gpu as hg
from hadoop_gpu.kmeans import model_files
from hadoop_gpu.kmeans.lloyd import Model

PUBLIC = {"gmd5x5.csv": 25, "mk1.data": 3, "g2mg_128_50.data": 2, "breast cancer": 8}
STREAMING = pytest.param("streaming", marks=[pytest.mark.hadoop, pytest.mark.slow])


@pytest.mark.parametrize("host", ["local", STREAMING])
@pytest.mark.parametrize("name", PUBLIC)
def test_agrees_with_scikit_learns_lloyd(device, host, name, request, write, tmp_path):
    if name == "breast cancer":
        points = load_breast_cancer().data
        path = write(as_csv(points))
    else:
        path = request.getfixturevalue("shared") / "data/kmeans" / name
        points = np.loadtxt(path, delimiter="," if name.endswith("csv") else None)
    start = points[np.random.default_rng(13).choice(len(points), PUBLIC[name], replace=False)]
    max_iter = 300 if host == "local" else 2
    flags = [
        "--init",
        write(as_csv(start), "start.csv"),
        "--max-iter",
        max_iter,
        "--on",
        host,
        "--device",
        device,
    ]
    cli("kmeans", path, "-k", len(start), "-o", tmp_path / "out", *flags)
    centers, summary = read_model(tmp_path / "out")
    theirs = KMeans(len(start), init=start, n_init=1, max_iter=max_iter, algorithm="lloyd").fit(points)
    np.testing.assert_allclose(centers, theirs.cluster_centers_, rtol=1e-9, atol=1e-12)
    assert summary["inertia"] == pytest.approx(theirs.inertia_, rel=1e-9)
    assert summary["sizes"] == np.bincount(theirs.labels_).tolist()
    assert (summary["iterations"], summary["records"], summary["device"]) == (
        theirs.n_iter_,
        len(points),
        device,
    )


def test_four_points_by_hand(any_device, write):
    model = cluster(write("0,0\n0,2\n10,10\n10,12\n"), any_device, np.array([[0.0, 0], [9, 9]]))
    assert model.centers.tolist() == [[0, 1], [10, 11]]
    assert (model.history, model.iterations, model.converged, list(model.sizes)) == ([16, 4], 2, True, [2, 2])


def test_an_empty_cluster_is_moved_and_reported(any_device, write, capsys):
    start = np.array([[0.0, 0], [10, 10], [99, 99]])
    model = cluster(write("0,0\n0,2\n10,10\n10,13\n"), any_device, start)
    assert model.centers.tolist() == [[0, 1], [10, 10], [10, 13]]
    assert model.empty_clusters_moved == 1
    assert "Moved 1 empty clusters to the farthest points: 2\n" in capsys.readouterr().err


def test_the_same_bytes_whatever_the_device_and_splits(device, write, small_summary):
    points = make_blobs(20_000, 11, centers=12, cluster_std=6, random_state=0)[0]
    reference = cluster(points, "cpu", 12, threads=1)
    path = write(as_csv(points))
    for settings in (
        {},
        {"split_bytes": 77_777},
        {"batch_bytes": 200_000, "resident_bytes": 1, "threads": 3},
    ):
        model = cluster(path, device, 12, **settings)
        assert (model.centers.tobytes(), model.inertia) == (reference.centers.tobytes(), reference.inertia)
        np.testing.assert_allclose(model.history, reference.history, 1e-11 * (device == "gpu"))
    assert reference.inertia < 1.01 * KMeans(12, n_init=5, random_state=0).fit(points).inertia_
    assert cluster(path, device, 12, seed=1).history != reference.history


@pytest.mark.gpu
def test_twenty_runs_on_a_gpu_give_the_same_bytes():
    points = make_blobs(400_000, 10, centers=30, cluster_std=5, random_state=2)[0]
    assert len({cluster(points, "gpu", 30).centers.tobytes() for _ in range(20)}) == 1


@pytest.mark.parametrize("offset", [1e6, -1e9])
@pytest.mark.parametrize("count", [900, 20_000])
@pytest.mark.parametrize("standardize", [False, True])
def test_data_far_from_zero(device, offset, count, standardize, small_summary):
    points = make_blobs(count, 3, centers=5, cluster_std=0.3, random_state=1)[0].round(3)
    near, far = (cluster(points + shift, device, 5, standardize=standardize) for shift in (0, offset))
    assert list(far.sizes) == list(near.sizes)
    np.testing.assert_allclose(far.centers - offset, near.centers, rtol=0, atol=1e-6)
    assert far.inertia == pytest.approx(near.inertia, rel=1e-6)


@pytest.mark.parametrize("shift", [1, -(2**30)])
def test_an_exact_shift_moves_the_centres_and_nothing_else(device, shift, small_summary):
    points = np.random.default_rng(0).normal(0, 1024, (20_000, 4)).round() / 1024
    near, far = cluster(points, device, 10), cluster(points + shift, device, 10)
    assert list(far.sizes) == list(near.sizes)
    np.testing.assert_allclose(far.centers - shift, near.centers, rtol=0, atol=1e-6)


@pytest.mark.parametrize("filled", [300, 3000])
@pytest.mark.parametrize("fill", [9.96921e36, -3.4028235e38])
def test_a_fill_value_is_only_a_far_cluster(device, fill, filled):
    groups = [np.random.default_rng(n).normal(10 * n, 1, (filled if n == 3 else 400, 2)) for n in range(4)]
    groups[3][:, 0] = 0
    best = sum(np.square(group - group.mean(axis=0)).sum() for group in groups)
    groups[3][:, 0] = fill
    assert cluster(np.concatenate(groups), device, 4).inertia == pytest.approx(best)


def test_groups_far_from_each_other_keep_their_fine_structure(device):
    points = make_blobs(3000, 2, centers=[[0, 0], [1, 0], [0, 1]], cluster_std=0.05, random_state=3)[0]
    assert set(cluster(np.concatenate([points, points + 1e9]), device, 6).sizes) == {1000}


def test_standardizing_is_scikit_learns_scaler_and_centres_keep_their_units(device):
    points = make_blobs(3000, 3, centers=4, random_state=4)[0] * [1e-4, 1, 1e6] + [5, -1e7, 0]
    points = np.column_stack([points, np.full(len(points), 0.1)])
    scaler = StandardScaler().fit(points)
    theirs = KMeans(4, init=scaler.transform(points[:4]), n_init=1).fit(scaler.transform(points))
    model = cluster(points, device, points[:4], standardize=True)
    np.testing.assert_allclose(model.centers, scaler.inverse_transform(theirs.cluster_centers_), rtol=1e-9)
    assert model.inertia == pytest.approx(theirs.inertia_, rel=1e-7)


def test_rows_times_clusters_may_pass_32_bits(device):
    points = np.arange(65_537.0)[:, None]
    model = cluster(points, device, points[:65_536:2] + 0.25, max_iter=0)
    assert list(model.sizes) == [2] * 32_767 + [3]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "columns", "k"), [(1200, 4096, 12), (6000, 2, 5000), (120_000, 2, 100_000)])
def test_wide_rows_and_many_clusters(device, rows, columns, k):
    random = np.random.default_rng(5)
    means = random.uniform(0, 1000, (k, columns))
    points = means[np.arange(rows) % k] + random.normal(0, 1e-4, (rows, columns))
    # Seeding so many takes a few cores over a minute.
    model = cluster(points, device, *((means, 0) if k > 5000 and device == "cpu" else (k, 1)))
    assert model.sizes.all() and model.sizes.sum() == rows
    assert model.inertia < 2e-8 * points.size


def test_as_many_clusters_as_distinct_points(device, write):
    points = np.random.default_rng(15).normal(size=(1500, 2))
    model = cluster(write(as_csv(points) * 2), device, 1500)
    assert (model.inertia, set(model.sizes)) == (0, {2})


@pytest.mark.parametrize(
    ("content", "start", "message"),
    [
        ("1,1\n1,1\n2,2\n", 3, "3 clusters need 3 distinct points, but the input has only 2"),
        ("1,1\n1,1\n", np.array([[1.0, 1], [5, 5]]), "2 clusters need 2 distinct points"),
        ("", 1, "holds no records"),
        ("x,y\n", 1, "holds no records"),
        ("1,1\n", 1_000_001, "over the limit of 1,000,000"),
        ("1," * 39 + "1\n", 1_000_000, "over the limit of 33,554,432 numbers"),
        ("1,1\n1e200,1\n-1e200,3\n", 2, "squares overflow"),
        ("1,1\n", np.array([[1, np.nan]]), "finite numbers"),
        ("1,1\n", np.ones((1, 3)), "centres have 3 columns, but the data has 2"),
    ],
)
def test_refusals(write, content, start, message):
    with pytest.raises(hg.Error, match=message):
        cluster(write(content), "cpu", start)


def test_many_centres_are_spelled_as_python_spells_them():
    random = np.random.default_rng(31)
    centers = random.normal(size=(601, 700)) * 10.0 ** random.integers(-7, 19, (601, 700))
    centers[::7] = centers[::7].round(2)
    centers[0, :4] = 0.0, -0.0, 1e-4, 999_999_999.5
    assert model_files.centers_text(Model(centers)).decode() == as_csv(centers)
