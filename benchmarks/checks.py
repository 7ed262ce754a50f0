"""What it costs to give compiled code Python's meaning, and to write a job with the methods of text."""

import functools
import hashlib
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus import all_words
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed
from hadoop_gpu import Dataset
from hadoop_gpu.task.job_files import load_job

_UNIT_RECORDS, _KEYS = 100_000, 10_000
_LOG = b'10.0.0.1 - - [01/Jan/2026:00:00:00 +0000] "GET /pages/%b?q=%b HTTP/1.1" 200 9 "-" "curl/8"'
# Each job's record, from twelve words and a number, and the megabytes of its input.
_CASES: dict[str, tuple[Callable[[list[bytes], int], bytes], int]] = {
    "wordcount": (lambda words, _: b" ".join(words), 4000),
    "grep": (lambda words, _: b" ".join(words), 1000),
    "sort": (lambda words, _: b" ".join(words), 250),
    "page_views": (lambda words, _: _LOG % (words[0], words[1]), 1000),
    "histogram": (lambda _, number: b"%d.25" % number, 250),
    "matmul": (lambda _, number: b"%d,%d,1.5" % (number, number % 4), 100),
    "inverted_index": (lambda words, number: b"d%d\t%b" % (number % 10, b" ".join(words)), 20),
}


_BYTE_LOOPS, _SHIPPED = Path(__file__).parent / "byte_loops", Path(__file__).parents[1] / "jobs"
# A job, and its value of `hadoop_gpu.checked`.
_Contender = tuple[str, str]


def shipped_jobs(bench: Bench) -> None:
    """With checks and without: the whole local command, and the job's own kernel alone."""
    # The shipped jobs on lines are always checked, so these stand in for them.
    files = {path.stem: str(path) for path in (_SHIPPED / "sort.py", *_BYTE_LOOPS.glob("*.py"))}
    jobs = {name: files.get(name, name) for name in _CASES}
    _compare(
        bench, "Checks on", {name: ((job, "true"), (job, "false")) for name, job in jobs.items()}, "under 10%"
    )


def text_methods(bench: Bench) -> None:
    """The shipped jobs that call the methods of text, against loops over bytes."""
    paths = {name: path for name in _CASES if (path := _BYTE_LOOPS / f"{name}.py").exists()}
    contenders = {name: ((name, "true"), (str(path), "true")) for name, path in paths.items()}
    _compare(bench, "Methods in", contenders, "at most 15%")


def _compare(
    bench: Bench, measure: str, contenders: dict[str, tuple[_Contender, _Contender]], target: str
) -> None:
    words, random, right = all_words()[:_KEYS], np.random.default_rng(4), bench.scratch / "right.npy"
    np.save(right, random.integers(9, size=(4, 4)) / 4)
    draws = random.integers(_KEYS, size=(_UNIT_RECORDS, 12)).tolist()
    parameters = {"grep": {"pattern": words[0].decode()}, "matmul": {"right": str(right)}}
    runs: list[Any] = []
    for job in contenders:
        record, megabytes = _CASES[job]
        unit = b"".join(record([words[number] for number in draw], draw[0]) + b"\n" for draw in draws)
        (source := bench.new_path()).write_bytes(
            unit * max(int(megabytes * 1e6 * bench.scale) // len(unit), 1)
        )
        runs.append((job, source, parameters.get(job, {})))
    # The commands come first, as a context that is open in this process would speed up their start.
    wholes = [
        _in_turns(bench, functools.partial(_command, bench, source, given, set()), contenders[job])
        for job, source, given in runs
    ]
    for (job, *run), whole in zip(runs, wholes, strict=True):
        kernel = _in_turns(bench, functools.partial(_kernel, bench, *run), contenders[job])
        shown = (
            f"{name} {on:.4g} against {off:.4g} s ({on / off - 1:+.1%})"
            for name, (on, off) in (("command", whole), ("kernel", kernel))
        )
        conclude(f"{measure} {job}", "; ".join(shown), target)


def _in_turns(
    bench: Bench, once: Callable[[str, str], float], both: tuple[_Contender, _Contender]
) -> tuple[float, float]:
    """The median of each, after a turn that compiles."""
    on, off = zip(*[[once(*each) for each in both] for _ in range(bench.repeats + 1)][1:], strict=True)
    return statistics.median(on), statistics.median(off)


def _command(
    bench: Bench, source: Path, given: dict[str, str], results: set[bytes], job: str, checked: str
) -> float:
    output, parameters = bench.new_path(), [f"--param={name}={value}" for name, value in given.items()]
    flags = ["--device", bench.device, f"-Dhadoop_gpu.checked={checked}", *parameters]
    seconds, _ = timed([*TOOLKIT, "run", job, source, "-o", output, *flags])
    results.add(hashlib.sha256((output / "part-00000").read_bytes()).digest())
    assert len(results) == 1 and (output / "part-00000").stat().st_size
    shutil.rmtree(output)
    return seconds


def _kernel(bench: Bench, source: Path, given: dict[str, str], name: str, checked: str) -> float:
    job, spent = load_job(name), list[float]()
    with Dataset([source], device=bench.device, settings={"hadoop_gpu.checked": checked}) as data:
        runner: Any = data._runner
        bound = data._prepare(job, given)
        device = runner.executor_here(bound).device
        own, launch = bound.map_kernels(device.kind, b"")[0], device.launch

        def timed_launch(kernel: Any, *arguments: Any, **named: Any) -> None:
            device.synchronize()
            started = time.perf_counter()
            launch(kernel, *arguments, **named)
            device.synchronize()
            spent.append((time.perf_counter() - started) * (kernel is own))

        device.launch = timed_launch
        runner._map_all(bound)
        del device.launch
    return sum(spent)
