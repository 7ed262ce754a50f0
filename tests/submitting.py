"""What the tests that submit jobs share."""

import bz2
import gzip
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sysconfig
import time
import urllib.error
import urllib.request
import uuid
import venv
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import pytest
from cluster_fixtures import RUNNING
from support import JOBS, as_csv, cli, read_parts

from hadoop_gpu.pseudo_cluster.distribution import RELEASES
from hadoop_gpu.storage.urls import split_url

# CI has no time to download more than the oldest and the newest.
VERSIONS = [pytest.param(each, marks=[pytest.mark.site] * (each == "3.4.2")) for each in RELEASES]
LENGTHS = JOBS / "line_lengths.py"
AWKWARD = "a b,c 'd' \"e\" $f ${x} é世"
BLOCK_BYTES = 64 << 10
ROWS = 4500


class Points(NamedTuple):
    """A plain, a gzip and a bzip2 table, centres for them, and what the local runner makes of one pass."""

    folder: Path
    centers: Path
    expected: dict[str, bytes]

    def run(self, source, output, *flags, **options):
        words = ["run", "kmeans", source, "-o", output, "--param", f"centers={self.centers}"]
        return cli(*words, *flags, **options)


def make_points(parent):
    points = np.random.default_rng(3).normal(size=(ROWS, 3))
    folder, centers = parent / "points", parent / "centers.csv"
    folder.mkdir()
    centers.write_text(as_csv(points[:12]))
    plain, second, third = (f"x,y,z\n{as_csv(part)}".encode() for part in np.split(points, [3500, 4000]))
    assert len(plain) > 3 * BLOCK_BYTES
    (folder / f"{AWKWARD}.csv").write_bytes(plain)
    (folder / "b.csv.gz").write_bytes(gzip.compress(second))
    (folder / "c.csv.bz2").write_bytes(bz2.compress(third))
    made = Points(folder, centers, {})
    made.run(folder, parent / "local", "--device", "cpu")
    return made._replace(expected=read_parts(parent / "local"))


def new_url(cluster):
    return f"{cluster.hdfs_url}/{uuid.uuid4()}"


def upload(cluster, path):
    """Copies a file or folder to HDFS in small blocks."""
    url = new_url(cluster)
    command = ["hadoop", "fs", f"-Ddfs.blocksize={BLOCK_BYTES}", "-put", str(path), url]
    env = os.environ | cluster.env | {"LC_ALL": "C.UTF-8"}
    subprocess.run(command, env=env, check=True, capture_output=True)
    return url


def _web_request(url, operation):
    """Through WebHDFS with the owner's key, since this process has no cluster's Kerberos settings."""
    scheme, authority, path = split_url(url)
    cluster = RUNNING[f"{scheme}://{authority}"]
    address = f"{cluster.web_pages['namenode']}/webhdfs/v1{quote(path)}?op={operation}&key={cluster.page_key}"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as reply:
        return reply.read()


def names_in(url):
    try:
        listing = json.loads(_web_request(url, "LISTSTATUS"))
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise
        return []
    return [entry["pathSuffix"] for entry in listing["FileStatuses"]["FileStatus"]]


def fetch_parts(url):
    names = names_in(url)
    assert "_SUCCESS" in names
    return {name: _web_request(f"{url}/{name}", "OPEN") for name in names if name.startswith("part-")}


def counters(done):
    """The toolkit's counters, from the last job that a command ran."""
    listed = re.findall(r"Hadoop job done, with these counters: (.*)", done.stderr)[-1]
    return {name: int(n.replace(",", "")) for name, n in re.findall(r"(\w[\w ]+): ([\d,]*\d)", listed)}


def as_text(part):
    """Undoes a job that emits a text's bytes by position."""
    pairs = sorted(tuple(map(int, line.split())) for line in part.splitlines())
    return bytes(byte for _, byte in pairs).decode()


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def copy_packages(names, target):
    for name in names:
        source = Path(importlib.util.find_spec(name).origin).parent
        for folder in filter(Path.exists, (source, source.with_name(f"{name}.libs"))):
            shutil.copytree(folder, target / folder.name, ignore=shutil.ignore_patterns("tests"))


def make_environment(folder, packages):
    """Returns the Python of a new virtual environment with copies of these packages alone."""
    venv.create(folder, symlinks=True)
    copy_packages(packages, Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)})))
    return folder / "bin/python"
