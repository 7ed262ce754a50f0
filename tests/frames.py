"""Runs the Java InputFormats on real Hadoop and reads back what they sent."""

import glob
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import hadoop_gpu
from hadoop_gpu.storage import escape_input

JAR = Path(hadoop_gpu.__file__).parent / "task/hadoop-gpu.jar"
PROGRAMS = Path(__file__).parent / "input_format"


class Frame(NamedTuple):
    kind: str
    offset: int
    size: int
    url: str
    value: bytes


def parse_frames(data):
    frames, position = [], 0
    while position < len(data):
        tab = data.index(b"\t", position)
        kind, offset, size, value_bytes, url = data[position:tab].decode("ascii").split(" ")
        position = tab + int(value_bytes) + 2
        assert data[position - 1 : position] == b"\n"
        frames.append(Frame(kind, int(offset), int(size), unquote(url), data[tab + 1 : position - 1]))
    return frames


def of_kind(kind, frames):
    return [frame for frame in frames if frame.kind == kind]


def content(frames):
    return b"".join(block.value for block in of_kind("block", frames))


def records(data, delimiter=None):
    found = data.split(delimiter) if delimiter else re.split(rb"\r\n|\r|\n", data)
    return found if found[-1] else found[:-1]


def run_streaming(home, folder, input_format, urls, settings, env=None):
    """Returns the finished command, and each task's frames."""
    saved = folder / "frames"
    saved.mkdir()
    (streaming,) = glob.glob(f"{home}/share/hadoop/tools/lib/hadoop-streaming-*.jar")
    settings = {"mapreduce.client.completion.pollinterval": 50, "mapreduce.map.maxattempts": 1, **settings}
    command = [f"{home}/bin/hadoop", "jar", streaming, "-libjars", JAR]
    command += [f"-D{name}={value}" for name, value in settings.items()]
    command += [word for url in urls for word in ("-input", escape_input(url))]
    command += ["-inputformat", f"hadoop_gpu.{input_format}", "-output", f"file:{folder}/out"]
    command += [
        "-mapper",
        f"{sys.executable} -S {PROGRAMS}/frame_mapper.py {saved}",
        "-reducer",
        "NONE",
    ]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", env=env, timeout=300)
    return result, [parse_frames(path.read_bytes()) for path in sorted(saved.iterdir())]
