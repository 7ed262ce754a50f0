"""Checks Java, and the Hadoop that jobs would be submitted to."""

import os
import shutil
import subprocess
from collections.abc import Mapping

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.java import find_java_home
from hadoop_gpu.runners.installation import find_hadoop
from hadoop_gpu.runners.submit import options
from hadoop_gpu.runners.submit.diagnosis import probable_cause
from hadoop_gpu.storage.urls import default_file_system
from hadoop_gpu.task.checks import FAILED, OK, WARNING, Check, attempt


def check_hadoop(given: Mapping[str, str], is_needed: bool) -> list[Check]:
    missing = FAILED if is_needed else WARNING
    has_own = bool(os.environ.get("HADOOP_HOME") or shutil.which("hadoop"))
    remedy = "only --on streaming, --on pipes and `cluster` need it: install a JRE, or set JAVA_HOME"
    checks = [attempt("Java", lambda: find_java_home(8 if has_own else 17), missing, remedy)]
    if not has_own and not is_needed:
        if shutil.which("mvn"):
            return [
                *checks,
                Check("Hadoop", OK, "none of yours; the pinned one is fetched when first needed"),
            ]
        return [
            *checks,
            Check("Hadoop", WARNING, "none, and no Maven to fetch it", "set HADOOP_HOME, or install Maven"),
        ]
    checks.append(attempt("Hadoop", _version, missing, "set HADOOP_HOME to a Hadoop 3.3 to 3.5, or unset it"))
    if checks[-1].state != OK:
        return checks
    hadoop = find_hadoop()
    checks.append(attempt("Streaming jar", lambda: hadoop.streaming_jar, missing, "or use --on pipes"))
    configuration = (storage.load_configuration(hadoop.conf_dir) if hadoop.conf_dir else {}) | dict(given)
    if options.is_local(configuration):
        return [*checks, Check("Cluster", OK, "none is configured, so jobs run in LocalJobRunner")]
    return [*checks, *_check_yarn(configuration)]


def _version() -> str:
    hadoop = find_hadoop()
    done = subprocess.run(hadoop.command("hadoop", "version"), capture_output=True, text=True, check=False)
    if done.returncode or not done.stdout:
        raise Error(f"`hadoop version` failed: {probable_cause(done.stderr.splitlines())}")
    return f"{done.stdout.splitlines()[0]} at {hadoop.home}"


def _check_yarn(configuration: Mapping[str, str]) -> list[Check]:
    checks = [Check("Cluster", OK, f"YARN, with files in {default_file_system(configuration)}")]
    if options.checks_virtual_memory(configuration):
        remedy = "have an administrator set yarn.nodemanager.vmem-check-enabled=false"
        checks.append(
            Check("Virtual memory", WARNING, "YARN checks it, and will kill tasks that use CUDA", remedy)
        )
    else:
        checks.append(Check("Virtual memory", OK, "YARN does not check it"))
    if options.offers_gpus(configuration):
        return [*checks, Check("GPU scheduling", OK, f"each map task asks for one {options.GPU_RESOURCE}")]
    finding = "YARN does not know of GPUs, so tasks use whichever their node has"
    return [
        *checks,
        Check("GPU scheduling", WARNING, finding, "to place tasks on GPUs, see docs/yarn-gpus.md"),
    ]
