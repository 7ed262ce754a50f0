"""Builds the Java jobs that the toolkit is measured against.

Run K-means as `hadoop jar JAR TypicalKMeans|TunedKMeans [-D NAME=VALUE]... CENTRES_CSV INPUT OUTPUT`.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.distribution import chosen_version, java_home_for, pinned_home

SOURCES = Path(__file__).resolve().parent / "java"
_EXAMPLES = "org.apache.hadoop:hadoop-mapreduce-examples:3.4.2"


def build(folder: Path) -> None:
    """Writes peers.jar, and fetches Hadoop's own examples.jar."""
    folder.mkdir(parents=True, exist_ok=True)
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
    fetch = ["mvn", "--batch-mode", "--quiet", goal, f"-Dartifact={_EXAMPLES}", "-DoutputDirectory=."]
    subprocess.run(fetch, cwd=folder, check=True)
    next(folder.glob("hadoop-mapreduce-examples-*.jar")).rename(folder / "examples.jar")
    javac = Path(java_home_for(chosen_version()), "bin/javac")
    if not javac.exists():
        raise Error(f"building the Java jobs needs a JDK, and there is no {javac}; set JAVA_HOME to one")
    classpath = subprocess.check_output([f"{pinned_home()}/bin/hadoop", "classpath", "--glob"], text=True)
    with tempfile.TemporaryDirectory() as classes:
        options = ["--release", "11", "-proc:none", "-classpath", classpath.strip(), "-d", classes]
        result = subprocess.run([javac, *options, *SOURCES.glob("*.java")], capture_output=True, text=True)
        if result.returncode:
            raise Error(f"cannot compile the Java jobs:\n{result.stderr}")
        with zipfile.ZipFile(folder / "peers.jar", "w") as jar:
            for path in sorted(Path(classes).iterdir()):
                jar.write(path, path.name)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: java_peers.py FOLDER")
    build(Path(sys.argv[1]))
