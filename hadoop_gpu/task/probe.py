"""A worker's checks for `doctor`. `probe.sh` runs this, and reports for it if it cannot start or crashes."""

import os
import sys
import tempfile
from collections.abc import Iterator

from hadoop_gpu.task.allowed_gpus import keep_to_allowed
from hadoop_gpu.task.checks import FAILED, OK, WARNING, Check, attempt, check_machine

SAMPLE = b"A probe reads this.\n"


def check_worker(sample_url: str, submitters_python: str) -> Iterator[Check]:
    yield from check_machine()
    if submitters_python != f"{sys.version_info.major}.{sys.version_info.minor}":
        finding = f"the submitter's is {submitters_python}, so tasks must compile their own kernels"
        yield Check("Python's version", WARNING, finding, "use the same, or install numba there")
    remedy = "jobs on Parquet, ORC or Avro need: pip install pyarrow fastavro"
    yield attempt("Binary tables", _table_libraries, WARNING, remedy)
    try:
        yield _check_route(sample_url)
    except Exception as error:  # A broken library may raise anything.
        yield Check(
            "Read route", FAILED, str(error), "reinstall the `hdfs` extra there, or use --route blocks"
        )


def _table_libraries() -> str:
    import fastavro
    import pyarrow

    return f"pyarrow {pyarrow.__version__} and fastavro {fastavro.__version__}"


def _check_route(url: str) -> Check:
    from hadoop_gpu import storage
    from hadoop_gpu.storage.connecting import connect
    from hadoop_gpu.storage.urls import split_url

    scheme, client = split_url(url)[0], "the node's own file system"
    try:
        files = connect(url, _job_settings()) if scheme else storage.file_system(url, {})
        is_right = files.read_bytes(url) == SAMPLE
    except storage.Unreachable as error:
        if not scheme.endswith("hdfs"):
            return Check("Read route", OK, f"through the task's JVM, as always for {scheme}:")
        remedy = "for speed, pip install hdfs-native there; under Kerberos it needs libgssapi_krb5 too"
        return Check("Read route", WARNING, f"through the task's JVM, since Python {error}", remedy)
    if scheme:
        client = "hdfs-native" if type(files).__name__ == "NativeHdfs" else "WebHDFS"
    if not is_right:
        return Check("Read route", FAILED, f"{client} returned the wrong bytes", "use --route blocks")
    return Check("Read route", OK, f"direct, through {client}")


def _job_settings() -> dict[str, str]:
    """YARN leaves them in the container's folder. Under LocalJobRunner they are the submitter's."""
    from hadoop_gpu.storage import load_configuration

    if not os.path.exists("job.xml"):
        return load_configuration()
    with tempfile.TemporaryDirectory(dir=".") as folder:
        os.symlink(os.path.abspath("job.xml"), os.path.join(folder, "core-site.xml"))
        return load_configuration(folder)


if __name__ == "__main__":
    keep_to_allowed()
    for check in check_worker(*sys.argv[1:]):
        line = "\t".join(" ".join(field.split()) for field in check)
        # At once, so that a crash in the next check does not take this one along.
        print(line.replace(f"{os.getcwd()}/", "./"), flush=True)
