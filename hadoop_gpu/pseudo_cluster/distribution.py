"""A pinned Apache Hadoop for machines that have none, resolved through Maven into the cache folder."""

import fcntl
import glob
import hashlib
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass

from hadoop_gpu.errors import Error
from hadoop_gpu.folders import cache_folder
from hadoop_gpu.pseudo_cluster.home_layout import ARCHIVE_CLASSES, LIBRARY_FOLDER, TOOLS_FOLDER, home_files
from hadoop_gpu.pseudo_cluster.java import find_java_home


@dataclass(frozen=True)
class Release:
    streaming_version: str
    minimum_java: int


DEFAULT_VERSION = "3.5.0"
RELEASES = {
    # Not every Maven mirror has hadoop-streaming 3.5.0. It is one small jar, and 3.4.2 runs on 3.5.0.
    "3.5.0": Release(streaming_version="3.4.2", minimum_java=17),
    "3.4.2": Release(streaming_version="3.4.2", minimum_java=8),
    "3.3.4": Release(streaming_version="3.3.4", minimum_java=8),
}
WEB_PAGES_FOLDER = "share/hadoop/hdfs"

_DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
_ARTIFACTS = (
    "hadoop-common",
    "hadoop-hdfs",
    "hadoop-hdfs-client",
    "hadoop-yarn-server-resourcemanager",
    "hadoop-yarn-server-nodemanager",
    "hadoop-yarn-server-timelineservice",
    "hadoop-mapreduce-client-app",
    "hadoop-mapreduce-client-jobclient",
    "hadoop-mapreduce-client-shuffle",
    "hadoop-mapreduce-client-hs",
)
_NO_DEPENDENCIES = (
    "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
)
_NO_JUNIT = _NO_DEPENDENCIES.replace("*", "junit")


def chosen_version() -> str:
    return os.environ.get("HADOOP_GPU_HADOOP_VERSION") or DEFAULT_VERSION


def java_home_for(version: str) -> str:
    if version not in RELEASES:
        raise Error(f"Hadoop {version} is not pinned; choose one of {', '.join(RELEASES)}")
    return find_java_home(RELEASES[version].minimum_java)


def pinned_home(version: str | None = None) -> str:
    """Returns a HADOOP_HOME of that version (by default `chosen_version()`), downloading it once."""
    version = version or chosen_version()
    java_home_for(version)
    pom, files = _pom(version), home_files()
    # A toolkit with other scripts gets another home, and leaves this one to the processes that use it.
    recipe = hashlib.sha256(repr((pom, files)).encode()).hexdigest()[:8]
    home = os.path.join(cache_folder("hadoop"), f"{version}-{recipe}")
    if os.path.isdir(home):
        return home
    if ":" in home:
        raise Error(f"Java cannot load jars from {home}, which has a colon; set HADOOP_GPU_CACHE elsewhere")

    with open(f"{home}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.isdir(home):
            _install(version, pom, files, home)
    return home


def _install(version: str, pom: str, files: dict[str, bytes], home: str) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise Error(
            f"downloading Hadoop {version} needs Maven: install it so that `mvn` is on PATH, "
            "or set HADOOP_HOME to a Hadoop of your own"
        )
    print(f"hadoop-gpu: downloading Apache Hadoop {version} to {home} (once)", file=sys.stderr, flush=True)
    partial = f"{home}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    try:
        _write_files(partial, {"pom.xml": pom.encode(), **files})
        _resolve_jars(maven, version, partial)
        _arrange_jars(partial)
        os.rename(partial, home)
    except OSError as error:
        raise Error(f"cannot install Hadoop {version} in {home}: {error}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    # The archive names the jars' final paths. It only saves time, so Hadoop works if this fails.
    subprocess.run([os.path.join(home, ARCHIVE_CLASSES)], stdin=subprocess.DEVNULL, capture_output=True)


def _pom(version: str) -> str:
    dependencies = [_dependency(artifact, version) for artifact in _ARTIFACTS]
    dependencies += [
        # Hadoop's LZ4 codec needs it, and leaves it to be provided.
        _dependency("lz4-java", "1.10.4", group="at.yawk.lz4"),
        _dependency("hadoop-minikdc", version, _NO_JUNIT),
        _dependency("hadoop-hdfs", version, f"<classifier>tests</classifier>{_NO_DEPENDENCIES}"),
        _dependency("hadoop-streaming", RELEASES[version].streaming_version, _NO_DEPENDENCIES),
    ]
    return (
        "<project><modelVersion>4.0.0</modelVersion>\n"
        f"<groupId>hadoop_gpu</groupId><artifactId>pinned-hadoop</artifactId><version>{version}</version>\n"
        f"<dependencies>\n{''.join(dependencies)}</dependencies></project>\n"
    )


def _dependency(artifact: str, version: str, more: str = "", group: str = "org.apache.hadoop") -> str:
    return (
        f"<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
        f"<version>{version}</version>{more}</dependency>\n"
    )


def _write_files(home: str, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        path = os.path.join(home, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)
        if content.startswith(b"#!"):
            os.chmod(path, 0o755)


def _resolve_jars(maven: str, version: str, home: str) -> None:
    goal = f"{_DEPENDENCY_PLUGIN}:copy-dependencies"
    result = subprocess.run(
        [
            maven,
            "--batch-mode",
            "--quiet",
            goal,
            "-DincludeScope=runtime",
            f"-DoutputDirectory={LIBRARY_FOLDER}",
        ],
        cwd=home,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode:
        errors = [line.partition("[ERROR]")[2].strip() for line in result.stdout.splitlines()]
        cause = next(filter(None, errors), result.stdout.strip())
        raise Error(f"Maven could not download Hadoop {version}: {cause}")
    shutil.rmtree(os.path.join(home, "target"), ignore_errors=True)


def _arrange_jars(home: str) -> None:
    libraries = glob.escape(os.path.join(home, LIBRARY_FOLDER))
    os.makedirs(os.path.join(home, TOOLS_FOLDER))
    (streaming,) = glob.glob(f"{libraries}/hadoop-streaming-*.jar")
    shutil.move(streaming, os.path.join(home, TOOLS_FOLDER))

    # Only the tests jar has the pages without which HDFS won't start. Its settings must not be loaded.
    (tests,) = glob.glob(f"{libraries}/hadoop-hdfs-*-tests.jar")
    with zipfile.ZipFile(tests) as jar:
        pages = [name for name in jar.namelist() if name.startswith("webapps/")]
        jar.extractall(os.path.join(home, WEB_PAGES_FOLDER), pages)
    os.remove(tests)
    # Only the Kerby jars behind it are wanted. Its own logging settings would hide those of a configuration folder.
    os.remove(*glob.glob(f"{libraries}/hadoop-minikdc-*.jar"))
