"""The cluster that a job runs on, as it is or as a user imagines it."""

import math
import re
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from hadoop_gpu.devices.cpu import host_bytes
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.errors import Error
from hadoop_gpu.runners.installation import Hadoop
from hadoop_gpu.settings import byte_count

_NODE = re.compile(r"^\s*(\S+):\d+\s+RUNNING\b.*?Configured Resources : <memory:(\d+)([^>]*)>", re.M | re.S)
_ANSWER_SECONDS = 120
# YARN's own count of cores is often not the true one, so tasks report it.
_CORES_UNTIL_SEEN = 2


class Shape(NamedTuple):
    """Each node is taken to be like the others. Rates are in bytes a second."""

    on_yarn: bool
    nodes: int
    cores: int
    gpus: int
    # Under YARN, what containers may have.
    memory: int
    # These cannot be seen from a sample, which is cached. They are those of a plain SSD and of 10 Gb Ethernet.
    disk: float = 500e6
    network: float = 1.25e9
    # For each GPU. The calibration has paid for its own link already.
    pcie: float = math.inf

    def describe(self) -> str:
        counts = (self.nodes, "node"), (self.cores, "core"), (self.gpus, "GPU")
        nodes, cores, gpus = (f"{count:,} {name}{'s' * (count != 1)}" for count, name in counts)
        return f"{nodes} with {cores}, {gpus} and {self.memory / 2**30:,.0f} GiB" + " each" * (self.nodes > 1)


def this_machine() -> Shape:
    """Its GPUs are for the tasks to report."""
    return Shape(False, 1, usable_cores(), 0, host_bytes())


def ask_yarn(hadoop: Hadoop, settings: dict[str, str]) -> Shape:
    words = [f"-D{name}={value}" for name, value in settings.items() if name.startswith("yarn.")]
    command = hadoop.command("yarn", "node", *words, "-list", "-showDetails")
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_ANSWER_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Error(f"YARN did not list its nodes within {_ANSWER_SECONDS} s; is it running?") from None
    return from_listing(done.stdout, done.stderr)


def from_listing(listing: str, log: str) -> Shape:
    """NodeManagers on one host count as one node."""
    found = _NODE.findall(listing)
    if not found:
        raise Error(f"`yarn node -list` shows no running node: {(log or listing).strip()[-300:]}")
    nodes = len({host for host, _, _ in found})
    gpus = sum(int(count) for *_, rest in found for count in re.findall(r"yarn\.io/gpu: ?(\d+)", rest))
    return Shape(
        True,
        nodes,
        _CORES_UNTIL_SEEN,
        -(-gpus // nodes),
        sum(int(memory) << 20 for _, memory, _ in found) // nodes,
    )


def _whole(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= 10**6:
            raise ValueError(f"a whole number from {least} to a million")
        return int(text)

    return read


def _size(least: str) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not byte_count(least) <= byte_count(text) <= 1 << 60:
            raise ValueError(f"from {least} to 1024p")
        return byte_count(text)

    return read


_CHANGES = {
    "nodes": _whole(1),
    "cores": _whole(1),
    "gpus": _whole(0),
    "memory": _size("1g"),
    "input": _size("1k"),
}
_CHANGES |= dict.fromkeys(("disk", "network", "pcie"), _size("1m"))


def read_what_if(text: str) -> dict[str, int]:
    changes = {}
    for name, _, value in (part.strip().partition("=") for part in text.split(",")):
        if name not in _CHANGES:
            raise Error(
                f"--what-if takes NAME=VALUE,... with names among {', '.join(_CHANGES)}; not {name!r}"
            )
        try:
            changes[name] = _CHANGES[name](value)
        except ValueError as error:
            raise Error(f"--what-if: {name} is {value!r}, but must be {error}") from None
    return changes
