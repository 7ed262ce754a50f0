"""Kills a task or the driver at a random moment, and checks that no run ends in a wrong result."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measuring import TOOLKIT, Bench, conclude, timed

# A run under Streaming takes about ten times as long as a local one.
_RUNS_OF_EACH, _SEED, _UNITS = {"local": 44, "streaming": 16}, 1, 0.1
_PATIENCE_SECONDS = 600
RIGHT, FAILED, WRONG = "right", "clear failure", "wrong"


class Case(NamedTuple):
    name: str
    # All of the command but `-o`.
    words: list[Any]
    # Raises AssertionError unless the output folder, and what the command said, are right.
    check: Callable[[Path, str], None]
    # If there are any, a killed run is repeated with these added, and must then be right.
    resume_flags: tuple[str, ...] = ()


def _cases(bench: Bench) -> list[Case]:
    corpus = bench.corpus("zipf", _UNITS)
    lines = corpus.path.read_bytes().count(b"\n")

    def counted_once(said: str) -> None:
        assert "Used " not in said or f"Used {lines:,} records" in said

    def check_counts(output: Path, said: str) -> None:
        corpus.check_counts(output.glob("part-*"))
        counted_once(said)

    def check_sorted(output: Path, said: str) -> None:
        corpus.check_sorted(output.glob("part-*"), across_parts=True)
        counted_once(said)

    flags = ["--reducers", 2, "--device", bench.device]
    return [
        Case(f"{job}, {on}", ["run", job, corpus.path, "--on", on, *flags], check)
        for on in ("local", "streaming")
        for job, check in (("wordcount", check_counts), ("sort", check_sorted))
    ] + _kmeans_cases(bench)


def _kmeans_cases(bench: Bench) -> list[Case]:
    words = ["kmeans", bench.workload.file(1), "-k", "8,16", "--device", bench.device]
    unbroken = bench.new_path()
    timed([*TOOLKIT, *words, "-o", unbroken])

    def check(output: Path, said: str) -> None:
        for name in (f"k={k}/{file}" for k in (8, 16) for file in ("centers.csv", "summary.json")):
            assert (output / name).read_bytes() == (unbroken / name).read_bytes()

    return [
        Case(f"kmeans, {on}", [*words, "--on", on], check, ("--resume",)) for on in ("local", "streaming")
    ]


def random_kills(bench: Bench) -> None:
    """180 runs with SIGKILL for a task or the driver at a random moment."""
    cases, chance = _cases(bench), random.Random(_SEED)
    (scratch := bench.new_path()).mkdir()
    windows = {}
    for case in cases:
        for _ in range(2):  # The first compiles.
            started = time.monotonic()
            assert _attempt(bench, case, scratch, "nobody", 0)[0] == RIGHT, case.name
            windows[case.name, "driver"] = windows[case.name, "task"] = time.monotonic() - started
    outcomes, kills = Counter[str](), Counter[str]()
    runs = [case for case in cases for _ in range(_RUNS_OF_EACH[case.name.rpartition(" ")[2]])]
    for case in chance.sample(runs, len(runs)):
        victim = chance.choice(["driver", "task"]) if "streaming" in case.words else "driver"
        share = chance.random()
        while True:
            moment = share * windows[case.name, victim]
            outcome, was_killed = _attempt(bench, case, scratch, victim, moment)
            if was_killed or outcome == WRONG:
                break
            windows[case.name, victim] = 0.95 * moment  # Too late, so the run does not count.
        outcomes[outcome] += 1
        kills[victim] += 1
        print(f"  {case.name:<24}{victim:<7} at {moment:5.2f} s: {outcome}", flush=True)
    _attempt(bench, next(case for case in cases if "streaming" in case.words), scratch, "nobody", 0)
    conclude("Killed", f"{kills['driver']} drivers and {kills['task']} tasks")
    conclude("Outcomes", ", ".join(f"{outcomes[each]} {each}" for each in (RIGHT, FAILED, WRONG)), "0 wrong")
    left = [path.name for path in scratch.iterdir()]
    conclude("Temporary files left after one more run", str(left or 0), "0")
    assert not outcomes[WRONG] and not left


def _attempt(bench: Bench, case: Case, scratch: Path, victim: str, moment: float) -> tuple[str, bool]:
    """Returns the outcome, and whether the victim was still there to kill."""
    output = bench.new_path()
    status, said, was_killed = _run([*case.words, "-o", output], scratch, victim, moment)
    resumes = bool(case.resume_flags) and not (output / "_SUCCESS").exists()
    if resumes:
        status, said, _ = _run([*case.words, *case.resume_flags, "-o", output], scratch, "nobody", 0)
    if (output / "_SUCCESS").exists():
        try:
            case.check(output, said)
            outcome = RIGHT
        except (AssertionError, ValueError):
            outcome = WRONG
    else:
        # A killed driver can say nothing, but its status does.
        is_clear = status == -signal.SIGKILL if victim == "driver" else status == 1 and "hadoop-gpu: " in said
        outcome = FAILED if was_killed and is_clear and not resumes else WRONG
    if outcome == WRONG:
        print(f"  status {status}: {said[-2000:]}")
    shutil.rmtree(output, ignore_errors=True)
    return outcome, was_killed


def _run(words: list[Any], scratch: Path, victim: str, moment: float) -> tuple[int, str, bool]:
    env, was_killed = os.environ | {"TMPDIR": str(scratch)}, False
    with subprocess.Popen([*TOOLKIT, *map(str, words)], env=env, stderr=subprocess.PIPE, text=True) as driver:
        time.sleep(moment)
        # If no task is running at that moment, the next one to start is taken.
        while victim != "nobody" and not was_killed and driver.poll() is None:
            for pid in [driver.pid] if victim == "driver" else _processes(scratch, b"HADOOP_GPU_TASK=")[:1]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                    was_killed = True
            time.sleep(0.01)
        said = driver.communicate(timeout=_PATIENCE_SECONDS)[1]
    deadline = time.monotonic() + 30
    while left := _processes(scratch):
        assert time.monotonic() < deadline, f"the processes {left} outlived their driver"
        time.sleep(0.05)
    return driver.returncode, said, was_killed


def _processes(scratch: Path, sign: bytes = b"") -> list[int]:
    """This benchmark's own, which are known by their TMPDIR."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            variables = (entry / "environ").read_bytes().replace(b"\0", b"/\0")
            if b"TMPDIR=%b/" % bytes(scratch) in variables and sign in variables:
                found.append(int(entry.name))
    return found
