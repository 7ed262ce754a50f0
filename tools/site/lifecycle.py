"""Builds the site, starts its daemons, and gives its submitter's commands."""

import importlib.metadata
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hadoop_gpu.pseudo_cluster.distribution import (
    DEFAULT_VERSION,
    WEB_PAGES_FOLDER,
    java_home_for,
    pinned_home,
)
from hadoop_gpu.pseudo_cluster.home_layout import ARCHIVE_CLASSES
from hadoop_gpu.pseudo_cluster.processes import MAIN_CLASSES
from hadoop_gpu.pseudo_cluster.security import REALM, krb5_conf
from hadoop_gpu.pseudo_cluster.settings import site_files
from tools.site import machines
from tools.site.machines import Machine
from tools.site.settings import ACCOUNT, DISK, MASTER, SUBMITTER, site_settings

MASTERS, WORKERS = ("master1", "master2"), ("worker1", "worker2")
CLASSES = MAIN_CLASSES | {
    "zookeeper": "org.apache.zookeeper.server.ZooKeeperServerMain",
    "journalnode": "org.apache.hadoop.hdfs.qjournal.server.JournalNode",
    "zkfc": "org.apache.hadoop.hdfs.tools.DFSZKFailoverController",
    "haadmin": "org.apache.hadoop.hdfs.tools.DFSHAAdmin",
}
# The daemons that a fault may end.
_ROLES = {
    "master1": ("namenode", "zkfc", "resourcemanager"),
    "master2": ("namenode", "zkfc"),
    "worker1": ("datanode", "nodemanager"),
    "worker2": ("datanode", "nodemanager"),
}
_WORKERS_PACKAGES = ("numpy", "llvmlite", "hdfs-native", "pyarrow")
_KDC_PORT, _DISK_SIZE, _PATIENCE_SECONDS = 1088, "2g", 600
_JVM = "-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dzookeeper.admin.enableServer=false"


def wait_for(condition: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.2)
    return result


class Site:
    def __init__(self) -> None:
        self.folder = Path("/var/lib/hadoop_gpu-site")
        self.python = self.folder / "python/bin/python"
        self._hadoop, self._private = self.folder / "hadoop/bin/hadoop", self.folder / "submitter"

    def __getitem__(self, name: str) -> Machine:
        return Machine(self.folder, name)

    @property
    def is_up(self) -> bool:
        return all(self[name].keeper for name in machines.NAMES)

    def command(self, *words: Any) -> list[str]:
        """Returns a command that runs on the client machine, with the submitter's ticket."""
        variables = {
            "HADOOP_HOME": self.folder / "hadoop",
            "HADOOP_CONF_DIR": self.folder / "conf",
            "KRB5CCNAME": f"FILE:{self._private}/tickets",
            "PATH": f"{self._hadoop.parent}:{os.environ['PATH']}",
        }
        settings = (f"{name}={value}" for name, value in variables.items())
        return self["client"].command("env", f"--chdir={Path.cwd()}", *settings, *words)

    def log_in(self, lifetime: str = "1d") -> None:
        keytab = self._private / "keytab"
        subprocess.run(self.command("kinit", "-l", lifetime, "-kt", keytab, SUBMITTER), check=True)

    def up(self) -> None:
        self.down()
        self._install()
        machines.create(self.folder, [Path.home(), Path(__file__).resolve().parents[2]])
        first, second = MASTERS
        self._start_kdc()
        self.start(first, "zookeeper", 2181, self.folder / DISK / "zookeeper")
        self.start(first, "journalnode")
        self._wait_for_ports(first, 2181, 8485)
        self.administer(first, "namenode", "-format")
        self.administer(first, "zkfc", "-formatZK")
        self.start(first, "namenode")
        self._wait_for_ports(first, 8020)
        self.administer(second, "namenode", "-bootstrapStandby")
        self.mend()
        home = f"/user/{SUBMITTER}"
        for words in (
            ["-mkdir", "-p", home, "/tmp"],
            ["-chown", SUBMITTER, home],
            ["-chmod", "1777", "/tmp"],
        ):
            self.administer(first, "fs", *words)
        # The history server would make the folders above its own too private.
        self.administer(first, "fs", "-mkdir", "-p", "/tmp/hadoop-yarn/staging/history")
        self.administer(first, "fs", "-chmod", "1777", "/tmp/hadoop-yarn/staging")
        self.start(first, "historyserver")
        self._wait_for_ports(first, 10020)

    def mend(self) -> None:
        """Starts what a fault has ended, and waits until all machines are at work."""
        for name, own in _ROLES.items():
            self[name].set_link("up")
            self.disk(name).joinpath("filler").unlink(missing_ok=True)
            for role in own:
                if not self[name].processes(CLASSES[role].encode()):
                    self.start(name, role)
        for name in WORKERS:
            self._wait_for_ports(name, 9866, 8040, 8042)
        for name in MASTERS:
            self._wait_for_ports(name, 8020, 8019)
        self._wait_for_ports(MASTERS[0], 8032)
        wait_for(self.active_name_node, "an active NameNode")
        self.log_in()

    def down(self) -> None:
        for name in machines.NAMES:
            self[name].remove()

    def active_name_node(self) -> str | None:
        states = self.administer(MASTERS[0], "haadmin", "-getAllServiceState").splitlines()
        return next((line.partition(".")[0] for line in states if line.split()[1:] == ["active"]), None)

    def disk(self, name: str) -> Path:
        """A machine's disk, as this process reaches it."""
        return Path(f"/proc/{self[name].keeper}/root{self.folder / DISK}")

    def start(self, name: str, role: str, *arguments: Any) -> None:
        with open(self.folder / "logs" / f"{name}-{role}.log", "ab") as log:
            command = self._as_daemon(name, role, *arguments)
            subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def administer(self, name: str, role: str, *arguments: Any) -> str:
        done = subprocess.run(self._as_daemon(name, role, *arguments), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{role} {arguments} failed on {name}:\n{done.stderr[-3000:]}")
        return done.stdout

    def _as_daemon(self, name: str, role: str, *arguments: Any) -> list[str]:
        variables = {
            "PATH": os.defpath,
            "JAVA_HOME": java_home_for(DEFAULT_VERSION),
            "HADOOP_CONF_DIR": self.folder / "conf",
            "HADOOP_CLASSPATH": self.folder / "hadoop" / WEB_PAGES_FOLDER,
            "HADOOP_OPTS": f"{_JVM} -Dyarn.log.dir=/tmp/yarn-logs",
        }
        if role != "kdc":
            variables["KRB5PRINCIPAL"] = f"{ACCOUNT}/{self[name].host}"
            variables["KRB5KEYTAB"] = self.folder / DISK / f"{ACCOUNT}.keytab"
        return self[name].command(
            *("setpriv", f"--reuid={ACCOUNT}", f"--regid={ACCOUNT}", "--clear-groups", "env", "-i"),
            *(f"{variable}={value}" for variable, value in variables.items()),
            *(self._hadoop, CLASSES.get(role, role), *arguments),
        )

    def _wait_for_ports(self, name: str, *ports: int) -> None:
        table = Path(f"/proc/{self[name].keeper}/net/tcp")
        for port in ports:
            listener = f":{port:04X} 00000000:0000 0A"
            wait_for(lambda row=listener: row in table.read_text(), f"port {port} of {name}")  # type: ignore[misc]

    def _install(self) -> None:
        if (
            not self.python.exists()
        ):  # The system's Python makes it, as this one may lie in the submitter's home.
            subprocess.run(
                ["/usr/bin/python3", "-m", "venv", "--without-pip", self.python.parents[1]], check=True
            )
        packages = [f"{name}=={importlib.metadata.version(name)}" for name in _WORKERS_PACKAGES]
        subprocess.run(
            [sys.executable, "-m", "pip", "--python", self.python, "install", "-q", *packages], check=True
        )
        for name in ("hadoop", "conf", "keys", "logs", DISK, self._private.name):
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / name).mkdir(0o700 if name in ("keys", self._private.name) else 0o755)
        shutil.copytree(pinned_home(DEFAULT_VERSION), self.folder / "hadoop", dirs_exist_ok=True)
        subprocess.run([self.folder / "hadoop" / ARCHIVE_CLASSES], check=True)
        # Tickets must expire on time.
        kerberos = krb5_conf(f"{MASTER}:{_KDC_PORT}").replace("[realms]", "  clockskew = 5\n[realms]")
        (self.folder / "krb5.conf").write_text(kerberos)
        files = site_files(site_settings(self.folder)) | {"hadoop-policy.xml": "<configuration/>"}
        for name, text in files.items():
            (self.folder / "conf" / name).write_text(text)
        for name in ("kdc.secret", "cookies.secret"):
            (self.folder / "keys" / name).write_text(secrets.token_hex(24))
        shutil.chown(self.folder / "keys", ACCOUNT)

    def _start_kdc(self) -> None:
        keys = self.folder / "keys"
        for name in machines.NAMES:
            self[name].run("mount", "--bind", self.folder / "krb5.conf", "/etc/krb5.conf")
        services = [(name, service) for name in MASTERS + WORKERS for service in (ACCOUNT, "HTTP")]
        principals = [
            word
            for name, service in services
            for word in (f"{service}/{self[name].host}", keys / f"{name}-{service}")
        ]
        listener = keys / "kdc.secret", REALM, MASTER, _KDC_PORT, 86400
        self.start(MASTERS[0], "kdc", *listener, *principals, SUBMITTER, keys / SUBMITTER)
        self._wait_for_ports(MASTERS[0], _KDC_PORT)
        shutil.move(keys / SUBMITTER, self._private / "keytab")
        for name in MASTERS + WORKERS:
            for path in (self.folder / DISK, "/tmp"):
                self[name].run("mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "disk", path)
        for name, service in services:
            shutil.copy(keys / f"{name}-{service}", self.disk(name) / f"{service}.keytab")
