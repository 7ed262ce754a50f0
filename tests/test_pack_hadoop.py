import runpy
import subprocess
import urllib.request
from pathlib import Path

import pytest
from cluster_fixtures import free_base_port

from hadoop_gpu.pseudo_cluster import Cluster

pytestmark = [pytest.mark.hadoop, pytest.mark.site, pytest.mark.slow]


def test_the_trimmed_home_runs_a_job_under_yarn_on_its_own_jre(tmp_path, monkeypatch):
    home = tmp_path / "home"
    runpy.run_path(str(Path(__file__).parents[1] / "tools/pack_hadoop.py"))["assemble"](home)
    monkeypatch.setenv("JAVA_HOME", str(home / "jre"))
    cluster = Cluster(tmp_path / "data")
    try:
        cluster._up(home=str(home), base_port=free_base_port())
        for name, value in cluster.env.items():
            monkeypatch.setenv(name, value)
        subprocess.run(["hadoop", "fs", "-put", "-", "/in"], input=b"b\t1\na\t2\n", check=True)
        job = ["mapred", "streaming", "-input", "/in", "-output", "/out", "-mapper", "cat", "-reducer", "cat"]
        subprocess.run(job, check=True)
        url = f"{cluster.web_pages['namenode']}/webhdfs/v1/out/part-00000?op=OPEN&key={cluster.page_key}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            assert response.read() == b"a\t2\nb\t1\n"
    finally:
        cluster.down()
