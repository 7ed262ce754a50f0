"""Strikes jobs on the site of `tools.site` at random moments, and checks that none ends in a wrong result."""

import os
import random
import subprocess
import uuid
from collections import Counter

from benchmarks.kills import FAILED, RIGHT, WRONG
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed
from tools.site.faults import FAULTS, run_with_fault
from tools.site.lifecycle import Site

_RUNS, _SEED, _UNITS = 20, 2, 0.1


def random_faults(bench: Bench) -> None:
    """20 word counts from HDFS to HDFS, each with one of the site's faults."""
    site, corpus, chance = Site(), bench.corpus("zipf", _UNITS), random.Random(_SEED)
    if os.geteuid() or not site.is_up:
        print("  needs root, and `python -m tools.site up`")
        return
    folder, outcomes = f"hdfs:///tmp/{uuid.uuid4()}", Counter[str]()
    site.mend()
    timed(site.command("hadoop", "fs", "-mkdir", folder))
    timed(site.command("hadoop", "fs", "-put", corpus.path, f"{folder}/words"))
    job = [*TOOLKIT, "run", "wordcount", f"{folder}/words", "--python", site.python, "--device", "cpu"]
    job += ["--split-size", corpus.path.stat().st_size // 2 + 1, "--reducers", 2]
    window = min(timed(site.command(*job, "--on", "streaming", "-o", f"{folder}/{run}"))[0] for run in "ab")
    for number in range(_RUNS):
        fault, protocol = list(FAULTS)[number % len(FAULTS)], ("streaming", "pipes")[number % 2]
        moment, outcome, has_struck = chance.random() * window / 0.8, RIGHT, False
        while not has_struck and outcome != WRONG:  # A run that had ended does not count.
            moment, output = 0.8 * moment, f"{folder}/{uuid.uuid4()}"
            status, said, has_struck = run_with_fault(
                site, [*job, "--on", protocol, "-o", output], fault, moment
            )
            subprocess.run(
                site.command("hadoop", "fs", "-get", output, copy := bench.new_path()), capture_output=True
            )
            if not (copy / "_SUCCESS").exists():
                outcome = (
                    FAILED if status == 1 and "hadoop-gpu: " in said and "Traceback" not in said else WRONG
                )
                continue
            try:
                corpus.check_counts(copy.glob("part-*"))
            except AssertionError:
                outcome = WRONG
        outcomes[outcome] += 1
        reason = f"\n    {said[said.rfind('hadoop-gpu: ') :][:400].strip()}" if status else ""
        print(f"  {protocol:<10}{fault:<30} at {moment:5.1f} s: {outcome}{reason}", flush=True)
    timed(site.command("hadoop", "fs", "-rm", "-r", folder))
    conclude("Outcomes", ", ".join(f"{outcomes[each]} {each}" for each in (RIGHT, FAILED, WRONG)), "0 wrong")
    assert not outcomes[WRONG]
