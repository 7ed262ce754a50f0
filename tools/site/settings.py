"""The site's Hadoop settings. All others keep Hadoop's defaults."""

from pathlib import Path

from hadoop_gpu.pseudo_cluster.home_layout import jars_in
from hadoop_gpu.pseudo_cluster.security import LOGINS, REALM, WEB_LOGINS
from tools.site.machines import DOMAIN

SERVICE, ACCOUNT, SUBMITTER = "site", "daemon", "submitter"
MASTER = f"master1.{DOMAIN}"
# Each machine mounts a disk of its own on this folder of the site's.
DISK = "disk"


def site_settings(folder: Path) -> dict[str, str]:
    return _hdfs(folder) | _yarn(folder) | _kerberos(folder)


def _hdfs(folder: Path) -> dict[str, str]:
    found = {
        "fs.defaultFS": f"hdfs://{SERVICE}",
        "dfs.nameservices": SERVICE,
        f"dfs.ha.namenodes.{SERVICE}": "master1,master2",
        "dfs.namenode.shared.edits.dir": f"qjournal://{MASTER}:8485/{SERVICE}",
        f"dfs.client.failover.proxy.provider.{SERVICE}": (
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
        "dfs.ha.automatic-failover.enabled": "true",
        "dfs.ha.fencing.methods": "shell(true)",
        "ha.zookeeper.quorum": f"{MASTER}:2181",
        "dfs.namenode.name.dir": f"file://{folder}/{DISK}/names",
        "dfs.journalnode.edits.dir": f"{folder}/{DISK}/edits",
        "dfs.datanode.data.dir": f"file://{folder}/{DISK}/blocks",
    }
    for name in ("master1", "master2"):
        found[f"dfs.namenode.rpc-address.{SERVICE}.{name}"] = f"{name}.{DOMAIN}:8020"
        found[f"dfs.namenode.http-address.{SERVICE}.{name}"] = f"{name}.{DOMAIN}:9870"
    return found


def _yarn(folder: Path) -> dict[str, str]:
    return {
        "mapreduce.framework.name": "yarn",
        "mapreduce.jobhistory.address": f"{MASTER}:10020",
        "mapreduce.application.classpath": ",".join([f"{folder}/conf", *jars_in(f"{folder}/hadoop")]),
        "yarn.resourcemanager.hostname": MASTER,
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": "100",
        # By default each of these takes ten minutes or more to notice a lost machine.
        "yarn.am.liveness-monitor.expiry-interval-ms": "40000",
        "yarn.nm.liveness-monitor.expiry-interval-ms": "40000",
    }


def _kerberos(folder: Path) -> dict[str, str]:
    found = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.security.authorization": "true",
        "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.signature.secret.file": f"{folder}/keys/cookies.secret",
        "dfs.block.access.token.enable": "true",
        "dfs.data.transfer.protection": "authentication",
        "ignore.secure.ports.for.testing": "true",
        "dfs.namenode.kerberos.internal.spnego.principal": f"HTTP/_HOST@{REALM}",
        "dfs.journalnode.kerberos.internal.spnego.principal": f"HTTP/_HOST@{REALM}",
    }
    logins = LOGINS | {"dfs.journalnode.kerberos.principal": "dfs.journalnode.keytab.file"}
    for names, service in ((logins, ACCOUNT), (WEB_LOGINS, "HTTP")):
        found |= dict.fromkeys(names, f"{service}/_HOST@{REALM}")
        found |= dict.fromkeys(names.values(), f"{folder}/{DISK}/{service}.keytab")
    return found
