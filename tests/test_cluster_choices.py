"""What `hadoop-gpu cluster` refuses or reports before any daemon starts."""

import argparse
import json
import os
import socket
import subprocess
from xml.etree import ElementTree

import pytest
from cluster_fixtures import free_base_port

from hadoop_gpu.cli.cluster import add_parser
from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster import Cluster
from hadoop_gpu.pseudo_cluster.layout import ClusterLayout, load_plan
from hadoop_gpu.pseudo_cluster.settings import write_configuration


@pytest.fixture(autouse=True)
def no_chosen_version(monkeypatch):
    monkeypatch.delenv("HADOOP_GPU_HADOOP_VERSION", raising=False)


def command(*words):
    parser = argparse.ArgumentParser()
    add_parser(parser.add_subparsers())
    args = parser.parse_args(["cluster", *map(str, words)])
    return args.run(args)


def test_data_is_kept_outside_the_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("HADOOP_GPU_CLUSTER", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert Cluster().folder == str(tmp_path / "hadoop_gpu/cluster")


def test_commands_on_no_cluster_create_nothing(tmp_path, capsys):
    folder = tmp_path / "absent"
    assert command("down", "--data", folder) == 0
    assert command("status", "--data", folder) == 1
    assert f"there is no cluster in {folder}" in capsys.readouterr().out
    with pytest.raises(Error, match="run `hadoop-gpu cluster up`"):
        command("env", "--data", folder)
    assert not folder.exists()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis").touch()
    with pytest.raises(Error, match="is not empty and holds no cluster"):
        Cluster(tmp_path).up()
    assert os.listdir(tmp_path) == ["thesis"]


@pytest.mark.parametrize("name", ["a b", "a,b", "$a", "a'b"])
def test_a_folder_that_yarn_would_misread_is_refused(tmp_path, name):
    with pytest.raises(Error, match="YARN cannot work with"):
        Cluster(tmp_path / name).up()


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"nodes": 0}, "at least one node"),
        ({"nodes": 1}, "spread over 2 nodes and would lose data"),
        ({"base_port": 65530}, "65530 to 65559, must lie within"),
        ({"version": "3.3.4"}, "holds the HDFS of Hadoop 3.5.0, not 3.3.4"),
        ({"settings": {"a": "\x01"}}, "XML files cannot hold"),
    ],
)
def test_bad_choices_are_named(tmp_path, choices, message):
    ClusterLayout(str(tmp_path), "3.5.0", home="", nodes=2).save()
    with pytest.raises(Error, match=message):
        Cluster(tmp_path).up(**choices)


def test_a_cluster_in_format_1_opens(tmp_path):
    stored = {"format": 1, "version": "3.3.4", "home": "/h", "nodes": 2, "base_port": 22000}
    stored |= {"all_interfaces": False, "with_yarn": True, "settings": {"a": "b"}}
    (tmp_path / "cluster.json").write_text(json.dumps(stored))
    assert load_plan(str(tmp_path)) == ClusterLayout(
        str(tmp_path), "3.3.4", "/h", 2, 22000, settings={"a": "b"}
    )


@pytest.mark.parametrize(
    ("text", "message"), [(json.dumps({"format": 2}), "has format 2"), ("{", "cannot read")]
)
def test_a_newer_or_damaged_marker_is_refused(tmp_path, text, message):
    (tmp_path / "cluster.json").write_text(text)
    with pytest.raises(Error, match=message):
        Cluster(tmp_path).up()


@pytest.mark.hadoop
def test_a_taken_port_is_named(tmp_path):
    base = free_base_port()
    taken = socket.create_server(("127.0.0.1", base + 11))
    with taken, pytest.raises(Error, match=rf"port {base + 11} \(datanode-1, web\) is taken"):
        Cluster(tmp_path).up(base_port=base)
    assert os.listdir(tmp_path) == []


def test_down_spares_a_process_that_took_over_a_daemons_pid(tmp_path):
    ClusterLayout(str(tmp_path), "3.5.0", home="").save()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (tmp_path / "pids").mkdir()
        (tmp_path / "pids/namenode").write_text(f"{bystander.pid}\n")
        assert not Cluster(tmp_path).down()
    assert bystander.returncode == 0


def test_settings_reach_their_site_files_as_text(tmp_path):
    settings = {"yarn.nodemanager.vmem-check-enabled": "true", "note": "</value> & é"}
    write_configuration(ClusterLayout(str(tmp_path), "3.5.0", home="", settings=settings))
    for file, name in [("yarn-site.xml", "yarn.nodemanager.vmem-check-enabled"), ("core-site.xml", "note")]:
        site = ElementTree.parse(tmp_path / "nodes/1/conf" / file)
        assert [value.text for value in site.findall(f"property[name='{name}']/value")] == [settings[name]]
