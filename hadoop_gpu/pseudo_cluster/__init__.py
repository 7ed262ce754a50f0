"""A real pseudo-cluster: Apache's HDFS and YARN daemons on this machine, run from the pinned jars."""

from hadoop_gpu.pseudo_cluster.lifecycle import Cluster, Status

__all__ = ["Cluster", "Status"]
