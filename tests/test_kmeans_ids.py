"""K-means leaves columns of ids out of its features."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import status_of
from support import dataset, read_model, read_parts

import hadoop_gpu as hg

# Written by e7de722, in which `id` was a feature. `_run.json` lacks the digest of the input's path and time.
STORED = Path(__file__).parent / "stored/ids-as-a-feature"
POINTS, CENTRES = str(STORED / "points.csv"), [[0.625, -1.25], [10.75, 8.5]]
IDS = "id,Id,ID,customer_id,CustomerID,customerId,CUSTOMERID,user id,userid,row_id,uid,UUID,_id,user.id,id_cliente"
IDS += ",idCliente,PassengerId,RowNumber,ID No.,id2,Kunden-ID"
FEATURES = "acid,humid,bid,grid,ACID,Grid,isValid,IS_PAID,fluid,squid,idle,width,Mid,ID (mm),token_id[0],rows"


def test_which_names_are_ids(device, write, capsys):
    names = f"{IDS},{FEATURES}".split(",")
    path = write(",".join(names) + "\n" + (",".join("7" * len(names)) + "\n") * 2)
    assert hg.KMeans(1, device=device).fit(path).feature_names_in_.tolist() == FEATURES.split(",")
    assert "holds ids: column id, Id, ID" in capsys.readouterr().err


def test_the_command_leaves_ids_out_of_every_file_and_says_so(write, tmp_path, capsys):
    later = write("y,ID,x\n8.5,,10.75\n")
    assert status_of("kmeans", POINTS, later, "-k", 2, "-o", tmp_path / "out", "-q", "--split-size", 40) == 0
    assert "holds ids: column id. To use it as a feature, name it in --columns" in capsys.readouterr().err
    centres, summary = read_model(tmp_path / "out")
    assert (centres.tolist(), summary["columns"], summary["sizes"]) == (CENTRES, ["x", "y"], [6, 7])
    assert status_of("label", tmp_path / "out", POINTS, "-o", tmp_path / "labels", "--id-column", "id") == 0
    assert b"".join(read_parts(tmp_path / "labels").values()).startswith(b"0\t0\n100\t1\n200\t0\n")


def test_ids_stay_where_they_are_asked_for_or_alone(device, write, tmp_path, capsys):
    pandas = pytest.importorskip("pandas")
    frame, model = pandas.read_csv(POINTS), hg.KMeans(2, device=device)
    assert model.fit(frame).n_features_in_ == 3
    assert model.fit(write("name,id\na,1\nb,2\n")).feature_names_in_.tolist() == ["id"]
    assert hg.KMeans(2, columns="id,x", device=device).fit(POINTS).feature_names_in_.tolist() == ["id", "x"]
    assert dataset(POINTS, device).columns == ["id", "x", "y"]
    assert "holds ids" not in capsys.readouterr().err
    frame.to_parquet(tmp_path / "points")
    assert model.fit(tmp_path / "points").cluster_centers_.tolist() == CENTRES
    for rows in (POINTS, frame, frame.to_numpy(), frame[["x", "y"]].to_numpy()):
        assert model.predict(rows).tolist() == [0, 1] * 6


@pytest.mark.parametrize(
    "start", ["0,0,0\n900,10,10\n", "y,id,x\n0,0,0\n10,900,10\n", "x,y\n0,0\n10,10\n", "0,0\n10,10\n"]
)
def test_starting_centres_may_hold_the_ids(write, tmp_path, start):
    assert status_of("kmeans", POINTS, "--init", write(start), "-o", tmp_path / "out") == 0
    assert read_model(tmp_path / "out")[0].tolist() == CENTRES


def test_the_estimators_centres_may_hold_the_ids(device):
    model = hg.KMeans(2, init=np.array([[0, 0, 0], [900, 10, 10]]), device=device)
    assert model.fit(POINTS).cluster_centers_.tolist() == CENTRES


def test_a_stored_model_and_run_keep_their_feature(tmp_path):
    out, finished = shutil.copytree(STORED / "unfinished", tmp_path / "out"), STORED / "finished"
    assert status_of("kmeans", POINTS, "--init", STORED / "start.csv", "--labels", "-o", out, "--resume") == 0
    for name in ("centers.csv", "summary.json"):
        assert (out / name).read_bytes() == (finished / name).read_bytes()
    assert status_of("label", finished, POINTS, "-o", tmp_path / "labels") == 0
    expected = {part.name: part.read_bytes() for part in (finished / "labels").iterdir()}
    assert read_parts(out / "labels") == read_parts(tmp_path / "labels") == expected


def test_a_run_that_left_ids_out_is_resumed(tmp_path, monkeypatch):
    words = "kmeans", POINTS, "-k", 2, "-o", tmp_path / "out", "--resume"
    with monkeypatch.context() as patch:
        patch.setattr("hadoop_gpu.kmeans.reporting.page", lambda *_: 1 / 0)
        assert status_of(*words) == 1
    assert status_of(*words) == 0
    assert read_model(tmp_path / "out")[0].tolist() == CENTRES
