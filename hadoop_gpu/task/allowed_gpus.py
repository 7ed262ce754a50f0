"""Keeps a task off the cards that its NodeManager does not offer.

YARN hides only the offered cards that a container was not given. The others stay visible to every container.
"""

import contextlib
import os
import re

_ALLOWED = "yarn.nodemanager.resource-plugins.gpu.allowed-gpu-devices"
_CARDS, _DEVICE_FILE = "/proc/driver/nvidia/gpus", "/dev/nvidia{minor}"


def keep_to_allowed() -> None:
    """Call it before the driver is opened."""
    if "CONTAINER_ID" not in os.environ or "CUDA_VISIBLE_DEVICES" in os.environ or not os.path.isdir(_CARDS):
        return
    if minors := _allowed_minors():
        # CUDA would stop reading the list at a card that it cannot see.
        found = (_uuid_if_usable(os.path.join(_CARDS, card), minors) for card in sorted(os.listdir(_CARDS)))
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(filter(None, found))


def _allowed_minors() -> list[str]:
    """From the node's own file. The job's settings have the submitter's value."""
    folder = os.environ.get("HADOOP_CONF_DIR", "/etc/hadoop/conf")
    try:
        with open(os.path.join(folder, "yarn-site.xml"), "rb") as file:
            if _ALLOWED.encode() not in file.read():  # Most tasks are spared the XML parser.
                return []
    except OSError:
        return []
    from hadoop_gpu.storage.configuration import load_configuration

    return re.findall(r"\d+\s*:\s*(\d+)", load_configuration(folder).get(_ALLOWED, ""))


def _uuid_if_usable(card: str, minors: list[str]) -> str | None:
    with contextlib.suppress(OSError, KeyError):
        # The driver may know a card's UUID only while the card is open.
        if (minor := _facts(card)["Device Minor"]) in minors:
            with open(_DEVICE_FILE.format(minor=minor), "rb", buffering=0):
                return _facts(card)["GPU UUID"]
    return None


def _facts(card: str) -> dict[str, str]:
    with open(os.path.join(card, "information")) as file:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in file)}
