"""Faults that strike the site while a job runs. `Site.mend` undoes each of them."""

import contextlib
import subprocess
import time
from collections.abc import Callable
from typing import Any

from tools.site.lifecycle import CLASSES, WORKERS, Site

_TASK, _APPLICATION_MASTER = b"HADOOP_GPU_TASK=", b"MRAppMaster"
EXPIRED_TICKET = "an expired ticket"
_PATIENCE_SECONDS = 1500


def _fail_over(site: Site, active: str) -> bool:
    return site[active].kill(CLASSES["namenode"].encode())


def _lose_the_masters_node(site: Site, active: str) -> bool:
    for worker in (site[name] for name in WORKERS):
        if worker.processes(_APPLICATION_MASTER):
            worker.set_link("down")
            while worker.kill():
                time.sleep(0.05)
            return True
    return False


def _fill_hdfs(site: Site, active: str) -> bool:
    for disk in map(site.disk, WORKERS):
        with open(disk / "filler", "wb", buffering=0) as filler, contextlib.suppress(OSError):
            while True:
                filler.write(bytes(16 << 20))
    return True


def _kill_a_task(site: Site, active: str) -> bool:
    return any(site[name].kill(_TASK) for name in WORKERS)


# Each takes the active NameNode's machine, and returns whether it found its victim.
FAULTS: dict[str, Callable[[Site, str], bool]] = {
    "a failover": _fail_over,
    "the application master's node": _lose_the_masters_node,
    "a full HDFS": _fill_hdfs,
    "a killed task": _kill_a_task,
    EXPIRED_TICKET: lambda site, active: True,
}


def run_with_fault(site: Site, words: list[Any], fault: str, seconds: float) -> tuple[int, str, bool]:
    """Strikes so long after the start. Returns the command's status, what it said, and whether the fault met it."""
    active, has_struck = site.active_name_node() or "", False
    if fault == EXPIRED_TICKET:
        site.log_in(f"{int(seconds) + 1}s")
    try:
        with subprocess.Popen(site.command(*words), stderr=subprocess.PIPE, text=True) as driver:
            time.sleep(seconds)
            while not has_struck and driver.poll() is None:
                has_struck = FAULTS[fault](site, active)
                time.sleep(0.1)
            try:
                said = driver.communicate(timeout=_PATIENCE_SECONDS)[1]
            finally:
                driver.kill()
    finally:
        site.mend()
    return driver.returncode, said, has_struck
