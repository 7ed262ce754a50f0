"""A JVM that serves Hadoop's file systems to this process. It starts when first needed, and ends with its owner."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Mapping

from hadoop_gpu.errors import Error
from hadoop_gpu.folders import PACKAGE
from hadoop_gpu.storage.base import Unreachable
from hadoop_gpu.storage.java_files import UTF8_LOCALE
from hadoop_gpu.storage.java_server import JavaServer, counted

_JAR = os.path.join(PACKAGE, "task", "hadoop-gpu.jar")
_READY = re.compile(rb"\nhadoop_gpu serves files at (\d+ [0-9a-f]+)\.")
_LOG_BYTES, _POLL_SECONDS = 1 << 20, 0.01


class JavaProcess(JavaServer):
    def __init__(self, find_hadoop: Callable[[], list[str]], settings: Mapping[str, str]) -> None:
        super().__init__()
        self._find_hadoop, self._settings = find_hadoop, settings
        # By process, since one may fork while another thread is starting the JVM.
        self._locks: dict[int, threading.Lock] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = os.getpid()

    def address(self) -> str:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            # A fork cannot ask after its parent's child.
            if self._process is None or (self._owner == os.getpid() and self._process.poll() is not None):
                try:
                    self._start()
                except (Error, OSError) as error:
                    raise Unreachable(f"Hadoop's Java client cannot start: {error}") from None
            return self._address

    def _start(self) -> None:
        # A site's scripts may print anything, so the address is looked for in a file, which never fills as a pipe does.
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                [*self._find_hadoop(), "jar", _JAR, "hadoop_gpu.FileServer"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | {"LC_ALL": UTF8_LOCALE, "HADOOP_ROOT_LOGGER": "ERROR,console"},
                start_new_session=True,  # After Ctrl-C, it is needed for cleaning up.
            )
            # At exit it sees its input end, and until then other finalizers may use it.
            weakref.finalize(self, _release, process).atexit = False
            self._send_settings(process)
            while not (ready := _READY.search(os.pread(log.fileno(), _LOG_BYTES, 0))):
                if process.poll() is not None:
                    raise Error(_cause_in(os.pread(log.fileno(), _LOG_BYTES, 0), process.returncode))
                time.sleep(_POLL_SECONDS)
        self._process, self._owner, self._address = process, os.getpid(), ready[1].decode()

    def _send_settings(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        texts = (text.encode(errors="replace") for pair in self._settings.items() for text in pair)
        with contextlib.suppress(BrokenPipeError):  # Its log says why.
            process.stdin.write(len(self._settings).to_bytes(4))
            process.stdin.writelines(part for text in texts for part in counted(text))
            process.stdin.flush()


def _release(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    with contextlib.suppress(OSError):
        process.stdin.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)


def _cause_in(log: bytes, status: int) -> str:
    lines = [line for line in log.decode(errors="replace").splitlines() if line[:1].strip()]
    return lines[-1][:1000] if lines else f"it ended with status {status}"
