"""Where an HDFS's NameNodes listen, and who to be there, from settings that can only be looked up."""

import os

from hadoop_gpu.storage.base import Unreachable
from hadoop_gpu.storage.configuration import Configuration, login_name
from hadoop_gpu.storage.urls import default_file_system, split_url

_DEFAULT_PORTS = {"rpc": 8020, "http": 9870, "https": 9871}
_GENERAL_SETTINGS = (
    "dfs.client.failover.max.attempts",
    "dfs.client.failover.sleep.base.millis",
    "dfs.client.failover.sleep.max.millis",
    "dfs.client.socket-timeout",
    "dfs.client.use.datanode.hostname",
    "dfs.data.transfer.protection",
    "dfs.http.policy",
    "fs.permissions.umask-mode",
    "hadoop.rpc.protection",
    "hadoop.security.authentication",
    "hadoop.security.key.provider.path",
)
_SERVICE_SETTINGS = (
    "dfs.ha.namenodes",
    "dfs.client.failover.proxy.provider",
    "dfs.client.failover.random.order",
    "dfs.client.failover.resolve-needed",
    "dfs.client.failover.resolver.useFQDN",
)


def client_settings(authority: str, conf: Configuration) -> dict[str, str]:
    """Returns the settings that shape a connection to this host or name service."""
    names = [*_GENERAL_SETTINGS, *(f"{name}.{authority}" for name in _SERVICE_SETTINGS)]
    for suffix in ("", *_service_suffixes(authority, conf)):
        names += [f"dfs.namenode.{protocol}-address{suffix}" for protocol in _DEFAULT_PORTS]
    return {name: value.strip() for name in names if (value := conf.get(name))}


def is_highly_available(authority: str, conf: Configuration) -> bool:
    return bool(conf.get(f"dfs.ha.namenodes.{authority}"))


def addresses(protocol: str, authority: str, conf: Configuration) -> list[str]:
    """Returns HOST:PORT of each NameNode, for an authority that is a name service or speaks this protocol."""
    configured = [_address(protocol, suffix, conf) for suffix in _service_suffixes(authority, conf)]
    return list(filter(None, configured)) or [_with_port(authority, protocol)]


def web_addresses_behind(protocol: str, authority: str, conf: Configuration) -> list[str]:
    """Returns the web addresses of the NameNodes that an hdfs: url names."""
    suffixes = _service_suffixes(authority, conf)
    if found := [address for suffix in suffixes if (address := _address(protocol, suffix, conf))]:
        return found
    # The plain address belongs to the default file system. Used for another, it would read the wrong files.
    own = (split_url(default_file_system(conf))[1], conf.get("dfs.namenode.rpc-address") or "")
    if _with_port(authority, "rpc") not in (_with_port(address, "rpc") for address in own):
        raise Unreachable(f"Hadoop's settings give no web address for {authority}")
    web = conf.get(f"dfs.namenode.{protocol}-address") or "0.0.0.0"
    return [_on_host_of(authority, _with_port(web.strip(), protocol))]


def user_name(conf: Configuration) -> str:
    """A task acts for the job's owner, though YARN may run it under another account."""
    return os.environ.get("HADOOP_USER_NAME") or conf.get("mapreduce.job.user.name") or login_name()


def _service_suffixes(authority: str, conf: Configuration) -> list[str]:
    members = (conf.get(f"dfs.ha.namenodes.{authority}") or "").replace(",", " ").split()
    return [f".{authority}.{member}" for member in members] or [f".{authority}"]


def _address(protocol: str, suffix: str, conf: Configuration) -> str | None:
    address = (conf.get(f"dfs.namenode.{protocol}-address{suffix}") or "").strip()
    rpc = (conf.get(f"dfs.namenode.rpc-address{suffix}") or address).strip()
    return _on_host_of(rpc, _with_port(address, protocol)) if address else None


def _with_port(address: str, protocol: str) -> str:
    return address if ":" in address.rpartition("]")[2] else f"{address}:{_DEFAULT_PORTS[protocol]}"


def _on_host_of(rpc_address: str, address: str) -> str:
    """A server that listens on every interface is found on the NameNode's host."""
    host, _, port = address.rpartition(":")
    return f"{_with_port(rpc_address, 'rpc').rpartition(':')[0]}:{port}" if host == "0.0.0.0" else address
