"""Real pseudo-clusters for tests. A test module gets them with `pytest_plugins = ["cluster_fixtures"]`.

PYTEST_DONT_REWRITE, so that it may be imported as well.
"""

import contextlib
import os
import random
import socket
import tempfile

import pytest
from support import QUICK_JVM

from hadoop_gpu.pseudo_cluster import Cluster
from hadoop_gpu.pseudo_cluster.distribution import chosen_version, pinned_home
from hadoop_gpu.pseudo_cluster.home_layout import jars_in

# Tests use the same jars under LocalJobRunner, which does verify their bytecode.
UNVERIFIED = f"{QUICK_JVM} -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
# YARN waits ten minutes for a silent node by default.
QUICK_LOSS = {"yarn.nm.liveness-monitor.expiry-interval-ms": "10000"}
# By the url of their HDFS.
RUNNING = {}
ONE_COUNTED_GPU = {
    "yarn.resource-types": "yarn.io/gpu",
    "yarn.nodemanager.resource-type.yarn.io/gpu": "1",
    "yarn.scheduler.capacity.resource-calculator": (
        "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
    ),
}


def free_base_port(count=40):
    """The first of `count` free ports, below the range that the kernel gives to clients."""
    while True:
        base = random.SystemRandom().randrange(22000, 32000, 100)
        with contextlib.suppress(OSError):
            for port in range(base, base + count):
                with socket.socket() as probe:
                    probe.bind(("", port))
            return base


def quick_containers(home):
    """A JVM uses the home's class archive only if its class path starts with the home's jars."""
    archive = f"-XX:SharedArchiveFile={home}/lib/classes.jsa -cp {':'.join(jars_in(home))}:$CLASSPATH"
    options = f"{UNVERIFIED} {archive}"
    return {
        "mapreduce.admin.map.child.java.opts": options,
        "mapreduce.admin.reduce.child.java.opts": options,
        "yarn.app.mapreduce.am.command-opts": f"-Xmx256m {options}",
    }


@contextlib.contextmanager
def running_cluster(*, nodes=1, version=None, settings=None):
    """Gives a Cluster (`.env`, `.hdfs_url`, `.webhdfs_url`) that is stopped and deleted afterwards."""
    version = version or chosen_version()
    home = pinned_home(version)
    with tempfile.TemporaryDirectory(prefix="hadoop_gpu-cluster-") as folder:
        started = Cluster(os.path.join(folder, "data"))
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("JAVA_TOOL_OPTIONS", UNVERIFIED)  # Daemons inherit no HADOOP_OPTS.
                started.up(
                    nodes=nodes,
                    base_port=free_base_port(10 * (nodes + 1)),
                    version=version,
                    settings=quick_containers(home) | (settings or {}),
                )
            RUNNING[started.hdfs_url] = started
            yield started
        finally:
            started.down()


@pytest.fixture(scope="session")
def cluster():
    with running_cluster(nodes=2, settings=QUICK_LOSS) as started:
        yield started
