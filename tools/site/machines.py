"""Each machine has its own network, host name and mounts, which an idle process keeps alive."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

NAMES = ("client", "master1", "master2", "worker1", "worker2")
DOMAIN = "site.test"
# The network has no link to this machine's own, so these addresses can meet no others.
_SUBNET = "192.0.2"


class Machine(NamedTuple):
    folder: Path
    name: str

    @property
    def host(self) -> str:
        return f"{self.name}.{DOMAIN}"

    @property
    def address(self) -> str:
        return f"{_SUBNET}.{10 + NAMES.index(self.name)}"

    @property
    def keeper(self) -> int | None:
        """The idle process. Its name shows that the number has not passed to another."""
        with contextlib.suppress(OSError):
            pid = int((self.folder / f"{self.name}.pid").read_text())
            if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(bytes(self.folder / self.name) + b"\0"):
                return pid
        return None

    def command(self, *words: Any) -> list[str]:
        return ["nsenter", f"--target={self.keeper}", "--net", "--uts", "--mount", *map(str, words)]

    def run(self, *words: Any) -> None:
        subprocess.run(self.command(*words), check=True)

    def processes(self, sign: bytes = b"") -> list[int]:
        """Those whose command line or environment has the sign."""
        if not (keeper := self.keeper):
            return []
        network, found = os.readlink(f"/proc/{keeper}/ns/net"), []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(entry / "ns/net") == network and int(entry.name) != keeper:
                    text = (entry / "cmdline").read_bytes() + (entry / "environ").read_bytes()
                    found += [int(entry.name)] * (sign in text)
        return found

    def kill(self, sign: bytes = b"") -> bool:
        """Returns whether any process had the sign."""
        pids = self.processes(sign)
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return bool(pids)

    def set_link(self, state: str) -> None:
        self.run("ip", "link", "set", "eth0", state)

    def remove(self) -> None:
        while self.kill():
            time.sleep(0.05)
        if keeper := self.keeper:
            os.kill(keeper, signal.SIGKILL)


def create(folder: Path, hidden: list[Path]) -> None:
    """Only the client sees the hidden folders. It also holds the switch."""
    machines = [Machine(folder, name) for name in NAMES]
    lines = "".join(f"{each.address} {each.host} {each.name}\n" for each in machines)
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{lines}")
    client = machines[0]
    for machine in machines:
        idle = ["bash", "-c", 'exec -a "$0" sleep infinity', str(folder / machine.name)]
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        keeper = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", *idle], cwd="/", start_new_session=True, **quiet
        )
        (folder / f"{machine.name}.pid").write_text(str(keeper.pid))
        while not machine.keeper:
            if keeper.poll() is not None:
                raise OSError("cannot make namespaces")
            time.sleep(0.01)
        machine.run("hostname", machine.host)
        machine.run("mount", "--bind", folder / "hosts", "/etc/hosts")
        if machine == client:
            client.run("ip", "link", "add", "eth0", "type", "bridge")
        else:
            client.run("ip", "link", "add", machine.name, "type", "veth", "peer", "eth0", "netns", keeper.pid)
            client.run("ip", "link", "set", machine.name, "master", "eth0", "up")
            for path in sorted(hidden, reverse=True):
                machine.run("mount", "-t", "tmpfs", "-o", "mode=000", "hidden", path)
        machine.run("ip", "address", "add", f"{machine.address}/24", "dev", "eth0")
        machine.run("ip", "link", "set", "lo", "up")
        machine.set_link("up")
