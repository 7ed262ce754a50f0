"""How to start the toolkit's Java client, `hadoop_gpu.Submit`, and read what it tells."""

import os
import subprocess
from collections.abc import Mapping
from urllib.parse import unquote_plus

from hadoop_gpu.errors import Error
from hadoop_gpu.runners.installation import Hadoop
from hadoop_gpu.runners.submit.bundle import INPUT_FORMAT_JAR
from hadoop_gpu.runners.submit.diagnosis import probable_cause

# Starts each event. It differs from run to run, so that nothing that a job prints can pass for one.
_MARK = f"[{os.urandom(4).hex()}]"
_ANSWER_SECONDS = 120


def client_words(hadoop: Hadoop, jar: str, action: str) -> list[str]:
    return hadoop.command("hadoop", "jar", jar, "hadoop_gpu.Submit", _MARK, action)


def event_in(line: str) -> list[str]:
    """Its kind and its fields, or nothing for a line of the log."""
    return list(map(unquote_plus, event.split(" "))) if (event := line.partition(f"{_MARK} ")[2]) else []


def ask(hadoop: Hadoop, question: str, settings: Mapping[str, str]) -> list[str]:
    """Starts a JVM to learn the `user`, or the `nodes`."""
    words = client_words(hadoop, INPUT_FORMAT_JAR, question)
    words += [word for name, value in settings.items() for word in ("-D", f"{name}={value}")]
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        raise Error(f"Hadoop did not name the {question} within {_ANSWER_SECONDS} s") from None
    log = (done.stdout + done.stderr).decode(errors="replace").split("\n")
    if done.returncode or not (answer := next(filter(None, map(event_in, log)), None)):
        raise Error(f"Hadoop could not name the {question}: {probable_cause(log)}")
    return answer[1:]
