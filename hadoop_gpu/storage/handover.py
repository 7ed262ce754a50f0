"""Decides when heavy reading moves from a Python client to Java.

hdfs-native copies what it reads under the interpreter's lock, so more readers soon stop helping. Java needs no such
lock, but takes seconds to start. So it is started beside the reading, and only once many threads have read much.
"""

import contextlib
import functools
import threading

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import java_source
from hadoop_gpu.storage.base import FileSystem, RandomAccessFile
from hadoop_gpu.storage.configuration import Configuration

MANY_READERS, MANY_BYTES = 6, 256 << 20


class Handover:
    """It is tried once for each connection to an HDFS."""

    def __init__(self) -> None:
        # This is set once Java has read a byte, and cleared by the first reader that it fails.
        self.java: FileSystem | None = None
        self._lock = threading.Lock()
        self._readers, self._bytes_left = 0, MANY_BYTES

    def read(self, file: RandomAccessFile, conf: Configuration, offset: int, view: memoryview) -> int:
        """Reads through a Python client, and notes how busy that is."""
        count = 0
        with self._lock:
            self._readers += 1
        try:
            count = file._read_some(offset, view)
        finally:
            with self._lock:
                crowded_bytes = count if self._readers >= MANY_READERS else 0
                is_due = 0 < self._bytes_left <= crowded_bytes
                self._bytes_left -= crowded_bytes
                self._readers -= 1
        if is_due and (java := java_source.installed_file_system(file.url, conf)):
            threading.Thread(target=self._warm_up, args=(java, file.url), daemon=True).start()
        return count

    def _warm_up(self, java: FileSystem, url: str) -> None:
        with contextlib.suppress(Error), java.open(url) as file:
            file.read_into(0, memoryview(bytearray(1)))
            self.java = java


@functools.cache
def handover_from(client: FileSystem) -> Handover:
    return Handover()
