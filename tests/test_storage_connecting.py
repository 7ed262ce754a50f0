import http.server
import sys
import threading
import uuid

import pytest
from storage_fixtures import on_cluster

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import Unreachable, connecting, file_system, java_source, qualify
from hadoop_gpu.storage.connecting import CLIENT
from hadoop_gpu.storage.name_nodes import addresses, web_addresses_behind
from hadoop_gpu.storage.permissions import UMASK, new_modes

pytest_plugins = ["storage_fixtures"]
each_client = pytest.mark.parametrize("root", ["hdfs://{0.rpc}", "webhdfs://{0.web}"])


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
def test_hdfs_urls_fall_back_on_the_configured_web_address(open_hdfs, monkeypatch):
    conf = LookupsOnly(
        {"fs.defaultFS": f"hdfs://{open_hdfs.rpc}", "dfs.namenode.http-address": open_hdfs.web}
    )
    url = qualify(f"hdfs:///{uuid.uuid4()}", conf)
    native = connecting.connect(url, conf)
    assert url.startswith(f"hdfs://{open_hdfs.rpc}/") and connecting.connect(url, conf) is native
    native.make_folder(url)
    connecting._connected.clear()
    monkeypatch.setitem(sys.modules, "hdfs_native", None)
    web = connecting.connect(url, conf)
    assert (type(native).__name__, type(web).__name__) == ("NativeHdfs", "WebHdfs")
    assert web.status(url) == native.status(url)


@on_cluster
@pytest.mark.parametrize(
    ("scheme", "client"), [("hdfs", "hdfs-native"), ("hdfs", "webhdfs"), ("webhdfs", "")]
)
def test_a_name_service_passes_over_a_dead_name_node(open_hdfs, closed_port, scheme, client):
    conf = {
        CLIENT: client,
        "dfs.ha.namenodes.pair": "dead,live",
        "dfs.namenode.rpc-address.pair.dead": closed_port,
        "dfs.namenode.http-address.pair.dead": closed_port,
        "dfs.namenode.rpc-address.pair.live": open_hdfs.rpc,
        "dfs.namenode.http-address.pair.live": open_hdfs.web,
    }
    name = uuid.uuid4()
    files = file_system(f"{scheme}://pair/", LookupsOnly(conf))
    with files.create(f"{scheme}://pair/{name}") as file:
        file.write(b"data")
    assert files.read_bytes(f"{scheme}://pair/{name}") == b"data"
    assert file_system(url := f"hdfs://{open_hdfs.rpc}/{name}", {}).status(url).size == 4


@on_cluster
@each_client
def test_a_task_acts_as_the_jobs_owner(open_hdfs, root):
    url = f"{root.format(open_hdfs)}/forbidden"
    files = file_system(url, {"mapreduce.job.user.name": "guest"})
    with pytest.raises(Error, match="Permission denied: user=guest") as failure:
        files.make_folder(url)
    assert failure.type is Error and "\\n" not in str(failure.value)


@on_cluster
@each_client
@pytest.mark.parametrize(("umask", "modes"), [("077", ["700", "600"]), ("u=rwx,g=rwx,o=rx", ["775", "664"])])
def test_writes_follow_the_umask(open_hdfs, root, umask, modes):
    files, folder = file_system(root := root.format(open_hdfs), {UMASK: umask}), f"/{uuid.uuid4()}"
    files.make_folder(root + folder)
    with files.create(f"{root}{folder}/file") as file:
        file.write(b"data")
    web = connecting.connect(f"webhdfs://{open_hdfs.web}", {})._client
    assert [web.status(path)["permission"] for path in (folder, f"{folder}/file")] == modes


def test_a_bad_umask_is_named():
    with pytest.raises(Error, match=f"{UMASK} must be like .* not '27'"):
        new_modes({UMASK: "27"})
