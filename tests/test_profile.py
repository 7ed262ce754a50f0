"""Each phase's time and bytes, from every host."""

import re
import subprocess
import sys
import textwrap

import pytest
from support import cli

from hadoop_gpu.runners.profiles import JobProfile, breakdown

HOSTS = [
    "local",
    *(pytest.param(host, marks=[pytest.mark.hadoop, pytest.mark.slow]) for host in ("streaming", "pipes")),
]
SLOW_JOB = f"""
import time
import hadoop_gpu as hg

@hg.batch_mapper(input=hg.Lines(), key=int, value=int, combine="sum", counters={[f"c{n}" for n in range(40)]})
def slow(batch, out):
    time.sleep(1.5)
    for number in range(40):
        out.count(f"c{{number}}")
    out.emit([7], 1)
"""


def rows_of(text):
    found = re.findall(r"(?m)^(\S.*?) +(\d+\.\d{3}) +\d+%(?: +([\d,.]+))?$", text)
    return {name: (float(seconds), size) for name, seconds, size in found}


@pytest.mark.parametrize("host", HOSTS)
def test_a_profile_accounts_for_the_whole_command_beside_the_most_counters(host, device, write, tmp_path):
    flags = [
        "--on",
        host,
        "--device",
        device,
        "--profile",
        "-Dhadoop_gpu.threads=1",
        "-Dhadoop_gpu.batch.bytes=8m",
    ]
    done = cli(
        "run", write(SLOW_JOB, "slow.py"), write("123456789\n" * 300_000), "-o", tmp_path / "out", *flags
    )
    rows, prefix = rows_of(done.stderr), "" if host == "local" else "map tasks: "
    assert "c39: 1\n" in done.stderr and 1.5 <= rows[f"{prefix}map"][0] < 3
    assert {rows[prefix + phase][1] for phase in ("read", "parse", *["copy"] * (device == "gpu"))} == {"3.0"}
    total = float(re.search(r"Bottleneck: .* of ([\d.]+) s", done.stderr)[1])
    assert sum(seconds for seconds, _ in rows.values()) == pytest.approx(total, abs=0.02)
    assert (
        host == "local"
        or min(rows["reduce tasks: start-up"][0], rows["Hadoop: starting and ending jobs"][0]) > 0
    )


def test_threads_share_each_moment_and_an_inner_phase_takes_it_from_the_outer():
    script = """
        import threading, time
        from hadoop_gpu import profiling
        def read():
            with profiling.phase("read", 5):
                time.sleep(0.6)
        with profiling.phase("map"):
            (reader := threading.Thread(target=read)).start()
            with profiling.phase("combine"):
                reader.join()
            with profiling.phase(None):
                time.sleep(0.6)
        print(profiling.counters("map", True, True))
    """
    found = eval(subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)]))
    assert found["map read us"] == pytest.approx(found["map combine us"], rel=0.3)
    assert 0.6e6 <= found["map read us"] + found["map combine us"] + found["map map us"] < 1.1e6
    assert found["map read bytes"] == 5 and found["map task us"] > 1.2e6


def test_tasks_side_by_side_share_their_time():
    seconds = {"task": 40, "sort": 36, "start-up": 4, "first began": 102, "last ended": 112}
    counters = {"map tasks": 8, **{f"map {name} us": value * 10**6 for name, value in seconds.items()}}
    text = breakdown([JobProfile(counters, 100, 113)], 14)
    assert {name: spent for name, (spent, _) in rows_of(text).items()} == {
        "map tasks: start-up": 1,
        "map tasks: sort": 9,
        "Hadoop: starting and ending jobs": 3,
        "the command itself": 1,
    }
    assert text.endswith("Bottleneck: map tasks: sort, 64% of 14.00 s")
