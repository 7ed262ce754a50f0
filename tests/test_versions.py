"""The versions that CI has no time to download: Hadoop 3.4.2, and 3.3.4 on Java 8."""

import subprocess
from pathlib import Path

import pytest
from cluster_fixtures import running_cluster
from submitting import ROWS, counters, fetch_parts, make_points, new_url, upload
from support import cli, read_parts

from hadoop_gpu.pseudo_cluster.distribution import pinned_home

pytestmark = [pytest.mark.site, pytest.mark.hadoop, pytest.mark.slow]
PROTOCOLS = ["streaming", "pipes"]
JAVA_8 = Path(__file__).parents[1] / "build/java8"


@pytest.fixture(scope="module", params=[("3.4.2", None), ("3.3.4", JAVA_8)], ids=["3.4.2", "java-8"])
def version(request):
    version, java = request.param
    pinned_home(version)  # Java 8 would leave it without the class archive that other tests use.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HADOOP_GPU_HADOOP_VERSION", version)
        if java:
            if not (java / "bin/java").exists():
                command = [
                    "micromamba",
                    "create",
                    "--quiet",
                    "--yes",
                    "--prefix",
                    java,
                    "--override-channels",
                ]
                subprocess.run([*command, "--channel", "conda-forge", "openjdk=8"], check=True)
            patch.setenv("JAVA_HOME", str(java))
        yield version


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    return make_points(tmp_path_factory.mktemp("versions"))


@pytest.mark.parametrize("route", ["direct", "blocks"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_under_the_local_job_runner(version, points, tmp_path, protocol, route):
    done = points.run(points.folder, tmp_path / "out", "--on", protocol, "--route", route, "--device", "cpu")
    assert read_parts(tmp_path / "out") == points.expected
    assert counters(done)["records on cpu"] == ROWS


def test_on_the_pseudo_cluster(version, points):
    # The options that make other tests' containers quick are not Java 8's.
    stock = {f"mapreduce.admin.{phase}.child.java.opts": "" for phase in ("map", "reduce")}
    with running_cluster(
        version=version, settings=stock | {"yarn.app.mapreduce.am.command-opts": "-Xmx256m"}
    ) as cluster:
        source = upload(cluster, points.folder)
        for protocol in PROTOCOLS:
            output = new_url(cluster)
            done = points.run(source, output, "--on", protocol, "--device", "cpu", env=cluster.env)
            assert fetch_parts(output) == points.expected
            assert counters(done)["splits read directly"] == 1
        report = cli("doctor", "--on", "streaming", "--tasks", 1, env=cluster.env).stdout.decode()
        assert f"Hadoop: Hadoop {version} " in report and "Read route: direct" in report
