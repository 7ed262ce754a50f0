import http.server
import os
import socket
import sys
import threading
import uuid

import pytest

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import Unreachable, connecting, file_system, java_source, load_configuration, qualify
from hadoop_gpu.storage.connecting import CLIENT
from hadoop_gpu.storage.name_nodes import addresses, web_addresses_behind

pytest_plugins = ["cluster_fixtures"]


def on_cluster(test):
    return pytest.mark.cluster(pytest.mark.slow(test))


class LookupsOnly:
    """Like a Streaming task's settings, which cannot be listed."""

    def __init__(self, settings):
        self.get = settings.get


@pytest.fixture(autouse=True)
def fresh_connections(monkeypatch):
    monkeypatch.setattr(connecting, "_connected", {})
    monkeypatch.setattr(connecting, "_failed", {})
    monkeypatch.setattr(java_source, "_source", None)
    monkeypatch.setenv("HADOOP_USER_NAME", "")
    monkeypatch.delenv("HADOOP_USER_NAME")
    monkeypatch.delenv("HADOOP_HOME", raising=False)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_addresses_come_from_the_settings():
    conf = {
        "fs.defaultFS": "hdfs://name",
        "dfs.ha.namenodes.ns": "a, b",
        "dfs.namenode.rpc-address.ns.a": "first:1",
        "dfs.namenode.rpc-address.ns.b": "second:2",
        "dfs.namenode.http-address.ns.a": "0.0.0.0:3",
        "dfs.namenode.http-address.ns.b": "web:4",
    }
    assert addresses("rpc", "ns", conf) == ["first:1", "second:2"]
    assert addresses("http", "ns", conf) == web_addresses_behind("http", "ns", conf) == ["first:3", "web:4"]
    assert addresses("rpc", "name", conf) == ["name:8020"]
    assert web_addresses_behind("https", "name:8020", conf) == ["name:9871"]
    with pytest.raises(Unreachable, match="no web address for another"):
        web_addresses_behind("http", "another", conf)


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs", "swebhdfs"])
def test_a_closed_port_is_unreachable(scheme, closed_port):
    with pytest.raises(Unreachable, match=f"{scheme}://{closed_port}/.*Connection refused"):
        file_system(f"{scheme}://{closed_port}/f", {})


def test_missing_libraries_are_named(monkeypatch, closed_port):
    monkeypatch.setitem(sys.modules, "hdfs_native", None)
    monkeypatch.setitem(sys.modules, "hdfs", None)
    with pytest.raises(Unreachable, match=r"hdfs-native: .*hadoop_gpu\[hdfs\].*webhdfs: "):
        file_system(f"hdfs://{closed_port}/f", {})
    with pytest.raises(Error, match="must be one of"):
        file_system(f"hdfs://{closed_port}/f", {CLIENT: "fastest"})


def test_a_refused_login_is_unreachable():
    class Refuser(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    with http.server.HTTPServer(("127.0.0.1", 0), Refuser) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(Unreachable, match="Authentication failure"):
            file_system(f"webhdfs://127.0.0.1:{server.server_port}/f", {})


@on_cluster
def test_hdfs_urls_fall_back_on_the_configured_web_address(cluster, monkeypatch):
    conf = LookupsOnly(load_configuration(cluster.env["HADOOP_CONF_DIR"]))
    url = qualify(f"hdfs:///{uuid.uuid4()}", conf)
    native = file_system(url, conf)
    assert url.startswith(cluster.hdfs_url) and file_system(url, conf) is native
    native.make_folder(url)
    connecting._connected.clear()
    monkeypatch.setitem(sys.modules, "hdfs_native", None)
    web = file_system(url, conf)
    assert (type(native).__name__, type(web).__name__) == ("NativeHdfs", "WebHdfs")
    assert web.status(url) == native.status(url)


@on_cluster
@pytest.mark.parametrize(
    ("scheme", "client"), [("hdfs", "hdfs-native"), ("hdfs", "webhdfs"), ("webhdfs", "")]
)
def test_a_name_service_passes_over_a_dead_name_node(cluster, closed_port, scheme, client):
    conf = {
        CLIENT: client,
        "dfs.ha.namenodes.pair": "dead,live",
        "dfs.namenode.rpc-address.pair.dead": closed_port,
        "dfs.namenode.http-address.pair.dead": closed_port,
        "dfs.namenode.rpc-address.pair.live": cluster.hdfs_url.removeprefix("hdfs://"),
        "dfs.namenode.http-address.pair.live": cluster.webhdfs_url.removeprefix("webhdfs://"),
    }
    name = uuid.uuid4()
    files = file_system(f"{scheme}://pair/", LookupsOnly(conf))
    with files.create(f"{scheme}://pair/{name}") as file:
        file.write(b"data")
    view = memoryview(bytearray(4))
    with files.open(f"{scheme}://pair/{name}") as file:
        file.read_into(0, view)
    assert view == b"data"
    assert file_system(cluster.hdfs_url, {}).status(f"{cluster.hdfs_url}/{name}").size == 4


@on_cluster
@pytest.mark.parametrize("address", ["hdfs_url", "webhdfs_url"])
def test_a_task_acts_as_the_jobs_owner(cluster, address):
    url = f"{getattr(cluster, address)}/{os.getpid()}-forbidden"
    files = file_system(url, {"mapreduce.job.user.name": "guest"})
    with pytest.raises(Error, match="Permission denied: user=guest") as failure:
        files.make_folder(url)
    assert failure.type is Error and "\\n" not in str(failure.value)
