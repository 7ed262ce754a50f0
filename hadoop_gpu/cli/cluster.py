"""`hadoop-gpu cluster`: a real HDFS and YARN on this machine."""

from __future__ import annotations

import argparse
import shlex
import signal
import sys
import time
from typing import TYPE_CHECKING

from hadoop_gpu.cli.common import add_command, add_setting_flags, read_settings
from hadoop_gpu.errors import Error

if TYPE_CHECKING:
    from hadoop_gpu.pseudo_cluster import Cluster

_EXAMPLES = """\
  hadoop-gpu cluster up --nodes 2
  eval "$(hadoop-gpu cluster env)"
  hadoop-gpu cluster down"""


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    summary = "run a real HDFS and YARN on this machine"
    parser = add_command(subparsers, "cluster", summary, _EXAMPLES)
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    parsers = {}
    for name, run, purpose in (
        ("up", _up, "start what is not running, and wait until a job could run"),
        ("down", _down, "stop the daemons; the data in HDFS is kept"),
        ("status", _status, "list the daemons; exit with 0 only if a job could run"),
        ("env", _env, 'print the exports for: eval "$(hadoop-gpu cluster env)"'),
    ):
        parsers[name] = action = actions.add_parser(
            name, help=purpose, description=purpose, allow_abbrev=False
        )
        action.set_defaults(run=run)
        action.add_argument(
            "--data",
            metavar="FOLDER",
            help="the cluster's folder (default: $HADOOP_GPU_CLUSTER, or ~/.local/share/hadoop_gpu/cluster)",
        )

    up = parsers["up"]
    up.add_argument("--nodes", type=int, metavar="N", help="DataNodes and NodeManagers (at first: 1)")
    up.add_argument("--base-port", type=int, metavar="PORT", help="the first of its ports (at first: 21000)")
    add_setting_flags(up, {})
    up.add_argument(
        "--all-interfaces",
        action="store_true",
        default=None,
        help="listen on every interface, as a container needs",
    )
    up.add_argument("--foreground", action="store_true", help="stay until interrupted, then stop the daemons")


def _cluster(args: argparse.Namespace) -> Cluster:
    from hadoop_gpu.pseudo_cluster import Cluster

    return Cluster(args.data)


def _up(args: argparse.Namespace) -> int:
    cluster, settings = _cluster(args), read_settings(args)
    # A terminated `up` takes back what it started, as an interrupted one does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Starting the cluster in {cluster.folder}", file=sys.stderr)
    cluster.up(
        nodes=args.nodes,
        base_port=args.base_port,
        settings=settings or None,
        all_interfaces=args.all_interfaces,
    )
    if not args.foreground:
        _announce(cluster, args)
        return 0
    try:
        _announce(cluster, args)
        while not (stopped := cluster.stopped_daemons()):
            time.sleep(1)
        raise Error(f"no longer running: {', '.join(stopped)} (see {cluster.folder}/logs)")
    except KeyboardInterrupt:
        return 0
    finally:
        cluster.down()


def _announce(cluster: Cluster, args: argparse.Namespace) -> None:
    _print_addresses(cluster)
    data_option = f" --data {shlex.quote(cluster.folder)}" if args.data else ""
    print(f'Ready. To use it: eval "$(hadoop-gpu cluster env{data_option})"', flush=True)


def _down(args: argparse.Namespace) -> int:
    cluster = _cluster(args)
    print(f"Stopped. The data stays in {cluster.folder}" if cluster.down() else "It was not running.")
    return 0


def _status(args: argparse.Namespace) -> int:
    cluster = _cluster(args)
    status = cluster.status()
    for name, pid in status.pids.items():
        print(f"{name:<22}{f'running, pid {pid}' if pid else 'stopped'}")
    if status.obstacle:
        print(f"Not ready: {status.obstacle}")
        return 1
    _print_addresses(cluster)
    print("Ready.")
    return 0


def _env(args: argparse.Namespace) -> int:
    cluster = _cluster(args)
    variables = cluster.env
    for name, value in variables.items():
        # PATH is left to the shell that reads this, which may not be the one that ran it.
        text = f'{shlex.quote(value.split(":")[0])}:"$PATH"' if name == "PATH" else shlex.quote(value)
        print(f"export {name}={text}")
    if cluster.stopped_daemons():
        print("hadoop-gpu: the cluster is not up; run `hadoop-gpu cluster up`", file=sys.stderr)
    return 0


def _print_addresses(cluster: Cluster) -> None:
    print(f"{'HDFS':<22}{cluster.hdfs_url}")
    for name, url in cluster.web_pages.items():
        print(f"{name + ' page':<22}{url}/?key={cluster.page_key}")
