"""K-means against scikit-learn and against cases worked by hand."""

import numpy as np
import pytest
from hadoop_gpu.jobs.kmeans._lloyd import fit
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer, make_blobs
from support import as_csv, cli, dataset, read_model

import hadoop_gpu as hg

PUBLIC = {"gmd5x5.csv": 25, "mk1.data": 3, "g2mg_128_50.data": 2, "breast cancer": 8}
STREAMING = pytest.param("streaming", marks=[pytest.mark.hadoop, pytest.mark.slow])


def cluster(path, device, start, max_iter=300, seed=0, say=lambda text: None, **settings):
    return fit(dataset(path, device, **settings), start, max_iter, 1e-4, seed, say)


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
    assert (model.inertia, model.iterations, model.passes, model.converged, model.sizes) == (
        4,
        2,
        2,
        True,
        [2, 2],
    )


def test_an_empty_cluster_is_moved_and_reported(any_device, write):
    said = []
    start = np.array([[0.0, 0], [10, 10], [99, 99]])
    model = cluster(write("0,0\n0,2\n10,10\n10,13\n"), any_device, start, say=said.append)
    assert model.centers.tolist() == [[0, 1], [10, 10], [10, 13]]
    assert model.empty_clusters_moved == 1
    assert "Moved 1 empty clusters to the farthest points: 2" in said


def test_the_same_bytes_whatever_the_device_splits_and_order(device, write):
    points = make_blobs(20_000, 5, centers=12, random_state=0)[0]
    reference = cluster(write(as_csv(points)), "cpu", 12, threads=1)
    shuffled = write(as_csv(np.random.default_rng(14).permutation(points)), "shuffled.csv")
    for settings in (
        {},
        {"split_bytes": 77_777},
        {"batch_bytes": 200_000, "resident_bytes": 1, "threads": 3},
    ):
        model = cluster(shuffled, device, 12, **settings)
        assert (model.centers.tobytes(), model.inertia) == (reference.centers.tobytes(), reference.inertia)
    assert reference.inertia < 1.05 * KMeans(12, n_init=5, random_state=0).fit(points).inertia_
    assert (
        cluster(shuffled, device, 12, max_iter=0, seed=1).centers.tobytes()
        != cluster(shuffled, device, 12, 0).centers.tobytes()
    )


def test_data_far_from_zero(device, write):
    points = make_blobs(2000, 3, centers=5, random_state=1)[0].round(3)
    near, far = (cluster(write(as_csv(points + offset)), device, points[:5] + offset) for offset in (0, 1e9))
    assert far.sizes == near.sizes
    np.testing.assert_allclose(far.centers - 1e9, near.centers, atol=1e-6)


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
        ("1,1\n", np.ones((1, 3)), "centres have 3 columns, but the data has 2"),
    ],
)
def test_refusals(write, content, start, message):
    with pytest.raises(hg.Error, match=message):
        cluster(write(content), "cpu", start)
