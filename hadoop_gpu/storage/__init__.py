"""File systems, input listing and split planning, by Hadoop's rules.

Every task imports this package, so whatever is slow to import is imported where it is used.
"""

from hadoop_gpu.storage.backends import file_system
from hadoop_gpu.storage.base import FileStatus, FileSystem, RandomAccessFile, Unreachable
from hadoop_gpu.storage.compression import Content, codec_of, decompress
from hadoop_gpu.storage.configuration import Configuration, load_configuration
from hadoop_gpu.storage.inputs import escape_input, list_inputs
from hadoop_gpu.storage.splits import Split, plan_splits
from hadoop_gpu.storage.urls import local_path, qualify

__all__ = [
    "Configuration",
    "Content",
    "FileStatus",
    "FileSystem",
    "RandomAccessFile",
    "Split",
    "Unreachable",
    "codec_of",
    "decompress",
    "escape_input",
    "file_system",
    "list_inputs",
    "load_configuration",
    "local_path",
    "plan_splits",
    "qualify",
]
