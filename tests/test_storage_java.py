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
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import status_of
from storage_fixtures import VIEWFS, on_cluster
from submitting import wait_for

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.distribution import pinned_home
from hadoop_gpu.runners.site import open_site
from hadoop_gpu.storage import Unreachable, connecting, file_system, handover, java_source, native_hdfs
from hadoop_gpu.storage.java_server import READ_BYTES, Connection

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
@pytest.mark.parametrize("can_share", [True, False])
def test_bytes_come_through_shared_memory_or_else_the_socket(store, can_share, tmp_path, monkeypatch):
    url = write(store.files, f"{store.root}/a", data := os.urandom(READ_BYTES + 999))
    view = memoryview(bytearray(len(data)))
    with contextlib.closing(store.files.server.connect()) as connection:
        (other := tmp_path / "other").write_bytes(bytes(100))
        with pytest.raises(Error, match="not the client's memory"):
            connection.call("share", str(other), b"sign")
        if not can_share:  # As where Java sees other process numbers.
            monkeypatch.setattr(os, "getpid", lambda: 0)
        for offset, count in ((7, READ_BYTES), (READ_BYTES, 999), (len(data), 0)):
            assert connection.read(url, b"1", offset, view) == count
            assert view[:count] == data[offset : offset + count]
        monkeypatch.undo()
        assert bool(connection._shared) == can_share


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


@on_cluster
@pytest.mark.parametrize("client", ["hdfs-native", "java"])
def test_a_damaged_block_fails_its_checksum(open_hdfs, client):
    root, data = f"hdfs://{open_hdfs.rpc}", os.urandom(123_457)
    url = write(file_system(root, {}), f"{root}/{uuid.uuid4()}", data)
    for block in (path for path in open_hdfs.folder.rglob("blk_*[0-9]") if path.read_bytes() == data):
        block.write_bytes(data[:70_000] + bytes([data[70_000] ^ 1]) + data[70_001:])
    settings = {connecting.CLIENT: client, "dfs.client.retry.window.base": "1"}
    with pytest.raises(Error, match=r"(?i)checksum|could not obtain block"):
        file_system(root, open_site() | settings).read_bytes(url)


def read_in_a_crowd(file, readers, monkeypatch):
    """So many threads are in the Python client at once, and each reads a byte."""
    meeting, read = threading.Barrier(readers, timeout=60), native_hdfs._NativeFile._read_some

    def read_together(*arguments):
        meeting.wait()
        return read(*arguments)

    with monkeypatch.context() as patch, ThreadPoolExecutor(readers) as pool:
        patch.setattr(native_hdfs._NativeFile, "_read_some", read_together)
        list(pool.map(lambda at: file.read_into(at, memoryview(bytearray(1))), range(readers)))


@on_cluster
def test_java_takes_over_from_many_readers_until_it_fails(open_hdfs, monkeypatch):
    monkeypatch.setattr(connecting, "_connected", {})
    monkeypatch.setattr(handover, "MANY_BYTES", 1)
    monkeypatch.setenv("HADOOP_HOME", pinned_home())
    files = file_system(root := f"hdfs://{open_hdfs.rpc}", conf := open_site())
    url = write(files, f"{root}/{uuid.uuid4()}", data := os.urandom(READ_BYTES + 999))
    state, view = handover.handover_from(files.client), memoryview(bytearray(len(data) - 5))
    with files.open(url) as file:
        read_in_a_crowd(file, handover.MANY_READERS - 1, monkeypatch)
        assert state._bytes_left == 1
        read_in_a_crowd(file, handover.MANY_READERS, monkeypatch)
        wait_for(lambda: state.java)
        with monkeypatch.context() as patch:
            patch.setattr(native_hdfs._NativeFile, "_read_some", None)
            file.read_into(5, view)
        assert view == data[5:] and first_byte_is_through_java(files, url)
        assert not first_byte_is_through_java(
            file_system(root, conf | {connecting.CLIENT: "hdfs-native"}), url
        )

        state.java.server._process.kill()
        state.java.server._process.wait()
        monkeypatch.setenv("JAVA_HOME", "/nowhere")
        file.read_into(0, view)
        assert view == data[:-5] and not first_byte_is_through_java(files, url)


def test_hadoop_is_never_downloaded_only_for_speed(monkeypatch, tmp_path):
    monkeypatch.delenv("HADOOP_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert java_source.installed_file_system("hdfs://name/a", open_site()) is None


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
