"""Brings a cluster up and down."""

import contextlib
import dataclasses
import fcntl
import glob
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster import probes, processes, security
from hadoop_gpu.pseudo_cluster.distribution import chosen_version, pinned_home
from hadoop_gpu.pseudo_cluster.home_layout import TOOLS_FOLDER
from hadoop_gpu.pseudo_cluster.layout import KDC, PLAN_FILE, PORTS_PER_GROUP, ClusterLayout, Daemon, load_plan
from hadoop_gpu.pseudo_cluster.settings import write_configuration, write_programs

_START_SECONDS = 300
_CHARACTERS_XML_LACKS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


@dataclass(frozen=True)
class Status:
    pids: dict[str, int | None]
    """By daemon; None for one that is not running."""
    obstacle: str | None
    """Why a job could not run now."""


class Cluster:
    """The cluster whose data is in `folder`, whether or not it exists yet."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = os.path.realpath(folder or default_folder())

    def up(
        self,
        *,
        nodes: int | None = None,
        base_port: int | None = None,
        version: str | None = None,
        settings: Mapping[str, str] | None = None,
        all_interfaces: bool | None = None,
    ) -> None:
        """Starts the daemons that are not running, and returns when a job could run.

        The folder remembers nodes, ports and version. The other choices last until `down`.
        """
        self._up(
            nodes=nodes,
            base_port=base_port,
            version=version or os.environ.get("HADOOP_GPU_HADOOP_VERSION") or None,
            settings=None if settings is None else dict(settings),
            all_interfaces=all_interfaces,
        )

    def down(self) -> bool:
        """Ends the daemons and keeps the data. Returns whether any was running."""
        if load_plan(self.folder) is None:
            return False
        with self._locked():
            plan = self._plan()
            running = _running(plan)
            processes.stop(plan, running)
        return bool(running)

    def status(self) -> Status:
        plan = load_plan(self.folder)
        if plan is None:
            return Status({}, f"there is no cluster in {self.folder}")
        pids = {daemon.name: processes.running_pid(plan, daemon) for daemon in plan.daemons()}
        stopped = [name for name, pid in pids.items() if pid is None]
        if len(stopped) == len(pids):
            return Status(pids, "the cluster is down")
        return Status(pids, f"not running: {', '.join(stopped)}" if stopped else probes.obstacle(plan))

    def stopped_daemons(self) -> list[str]:
        plan = self._plan()
        return [daemon.name for daemon in plan.daemons() if not processes.running_pid(plan, daemon)]

    @property
    def env(self) -> dict[str, str]:
        """The variables that make Hadoop's commands, and this toolkit, use the cluster."""
        plan = self._plan()
        jars = glob.glob(os.path.join(glob.escape(plan.home), TOOLS_FOLDER, "hadoop-streaming-*.jar"))
        if not jars:
            raise Error(f"the cluster's jars are gone from {plan.home}; bring the cluster down, then up")
        programs = os.path.join(plan.home, "bin")
        others = [folder for folder in os.get_exec_path() if folder != programs]
        return {
            "HADOOP_HOME": plan.home,
            "HADOOP_CONF_DIR": plan.conf_dir(),
            "HADOOP_STREAMING_JAR": jars[0],
            "HADOOP_GPU_CLUSTER": self.folder,
            "PATH": os.pathsep.join([programs, *others]),
        } | security.client_variables(plan)

    @property
    def hdfs_url(self) -> str:
        return f"hdfs://{self._plan().address('namenode', 'rpc')}"

    @property
    def webhdfs_url(self) -> str:
        return f"webhdfs://{self._plan().address('namenode', 'web')}"

    @property
    def web_pages(self) -> dict[str, str]:
        plan = self._plan()
        masters = [daemon for daemon in plan.daemons() if not daemon.node and daemon != KDC]
        return {daemon.name: plan.web_url(daemon.role) for daemon in masters}

    @property
    def page_key(self) -> str:
        """With `?key=` and this in its address, a page lets its owner in without Kerberos."""
        return security.page_key(self._plan())

    def ask(self, role: str, path: str) -> Any:
        """Returns the JSON from one of a daemon's REST addresses."""
        return probes.request(self._plan(), role, path)

    def _plan(self) -> ClusterLayout:
        plan = load_plan(self.folder)
        if plan is None:
            raise Error(f"there is no cluster in {self.folder}; run `hadoop-gpu cluster up`")
        return plan

    def _up(self, **choices: object) -> None:
        _check_path(self.folder, "choose another --data folder")
        with self._locked():
            plan = _next_plan(self.folder, {name: c for name, c in choices.items() if c is not None})
            running = _running(plan)
            if running and KDC not in running:  # The others' tickets would be void under a new one.
                processes.stop(plan, running)
                running, plan = [], dataclasses.replace(plan, home=pinned_home(plan.version))
            missing = [daemon for daemon in plan.daemons() if daemon not in running]
            probes.check_ports_are_free(plan, missing)
            plan.save()
            for name in ("logs", "pids", "tmp"):
                os.makedirs(plan.path(name), exist_ok=True)
            security.write_secrets(plan)
            write_configuration(plan)
            write_programs(plan)
            try:
                for daemon in missing:
                    if daemon.role == "namenode" and not os.path.exists(plan.path("namenode", "current")):
                        processes.format_namenode(plan)
                    processes.start(plan, daemon)
                    if daemon == KDC:
                        _wait_for(plan, [KDC], lambda: probes.silent_port(plan, [KDC]))
                _wait_for(plan, plan.daemons(), lambda: probes.obstacle(plan))
                probes.make_home_directory(plan)
            except BaseException:
                processes.stop(plan, missing)
                raise

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        except OSError as error:
            raise Error(f"cannot use the cluster in {self.folder}: {error}") from error


def default_folder() -> str:
    data_home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.environ.get("HADOOP_GPU_CLUSTER") or os.path.join(data_home, "hadoop_gpu", "cluster")


def _running(plan: ClusterLayout) -> list[Daemon]:
    return [daemon for daemon in plan.daemons() if processes.running_pid(plan, daemon)]


def _next_plan(folder: str, choices: dict) -> ClusterLayout:
    previous = load_plan(folder)
    if previous is None:
        if set(os.listdir(folder)) - {"lost+found", f"{PLAN_FILE}.partial"}:
            raise Error(f"{folder} is not empty and holds no cluster; choose another --data folder")
        plan = ClusterLayout(folder, **{"version": chosen_version(), "home": "", **choices})
    elif _running(previous):
        changed = [name for name, choice in choices.items() if getattr(previous, name) != choice]
        if changed:
            raise Error(
                f"the cluster is running with another choice of {' and '.join(changed).replace('_', ' ')}; "
                "run `hadoop-gpu cluster down` first"
            )
        return previous
    else:
        plan = ClusterLayout(folder, previous.version, "", previous.nodes, previous.base_port)
        plan = dataclasses.replace(plan, **choices)
        _check_data_is_kept(previous, plan)
    _check_choices(plan)
    home = plan.home or pinned_home(plan.version)
    _check_path(home, "set HADOOP_GPU_CACHE to another folder")
    return dataclasses.replace(plan, home=home)


def _check_data_is_kept(previous: ClusterLayout, plan: ClusterLayout) -> None:
    if plan.version != previous.version:
        raise Error(
            f"{plan.folder} holds the HDFS of Hadoop {previous.version}, not {plan.version}; "
            "choose another --data folder"
        )
    if 0 < plan.nodes < previous.nodes:
        raise Error(
            f"the HDFS in {plan.folder} is spread over {previous.nodes} nodes and would lose data "
            f"with {plan.nodes}; choose another --data folder"
        )


def _check_choices(plan: ClusterLayout) -> None:
    if plan.nodes < 1:
        raise Error(f"a cluster needs at least one node, not {plan.nodes}")
    last_port = plan.base_port + PORTS_PER_GROUP * (plan.nodes + 1) - 1
    if plan.base_port < 1024 or last_port > 65535:
        raise Error(f"the cluster's ports, {plan.base_port} to {last_port}, must lie within 1024 to 65535")
    for name, value in plan.settings.items():
        if _CHARACTERS_XML_LACKS.search(name + value):
            raise Error(f"the setting {name!r} has a character that Hadoop's XML files cannot hold")


def _check_path(path: str, remedy: str) -> None:
    # YARN pastes its folders, unquoted, into shell commands and comma-separated lists.
    if unusable := re.search(r"[^\w/.@+=~-]", path):
        raise Error(f"YARN cannot work with the {unusable[0]!r} in {path}; {remedy}")


def _wait_for(plan: ClusterLayout, daemons: list[Daemon], find_obstacle: Callable[[], str | None]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while True:
        for daemon in daemons:
            if not processes.running_pid(plan, daemon):
                raise Error(f"{daemon.name} exited: {processes.cause_of_exit(plan, daemon)}")
        obstacle = find_obstacle()
        if obstacle is None:
            return
        if time.monotonic() > deadline:
            raise Error(f"not ready after {_START_SECONDS} s: {obstacle} (see {plan.path('logs')})")
        time.sleep(0.25)
