"""Asks the network about a cluster: whether its ports are free, and whether it could run a job."""

import errno
import http.client
import json
import socket
import urllib.request
from collections.abc import Sequence
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster import security
from hadoop_gpu.pseudo_cluster.layout import ClusterLayout, Daemon

_TIMEOUT_SECONDS = 10
_NO_ANSWER = (OSError, http.client.HTTPException, ValueError, LookupError)


def check_ports_are_free(plan: ClusterLayout, daemons: Sequence[Daemon]) -> None:
    for daemon in daemons:
        for use, port in plan.ports(daemon).items():
            with socket.socket() as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                try:
                    probe.bind(("" if use == "shuffle" else plan.bind_host, port))
                except OSError as error:
                    reason = "is taken" if error.errno == errno.EADDRINUSE else f"is unusable ({error})"
                    raise Error(
                        f"port {port} ({daemon.name}, {use}) {reason}; free it, or choose another --base-port"
                    ) from error


def silent_port(plan: ClusterLayout, daemons: Sequence[Daemon]) -> str | None:
    for daemon in daemons:
        for port in plan.ports(daemon).values():
            try:
                socket.create_connection(("127.0.0.1", port), _TIMEOUT_SECONDS).close()
            except OSError:
                return f"{daemon.name} is not listening on port {port}"
    return None


def obstacle(plan: ClusterLayout) -> str | None:
    """Says why a job could not run now, given that every daemon's process is alive."""
    try:
        found = silent_port(plan, plan.daemons()) or _hdfs_obstacle(plan)
        return found or (_yarn_obstacle(plan) if plan.with_yarn else None)
    except _NO_ANSWER as error:
        return f"the daemons do not answer ({error})"


def make_home_directory(plan: ClusterLayout) -> None:
    """Relative HDFS paths need it."""
    try:
        request(plan, "namenode", f"webhdfs/v1/user/{security.owner()}?op=MKDIRS", "PUT")
    except _NO_ANSWER as error:
        raise Error(f"cannot make a home directory in HDFS: {error}") from error


def _hdfs_obstacle(plan: ClusterLayout) -> str | None:
    query = "jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
    state = request(plan, "namenode", query)["beans"][0]
    if state["NumLiveDataNodes"] < plan.nodes:
        return f"{state['NumLiveDataNodes']} of {plan.nodes} DataNodes have joined HDFS"
    if state["FSState"] != "Operational":
        return "HDFS is in safe mode"
    return None


def _yarn_obstacle(plan: ClusterLayout) -> str | None:
    metrics = request(plan, "resourcemanager", "ws/v1/cluster/metrics")["clusterMetrics"]
    if metrics["activeNodes"] < plan.nodes:
        return f"{metrics['activeNodes']} of {plan.nodes} NodeManagers have joined YARN and are healthy"
    return None


def request(plan: ClusterLayout, role: str, path: str, method: str = "GET") -> Any:
    url = f"{plan.web_url(role)}/{path}{'&' if '?' in path else '?'}key={security.page_key(plan)}"
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    asked = urllib.request.Request(url, method=method, headers={"Accept": "application/json"})
    with without_proxy.open(asked, timeout=_TIMEOUT_SECONDS) as response:
        return json.load(response)
