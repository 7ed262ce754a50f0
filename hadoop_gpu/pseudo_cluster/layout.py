"""What a cluster consists of, and the file in its data folder that records it."""

import dataclasses
import json
import os
from dataclasses import dataclass

from hadoop_gpu.errors import Error

DEFAULT_BASE_PORT = 21000
PLAN_FILE = "cluster.json"
FORMAT = 1
PORTS_PER_GROUP = 10

# A port's place in its table is its offset. Users publish these ports: add to the ends only.
_MASTER_PORTS = (
    ("namenode", "rpc"),
    ("namenode", "web"),
    ("resourcemanager", "rpc"),
    ("resourcemanager", "web"),
    ("historyserver", "rpc"),
    ("historyserver", "web"),
    ("resourcemanager", "scheduler"),
    ("resourcemanager", "tracker"),
    ("resourcemanager", "admin"),
    ("historyserver", "admin"),
)
_NODE_PORTS = (
    ("datanode", "data"),
    ("datanode", "web"),
    ("datanode", "rpc"),
    ("nodemanager", "rpc"),
    ("nodemanager", "web"),
    ("nodemanager", "localizer"),
    ("nodemanager", "shuffle"),
)


@dataclass(frozen=True)
class Daemon:
    role: str
    node: int = 0
    """From 1 for DataNodes and NodeManagers."""

    @property
    def name(self) -> str:
        return f"{self.role}-{self.node}" if self.node else self.role


KDC = Daemon("kdc")
# The first group of ports is full, so it has the last of the first node's.
_KDC_OFFSET = 2 * PORTS_PER_GROUP - 1


@dataclass(frozen=True)
class ClusterLayout:
    folder: str
    version: str
    home: str
    nodes: int = 1
    base_port: int = DEFAULT_BASE_PORT
    all_interfaces: bool = False
    with_yarn: bool = True
    settings: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def bind_host(self) -> str:
        return "0.0.0.0" if self.all_interfaces else "127.0.0.1"

    def daemons(self) -> list[Daemon]:
        """In the order of starting."""
        nodes = range(1, self.nodes + 1)
        daemons = [KDC, Daemon("namenode"), *(Daemon("datanode", node) for node in nodes)]
        if self.with_yarn:
            daemons += [Daemon("historyserver"), Daemon("resourcemanager")]
            daemons += [Daemon("nodemanager", node) for node in nodes]
        return daemons

    def ports(self, daemon: Daemon) -> dict[str, int]:
        if daemon == KDC:
            return {"tickets": self.base_port + _KDC_OFFSET}
        first = self.base_port + PORTS_PER_GROUP * daemon.node
        table = _NODE_PORTS if daemon.node else _MASTER_PORTS
        return {use: first + offset for offset, (role, use) in enumerate(table) if role == daemon.role}

    def address(self, role: str, use: str, node: int = 0) -> str:
        return f"localhost:{self.ports(Daemon(role, node))[use]}"

    def web_url(self, role: str) -> str:
        return f"http://{self.address(role, 'web')}"

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def conf_dir(self, node: int = 0) -> str:
        return self.path("nodes", str(node), "conf") if node else self.path("conf")

    def save(self) -> None:
        fields = dataclasses.asdict(self)
        del fields["folder"]
        partial = self.path(f"{PLAN_FILE}.partial")
        with open(partial, "w") as file:
            json.dump({"format": FORMAT, **fields}, file, indent=2)
        os.replace(partial, self.path(PLAN_FILE))


def load_plan(folder: str) -> ClusterLayout | None:
    path = os.path.join(folder, PLAN_FILE)
    try:
        with open(path) as file:
            fields = dict(json.load(file))
        found_format = fields.pop("format", None)
        if found_format != FORMAT:
            raise Error(
                f"the cluster in {folder} has format {found_format}, and this hadoop-gpu knows only "
                f"format {FORMAT}; use the hadoop-gpu that made it, or choose another --data folder"
            )
        return ClusterLayout(folder, **fields)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError) as error:
        raise Error(f"cannot read {path}: {error}") from error
