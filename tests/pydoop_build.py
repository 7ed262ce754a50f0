"""Builds the real pydoop once, in a virtual environment of its own in the cache folder."""

import os
import subprocess
import sys
import venv
from pathlib import Path

from hadoop_gpu.folders import cache_folder
from hadoop_gpu.pseudo_cluster.distribution import java_home_for, pinned_home

HADOOP_VERSION = "3.3.4"


def pydoop_command():
    folder = Path(cache_folder("pydoop"), f"2.0.0-python{sys.version.split()[0]}")
    if not (folder / "built").exists():
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        home = pinned_home(HADOOP_VERSION)
        env = os.environ | {
            "HADOOP_HOME": home,
            "PATH": f"{home}/bin{os.pathsep}{os.environ['PATH']}",
            "JAVA_HOME": java_home_for(HADOOP_VERSION),
            "CFLAGS": "-I/usr/include/tirpc",
            "LDFLAGS": "-Wl,--no-as-needed -ltirpc",
        }
        for words in (
            ["setuptools<80", "wheel"],
            ["--no-build-isolation", "--no-cache-dir", "pydoop==2.0.0"],
        ):
            subprocess.run([folder / "bin/pip", "install", "--quiet", *words], env=env, check=True)
        (folder / "built").touch()
    return folder / "bin/pydoop"
