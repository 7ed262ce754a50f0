"""Picks the one probable cause of a failed job out of the client's log."""

import re
from collections.abc import Sequence

from hadoop_gpu.task.failure import HDFS_IS_FULL, NO_ROOM_FOR_A_BLOCK, NOT_LOGGED_IN, RUN_KINIT

_KNOWN = (
    (
        r"beyond (the )?'?virtual'? memory limit",
        "YARN killed a task for its virtual memory, of which CUDA and threads reserve far more than they use. "
        "An administrator must set yarn.nodemanager.vmem-check-enabled=false",
    ),
    (
        r"beyond (the )?'?physical'? memory limit",
        "YARN killed a task for using too much memory; raise it with -D mapreduce.map.memory.mb=MB",
    ),
    (
        r"Timed out after (\d+) secs",
        "a task was silent for longer than mapreduce.task.timeout, so it or its machine hung",
    ),
    (
        r"capability required is more than the supported max|InvalidResourceRequestException",
        "no node can hold the containers asked for; lower mapreduce.map.memory.mb or mapreduce.map.cpu.vcores with -D",
    ),
    (f"{NOT_LOGGED_IN}|No valid credentials provided", RUN_KINIT),
    (NO_ROOM_FOR_A_BLOCK, HDFS_IS_FULL),
    (r"No space left on device|Disk quota exceeded", "a disk is full"),
    (
        r"Could not find any valid local directory",
        "a disk is full, or cannot be written: that of TMPDIR here, or of yarn.nodemanager.local-dirs on a cluster",
    ),
    (
        r"failed with code (139|135)\b",
        "a task crashed on a bad memory access; look for an index out of bounds in the job",
    ),
    (r"failed with code 137\b", "a task was killed, probably for lack of memory"),
    (r"(Job|Application \w+) was killed by user", "the job was killed"),
)
_EXCEPTION = re.compile(r"(?:[\w$]+\.)+\w*(?:Exception|Error): (.+)")
_UNTELLING = re.compile(
    r"waitOutputThreads|Broken pipe|(Stream|Socket) closed|pipe child exception|PingSocketCleaner"
)
# Pipes ignores its child's exit status, and sees only the connection end.
_CONNECTION_ENDED = re.compile(r"java\.io\.EOFException|Connection reset")
# LocalJobRunner marks a job as failed before it logs the first of these, so the log may end without it.
_PIPES_FAILED = re.compile(r"pipe child exception|ERROR \S*BinaryProtocol")


def probable_cause(log: Sequence[str], otherwise: str = "") -> str:
    """`otherwise` is preferred to the messages that tell nothing."""
    text = "\n".join(log)
    for pattern, cause in _KNOWN:
        if re.search(pattern, text, re.IGNORECASE):
            return cause
    messages: list[str] = []
    for line in log:
        message = None
        while found := _EXCEPTION.search(message or line):
            message = found[1]
            if message.startswith("cannot read "):  # The InputFormat's own words name the file.
                return message[:1000]
        messages += [message] if message else re.findall(r"(?:ERROR \S+: |^Error: |^ERROR: )(.+)", line)
    telling = [message for message in messages if not _UNTELLING.search(message)]
    if _PIPES_FAILED.search(text) and all(map(_CONNECTION_ENDED.fullmatch, telling)):
        return "a task ended without a word: it was killed, probably for lack of memory, or it crashed"
    if telling[:1] == ["Unexpected end of input stream"]:
        return "a compressed input file is cut off; `--route blocks` will name it"
    last_lines = [line for line in reversed(log) if line.strip()]
    return next(filter(None, [*telling, otherwise, *messages, *last_lines]), "Hadoop said nothing")[:1000]
