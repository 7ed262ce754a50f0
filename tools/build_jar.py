"""Builds the package's jars from java/ and java-cluster/, so that users need no JDK. --check only compares."""

import argparse
import hashlib
import io
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.distribution import java_home_for, pinned_home
from hadoop_gpu.pseudo_cluster.home_layout import TOOLS_FOLDER
from hadoop_gpu.runners.installation import STREAMING_LINK

ROOT = Path(__file__).resolve().parents[1]
JARS = {
    ROOT / "java": ROOT / "hadoop_gpu/task/hadoop-gpu.jar",
    ROOT / "java-cluster": ROOT / "hadoop_gpu/pseudo_cluster/hadoop-gpu-cluster.jar",
}
MANIFEST = "META-INF/MANIFEST.MF"
OLDEST_HADOOP = "3.3.4"  # what links against it links against the later ones
OPTIONS = ("--release", "8", "-encoding", "UTF-8", "-proc:none", "-Xlint:-options")


def build(sources: Path) -> dict[str, bytes]:
    """Returns the jar's entries."""
    javac = Path(java_home_for(OLDEST_HADOOP), "bin/javac")
    if not javac.exists():
        raise Error(f"building the jar needs a JDK, and there is no {javac}; set JAVA_HOME to one")
    files = sorted(sources.rglob("*.java"))
    home = Path(pinned_home(OLDEST_HADOOP))
    classpath = _output(home / "bin/hadoop", "classpath", "--glob") + f":{home / TOOLS_FOLDER}/*"
    with tempfile.TemporaryDirectory() as folder:
        _output(javac, *OPTIONS, "-classpath", classpath, "-d", folder, *files)
        classes = {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*.class")}
    source_texts = {str(path.relative_to(sources)): path.read_text("utf-8").encode() for path in files}
    manifest = {
        "Manifest-Version": "1.0",
        "Class-Path": STREAMING_LINK,
        "Created-By": _output(javac, "-version"),
        "Source-Digest": _digest(source_texts),
        "Class-Digest": _digest(classes),
    }
    lines = "".join(f"{name}: {value}\r\n" for name, value in manifest.items())
    return {MANIFEST: f"{lines}\r\n".encode(), **dict(sorted(classes.items()))}


def pack(entries: dict[str, bytes]) -> bytes:
    """Uncompressed and undated, so that the bytes depend on the entries alone."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as jar:
        for name, data in entries.items():
            jar.writestr(zipfile.ZipInfo(name, (2000, 1, 1, 0, 0, 0)), data)
    return archive.getvalue()


def difference(jar_path: Path, fresh: dict[str, bytes]) -> str | None:
    """Says how the jar departs from a fresh build. Bytecode is comparable only under the same compiler."""
    try:
        with zipfile.ZipFile(jar_path) as jar:
            classes = {name: jar.read(name) for name in jar.namelist() if name != MANIFEST}
            recorded = _fields(jar.read(MANIFEST))
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        return f"cannot be read ({error})"
    expected = _fields(fresh[MANIFEST])
    if recorded.get("Source-Digest") != expected["Source-Digest"]:
        return "was built from other source"
    if recorded.get("Class-Digest") != _digest(classes):
        return "was changed after it was built"
    if recorded.get("Created-By") == expected["Created-By"] and recorded != expected:
        return "holds other bytecode than its source compiles to"
    return None


def _fields(manifest: bytes) -> dict[str, str]:
    return dict(line.split(": ", 1) for line in manifest.decode().splitlines() if ": " in line)


def _digest(files: dict[str, bytes]) -> str:
    # Cut to fit a manifest's 72-byte lines.
    return hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:48]


def _output(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise Error(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="fail unless the committed jar matches the source"
    )
    check = parser.parse_args().check
    for sources, jar in JARS.items():
        try:
            entries = build(sources)
        except Error as error:
            sys.exit(str(error))
        if not check:
            jar.write_bytes(pack(entries))
        elif problem := difference(jar, entries):
            sys.exit(f"{jar.relative_to(ROOT)} {problem}; run tools/build_jar.py and commit the result")


if __name__ == "__main__":
    main()
