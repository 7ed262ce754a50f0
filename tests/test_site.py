"""Jobs and faults on a site with Kerberos, two NameNodes and two workers. A site that is up is left up."""

import subprocess
import sys
import uuid

import duckdb
import numpy as np
import pytest
from sklearn.cluster import KMeans
from submitting import counters

from tools.site.faults import FAULTS, run_with_fault
from tools.site.lifecycle import WORKERS, Site
from tools.site.settings import ACCOUNT

pytestmark = [pytest.mark.site, pytest.mark.timeout(1800)]

JOB = """
import hadoop_gpu as hg

@hg.mapper(input=hg.Table(), key=["shop"], combine={"n": "size", "total": ("price", "sum")})
def totals(row, out):
    out.emit(shop=row.shop, price=row.price)
"""


def run(site, *words):
    done = subprocess.run(site.command(*words), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def toolkit(site, *words):
    return [sys.executable, "-m", "hadoop_gpu", *words, "--python", site.python, "--device", "cpu"]


@pytest.fixture(scope="module")
def site():
    found = Site()
    if found.is_up:
        found.mend()
        yield found
        return
    try:
        found.up()
        yield found
    finally:
        found.down()


@pytest.fixture(scope="module")
def sales(site, tmp_path_factory):
    """A job's words, and what checks its output."""
    folder, url = tmp_path_factory.mktemp("sales"), f"hdfs:///user/submitter/{uuid.uuid4()}"
    (folder / "job.py").write_text(JOB)
    (folder / "in").mkdir()
    for part in range(2):
        rows = f"SELECT 's' || hash(i, {part}) % 500 shop, (i % 9973 / 100)::DEC(9,2) price FROM range(200000) t(i)"
        duckdb.execute(f"COPY ({rows}) TO '{folder}/in/{part}.parquet'")
    run(site, "hadoop", "fs", "-put", folder / "in", url)
    expected = duckdb.sql(
        f"SELECT shop, count(*), sum(price) FROM '{folder}/in/*.parquet' GROUP BY 1 ORDER BY 1"
    ).fetchall()

    def check(output):
        run(site, "hadoop", "fs", "-get", output, copy := folder / str(uuid.uuid4()))
        assert (copy / "_SUCCESS").exists()
        assert duckdb.sql(f"SELECT * FROM '{copy}/*.parquet' ORDER BY 1").fetchall() == expected

    return ["run", folder / "job.py", url, "--format", "parquet", "--split-size", "1m"], check


def new_output():
    return f"hdfs:///user/submitter/{uuid.uuid4()}"


def test_a_worker_is_another_machine_and_account_that_cannot_see_the_submitter(site):
    for name in WORKERS:
        (pid,) = site[name].processes(b"nodemanager.NodeManager")
        assert subprocess.check_output(["ps", "-o", "user=", "-p", str(pid)], text=True).strip() == ACCOUNT
        assert subprocess.check_output(site[name].command("hostname"), text=True).strip() == site[name].host
        assert subprocess.run(site[name].command("test", "-e", __file__)).returncode == 1


@pytest.mark.parametrize("protocol", ["streaming", "pipes"])
def test_kmeans_agrees_with_scikit_learn(site, protocol, tmp_path):
    rng = np.random.default_rng(0)
    points = (rng.normal(0, 1, (30_000, 3)) + 10 * rng.integers(3, size=(30_000, 1))).round(4)
    np.savetxt(tmp_path / "points.csv", points, "%.4f", ",")
    run(site, "hadoop", "fs", "-put", tmp_path / "points.csv", url := new_output())
    run(
        site,
        *toolkit(
            site, "kmeans", url, "-k", 3, "-o", tmp_path / "out", "--on", protocol, "--split-size", "400k"
        ),
    )
    found = np.genfromtxt(tmp_path / "out/centers.csv", delimiter=",")[-3:, -3:]
    expected = KMeans(3, random_state=0).fit(points).cluster_centers_
    np.testing.assert_allclose(np.sort(found, 0), np.sort(expected, 0), atol=1e-9)


@pytest.mark.parametrize("protocol", ["streaming", "pipes"])
def test_tasks_read_parquet_directly_with_the_jobs_token(site, sales, protocol):
    words, check = sales
    done = run(site, *toolkit(site, *words, "-o", output := new_output(), "--on", protocol))
    assert counters(done) == {"records on cpu": 400_000, "splits read directly": 2}
    check(output)


def test_doctor_reports_the_workers(site):
    report = run(
        site, sys.executable, "-m", "hadoop_gpu", "doctor", "--on", "streaming", "--python", site.python
    )
    assert any(site[name].host in report.stdout for name in WORKERS)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_in_the_right_answer_or_a_clear_failure(site, sales, fault):
    words, check = sales
    command = toolkit(site, *words, "-o", output := new_output(), "--on", "streaming")
    status, said, has_struck = run_with_fault(site, command, fault, 15)
    assert has_struck
    if status:
        assert {"a full HDFS": "full", "an expired ticket": "kinit"}[fault] in said.splitlines()[-1]
        assert (
            subprocess.run(site.command("hadoop", "fs", "-test", "-e", f"{output}/_SUCCESS")).returncode == 1
        )
    else:
        check(output)
