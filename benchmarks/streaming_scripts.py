"""Unchanged Streaming scripts as whole commands, against stock Streaming and against DuckDB."""

import functools
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.beside_duckdb import Times
from benchmarks.keyed import time_stock
from benchmarks.measuring import PEERS, TOOLKIT, Bench, conclude, timed, timed_with_messages
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.runners.installation import find_hadoop

CASES = ("words", "log", "duckdb")
_SCRIPTS = Path(__file__).parent / "scripts"
_REDUCER = _SCRIPTS / "sum_reducer.py"
_UNITS, _UNIT_BYTES, _PATHS, _CHUNK_LINES = 4, 10**9, 100_000, 200_000
_AGENTS = ("Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", "curl/8.5.0")


class _Input(NamedTuple):
    path: Path
    check: Callable[[Iterable[Path]], None]


def _words(bench: Bench, units: float) -> _Input:
    corpus = bench.corpus("zipf", units)
    return _Input(corpus.path, corpus.check_counts)


def _log(bench: Bench, units: float) -> _Input:
    """The Combined Log Format, with paths drawn by Zipf's law, and one line in 10,000 that is no request."""
    random, path, counts = np.random.default_rng(5), bench.new_path(), Counter[str]()
    paths = [
        f"/section{number % 97}/page{number}.html"
        for number in (random.zipf(1.1, _CHUNK_LINES) % _PATHS).tolist()
    ]
    lines = [
        f"10.{a}.{b}.{c} - - [{1 + a % 28:02}/Mar/2026:{b % 24:02}:{c % 60:02}:{a % 60:02} +0000] "
        f'"GET {page} HTTP/1.1" {200 if a % 9 else 404} {a * b + c} "https://example.org/" "{_AGENTS[c % 2]}"\n'
        for page, (a, b, c) in zip(paths, random.integers(0, 256, (_CHUNK_LINES, 3)).tolist(), strict=True)
    ]
    chunk = "".join(line + "timeout\n" * (not at % 10_000) for at, line in enumerate(lines)).encode()
    repeats = max(round(units * bench.scale * _UNIT_BYTES / len(chunk)), 1)
    with open(path, "wb") as file:
        file.writelines([chunk] * repeats)
    counts.update(paths)
    wanted = sorted(f"{page}\t{count * repeats}" for page, count in counts.items())

    def check(parts: Iterable[Path]) -> None:
        assert sorted(line for part in parts for line in part.read_text().splitlines()) == wanted

    return _Input(path, check)


def _checked(seconds: float, source: _Input, output: Path) -> float:
    source.check(output.glob("part-*"))
    shutil.rmtree(output)
    return seconds


def _ours(bench: Bench, mapper: Path, source: _Input, *flags: object) -> float:
    words = ["stream", source.path, "-o", (output := bench.new_path()), "--mapper", mapper, *flags]
    seconds, _, messages = timed_with_messages([*TOOLKIT, *words, "--device", bench.device])
    assert f"Compiled {mapper.name}" in messages
    return _checked(seconds, source, output)


def _stock(bench: Bench, mapper: Path, source: _Input, slots: int, combines: bool) -> float:
    output = bench.new_path()
    words = ["-input", str(source.path), "-output", str(output), "-mapper", f"{sys.executable} {mapper}"]
    for flag in ("-reducer", "-combiner")[: 1 + combines]:
        words += [flag, f"{sys.executable} {_REDUCER}"]
    return _checked(
        time_stock(bench, [find_hadoop().streaming_jar], source.path, slots, words), source, output
    )


def _best_stock(bench: Bench, mapper: Path, small: _Input, larger: _Input, size: int) -> float:
    """Chooses whether the reducer is also a combiner, and then the slots, on the small input.

    The time for `size` bytes lies on the line through the two inputs' times, so Hadoop's start is counted once.
    """
    cores, (first, second) = usable_cores(), (each.path.stat().st_size for each in (small, larger))

    @functools.cache
    def seconds(source: _Input, slots: int, combines: bool) -> float:
        name = f"stock, {source.path.stat().st_size / 1e6:.0f} MB, {slots} slots" + ", combiner" * combines
        return bench.median(name, functools.partial(_stock, bench, mapper, source, slots, combines), 1, False)

    combines = min(False, True, key=lambda choice: seconds(small, cores, choice))
    slots = min(cores, max(cores // 2, 1), 2 * cores, key=lambda choice: seconds(small, choice, combines))
    short, long = seconds(small, slots, combines), seconds(larger, slots, combines)
    return long + (long - short) * (size - second) / max(second - first, 1)


def _against_stock(
    bench: Bench, title: str, mapper: Path, small: _Input, larger: _Input, whole: _Input
) -> None:
    stock = _best_stock(bench, mapper, small, larger, whole.path.stat().st_size)
    for how, flags, target in (
        ("--combine sum", ["--combine", "sum"], "50x"),
        ("its own reducer", ["--reducer", _REDUCER, "--reducers", usable_cores()], "3x"),
    ):
        _ours(bench, mapper, small, "--on", "streaming", *flags)  # It compiles.
        once = functools.partial(_ours, bench, mapper, whole, "--on", "streaming", *flags)
        own = bench.median(f"hadoop-gpu stream --on streaming, {how}", once, warm_up=False)
        figure = f"{stock / own:.1f}x as fast as its {stock:.1f} s"
        conclude(f"{title} with {how}, against stock Streaming", figure, target)


def _against_duckdb(bench: Bench, mapper: Path, source: _Input) -> None:
    def theirs() -> float:
        seconds, _ = timed([sys.executable, PEERS / "duckdb_log.py", source.path, output := bench.new_path()])
        source.check([output])
        return seconds

    peer = bench.median("DuckDB, regexp_extract", theirs)
    own = bench.median(
        "hadoop-gpu stream", functools.partial(_ours, bench, mapper, source, "--combine", "sum")
    )
    Times("A web-log script, 4 GB", own, peer).conclude(bench, "5x")


def unchanged_scripts(bench: Bench) -> None:
    """A word count and a web log with a regular expression, four units each. The case `duckdb` needs no Java."""
    if bench.wants("words"):
        texts = (_words(bench, units) for units in (0.25, 1, _UNITS))
        _against_stock(bench, "Word count", _SCRIPTS / "word_mapper.py", *texts)
    if bench.wants("log") or bench.wants("duckdb"):
        mapper, log = _SCRIPTS / "log_mapper.py", _log(bench, _UNITS)
    if bench.wants("log"):
        _against_stock(bench, "Web log", mapper, _log(bench, 1), log, log)
    if bench.wants("duckdb"):
        _against_duckdb(bench, mapper, log)
