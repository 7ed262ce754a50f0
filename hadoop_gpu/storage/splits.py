"""Cuts files into splits as mapred.FileInputFormat does."""

from collections.abc import Sequence
from typing import NamedTuple

from hadoop_gpu.storage.base import FileStatus
from hadoop_gpu.storage.compression import codec_of
from hadoop_gpu.storage.configuration import Configuration, integer_setting

_SLOP = 1.1  # the last split may be this much larger than the others


class Split(NamedTuple):
    url: str
    start: int
    length: int
    # As it was when the splits were planned, or 0 if that is not known.
    file_size: int = 0


def plan_splits(files: Sequence[FileStatus], conf: Configuration) -> list[Split]:
    """An empty file is one split, and so is one with a codec's suffix, even bzip2, which only Java can cut."""
    on_cluster = (conf.get("mapreduce.framework.name") or "local").strip() != "local"
    maps = max(integer_setting(conf, "mapreduce.job.maps", 2 if on_cluster else 1), 1)
    goal = sum(file.size for file in files) // maps
    least = max(integer_setting(conf, "mapreduce.input.fileinputformat.split.minsize", 1), 1)
    splits = []
    for file in files:
        start = 0
        if codec_of(file.url) is None:
            size = max(least, min(goal, file.block_size))
            while (file.size - start) / size > _SLOP:
                splits.append(Split(file.url, start, size, file.size))
                start += size
        splits.append(Split(file.url, start, file.size - start, file.size))
    return splits
