import os
import shutil
import subprocess
import sys

import pytest
from submitting import VERSIONS

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.distribution import pinned_home
from hadoop_gpu.pseudo_cluster.home_layout import site_xml


@pytest.fixture(autouse=True)
def no_hadoop_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("HADOOP_") and not name.startswith("HADOOP_GPU_"):
            monkeypatch.delenv(name)


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """An empty cache and PATH. Returns a function that sets JAVA_HOME to a Java of some version."""
    monkeypatch.setenv("HADOOP_GPU_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)

    def install_java(version):
        (tmp_path / "jdk/bin").mkdir(parents=True)
        (tmp_path / "jdk/bin/java").touch(mode=0o755)
        (tmp_path / "jdk/release").write_text(f'JAVA_VERSION="{version}"\n')
        monkeypatch.setenv("JAVA_HOME", str(tmp_path / "jdk"))

    return install_java


def launch(home, program, *args, **variables):
    command = [os.path.join(home, "bin", program), *map(str, args)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_an_unknown_version_lists_the_pinned_ones(monkeypatch):
    monkeypatch.setenv("HADOOP_GPU_HADOOP_VERSION", "2.7.1")
    with pytest.raises(Error, match=r"2\.7\.1 is not pinned; choose one of 3\.5\.0, 3\.4\.2, 3\.3\.4"):
        pinned_home()


def test_missing_java_is_named(bare_machine):
    with pytest.raises(Error, match="needs Java 17 or later: install it"):
        pinned_home("3.5.0")


@pytest.mark.parametrize(("version", "major"), [("1.8.0_402", 8), ("11.0.2", 11)])
def test_old_java_is_named(bare_machine, version, major):
    bare_machine(version)
    with pytest.raises(Error, match=f"needs Java 17 or later, but .* is Java {major};"):
        pinned_home("3.5.0")


def test_missing_maven_is_named(bare_machine):
    bare_machine("21")
    with pytest.raises(Error, match="needs Maven"):
        pinned_home("3.5.0")


def test_a_failed_download_gives_the_cause_and_leaves_no_home(bare_machine, tmp_path):
    bare_machine("21")
    (tmp_path / "mvn").write_text("#!/bin/sh\necho '[ERROR] no route to the mirror'; exit 1\n")
    (tmp_path / "mvn").chmod(0o755)
    with pytest.raises(Error, match=r"could not download Hadoop 3\.5\.0: no route to the mirror"):
        pinned_home("3.5.0")
    assert [path.suffix for path in (tmp_path / "cache/hadoop").iterdir()] == [".lock"]


@pytest.mark.hadoop
@pytest.mark.slow
def test_concurrent_callers_download_once(tmp_path):
    script = "from hadoop_gpu.pseudo_cluster.distribution import pinned_home; print(pinned_home())"
    env = os.environ | {"HADOOP_GPU_CACHE": str(tmp_path / "a cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    callers = [subprocess.Popen([sys.executable, "-c", script], env=env, **pipes) for _ in range(3)]
    homes, messages = zip(*(caller.communicate() for caller in callers), strict=True)
    assert len(set(homes)) == 1
    assert "".join(messages).count("downloading") == 1
    # -Xshare:on refuses to start unless the class archive fits.
    assert launch(homes[0].strip(), "hadoop", "version", HADOOP_OPTS="-Xshare:on").returncode == 0


@pytest.mark.hadoop
@pytest.mark.parametrize("version", VERSIONS)
def test_streaming_runs_under_the_local_job_runner(tmp_path, version):
    home = pinned_home(version)
    assert launch(home, "hadoop", "version").stdout.startswith(f"Hadoop {version}\n")
    (tmp_path / "in").write_text("b\t1\na\t2\n")
    paths = ["-input", tmp_path / "in", "-output", tmp_path / "out"]
    result = launch(home, "mapred", "streaming", *paths, "-mapper", "cat", "-reducer", "cat")
    assert "completed successfully" in result.stderr
    assert (tmp_path / "out/part-00000").read_text() == "a\t2\nb\t1\n"


@pytest.mark.hadoop
def test_a_moved_home_works_and_keeps_stdout_clean(tmp_path):
    home = shutil.copytree(pinned_home(), tmp_path / "new $place")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/hadoop").symlink_to(home / "bin/hadoop")
    (tmp_path / "text").write_text("only this\n")
    result = launch(tmp_path, "hadoop", "fs", "-cat", tmp_path / "text")
    assert (result.stdout, result.stderr) == ("only this\n", "")
    shutil.rmtree(home)


@pytest.mark.hadoop
def test_launchers_honour_the_stock_variables(tmp_path):
    home = pinned_home()
    (tmp_path / "core-site.xml").write_text(site_xml({"probe": "<&> ${one} ${two}"}))
    variables = {"HADOOP_CONF_DIR": str(tmp_path), "HADOOP_OPTS": "-Done=*", "HADOOP_CLIENT_OPTS": "-Dtwo=2"}
    result = launch(home, "hdfs", "getconf", "-confKey", "probe", **variables)
    assert (result.stdout, result.stderr) == ("<&> * 2\n", "")
    assert launch(home, "hadoop", "classpath", HADOOP_CLASSPATH="/a.jar").stdout.endswith(":/a.jar\n")
    assert "JAVA_HOME is /absent" in launch(home, "hadoop", "version", JAVA_HOME="/absent").stderr
    assert "no command 'distcp'" in launch(home, "hadoop", "distcp").stderr
