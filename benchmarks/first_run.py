"""What a job's first run takes beyond a later one, as whole local commands."""

import functools
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.generated import generate, make_tpch
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed

_ROOT = Path(__file__).parents[1]
# Compiling takes as long for any input, so these are small.
_ROWS, _TPCH_SCALE = 1_000_000, 0.1
_VISITS = """SELECT hash(i) % 100000, 'page', 'day', (hash(i * 3) % 100000)::INT / 100
    FROM range({first}, {stop}) t(i)"""
_CLICKS = """SELECT (hash(i) % 25000)::INT AS "user", TIMESTAMP '2026-01-01' + to_seconds(i * 7919 % 86400) AS time,
    '/page/' || hash(i * 5) % 1000 AS page FROM range({first}, {stop}) t(i)"""
_EVENTS = """SELECT json_object('time', (TIMESTAMP '2026-01-01' + to_seconds(i * 7919 % 9999999))::VARCHAR,
    'user', 'User' || i % 100, 'request', 'GET /page/' || i % 1000 || ' 200 ' || i % 5000)
    FROM range({first}, {stop}) t(i)"""
_SCRIPT, _SCRIPT_JOB = _ROOT / "benchmarks/scripts/event_mapper.py", "A script with json, re and strptime"
_TABLES = ("customer", "orders", "lineitem")


def commands(bench: Bench) -> dict[str, list[Any]]:
    """Each lacks its output and its device."""
    make_tpch(folder := bench.new_path(), "csv", _TPCH_SCALE * bench.scale, _TABLES)
    tpch = [folder / f"{name}.csv" for name in _TABLES]
    visits = generate(bench, "few-visits", _VISITS, _ROWS, "HEADER false")
    clicks = generate(bench, "few-clicks", _CLICKS, _ROWS, "HEADER {is_first}")
    events = generate(bench, "few-events", _EVENTS, _ROWS, "HEADER false, QUOTE '', ESCAPE '', DELIMITER '|'")
    stream = [*TOOLKIT, "stream", events, "--combine", "sum", "--mapper"]
    run, examples = [*TOOLKIT, "run"], _ROOT / "examples"
    return {
        "Float sum": [*run, _ROOT / "benchmarks/everyday_jobs/revenue.py", visits],
        "Word count": [*run, "wordcount", tpch[1]],
        "TPC-H q1": [*run, examples / "tpch_q1.py", tpch[2]],
        "Sessions": [*run, examples / "sessions.py", clicks],
        "TPC-H q3": [sys.executable, "-m", "benchmarks.table_chains", "tpch-q3", *tpch],
        _SCRIPT_JOB: [*stream, _SCRIPT],
    }


def first_runs(bench: Bench) -> None:
    """Six jobs with an empty cache, and with the cache that the other five have left; and a script after an edit."""
    jobs, edited = commands(bench), bench.new_path().with_suffix(".py")
    edited.write_text(_SCRIPT.read_text().replace("{time:%Y-%m}", "{time:%m-%d}"))
    runs = {name: _Runs(bench, words) for name, words in jobs.items()}
    later, empty = {}, {}
    for name, own in runs.items():
        empty[name] = bench.median(f"{name}: with an empty cache", own.first, warm_up=False)
        later[name] = bench.median("  a later run", own.later, warm_up=False)
    for name, own in runs.items():
        others = [each.cache for each in runs.values() if each is not own]
        once: Callable[[], float] = functools.partial(own.first, others)
        new = bench.median(f"{name}: after the other jobs", once, warm_up=False)
        figure = (
            f"{new - later[name]:.1f} s more than a later one; {empty[name] - later[name]:.1f} s if empty"
        )
        conclude(f"The first run of {name}", figure, "3 s; 6 s")
    again = _Runs(bench, [*jobs[_SCRIPT_JOB][:-1], edited])
    once = functools.partial(again.first, [runs[_SCRIPT_JOB].cache])
    seconds = bench.median("The script, after an edit", once, warm_up=False) - later[_SCRIPT_JOB]
    conclude("The first run of the edited script", f"{seconds:.1f} s more than a later one", "3 s")


class _Runs:
    """Of one command, which must write the same every time."""

    def __init__(self, bench: Bench, words: list[Any]) -> None:
        self._bench, self._words, self.cache = bench, [*words, "--device", bench.device], bench.new_path()
        self._written: list[bytes] = []

    def later(self) -> float:
        return self._run(self.cache)

    def first(self, caches: Sequence[Path] = ()) -> float:
        """It starts with a copy of those caches. If there are none, later runs get the cache that it leaves."""
        cache = self._bench.new_path()
        self.cache = self.cache if caches else cache
        for each in caches:
            shutil.copytree(each, cache, dirs_exist_ok=True)
        return self._run(cache)

    def _run(self, cache: Path) -> float:
        output = self._bench.new_path()
        seconds = timed([*self._words, "-o", output], {"HADOOP_GPU_CACHE": str(cache)}, cwd=_ROOT)[0]
        written = [path.read_bytes() for path in sorted(output.glob("part-*"))]
        self._written = self._written or written
        assert any(written) and written == self._written
        shutil.rmtree(output)
        return seconds
