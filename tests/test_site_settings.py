"""Sites that are set up otherwise than the pinned Hadoop is, under LocalJobRunner."""

import os
import shlex
import shutil

import pytest
from submitting import LENGTHS, counters
from support import cli, read_parts

from hadoop_gpu.pseudo_cluster.home_layout import site_xml
from hadoop_gpu.runners.installation import find_hadoop

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]
SIGNING = {
    "hadoop.security.secret-manager.key-generator.algorithm": "HmacSHA256",
    "hadoop.security.secret-manager.key-length": "256",
}


@pytest.mark.parametrize(("protocol", "route"), [("streaming", "blocks"), ("pipes", "direct")])
def test_a_silent_site_that_signs_with_sha_256_and_sets_its_own_class_path(write, tmp_path, protocol, route):
    write("export HADOOP_ROOT_LOGGER=OFF,console HADOOP_CLASSPATH=/no.jar\n", "conf/hadoop-env.sh")
    write(site_xml(SIGNING), "conf/core-site.xml")
    # This delimiter cannot stand in the XML of a job's settings.
    flags = ["--on", protocol, "--route", route, "-Dtextinputformat.record.delimiter=\x1e", "--device", "cpu"]
    flags += ["-o", tmp_path / "out", "--split-size", 5]
    env = {"HADOOP_CONF_DIR": str(tmp_path / "conf")}
    done = cli("run", LENGTHS, write("a\nb\x1e\x1ecc\x1e"), *flags, env=env)
    assert read_parts(tmp_path / "out") == {"part-00000": b"0\t1\n2\t1\n3\t1\n"}
    assert counters(done)["records on cpu"] == 3 and "empty lines: 1" in done.stderr


def test_a_client_that_cannot_start_is_quoted(write, tmp_path):
    words = ["run", LENGTHS, write("a\n"), "-o", tmp_path / "out", "--on", "streaming", "--device", "cpu"]
    env = {"HADOOP_HOME": find_hadoop().home, "JAVA_HOME": "/absent"}
    (line,) = cli(*words, "--quiet", env=env, check=False).stderr.splitlines()
    assert line.startswith("hadoop-gpu: the Hadoop job failed: hadoop: JAVA_HOME is /absent")


def test_a_setting_that_xml_cannot_hold_is_refused_by_name(write, tmp_path):
    words = ["run", LENGTHS, write("a\n"), "-o", tmp_path / "out", "--on", "pipes", "--device", "cpu"]
    said = cli(*words, "-Dmapreduce.job.name=a\x01", check=False).stderr
    assert r"no control characters: 'mapreduce.job.name=a\x01'" in said


@pytest.mark.parametrize("protocol", ["streaming", "pipes"])
def test_the_command_does_not_grow_with_the_number_of_files(write, tmp_path, protocol):
    for number in range(600):
        write("a\n", f"in/{number:0240}")
    words = ["run", LENGTHS, tmp_path / "in", "-o", tmp_path / "out", "--on", protocol, "--device", "cpu"]
    command = cli(*words, "--dry-run").stdout.decode()
    folder = shlex.split(command)[1]
    assert len(command) < 8 << 10 and os.path.getsize(f"{folder}/inputs.xml") > 128 << 10
    shutil.rmtree(os.path.dirname(folder))
