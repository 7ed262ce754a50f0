"""Writes the Hadoop configuration of a cluster: one folder for clients and masters, and one per node."""

import os
import re
import shlex
import sys

from hadoop_gpu.folders import PACKAGE
from hadoop_gpu.pseudo_cluster import security
from hadoop_gpu.pseudo_cluster.home_layout import (
    LOCAL_RUNNER_SETTINGS,
    LOG4J_PROPERTIES,
    OPEN_MODULES,
    jars_in,
    site_xml,
)
from hadoop_gpu.pseudo_cluster.layout import ClusterLayout, Daemon
from hadoop_gpu.storage.local import replace_file

DAEMON_LOG4J_FILE = "daemon-log4j.properties"

_PROGRAMS_FOLDER = "bin"
_MASTER_MB = 512
_MASTERS_PER_NODE = 2
_SITE_FILES = (
    ("dfs.", "hdfs-site.xml"),
    ("yarn.scheduler.capacity.", "capacity-scheduler.xml"),
    (("mapreduce.", "mapred.", "yarn.app.mapreduce."), "mapred-site.xml"),
    ("yarn.", "yarn-site.xml"),
    ("", "core-site.xml"),
)
_DAEMON_LOG4J = """\
log4j.rootLogger=INFO,file
log4j.appender.file=org.apache.log4j.RollingFileAppender
log4j.appender.file.File=${hadoop_gpu.log}
log4j.appender.file.MaxFileSize=10MB
log4j.appender.file.MaxBackupIndex=1
log4j.appender.file.layout=org.apache.log4j.PatternLayout
log4j.appender.file.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
"""


def site_files(settings: dict[str, str]) -> dict[str, str]:
    """Returns the text of a configuration folder's files, by name."""
    sites: dict[str, dict[str, str]] = {file: {} for _, file in _SITE_FILES}
    for name, value in settings.items():
        sites[next(file for prefix, file in _SITE_FILES if name.startswith(prefix))][name] = value
    return {file: site_xml(site) for file, site in sites.items()} | {"log4j.properties": LOG4J_PROPERTIES}


def write_configuration(plan: ClusterLayout) -> None:
    common = _hdfs(plan) | (_yarn(plan) | _mapreduce(plan) if plan.with_yarn else LOCAL_RUNNER_SETTINGS)
    for node in range(plan.nodes + 1):
        settings = common | security.settings(plan) | (_node(plan, node) if node else {}) | plan.settings
        files = site_files(settings) | {
            DAEMON_LOG4J_FILE: _DAEMON_LOG4J,
            "hadoop-env.sh": security.hadoop_env(plan),
        }
        os.makedirs(plan.conf_dir(node), exist_ok=True)
        for file, text in files.items():
            # A repeated `up` may run beside a client that is reading them.
            replace_file(os.path.join(plan.conf_dir(node), file), text.encode())


def write_programs(plan: ClusterLayout) -> None:
    """Gives tasks this very toolkit as `hadoop-gpu`, whether or not the shell that started the cluster has it."""
    packages = shlex.quote(os.path.dirname(PACKAGE))
    # It must be bash: dash drops Pipes' variables.
    script = (
        "#!/usr/bin/env bash\n"
        f"export PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{packages}\n"
        f'exec {shlex.quote(sys.executable)} -P -m hadoop_gpu "$@"\n'
    )
    os.makedirs(plan.path(_PROGRAMS_FOLDER), exist_ok=True)
    replace_file(path := plan.path(_PROGRAMS_FOLDER, "hadoop-gpu"), os.fsencode(script))
    os.chmod(path, 0o755)


def _hdfs(plan: ClusterLayout) -> dict[str, str]:
    return {
        "fs.defaultFS": f"hdfs://{plan.address('namenode', 'rpc')}",
        "hadoop.tmp.dir": plan.path("tmp"),
        "ipc.client.connect.retry.interval": "250",
        "hadoop.service.shutdown.timeout": "15s",
        "dfs.namenode.name.dir": f"file://{plan.path('namenode')}",
        "dfs.namenode.http-address": plan.address("namenode", "web"),
        "dfs.namenode.rpc-bind-host": plan.bind_host,
        "dfs.namenode.http-bind-host": plan.bind_host,
        "dfs.namenode.safemode.extension": "0",
        "dfs.namenode.fs-limits.min-block-size": "512",
        "dfs.replication": "1",
        "dfs.heartbeat.interval": "1s",
    }


def _yarn(plan: ClusterLayout) -> dict[str, str]:
    # Tasks can never take the room of the application masters, nor the reverse, so jobs cannot deadlock.
    masters_mb = _MASTER_MB * _MASTERS_PER_NODE
    tasks_mb = _task_memory_mb(plan.nodes)
    cores = str(max(os.cpu_count() or 1, 4))
    return {
        "yarn.resourcemanager.hostname": "localhost",
        "yarn.resourcemanager.bind-host": plan.bind_host,
        "yarn.resourcemanager.address": plan.address("resourcemanager", "rpc"),
        "yarn.resourcemanager.webapp.address": plan.address("resourcemanager", "web"),
        "yarn.resourcemanager.scheduler.address": plan.address("resourcemanager", "scheduler"),
        "yarn.resourcemanager.resource-tracker.address": plan.address("resourcemanager", "tracker"),
        "yarn.resourcemanager.admin.address": plan.address("resourcemanager", "admin"),
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "100",
        "yarn.resourcemanager.connect.retry-interval.ms": "500",
        "yarn.resourcemanager.connect.max-wait.ms": "30000",
        "yarn.nodemanager.resourcemanager.connect.max-wait.ms": "300000",
        "yarn.nodemanager.hostname": "localhost",
        "yarn.nodemanager.bind-host": plan.bind_host,
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        "yarn.nodemanager.env-whitelist": "JAVA_HOME,HADOOP_CONF_DIR,PATH,LANG,TZ,CUDA_VISIBLE_DEVICES",
        # The whitelist cannot pass PATH on, as a container's shell has set its own by then.
        "yarn.nodemanager.force.path": _task_path(plan),
        "yarn.nodemanager.resource.memory-mb": str(tasks_mb + masters_mb),
        "yarn.nodemanager.resource.cpu-vcores": cores,
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
        "yarn.scheduler.minimum-allocation-mb": "128",
        "yarn.scheduler.maximum-allocation-mb": str(tasks_mb),
        "yarn.scheduler.maximum-allocation-vcores": cores,
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": "100",
        "yarn.scheduler.capacity.maximum-am-resource-percent": f"{masters_mb / (tasks_mb + masters_mb):.4f}",
        "yarn.scheduler.capacity.node-locality-delay": "-1",
        "yarn.application.classpath": _container_classpath(plan),
        "yarn.log-aggregation-enable": "true",
        "yarn.log.server.url": f"{plan.web_url('historyserver')}/jobhistory/logs",
    }


def _mapreduce(plan: ClusterLayout) -> dict[str, str]:
    return {
        "mapreduce.framework.name": "yarn",
        "mapreduce.application.classpath": _container_classpath(plan),
        "mapreduce.jobhistory.bind-host": plan.bind_host,
        "mapreduce.jobhistory.address": plan.address("historyserver", "rpc"),
        "mapreduce.jobhistory.webapp.address": plan.address("historyserver", "web"),
        "mapreduce.jobhistory.admin.address": plan.address("historyserver", "admin"),
        "mapreduce.client.completion.pollinterval": "200",
        "mapreduce.client.progressmonitor.pollinterval": "200",
        "mapreduce.job.reduce.slowstart.completedmaps": "1",
        "yarn.app.mapreduce.am.resource.mb": str(_MASTER_MB),
        "yarn.app.mapreduce.am.command-opts": "-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1",
        "yarn.app.mapreduce.am.admin-command-opts": OPEN_MODULES,
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "100",
    }


def _node(plan: ClusterLayout, node: int) -> dict[str, str]:
    datanode = plan.ports(Daemon("datanode", node))
    return {
        "dfs.datanode.hostname": "localhost",
        # Under SASL, this is the size of a DataNode's packets. The default of 4 KiB doubles the cost of reading.
        "io.file.buffer.size": str(128 << 10),
        "dfs.datanode.data.dir": f"file://{plan.path('nodes', str(node), 'blocks')}",
        "dfs.datanode.address": f"{plan.bind_host}:{datanode['data']}",
        "dfs.datanode.http.address": f"{plan.bind_host}:{datanode['web']}",
        "dfs.datanode.ipc.address": f"{plan.bind_host}:{datanode['rpc']}",
        "yarn.nodemanager.address": plan.address("nodemanager", "rpc", node),
        "yarn.nodemanager.webapp.address": plan.address("nodemanager", "web", node),
        "yarn.nodemanager.localizer.address": plan.address("nodemanager", "localizer", node),
        "yarn.nodemanager.local-dirs": plan.path("nodes", str(node), "local"),
        "yarn.nodemanager.log-dirs": plan.path("nodes", str(node), "logs"),
        "mapreduce.shuffle.port": str(plan.ports(Daemon("nodemanager", node))["shuffle"]),
    }


def _task_path(plan: ClusterLayout) -> str:
    """It is whole, because YARN's own scripts get no other. YARN pastes it into them between double quotes."""
    usable = [folder for folder in os.get_exec_path() if re.fullmatch(r"/[\w/.@+=~ -]*", folder)]
    return os.pathsep.join([plan.path(_PROGRAMS_FOLDER), *usable, os.defpath])


def _container_classpath(plan: ClusterLayout) -> str:
    return ",".join([plan.conf_dir(), *jars_in(plan.home)])


def _task_memory_mb(nodes: int) -> int:
    """Memory is what limits how many tasks run at once, so it follows the cores too."""
    machine_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    usable_mb = min(machine_mb * 3 // 4, 2048 * (os.cpu_count() or 1))
    return max(usable_mb // nodes // 1024, 4) * 1024
