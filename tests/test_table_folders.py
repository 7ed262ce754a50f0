"""Folders whose files are not simply their data."""

import pytest
from support import cli

import hadoop_gpu as hg

RECURSIVE = {"mapreduce.input.fileinputformat.input.dir.recursive": "true"}
# What lies in the folder `t` beside the data, the data's file, and what the refusal says.
LAYOUTS = [
    ("_delta_log/00000000000000000000.json", "part-0.parquet", "a Delta table"),
    ("_delta_log/00000000000000000000.json", "year=1/day=2/part-0.parquet", "a Delta table"),
    (".hoodie/hoodie.properties", "2024/01/02/a.parquet", "a Hudi table"),
    ("metadata/00001-abc.metadata.json", "data/day=1/a.parquet", "an Iceberg table"),
    ("_spark_metadata/0", "day=1/part-0.csv", "a Spark stream"),
    (
        "delete_delta_0000002_0000002_0000/bucket_00000",
        "delta_0000001_0000001_0000/bucket_00000",
        "Hive table",
    ),
    ("base_0000002/000000_0", "base_0000001_v0000009/000000_0", "Hive table"),
    ("delete_delta_10000002_10000002_0000/bucket_00000", "000000_0", "Hive table"),
    ("_temporary/0/x", "part-00000", "unfinished output"),
    ("_temporary", "day=1/part-00000", "unfinished output"),
    ("a.csv", "b.csv._COPYING_", "copy that has not finished"),
]


@pytest.fixture
def make(tmp_path):
    def make_files(*names):
        for name in names:
            (tmp_path / "t" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "t" / name).write_text("1,2\n")
        return tmp_path / "t"

    return make_files


@pytest.mark.parametrize(("beside", "data", "cause"), LAYOUTS)
def test_it_is_refused_however_it_is_named(make, beside, data, cause):
    table = make(beside, data)
    file, pattern = table / data, "/".join("*" for _ in data.split("/"))
    for path in (table, file, file.parent, file.parent / "*", table / pattern):
        for settings in ({}, RECURSIVE):
            with pytest.raises(hg.Error, match=cause):
                hg.Dataset(path, settings=settings)
    with pytest.raises(hg.Error, match=cause):
        hg.Dataset(table.parent, settings=RECURSIVE)


def test_a_tasks_own_file_in_an_unfinished_output(make):
    with pytest.raises(hg.Error, match="unfinished output"):
        hg.Dataset(make("_temporary/0/task_1/part-00000") / "_temporary/0/task_1")


@pytest.mark.parametrize(
    "names",
    [
        ("_temporary/0/x", "_SUCCESS", "part-00000"),
        ("metadata/about.json", "data/a.csv"),
        ("metadata", "data/a.csv"),
        ("base_20240101/a.csv", "delta_20240101_20240102/a.csv"),
        ("_temporary/x", "labels/_SUCCESS", "labels/part-00000"),
    ],
)
def test_a_folder_that_only_looks_like_one(make, names):
    file = make(*names) / names[-1]
    assert hg.Dataset(file).columns == hg.Dataset(file.parent).columns == ["0", "1"]


def test_a_link_into_a_table(make, tmp_path):
    (tmp_path / "link").symlink_to(make("_delta_log/0.json", "day=1/a.csv") / "day=1")
    with pytest.raises(hg.Error, match="a Delta table"):
        hg.Dataset(tmp_path / "link")


def test_a_hand_written_task_looks_at_its_files_place(make):
    env = {"mapreduce_map_input_file": f"file:{make('.hoodie/a', 'day=1/a.csv')}/day=1/a.csv"}
    assert (
        "a Hudi table" in cli("map", "wordcount", "--device", "cpu", env=env, stdin=b"a", check=False).stderr
    )


def test_a_glob_that_matches_only_the_mark_of_an_unfinished_output(make):
    outputs = make("whole/part-00000", "whole/_SUCCESS")
    for name in ("_temporary", "unfinished"):
        (outputs / "killed" / name).mkdir(parents=True)
    with pytest.raises(hg.Error, match="killed is an unfinished output"):
        hg.Dataset(f"{outputs}/*/*")
