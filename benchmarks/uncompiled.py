"""Mappers with `compile=False`, against the same work in a plain Python loop."""

import json
import resource
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import hadoop_gpu as hg
from benchmarks.measuring import Bench, conclude

_UNITS, _EVENTS = 0.25, 4_000_000
_counting = hg.mapper(input=hg.Lines(encoding="utf-8"), key=bytes, value=int, combine="sum", compile=False)


@_counting
def _words(line: str, out: Any) -> None:
    for word in line.split():
        out.emit(word, 1)


def _plain_words(path: Path) -> dict[str, int]:
    counts: dict[str, int] = {}
    with open(path) as file:
        for line in file:
            for word in line.split():
                counts[word] = counts.get(word, 0) + 1
    return counts


@_counting
def _hosts(line: str, out: Any) -> None:
    event = json.loads(line)
    out.emit(urlsplit(event["url"]).netloc, event["ms"])


def _plain_hosts(path: Path) -> dict[str, int]:
    totals = Counter[str]()
    with open(path) as file:
        for line in file:
            event = json.loads(line)
            totals[urlsplit(event["url"]).netloc] += event["ms"]
    return totals


def _processor_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _compare(bench: Bench, title: str, path: Path, job: Any, plain: Callable[[Path], dict[str, int]]) -> None:
    wanted: dict[str, int] = {}

    def theirs() -> float:
        began = _processor_seconds()
        found = plain(path)
        seconds = _processor_seconds() - began
        wanted.update(found)
        return seconds

    def ours() -> float:
        began = _processor_seconds()
        with hg.Dataset(path, device="cpu", verbose=False) as data:
            result = data.run(job)
        seconds = _processor_seconds() - began
        assert dict(zip(map(bytes.decode, result.keys), result.values.tolist(), strict=True)) == wanted
        return seconds

    loop, own = bench.in_turns(
        {f"{title}, a plain loop": theirs, f"{title}, compile=False, all processes": ours}
    )
    conclude(f"{title}, uncompiled", f"{own / loop:.2f}x the processor time", "at most 1.5x")


def against_a_loop(bench: Bench) -> None:
    """A word count, where emitting is most of the work, and a job that calls two libraries. In processor time."""
    _compare(bench, "Word count", bench.corpus("zipf", _UNITS).path, _words, _plain_words)
    events = (
        {"url": f"https://host{n % 5000}.org/{n}", "ms": n % 900} for n in range(int(_EVENTS * bench.scale))
    )
    (path := bench.new_path()).write_text("".join(json.dumps(each) + "\n" for each in events))
    _compare(bench, "JSON and URLs", path, _hosts, _plain_hosts)
