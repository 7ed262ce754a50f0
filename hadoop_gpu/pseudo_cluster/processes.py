"""Starts and stops a cluster's daemons.

Each daemon inherits a lock on its pid file and holds it until it exits. So a pid is trusted only while the
file is locked, and a number that has passed to another process is never signalled.
"""

import contextlib
import fcntl
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Sequence

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.distribution import WEB_PAGES_FOLDER, java_home_for
from hadoop_gpu.pseudo_cluster.layout import KDC, ClusterLayout, Daemon
from hadoop_gpu.pseudo_cluster.security import kdc_arguments
from hadoop_gpu.pseudo_cluster.settings import DAEMON_LOG4J_FILE

MAIN_CLASSES = {
    "kdc": "hadoop_gpu.cluster.Kdc",
    "namenode": "org.apache.hadoop.hdfs.server.namenode.NameNode",
    "datanode": "org.apache.hadoop.hdfs.server.datanode.DataNode",
    "resourcemanager": "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    "nodemanager": "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
    "historyserver": "org.apache.hadoop.mapreduce.v2.hs.JobHistoryServer",
}
_GRACE_SECONDS = 30


def log_path(plan: ClusterLayout, daemon: Daemon) -> str:
    return plan.path("logs", f"{daemon.name}.log")


def running_pid(plan: ClusterLayout, daemon: Daemon) -> int | None:
    try:
        with open(_pid_path(plan, daemon)) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
    except FileNotFoundError:
        pass
    return None


def start(plan: ClusterLayout, daemon: Daemon) -> None:
    with open(_pid_path(plan, daemon), "w") as pid_file:
        fcntl.flock(pid_file, fcntl.LOCK_EX)
        arguments = kdc_arguments(plan) if daemon == KDC else []
        process = _launch(plan, daemon, *arguments, inherited=[pid_file.fileno()])
        pid_file.write(f"{process.pid}\n")
    # Leaves no zombie if this process outlives the daemon.
    threading.Thread(target=process.wait, daemon=True).start()


def format_namenode(plan: ClusterLayout) -> None:
    namenode = Daemon("namenode")
    # Without -force, Hadoop refuses to format a folder that holds anything.
    if _launch(plan, namenode, "-format", "-nonInteractive").wait():
        raise Error(f"cannot format HDFS: {cause_of_exit(plan, namenode)}")


def stop(plan: ClusterLayout, daemons: Sequence[Daemon]) -> None:
    # A NodeManager ends its containers and saves their logs, for which it needs the others.
    for group in (
        [daemon for daemon in daemons if daemon.role == "nodemanager"],
        [daemon for daemon in daemons if daemon.role != "nodemanager"],
    ):
        if not _signal_and_wait(plan, group, signal.SIGTERM) and not _signal_and_wait(
            plan, group, signal.SIGKILL
        ):
            raise Error(f"some daemons of the cluster in {plan.folder} do not end, even when killed")


def cause_of_exit(plan: ClusterLayout, daemon: Daemon) -> str:
    """Picks the innermost exception of the last failure in a daemon's log."""
    with open(log_path(plan, daemon), errors="replace") as log:
        text = log.read()
    exceptions = re.findall(r"^(?:Caused by: )?[\w.$]+(?:Exception|Error): (.+)", text, re.MULTILINE)
    errors = re.findall(r" (?:ERROR|FATAL) \S+ (.+)", text)
    cause = (exceptions or errors or text.strip().splitlines() or ["it logged nothing"])[-1]
    return f"{cause} (see {log_path(plan, daemon)})"


def _pid_path(plan: ClusterLayout, daemon: Daemon) -> str:
    return plan.path("pids", daemon.name)


def _launch(
    plan: ClusterLayout, daemon: Daemon, *args: str, inherited: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    log = log_path(plan, daemon)
    with contextlib.suppress(FileNotFoundError):
        os.replace(log, f"{log}.1")
    with open(log, "ab") as output:
        return subprocess.Popen(
            [os.path.join(plan.home, "bin", "hadoop"), MAIN_CLASSES[daemon.role], *args],
            cwd=plan.folder,
            env=_environment(plan, daemon),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=inherited,
            start_new_session=True,
        )


def _environment(plan: ClusterLayout, daemon: Daemon) -> dict[str, str]:
    options = [
        "-Xmx512m",
        "-Xms32m",
        "-XX:+UseSerialGC",
        f"-Djava.io.tmpdir={plan.path('tmp')}",
        f"-Dlog4j.configuration={DAEMON_LOG4J_FILE}",
        f"-Dhadoop_gpu.log={log_path(plan, daemon)}",
    ]
    # Only a DataNode and a NodeManager's shuffle move data, and the shuffle is sendfile.
    if daemon.role != "datanode":
        options.append("-XX:TieredStopAtLevel=1")
    # The variables of the user's own Hadoop must not lead these daemons to its settings or its data.
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("HADOOP_", "YARN_", "KRB5"))
    }
    return inherited | {
        "JAVA_HOME": java_home_for(plan.version),
        "HADOOP_CONF_DIR": plan.conf_dir(daemon.node),
        "HADOOP_CLASSPATH": os.path.join(plan.home, WEB_PAGES_FOLDER),
        "HADOOP_OPTS": " ".join(options),
    }


def _signal_and_wait(plan: ClusterLayout, daemons: Sequence[Daemon], number: signal.Signals) -> bool:
    for daemon in daemons:
        if pid := running_pid(plan, daemon):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(running_pid(plan, daemon) for daemon in daemons):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
