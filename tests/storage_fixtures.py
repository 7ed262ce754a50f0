"""Every kind of file system, among them a ViewFS over a local folder and S3 on a loopback port.

PYTEST_DONT_REWRITE, so that it may be imported as well.
"""

import os
import shutil
import socket
import subprocess
import urllib.request
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest
from cluster_fixtures import UNVERIFIED
from submitting import wait_for

from hadoop_gpu import storage
from hadoop_gpu.folders import cache_folder
from hadoop_gpu.pseudo_cluster.distribution import (
    WEB_PAGES_FOLDER,
    chosen_version,
    java_home_for,
    pinned_home,
)
from hadoop_gpu.pseudo_cluster.home_layout import LIBRARY_FOLDER
from hadoop_gpu.runners.site import open_site

HADOOP = [pytest.mark.hadoop, pytest.mark.slow]
VIEWFS, S3 = pytest.param("viewfs", marks=HADOOP), pytest.param("s3", marks=pytest.mark.site)
ON_CLUSTER = [pytest.mark.cluster, pytest.mark.slow]
ATOMIC = ["local", *(pytest.param(kind, marks=ON_CLUSTER) for kind in ("hdfs-native", "webhdfs", "java"))]
EVERY = [*ATOMIC, VIEWFS, S3]
KEY, SECRET = "test-key", "test-secret"


def on_cluster(test):
    return pytest.mark.cluster(pytest.mark.slow(test))


class Store(NamedTuple):
    root: str
    settings: dict[str, str]
    env: dict[str, str]

    @property
    def configuration(self):
        return open_site() | self.settings

    @property
    def files(self):
        return storage.file_system(self.root, self.configuration)

    @property
    def flags(self):
        return [f"-D{name}={value}" for name, value in self.settings.items()]

    def put(self, folder):
        """Copies a local folder to the root."""
        for path in filter(Path.is_file, folder.rglob("*")):
            with (
                self.files.create(f"{self.root}/{path.relative_to(folder)}") as file,
                open(path, "rb") as source,
            ):
                shutil.copyfileobj(source, file)

    def contents(self, url):
        """Each file's bytes, by its path below the folder."""
        found = {}
        for entry in self.files.list(url):
            name = entry.url.rpartition("/")[2]
            if entry.is_dir:
                found |= {f"{name}/{inner}": data for inner, data in self.contents(entry.url).items()}
            else:
                found[name] = self.files.read_bytes(entry.url)
        return found


@pytest.fixture
def store(request, monkeypatch):
    """A `Store` whose root is a folder that does not exist yet. Its parameter is one of `EVERY`."""
    if request.param == "local":
        found = Store(f"file:{request.getfixturevalue('tmp_path')}", {}, {})
    elif request.param in ("viewfs", "s3"):
        found = request.getfixturevalue(request.param)
    elif request.param == "webhdfs":
        found = Store(f"webhdfs://{request.getfixturevalue('open_hdfs').web}", {}, {})
    else:  # Python's WebHDFS client has no Kerberos.
        cluster = request.getfixturevalue("cluster")
        found = Store(cluster.webhdfs_url if request.param == "java" else cluster.hdfs_url, {}, cluster.env)
    for name, value in found.env.items():
        monkeypatch.setenv(name, value)
    return found._replace(root=f"{found.root}/{uuid.uuid4()}")


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


class OpenHdfs(NamedTuple):
    folder: Path
    rpc: str
    web: str


@pytest.fixture(scope="session")
def open_hdfs(tmp_path_factory):
    """See OpenHdfs.java."""
    folder, home = tmp_path_factory.mktemp("hdfs"), pinned_home()
    class_path = f"{home}/{LIBRARY_FOLDER}/*:{home}/{WEB_PAGES_FOLDER}:{home}/etc/logging"
    command = [f"{java_home_for(chosen_version())}/bin/java", *UNVERIFIED.split(), "-cp", class_path]
    command += [
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        Path(__file__).with_name("OpenHdfs.java"),
        folder,
    ]
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        ) as server,
    ):
        try:
            ports = next((line.split()[1:] for line in server.stdout if line.startswith("ports ")), None)
            assert ports, (folder / "log").read_text()[-3000:]
            yield OpenHdfs(folder, *(f"127.0.0.1:{port}" for port in ports))
        finally:
            server.kill()


@pytest.fixture(scope="session")
def viewfs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mounted")
    return Store("viewfs://c/data", {"fs.viewfs.mounttable.c.link./data": folder.as_uri()}, {})


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The keys, the region and their provider are all given, so that no client looks for a metadata service."""
    folder = tmp_path_factory.mktemp("s3")
    (folder / "data/bucket").mkdir(parents=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {
        "fs.s3a.endpoint": f"http://{address}",
        "fs.s3a.endpoint.region": "us-east-1",
        "fs.s3a.path.style.access": "true",
        "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "fs.s3a.access.key": KEY,
        "fs.s3a.secret.key": SECRET,
        "fs.s3a.buffer.dir": str(folder / "buffers"),
    }
    env = {"HADOOP_CLASSPATH": _s3a_jars(folder), "AWS_EC2_METADATA_DISABLED": "true"}
    own = {
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = [_minio(), "server", "--quiet", "--address", address, "--certs-dir", folder, folder / "data"]
    with subprocess.Popen(command, env=own | {"HOME": str(folder)}) as server:
        try:
            wait_for(lambda: server.poll() is not None or _answers(f"http://{address}/minio/health/cluster"))
            assert server.poll() is None
            yield Store("s3a://bucket", settings, env)
        finally:
            server.kill()


def _answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False


def _minio():
    prefix = os.path.join(cache_folder("tests"), "minio")
    if not (found := shutil.which("minio") or shutil.which("minio", path=f"{prefix}/bin")):
        command = ["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", "minio-server"]
        subprocess.run(command, check=True)
    return found or f"{prefix}/bin/minio"


def _s3a_jars(folder):
    """They stay in Maven's own folder, since Amazon's alone is 700 MB."""
    (folder / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>s3a</artifactId>"
        "<version>1</version><dependencies><dependency><groupId>org.apache.hadoop</groupId>"
        f"<artifactId>hadoop-aws</artifactId><version>{chosen_version()}</version>"
        "</dependency></dependencies></project>"
    )
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
    subprocess.run(["mvn", "-B", "-q", goal, "-Dmdep.outputFile=jars"], cwd=folder, check=True)
    return (folder / "jars").read_text()
