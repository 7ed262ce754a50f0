"""Finds the Java that Hadoop's scripts would use."""

import os
import re
import shutil
import subprocess

from hadoop_gpu.errors import Error


def find_java_home(minimum_version: int) -> str:
    """Returns JAVA_HOME, or else the home of the `java` on PATH, provided that it is new enough."""
    if home := os.environ.get("JAVA_HOME"):
        java = os.path.join(home, "bin", "java")
        if not os.access(java, os.X_OK):
            raise Error(f"JAVA_HOME is {home}, but there is no {java}")
    elif on_path := shutil.which("java"):
        java = os.path.realpath(on_path)
        home = os.path.dirname(os.path.dirname(java))
    else:
        raise Error(f"Hadoop needs Java {minimum_version} or later: install it, or set JAVA_HOME")

    version = _version_in_release_file(home)
    if version is None:
        home, version = _ask_java(java)
    if version < minimum_version:
        raise Error(
            f"this Hadoop needs Java {minimum_version} or later, but {java} is Java {version}; "
            "set JAVA_HOME to a newer one"
        )
    return os.path.abspath(home)


def _version_in_release_file(home: str) -> int | None:
    try:
        with open(os.path.join(home, "release"), errors="replace") as release:
            found = re.search(r'^JAVA_VERSION="(?:1\.)?(\d+)', release.read(), re.MULTILINE)
    except OSError:
        return None
    return int(found[1]) if found else None


def _ask_java(java: str) -> tuple[str, int]:
    """The slow way, for a `java` that is a version manager's wrapper."""
    report = subprocess.run(
        [java, "-XshowSettings:properties", "-version"], capture_output=True, text=True, errors="replace"
    ).stderr
    home = re.search(r"java\.home = (.+)", report)
    version = re.search(r"java\.specification\.version = (?:1\.)?(\d+)", report)
    if not home or not version:
        raise Error(f"{java} does not run: {report.strip() or 'it printed nothing'}")
    return home[1], int(version[1])
