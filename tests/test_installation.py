import os

import pytest

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.distribution import pinned_home
from hadoop_gpu.pseudo_cluster.home_layout import site_xml
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.storage import load_configuration


@pytest.fixture(autouse=True)
def no_hadoop_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("HADOOP_") and not name.startswith("HADOOP_GPU_"):
            monkeypatch.delenv(name)


def make_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch(mode=0o755)


def test_hadoop_home_wins_over_path(tmp_path, monkeypatch):
    make_files(tmp_path, "a b/bin/hadoop", "a b/bin/mapred", "a b/etc/hadoop/x", "other/mapred")
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / "a b"))
    monkeypatch.setenv("PATH", str(tmp_path / "other"))
    hadoop = find_hadoop()
    assert hadoop.command("mapred", "job", "-list") == [str(tmp_path / "a b/bin/mapred"), "job", "-list"]
    assert hadoop.conf_dir == str(tmp_path / "a b/etc/hadoop")
    with pytest.raises(Error, match="no `yarn` in"):
        hadoop.command("yarn")


def test_a_link_on_path_leads_to_its_home(tmp_path, monkeypatch):
    make_files(tmp_path, "home/bin/hadoop", "home/bin/hdfs", "home/etc/hadoop/x", "bin/x")
    (tmp_path / "bin/hadoop").symlink_to(tmp_path / "home/bin/hadoop")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    hadoop = find_hadoop()
    assert hadoop.command("hadoop") == [str(tmp_path / "bin/hadoop")]
    assert hadoop.command("hdfs") == [str(tmp_path / "home/bin/hdfs")]
    assert hadoop.conf_dir == str(tmp_path / "home/etc/hadoop")


@pytest.mark.parametrize(
    ("home", "jar"),
    [
        ("apache[1]", "apache[1]/share/hadoop/tools/lib/hadoop-streaming-3.3.6.jar"),
        ("usr/lib/hadoop", "usr/lib/hadoop-mapreduce/hadoop-streaming.jar"),
        ("usr", "usr/lib/hadoop/hadoop-streaming-3.3.6-amzn-1.jar"),
        ("current/hadoop-client", "current/hadoop-mapreduce-client/hadoop-streaming.jar"),
    ],
)
def test_streaming_jar_is_found_in_known_layouts(tmp_path, monkeypatch, home, jar):
    make_files(tmp_path, f"{home}/bin/hadoop", jar, jar.replace(".jar", "-sources.jar"))
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / home))
    assert find_hadoop().streaming_jar == str(tmp_path / jar)


def test_a_missing_streaming_jar_is_an_error_only_when_asked_for(tmp_path, monkeypatch):
    make_files(tmp_path, "home/bin/hadoop", "mine.jar")
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / "home"))
    hadoop = find_hadoop()
    with pytest.raises(Error, match="set HADOOP_STREAMING_JAR"):
        _ = hadoop.streaming_jar
    monkeypatch.setenv("HADOOP_STREAMING_JAR", str(tmp_path / "typo.jar"))
    with pytest.raises(Error, match=r"typo\.jar, which is not a file"):
        _ = hadoop.streaming_jar
    monkeypatch.setenv("HADOOP_STREAMING_JAR", str(tmp_path / "mine.jar"))
    assert hadoop.streaming_jar == str(tmp_path / "mine.jar")


def test_wrong_variables_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path))
    with pytest.raises(Error, match=r"HADOOP_HOME is .* no bin/hadoop"):
        find_hadoop()
    make_files(tmp_path, "bin/hadoop")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "absent"))
    with pytest.raises(Error, match=r"HADOOP_CONF_DIR is .* not a folder"):
        find_hadoop()


@pytest.mark.hadoop
def test_without_a_hadoop_the_pinned_one_is_used(monkeypatch):
    folders = [f for f in os.environ["PATH"].split(os.pathsep) if not os.path.exists(f"{f}/hadoop")]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    hadoop = find_hadoop()
    assert hadoop.home == pinned_home()
    assert os.path.isfile(hadoop.streaming_jar)


@pytest.mark.parametrize("folder", ["etc/hadoop", "libexec/etc/hadoop", "conf"])
def test_a_local_run_reads_the_settings_that_a_submitted_one_does(tmp_path, monkeypatch, folder):
    make_files(tmp_path, "bin/hadoop", f"{folder}/core-site.xml")
    (tmp_path / folder / "core-site.xml").write_text(site_xml({"fs.defaultFS": "hdfs://there"}))
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path))
    assert (
        load_configuration() == load_configuration(find_hadoop().conf_dir) == {"fs.defaultFS": "hdfs://there"}
    )
