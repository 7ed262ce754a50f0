"""Builds the Java K-means jobs that the toolkit is measured against.

Run one as `hadoop jar JAR TypicalKMeans|TunedKMeans [-D NAME=VALUE]... CENTRES_CSV INPUT OUTPUT`.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from hadoop_gpu.errors import Error
from hadoop_gpu.runners.distribution import chosen_version, java_home_for, pinned_home

SOURCES = Path(__file__).resolve().parent / "java"


def build(output_jar: str) -> None:
    javac = Path(java_home_for(chosen_version()), "bin/javac")
    if not javac.exists():
        raise Error(f"building the Java jobs needs a JDK, and there is no {javac}; set JAVA_HOME to one")
    classpath = subprocess.check_output([f"{pinned_home()}/bin/hadoop", "classpath", "--glob"], text=True)
    with tempfile.TemporaryDirectory() as classes:
        options = ["--release", "11", "-proc:none", "-classpath", classpath.strip(), "-d", classes]
        result = subprocess.run([javac, *options, *SOURCES.glob("*.java")], capture_output=True, text=True)
        if result.returncode:
            raise Error(f"cannot compile the Java jobs:\n{result.stderr}")
        Path(output_jar).parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(output_jar, "w") as jar:
            for path in sorted(Path(classes).iterdir()):
                jar.write(path, path.name)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: java_peers.py OUTPUT_JAR")
    build(sys.argv[1])
