"""The command line that submits a job, through Streaming or through Pipes."""

import os
import re
from typing import NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.pseudo_cluster.home_layout import site_xml
from hadoop_gpu.runners.installation import STREAMING_LINK, Hadoop
from hadoop_gpu.runners.submit import bundle
from hadoop_gpu.runners.submit.client import Command
from hadoop_gpu.runners.submit.events import client_words
from hadoop_gpu.runners.submit.shuffling import OUTPUT_FORMAT
from hadoop_gpu.storage.java_files import UTF8_LOCALE
from hadoop_gpu.task.routes import LINE_FORMAT

_CONTAINERS = ("mapreduce.map", "mapreduce.reduce", "yarn.app.mapreduce.am")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Submission(NamedTuple):
    folder: str
    inputs: list[str]
    output: str
    reducers: int
    input_format: str
    archives: list[str]
    defaults: dict[str, str]
    given: dict[str, str]
    needs_utf8: bool
    java_options: tuple[str, ...] = ()


def streaming_command(hadoop: Hadoop, job: Submission) -> Command:
    # Past 128 KB in one variable a task cannot start, and a list of inputs may be longer.
    options = {"stream.jobconf.truncate.limit": "20000"}
    if job.input_format == LINE_FORMAT:
        options["stream.map.input.ignoreKey"] = "false"
    os.symlink(hadoop.streaming_jar, f"{job.folder}/files/{STREAMING_LINK}")
    words = [*client_words(hadoop, _jar(job), "streaming"), *_generic(job, options)]
    # Streaming insists on one `-input`, and adds it to those in the settings.
    words += _inputs_in_a_file(job.folder, job.inputs[:-1])
    words += ["-input", job.inputs[-1], "-output", job.output, "-inputformat", job.input_format]
    if output_format := (job.defaults | job.given).get(OUTPUT_FORMAT):  # Streaming overwrites the setting.
        words += ["-outputformat", output_format]
    words += ["-mapper", f"bash {bundle.LAUNCHER} map"]
    words += ["-reducer", f"bash {bundle.LAUNCHER} reduce" if job.reducers else "NONE"]
    return Command(words, job.folder, _environment(job))


def pipes_command(hadoop: Hadoop, job: Submission, program: str, is_local: bool) -> Command:
    options = {"mapreduce.pipes.isjavarecordwriter": "true", "mapreduce.pipes.executable.interpretor": "bash"}
    environment = _environment(job)
    if is_local:
        # LocalJobRunner gives Pipes no token and no log folder, and names the program in a way bash cannot open.
        options["mapreduce.job.credentials.binary"] = _write_token(job.folder)
        options["mapreduce.pipes.executable.interpretor"] = program.removeprefix("file:")
        environment["HADOOP_CLIENT_OPTS"] += f" -Dyarn.app.container.log.dir={job.folder}"
    own = {
        "mapreduce.pipes.executable": program,
        "mapreduce.pipes.isjavarecordreader": "true",
        "mapred.input.format.class": job.input_format,
        "mapreduce.output.fileoutputformat.outputdir": job.output,
    }
    words = [
        *client_words(hadoop, _jar(job), "pipes"),
        *_generic(job._replace(given=job.given | own), options),
    ]
    return Command([*words, *_inputs_in_a_file(job.folder, job.inputs)], job.folder, environment)


def _generic(job: Submission, options: dict[str, str]) -> list[str]:
    if job.needs_utf8:
        options = options | {f"{prefix}.env.LC_ALL": UTF8_LOCALE for prefix in _CONTAINERS}
    settings = job.defaults | options | {"mapreduce.job.reduces": str(job.reducers)} | job.given
    words = [word for name, value in settings.items() for word in ("-D", f"{name}={value}")]
    if text := next(filter(_NOT_XML.search, [*words, job.output, *job.inputs]), None):
        raise Error(
            f"Hadoop keeps a job's settings and paths in XML, which has no control characters: {text!r}"
        )
    files = ",".join(f"file:{job.folder}/files/{name}" for name in (bundle.LAUNCHER, bundle.TOOLKIT))
    return [*words, "-files", files, "-archives", ",".join(job.archives), "-libjars", _jar(job)]


def _inputs_in_a_file(folder: str, inputs: list[str]) -> list[str]:
    """A command line could not hold thousands of them."""
    if not inputs:
        return []
    listed = ",".join(pattern.replace("\\", "\\\\") for pattern in inputs)
    with open(path := os.path.join(folder, "inputs.xml"), "w", encoding="utf-8") as file:
        file.write(site_xml({"mapreduce.input.fileinputformat.inputdir": listed}))
    return ["-conf", path]


def _jar(job: Submission) -> str:
    return f"{job.folder}/files/{os.path.basename(bundle.INPUT_FORMAT_JAR)}"


def _environment(job: Submission) -> dict[str, str]:
    class_path = os.pathsep.join(filter(None, (_jar(job), os.environ.get("HADOOP_CLASSPATH"))))
    environment = {"HADOOP_ROOT_LOGGER": "INFO,console", "HADOOP_CLASSPATH": class_path}
    if job.needs_utf8:
        environment["LC_ALL"] = UTF8_LOCALE
    # Java ignores TMPDIR, and a killed client cannot remove what it unpacked. Streaming's tasks spill here too.
    java_options = [f"-Djava.io.tmpdir={job.folder}", *job.java_options, os.environ.get("HADOOP_CLIENT_OPTS")]
    environment["HADOOP_CLIENT_OPTS"] = " ".join(filter(None, java_options))
    return environment


def _write_token(folder: str) -> str:
    fields = (b"JobToken", b"", os.urandom(20), b"mapreduce.job", b"")
    path = os.path.join(folder, "token")
    with open(path, "wb") as file:
        file.write(b"HDTS\0\1" + b"".join(bytes([len(field)]) + field for field in fields) + b"\0")
    return path
