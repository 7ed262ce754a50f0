"""A pseudo-cluster with the settings of an ordinary site, which the usual one's tuned settings would hide."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cluster_fixtures import ONE_COUNTED_GPU, running_cluster
from submitting import LENGTHS, fetch_parts, names_in, new_url
from support import cli

from hadoop_gpu.runners.submit.login import short_name
from hadoop_gpu.storage import load_configuration

pytestmark = [pytest.mark.site, pytest.mark.hadoop, pytest.mark.slow]
SETTINGS = {
    **ONE_COUNTED_GPU,
    "yarn.nodemanager.resource.cpu-vcores": "16",
    "yarn.nodemanager.resource.memory-mb": "16384",
    "mapreduce.job.reduce.slowstart.completedmaps": "0.05",
    "mapreduce.map.java.opts": "-Xms1g -Xmx3g",
    "mapreduce.reduce.java.opts": "-Xms1g -Xmx3g",
    "hadoop.security.auth_to_local": "RULE:[2:$1](HTTP)\nRULE:[2:$1](.*)s/.*/mapped/\nDEFAULT",
    "hadoop.security.secret-manager.key-generator.algorithm": "HmacSHA256",
    "hadoop.security.secret-manager.key-length": "256",
}
FINAL = "<property><name>mapreduce.task.io.sort.mb</name><value>512</value><final>true</final></property>"


@pytest.fixture(scope="module")
def site():
    with running_cluster(settings=SETTINGS) as started:
        path = Path(started.env["HADOOP_CONF_DIR"], "mapred-site.xml")
        path.write_text(path.read_text().replace("</configuration>", f"{FINAL}</configuration>"))
        yield started


def test_more_maps_than_gpus_end_before_a_reducer_takes_one(site, write):
    output, lines = new_url(site), [f"{number * 7 % 40:02}\n" for number in range(40)]
    flags = ["-o", output, "--on", "pipes", "--split-size", 30, "-Dmapreduce.task.io.sort.mb=8"]
    env = site.env | {"HADOOP_USER_NAME": "ignored"}
    said = cli("run", "sort", write("".join(lines)), *flags, env=env).stderr
    assert fetch_parts(output) == {"part-00000": "".join(sorted(lines)).encode()}
    assert "tasks will ignore -D mapreduce.task.io.sort.mb, which the site has made final as 512" in said
    assert "/user/mapped/.hadoop-gpu/" in said and "ignored" not in names_in(f"{site.hdfs_url}/user")
    job = re.search(r"Submitted (job_\w+)", said)[1]
    tasks = site.ask("historyserver", f"ws/v1/history/mapreduce/jobs/{job}/tasks")["tasks"]["task"]
    maps, reduces = ([task for task in tasks if task["type"] == kind] for kind in ("MAP", "REDUCE"))
    assert len(maps) == 4 and max(task["finishTime"] for task in maps) <= reduces[0]["startTime"]


def test_a_killed_job_leaves_nothing_in_the_principals_staging_folder(site, write, tmp_path):
    flags = ["-o", tmp_path / "out", "--on", "streaming", f"--param=centers={write('0', 'c.csv')}"]
    said = cli("run", "kmeans", write("1\nNA\n"), *flags, "--device", "cpu", env=site.env, check=False).stderr
    assert "Killing job_" in said and "bad record" in said
    assert names_in(f"{site.hdfs_url}/tmp/hadoop-yarn/staging/mapped") == [".staging"]
    assert not names_in(f"{site.hdfs_url}/tmp/hadoop-yarn/staging/mapped/.staging")


@pytest.mark.parametrize("protocol", ["streaming", "pipes"])
def test_doctor_reports_a_node_with_no_python(site, protocol):
    flags = ["--on", protocol, "--python", "/no/python"]
    report = cli("doctor", *flags, env=site.env, check=False).stdout.decode()
    assert "failed  Python: /no/python: not found" in report
    assert report.endswith("The probe job\n  ok      Reach: every node reported (1)\n")


def without_keytab(site):
    return {name: value for name, value in site.env.items() if name not in ("KRB5PRINCIPAL", "KRB5KEYTAB")}


def test_the_user_is_the_one_in_the_ticket_cache(site, tmp_path, monkeypatch):
    conf = Path(shutil.copytree(site.env["HADOOP_CONF_DIR"], tmp_path / "conf"))
    (conf / "hadoop-env.sh").write_text(f"HADOOP_OPTS=-Djava.security.krb5.conf={site.env['KRB5_CONFIG']}")
    own = {"HADOOP_CONF_DIR": str(conf), "KRB5CCNAME": f"FILE:{tmp_path}/tickets"}
    for name, value in (without_keytab(site) | own).items():
        monkeypatch.setenv(name, value)
    keytabs = Path(site.env["KRB5_CONFIG"]).parent
    owner = site.env["KRB5PRINCIPAL"]
    logins = {"mapped": [keytabs / "owner.keytab", owner], "HTTP": [keytabs / "web.keytab", "HTTP/localhost"]}
    for _ in range(2):
        for name, login in logins.items():
            subprocess.run(["kinit", "-k", "-t", *login], check=True)
            assert short_name(load_configuration()) == name
        monkeypatch.setenv("JAVA_HOME", os.devnull)  # From now on, Hadoop is not asked.


def test_with_no_ticket_kinit_is_named(site, write, tmp_path):
    conf = Path(shutil.copytree(site.env["HADOOP_CONF_DIR"], tmp_path / "conf"))
    (conf / "hadoop-env.sh").write_text(f"HADOOP_OPTS=-Djava.security.krb5.conf={site.env['KRB5_CONFIG']}")
    env = without_keytab(site) | {
        "HADOOP_CONF_DIR": str(conf),
        "KRB5CCNAME": f"FILE:{tmp_path}/none",
        "KRB5_CLIENT_KTNAME": "",
    }
    assert "run `kinit`" in cli("doctor", "--on", "streaming", env=env, check=False).stdout.decode()
    words = ["run", LENGTHS, write("a\n"), "-o", tmp_path / "out", "--on", "streaming", "--device", "cpu"]
    assert "kinit" in cli(*words, env=env, check=False).stderr
