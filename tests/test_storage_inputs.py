import json
import os

import pytest

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import FileStatus, Split, escape_input, list_inputs, plan_splits
from hadoop_gpu.storage.inputs import RECURSIVE, SKIP_SUBFOLDERS

TREE = ["a.csv", "b.csv", "a,b", "[a].csv", "_SUCCESS", ".a.crc", "d/1", "d/2", "d/_logs/x", "e/1", "e/f/3"]


@pytest.fixture
def names(tmp_path, monkeypatch):
    root = tmp_path / "{odd} [root]"
    for name in TREE:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")
    monkeypatch.chdir(root)
    return lambda *paths, conf={}: [f.url.removeprefix(f"file:{root}/") for f in list_inputs(paths, conf)]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("d", ["d/1", "d/2"]),
        ("a,b", ["a,b"]),
        ("[a].csv", ["[a].csv"]),
        ("*.csv", ["[a].csv", "a.csv", "b.csv"]),
        ("?.csv", ["a.csv", "b.csv"]),
        ("[!a].csv", ["b.csv"]),
        ("[^b-z].csv", ["a.csv"]),
        (r"\[a\].*", ["[a].csv"]),
        ("{b,a,a,z}.csv", ["a.csv", "b.csv"]),
        ("{d/{1,2},e/f}", ["d/1", "d/2", "e/f/3"]),
        ("*/1", ["d/1", "e/1"]),
        ("d/*", ["d/1", "d/2"]),
        ("d/_logs/x", ["d/_logs/x"]),
    ],
)
def test_files_folders_and_globs(names, path, expected):
    assert names(path) == expected


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("nothing", "does not exist"),
        ("/no/such/path", "does not exist; .* on HDFS as hdfs:///no/such/path"),
        ("/no/such/*", "matches no files.* on HDFS as hdfs:///no/such/"),
        ("a.csv/x", "does not exist"),
        ("*.tsv", "matches no files"),
        ("_SUCCESS", "hidden"),
        ("e", RECURSIVE),
        ("{a", "never closed"),
        ("[a", "never closed"),
        ("[z-a]", "not a valid pattern"),
    ],
)
def test_bad_inputs(names, path, cause):
    with pytest.raises(Error, match=cause):
        names(path)


def test_subfolders_and_the_order_of_paths(names):
    assert names("e", "a.csv", conf={RECURSIVE: "true"}) == ["e/1", "e/f/3", "a.csv"]
    assert names("e", conf={SKIP_SUBFOLDERS: "true"}) == ["e/1"]


def test_an_empty_folder_is_an_error_only_alone(names):
    os.mkdir("empty")
    assert names("empty", "a.csv") == ["a.csv"]
    with pytest.raises(Error, match="no input files in empty"):
        names("empty")


def test_pipes_and_broken_links_are_not_empty_files(names):
    os.mkfifo("d/fifo")
    os.symlink("gone", "e/f/link")
    assert names("d/[12]") == ["d/1", "d/2"]
    for path, cause in [("d/fifo", "pipe"), ("d", "pipe"), ("/dev/null", "device"), ("e/f", "link: No such")]:
        with pytest.raises(Error, match=cause):
            names(path)


def test_an_escaped_name_matches_itself_alone(names):
    assert names(escape_input("a,b"), escape_input("[a].csv")) == ["a,b", "[a].csv"]
    with pytest.raises(Error, match="colon"):
        escape_input("file:/logs/12:30.csv")


def test_split_plans_are_hadoops(shared):
    for case in json.loads((shared / "hadoop-vectors.json").read_text())["split_plan"]:
        conf = {
            "mapreduce.job.maps": str(case["maps_hint"]),
            "mapreduce.input.fileinputformat.split.minsize": str(case["minsize"]),
            "mapreduce.input.fileinputformat.split.maxsize": str(case["maxsize"] or ""),
        }
        plan = plan_splits([FileStatus("file:/f", case["file_size"], case["block_size"], False)], conf)
        assert [[split.start, split.length] for split in plan] == case["splits"]


def test_the_goal_spans_files_and_compressed_ones_stay_whole():
    files = [FileStatus("file:/a", 100, 1000, False), FileStatus("file:/b.bz2", 100, 1000, False)]
    assert plan_splits(files, {"mapreduce.job.maps": "4"}) == [
        Split("file:/a", 0, 50, 100),
        Split("file:/a", 50, 50, 100),
        Split("file:/b.bz2", 0, 100, 100),
    ]
    with pytest.raises(Error, match="maps must be a whole number"):
        plan_splits(files, {"mapreduce.job.maps": "many"})
