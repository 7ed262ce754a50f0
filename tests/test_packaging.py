"""The toolkit as a user installs it: far from the checkout, on a machine with a JRE and no compiler."""

import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import KMeans
from support import as_csv, read_model

from hadoop_gpu.pseudo_cluster.distribution import pinned_home

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]

ROOT = Path(__file__).parents[1]
# What pip, Maven's script, Hadoop and the toolkit's scripts call.
PROGRAMS = """
    basename bash cat chmod dirname env expr git id ln ls mkdir mktemp mv mvn printenv readlink rm setsid sh
    tr uname
"""


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def files_in(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in found if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def bare_machine(tmp_path_factory):
    """The variables of a machine that has compiled no kernel, and has still to set up its Hadoop."""
    folder = tmp_path_factory.mktemp("machine")
    pinned_home()  # Fills Maven's own cache, as the trimmed JRE has too few ciphers to download.
    runpy.run_path(str(ROOT / "tools/pack_hadoop.py"))["link_jre"](folder / "jre")
    (folder / "bin").mkdir()
    for name in PROGRAMS.split():
        (folder / "bin" / name).symlink_to(shutil.which(name))
    path = f"{folder}/bin{os.pathsep}{folder}/jre/bin"
    assert not any(shutil.which(name, path=path) for name in ("javac", "gcc", "cc", "ld"))
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("HADOOP_", "PYTHON"))}
    return kept | {"PATH": path, "JAVA_HOME": f"{folder}/jre", "HADOOP_GPU_CACHE": f"{folder}/cache"}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that what is tested need not be committed yet."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder}", f"--work-tree={ROOT}", "-c", "user.name=a", "-c", "user.email=a@b"]
    run("git", "init", "--bare", folder)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Everything", cwd=ROOT)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, bare_machine, tmp_path_factory):
    """A new virtual environment with the toolkit, and none of its extras."""
    folder, pip = tmp_path_factory.mktemp(request.param), [sys.executable, "-m", "pip"]
    source = f"git+file://{repository}"
    if request.param == "wheel":
        run("git", "clone", repository, folder / "clone")
        run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, folder / "clone")
        shutil.rmtree(folder / "clone")
        (source,) = folder.glob("*-py3-none-any.whl")
    venv.create(folder / "venv", symlinks=True)
    run(*pip, "--python", folder / "venv", "install", "--no-compile", source, env=bare_machine, cwd=folder)
    yield folder / "venv"
    shutil.rmtree(folder)


def test_every_file_is_installed(installed):
    package = Path(sysconfig.get_path("purelib", "venv", {"base": str(installed)}), "hadoop_gpu")
    jobs = {"jobs" / path for path in files_in(ROOT / "jobs")}
    assert files_in(package) == files_in(ROOT / "hadoop_gpu") | jobs


@pytest.mark.parametrize("host", ["local", "streaming"])
def test_kmeans_agrees_with_scikit_learn(installed, bare_machine, host, write, tmp_path):
    points = np.random.default_rng(5).normal(size=(600, 3))
    words = ["kmeans", write(as_csv(points)), "--init", write(as_csv(points[:4]), "start.csv")]
    words += ["--max-iter", 2, "--on", host, "--device", "cpu", "-o", "out"]
    done = run(installed / "bin/hadoop-gpu", *words, env=bare_machine, cwd=tmp_path)
    assert ("Hadoop job done" in done.stderr) == (host == "streaming")
    centers, summary = read_model(tmp_path / "out")
    theirs = KMeans(4, init=points[:4], n_init=1, max_iter=2, algorithm="lloyd").fit(points)
    np.testing.assert_allclose(centers, theirs.cluster_centers_, rtol=1e-9, atol=1e-12)
    assert summary["sizes"] == np.bincount(theirs.labels_).tolist()
