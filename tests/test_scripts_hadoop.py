"""Unchanged Streaming scripts: `hadoop-gpu stream` and `hadoop-gpu map` against stock Hadoop Streaming."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from streaming_scripts import CASES, commands_of, shared_options, stream_words, write_inputs
from support import COMMAND, cli, read_parts

from hadoop_gpu.cli.parser import run_command
from hadoop_gpu.pseudo_cluster.distribution import java_home_for
from hadoop_gpu.runners.installation import find_hadoop

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]
QUICK = ["mapreduce.task.io.sort.mb=2"]
QUICK += [f"mapreduce.client.{name}.pollinterval=10" for name in ("progressmonitor", "completion")]
# In these, the toolkit's task stands in for the mapper of a hand-written command.
WRAPPED = ("web log", "numbering lines")


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """Returns the folder, and by each job's name its parts and its scripts' counters."""
    folder, hadoop, jobs = tmp_path_factory.mktemp("stock"), find_hadoop(), {}
    write_inputs(folder)
    for name, is_wrapped in [*((name, False) for name in CASES), *((name, True) for name in WRAPPED)]:
        case = CASES[name]
        mapper, reducer = (
            f"{sys.executable} {each}" if ".py" in each else each for each in commands_of(folder, name)
        )
        mapper = " ".join([*COMMAND, "map", commands_of(folder, name)[0]]) if is_wrapped else mapper
        words = [
            *(f"-D{each}" for each in QUICK),
            *shared_options(case),
            "-input",
            case.input,
            "-mapper",
            mapper,
        ]
        words += ["-reducer", reducer] * bool(reducer) + ["-partitioner", case.partitioner] * bool(
            case.partitioner
        )
        jobs[name + " wrapped" * is_wrapped] = [*words, "-output", f"out-{len(jobs)}"]
    (folder / "jobs").write_text("".join("\0".join(words) + "\n" for words in jobs.values()))
    class_path = subprocess.check_output(hadoop.command("hadoop", "classpath"), text=True).strip()
    java = [f"{java_home_for('3.5.0')}/bin/java", *os.environ["HADOOP_OPTS"].split()]
    source = Path(__file__).with_name("StockJobs.java")
    done = subprocess.run(
        [*java, "-cp", f"{class_path}:{hadoop.streaming_jar}", source, "jobs"],
        cwd=folder, env=os.environ | {"LC_ALL": "C.UTF-8"}, capture_output=True, text=True, errors="replace",
    )  # fmt: skip
    assert done.returncode == 0, done.stderr[-6000:]
    logs = done.stderr.split("Output directory: ")
    return folder, {
        name: (read_parts(folder / words[-1]), counters_in(log))
        for (name, words), log in zip(jobs.items(), logs, strict=False)
    }


def counters_in(log):
    groups = re.findall(
        r"^\t(Log|Sales|Status|Reducer)\n((?:\t\t.*\n)+)", log.rpartition("Counters: ")[2], re.M
    )
    return {
        f"{group}: {line.strip().replace('=', ': ')}"
        for group, lines in groups
        for line in lines.splitlines()
    }


def comparable(case, parts):
    """Hadoop gives the splits their parts by size, and a key's values in no set order."""
    if not case.reducers:
        return sorted(b"".join(parts.values()).splitlines())
    if case.reducer:
        return parts
    lines = {name: part.splitlines() for name, part in parts.items()}
    return {name: ([line.split(b"\t")[0] for line in own], sorted(own)) for name, own in lines.items()}


def check(stock, name, output, messages):
    case, (parts, counters) = CASES[name], stock[1][name]
    assert any(parts.values())
    assert comparable(case, read_parts(output)) == comparable(case, parts)
    said = [line for line in messages.splitlines() if line.startswith("Compiled") or " as it is: " in line]
    assert case.why in said[-1] if case.why else said == ["Compiled mapper.py"]
    wanted = {each for each in counters if not (case.combine and each.startswith("Reducer"))}
    assert set(re.findall(r"^(?:Log|Sales|Status|Reducer): .*", messages, re.M)) == wanted


@pytest.mark.parametrize("name", CASES)
def test_the_output_is_that_of_stock_streaming(stock, name, tmp_path, capsys):
    with pytest.raises(SystemExit) as ending:
        run_command([*stream_words(stock[0], name, tmp_path / "out"), "--device", "cpu"], None)
    messages = capsys.readouterr().err
    assert ending.value.code == 0, messages
    check(stock, name, tmp_path / "out", messages)


@pytest.mark.parametrize("name", WRAPPED)
def test_a_hand_written_command_changes_one_option(stock, name):
    assert stock[1][f"{name} wrapped"] == stock[1][name]


IN_CI = {("web log", "streaming"), ("the file's name", "pipes")}


@pytest.mark.parametrize(
    ("name", "host"),
    [
        pytest.param(name, host, marks=[pytest.mark.site] * ((name, host) not in IN_CI))
        for name in CASES
        for host in ("streaming", "pipes")
    ],
)
def test_the_output_is_the_same_under_hadoop(stock, name, host, tmp_path):
    done = cli(*stream_words(stock[0], name, tmp_path / "out"), "--on", host, "--device", "cpu")
    check(stock, name, tmp_path / "out", done.stderr)


@pytest.mark.site
@pytest.mark.parametrize("route", ["blocks", "lines"])
@pytest.mark.parametrize("name", ["word count", "numbering lines"])
def test_the_output_is_the_same_on_every_route(stock, name, route, tmp_path):
    done = cli(*stream_words(stock[0], name, tmp_path / "out"), "--on", "streaming", "--route", route)
    check(stock, name, tmp_path / "out", done.stderr)


@pytest.mark.site
def test_a_slow_program_that_reports_is_not_taken_to_hang(write, tmp_path):
    slow = write("for n in $(seq 12); do sleep 1; echo reporter:status:$n >&2; done; cat", "slow.sh")
    flags = ["-Dhadoop_gpu.batch.timeout=8", "-Dmapreduce.task.timeout=6000", "--on", "streaming"]
    cli("stream", write("a\t1\n"), "-o", tmp_path / "out", "--mapper", slow, "--reducer", slow, *flags)
    assert read_parts(tmp_path / "out") == {"part-00000": b"a\t1\n"}
