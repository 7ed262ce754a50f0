"""Words a failure for the user, and gets the words from a worker back to whoever submitted the job."""

import errno
import os
import sys
from typing import NoReturn

from hadoop_gpu.errors import KERNEL_CRASHES, BadRecordError, CompileError, DeviceError, Error, StartAgain

# A shell script that stores its standard input where the submitter looks.
REPORTER_VARIABLE = "HADOOP_GPU_REPORTER"
# Starts the report of a failure that another attempt would only repeat.
PERMANENT = "permanent\n"
# Follows that mark on a line of its own, with the facts as JSON, if the job can start again.
START_AGAIN = "start again with "
PARENT_GONE = "Hadoop has gone away"
NOT_LOGGED_IN, RUN_KINIT = (
    "Client cannot authenticate via",
    "Hadoop found no valid Kerberos ticket; run `kinit`",
)
NO_ROOM_FOR_A_BLOCK, HDFS_IS_FULL = "minReplication nodes", "HDFS is full, or too few of its DataNodes work"
# Bytecode from the shipped zip file keeps the name that it was compiled under, which is not its __file__.
_TOOLKIT = os.path.dirname(os.path.dirname(sys._getframe().f_code.co_filename)) + os.sep


def describe(error: BaseException) -> str:
    if isinstance(error, DeviceError) and getattr(error, "status", None) in KERNEL_CRASHES:
        # The call that the message names is only the first to have noticed.
        return f"a kernel crashed on the GPU; look for an index out of bounds or a trap in the job: {error}"
    if isinstance(error, Error):
        # A task has tokens in place of a ticket.
        needs_ticket = NOT_LOGGED_IN in str(error) and "HADOOP_TOKEN_FILE_LOCATION" not in os.environ
        cause = RUN_KINIT if needs_ticket else HDFS_IS_FULL if NO_ROOM_FOR_A_BLOCK in str(error) else None
        return f"{cause} ({error})" if cause else str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        path = error.filename2 or error.filename
        return f"cannot write {path or 'a file'}: {error.strerror}; TMPDIR says where temporary files go"
    if isinstance(error, ModuleNotFoundError):
        return f"{sys.executable} lacks the module {error.name}; install it there, or ship it with --env"
    import traceback

    report = traceback.TracebackException.from_exception(error)
    own = [frame for frame in report.stack if not frame.filename.startswith((_TOOLKIT, "<frozen"))]
    if own or isinstance(error, SyntaxError):
        report.stack[:] = own
    return "".join(report.format()).rstrip()


def fail_task(error: BaseException | str) -> NoReturn:
    """Ends the process at once, so that no other thread or exit handler can make it look a success."""
    try:
        text = error if isinstance(error, str) else describe(error)
        # Streaming would obey a line of the message that starts with its prefix.
        print(f"hadoop-gpu: {text}".replace("\nreporter:", "\n reporter:"), file=sys.stderr, flush=True)
        if reporter := os.environ.get(REPORTER_VARIABLE):
            import subprocess

            mark = PERMANENT if isinstance(error, BadRecordError | CompileError) else ""
            if isinstance(error, StartAgain):
                import json

                mark += f"{START_AGAIN}{json.dumps(error.facts)}\n"
            report = f"{mark}on {os.uname().nodename}: {text}\n".encode(errors="backslashreplace")
            subprocess.run(["bash", reporter, "report"], input=report, timeout=60, check=False)
    finally:
        os._exit(1)
