"""Hadoop's Java client: how it is started and guarded, and where it takes over from a Python client."""

import contextlib
import os
import select
import signal
import socket
import socketserver
import threading
import time
import uuid
import zlib

import pytest
from commands import status_of
from storage_fixtures import VIEWFS, on_cluster

from hadoop_gpu.errors import Error
from hadoop_gpu.runners.site import open_site
from hadoop_gpu.storage import Unreachable, connecting, file_system
from hadoop_gpu.storage.java_server import Connection

pytest_plugins = ["cluster_fixtures", "storage_fixtures"]
on_viewfs = pytest.mark.parametrize("store", [VIEWFS], indirect=True)


def write(files, url, data=b"a b a\n"):
    files.write_bytes(url, data)
    return url


def first_byte_is_through_java(files, url):
    with files.open(url) as file:
        file.read_into(0, memoryview(bytearray(1)))
        return file.is_through_java


@on_viewfs
def test_the_server_answers_only_those_who_know_its_secret(store):
    port, secret = store.files.server.address().split()
    with pytest.raises(ConnectionError, match="closed the connection"):
        Connection(f"{port} {'0' * 32}{secret[32:]}")
    with pytest.raises(ConnectionError, match="another program"):
        Connection(f"{port} {secret[:32]}{'0' * 32}")


@on_viewfs
def test_a_missing_connector_or_mount_is_named(store):
    with pytest.raises(Error, match=r"nosuch://b/k: No FileSystem for scheme.*HADOOP_CLASSPATH"):
        file_system("nosuch://b/k", store.configuration).status("nosuch://b/k")
    assert [(entry.url, entry.is_dir) for entry in store.files.list("viewfs://c/")] == [
        ("viewfs://c/data", True)
    ]
    with pytest.raises(Error, match="cannot create viewfs://c/other/out: "):
        store.files.make_folder("viewfs://c/other/out")


@on_viewfs
def test_hadoops_codecs_are_lent_by_a_files_name(store):
    data = os.urandom(100_000)
    with store.files.decompressed(write(store.files, f"{store.root}/a.deflate", zlib.compress(data))) as read:
        assert b"".join(iter(lambda: read(30_000), b"")) == data
    with store.files.decompressed(write(store.files, f"{store.root}/a.lzo")) as read:
        assert read is None


@on_viewfs
def test_a_jvm_that_is_killed_fails_its_writers_and_is_replaced(store):
    files = store.files
    with pytest.raises(Error, match="Java client has ended"), files.create(f"{store.root}/lost") as file:
        os.kill(files.server._process.pid, signal.SIGKILL)
        files.server._process.wait()
        file.write(b"data")
    assert files.read_bytes(write(files, f"{store.root}/next")) == b"a b a\n"


def test_a_jvm_that_cannot_start_says_why(tmp_path, monkeypatch):
    (script := tmp_path / "bin/hadoop").parent.mkdir()
    script.write_text("#!/bin/sh\necho 'ERROR: JAVA_HOME is not set' >&2; exit 1\n")
    script.chmod(0o755)
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path))
    with pytest.raises(Unreachable, match=r"no client for viewfs: urls; .*cannot start: ERROR: JAVA_HOME"):
        file_system("viewfs://c/data", open_site())


@on_cluster
@pytest.mark.parametrize(("store", "is_java"), [("hdfs-native", False), ("java", True)], indirect=["store"])
def test_under_kerberos_java_is_needed_only_for_webhdfs(store, is_java):
    assert first_byte_is_through_java(store.files, write(store.files, f"{store.root}/a")) == is_java


@on_cluster
def test_one_task_reads_each_file_with_the_client_that_can(open_hdfs, closed_port, capsys):
    """The native client can neither write nor rebuild the XOR code, and here cannot reach a key server."""
    conf = open_site() | {"hadoop.security.key.provider.path": f"kms://http@{closed_port}/kms"}
    root, name = f"hdfs://{open_hdfs.rpc}", uuid.uuid4()
    files = file_system(root, conf)
    urls = [write(files, f"{root}/{folder}/{name}") for folder in ("plain", "xor", "zone")]
    # A group's ids are negative, and start at a multiple of 16.
    (lost,) = (path for path in open_hdfs.folder.rglob("blk_-*[0-9]") if int(path.name[4:]) % 16 == 0)
    lost.unlink()
    assert [first_byte_is_through_java(files, url) for url in urls] == [False, True, True]
    flags = ["--on", "streaming", f"-Dhadoop.security.key.provider.path=kms://http@{closed_port}/kms"]
    assert status_of("run", "wordcount", *urls, "-o", out := f"{root}/zone/{name}-out", *flags) == 0
    assert files.read_bytes(f"{out}/part-00000") == b"a\t6\nb\t3\n"
    assert "splits read directly: 1, splits read through Java: 2" in capsys.readouterr().err


@on_cluster
def test_a_mount_table_under_hdfs_urls_is_followed(open_hdfs, tmp_path):
    root, name = f"hdfs://{open_hdfs.rpc}", uuid.uuid4()
    write(file_system(root, {}), f"{root}/{name}/a", b"hidden by the mount")
    (tmp_path / "a").write_text("mounted")
    conf = open_site() | {
        "fs.hdfs.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
        f"fs.viewfs.mounttable.127.0.0.1.link./{name}": tmp_path.as_uri(),
    }
    assert file_system(root, conf).read_bytes(f"{root}/{name}/a") == b"mounted"


class Relay(socketserver.ThreadingTCPServer):
    """Stands before a NameNode. It drops connections until a time, or one reply, or ignores the first connections."""

    daemon_threads, block_on_close = True, False
    down_until, loses_reply_to, silent_connections = 0, None, 0

    def __init__(self, address):
        super().__init__(("127.0.0.1", 0), None)
        self.connections = 0
        self.target = ("127.0.0.1", int(address.partition(":")[2]))

    def finish_request(self, client, _):
        is_doomed, self.connections = False, (number := self.connections) + 1
        with contextlib.suppress(OSError), socket.create_connection(self.target) as name_node:
            while True:
                source = select.select([client, name_node], [], [])[0][0]
                data = source.recv(1 << 16)
                if not data or time.monotonic() < self.down_until or (is_doomed and source is name_node):
                    return
                if self.loses_reply_to and self.loses_reply_to in data:
                    is_doomed, self.loses_reply_to = True, None
                if number >= self.silent_connections:
                    (name_node if source is client else client).sendall(data)


@pytest.fixture
def relay(open_hdfs):
    with Relay(open_hdfs.rpc) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.conf = {
            "dfs.nameservices": "pair",
            "dfs.ha.namenodes.pair": "a,b",
            "dfs.client.failover.proxy.provider.pair": (
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
            **{
                f"dfs.namenode.rpc-address.pair.{name}": f"127.0.0.1:{server.server_address[1]}"
                for name in "ab"
            },
        }
        yield server
        server.shutdown()


@pytest.mark.site
def test_the_native_client_outlasts_a_failover(relay):
    files = connecting.connect("hdfs://pair/", relay.conf)
    url = write(files, f"hdfs://pair/{uuid.uuid4()}")
    relay.down_until = time.monotonic() + 15
    assert files.read_bytes(url) == b"a b a\n" and time.monotonic() > relay.down_until


@pytest.mark.site
def test_java_takes_over_from_a_client_whose_name_node_falls_silent(relay):
    files = file_system("hdfs://pair/", open_site() | relay.conf | {"dfs.client.socket-timeout": "3000"})
    url = write(files, f"hdfs://pair/{uuid.uuid4()}")
    relay.silent_connections = relay.connections
    files.rename(url, f"{url}.moved")
    assert files.read_bytes(f"{url}.moved") == b"a b a\n" and relay.connections > relay.silent_connections


@pytest.mark.site
@pytest.mark.parametrize("call", [b"mkdirs", b"create", b"addBlock", b"complete", b"rename2", b"delete"])
def test_a_change_whose_reply_is_lost_is_made_once(relay, call):
    files, folder = file_system("hdfs://pair/", open_site() | relay.conf), f"hdfs://pair/{uuid.uuid4()}"
    relay.loses_reply_to = call
    files.make_folders(f"{folder}/gone")
    files.rename(write(files, f"{folder}/old"), f"{folder}/new")
    files.delete(f"{folder}/gone")
    assert relay.loses_reply_to is None
    assert [(entry.url, files.read_bytes(entry.url)) for entry in files.list(folder)] == [
        (f"{folder}/new", b"a b a\n")
    ]
