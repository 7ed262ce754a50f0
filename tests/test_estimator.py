"""`hg.KMeans`, beside scikit-learn's."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_clusterer
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import as_csv

import hadoop_gpu as hg

POINTS = make_blobs(5000, 3, centers=4, random_state=9)[0]


@pytest.mark.parametrize("kind", ["array", "float32", "lists", "paths"])
def test_agrees_with_scikit_learn(device, kind, write):
    points = POINTS.astype(np.float32).astype(float)
    given = {
        "array": points,
        "float32": np.asfortranarray(points, np.float32),
        "lists": points.tolist(),
        "paths": [write(as_csv(points[:1000]), "a.csv"), write(as_csv(points[1000:]), "b.csv")],
    }[kind]
    theirs = KMeans(4, init=points[:4], n_init=1).fit(points)
    ours = hg.KMeans(4, init=points[:4], device=device, settings={"hadoop_gpu.batch.bytes": 9000})
    np.testing.assert_array_equal(ours.fit_predict(given), theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert (ours.inertia_, ours.n_iter_) == (pytest.approx(theirs.inertia_), theirs.n_iter_)
    np.testing.assert_array_equal(ours.predict(points[::-7] + 1), theirs.predict(points[::-7] + 1))
    np.testing.assert_allclose(ours.transform(points[:99]), theirs.transform(points[:99]))
    assert ours.score(points[:99]) == pytest.approx(theirs.score(points[:99]))


def test_works_inside_scikit_learns_tools():
    model = hg.KMeans(4, device="cpu")
    assert is_clusterer(model) and repr(clone(model)) == "KMeans(n_clusters=4, device='cpu')"
    piped = make_pipeline(StandardScaler(), model).fit(POINTS).predict(POINTS)
    scaled = pickle.loads(pickle.dumps(hg.KMeans(4, device="cpu", standardize=True).fit(POINTS)))
    np.testing.assert_array_equal(scaled.predict(POINTS), piped)
    assert GridSearchCV(model, {"n_clusters": [1, 4]}, cv=2).fit(POINTS).best_params_ == {"n_clusters": 4}


def test_named_columns_are_found_again(write):
    model = hg.KMeans(2, columns=["y", "x"], device="cpu").fit(write("x,y,z\n0,0,5\n0,2,9\n9,20,5\n"))
    assert (list(model.feature_names_in_), model.cluster_centers_.tolist()) == (["y", "x"], [[1, 0], [20, 9]])
    assert model.predict(write("y,x\n20,0\n0,20\n", "new.csv")).tolist() == [1, 0]
    assert model.predict([[20, 0], [0, 20]]).tolist() == [1, 0]


def test_reordered_columns_are_reordered_again():
    points = np.array([[0, 9.0], [9, 0]])
    model = hg.KMeans(2, columns=[1, 0], n_init=3, random_state=np.random.RandomState(0)).fit(points)
    assert model.predict(points).tolist() == model.labels_.tolist() == [1, 0]


def test_a_data_frames_numeric_columns_go_by_name():
    frame = pytest.importorskip("pandas").DataFrame({"name": ["a", "b"], "2020": [0, 9], "2021": [9.0, 0]})
    model = hg.KMeans(2).fit(frame)
    assert list(model.feature_names_in_) == ["2020", "2021"]
    assert model.predict(frame[["2021", "2020"]]).tolist() == model.labels_.tolist() == [0, 1]


@pytest.mark.parametrize("names", [["name", " x", " y"], [0, 1, 2]])
def test_a_data_frames_names_may_be_padded_or_numbers(names):
    frame = pytest.importorskip("pandas").DataFrame([["a", 0, 9.0], ["b", 9, 0.0]], columns=names)
    model = hg.KMeans(2).fit(frame)
    assert model.cluster_centers_.tolist() == [[0, 9], [9, 0]] and model.predict(frame).tolist() == [0, 1]


def test_a_model_for_hadoop_scores_rows_in_memory():
    assert hg.KMeans(1).fit([[0.0], [2.0]]).set_params(on="streaming").score([[4.0]]) == -9


def test_skipped_rows_keep_their_places(write):
    model = hg.KMeans(2, settings={"hadoop_gpu.on.bad.record": "skip"})
    assert model.fit_predict([[0, 0], [np.nan, 1], [0, 1], [9, 9]]).tolist() == [0, -1, 0, 1]
    with pytest.raises(hg.Error, match="would not line up"):
        model.predict(write("0,0\nNA,1\n1,1\n"))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: hg.KMeans(2).predict(POINTS), "not fitted"),
        (lambda: hg.KMeans(2).fit(POINTS).predict(POINTS[:, :2]), "2 columns, but the model was fitted on 3"),
        (lambda: hg.KMeans(2).fit([[1, 2], [np.nan, 3], [4, 5]]), "row 1"),
        (lambda: hg.KMeans(2).fit([[1, 2], [3]]), "table of numbers"),
        (lambda: hg.KMeans(2).fit(POINTS[:, 0]), "two dimensions"),
        (lambda: hg.KMeans(2).fit(POINTS[:0]), "no (usable )?records"),
        (lambda: hg.KMeans(2.5).fit(POINTS), "n_clusters must be"),
        (lambda: hg.KMeans(2, init="random").fit(POINTS), "init must be"),
        (lambda: hg.KMeans().set_params(k=3), "no parameter 'k'"),
    ],
)
def test_refusals(use, message):
    with pytest.raises(ValueError, match=message) as caught:
        use()
    assert isinstance(caught.value, hg.Error)
