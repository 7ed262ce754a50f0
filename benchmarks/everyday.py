"""Ordinary aggregations as whole local commands, beside DuckDB on all cores."""

import functools
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import duckdb

from benchmarks.beside_duckdb import Times
from benchmarks.generated import generate, repeated
from benchmarks.measuring import TOOLKIT, Bench, conclude, timed

_ROWS, _REPEATS = 50_000_000, 4
_JOBS = Path(__file__).parent / "everyday_jobs"
_VISITS = """
    SELECT (10 + hash(i) % 32) || '.' || (hash(i + 1) % 256) || '.' || (hash(i * 3 + 2) % 256) || '.1',
        'http://site' || (hash(i * 5) % 100000) || '.example/page', DATE '2026-01-01' + (hash(i * 7) % 365)::INT,
        (hash(i * 11) % 100000)::INT / 100, hash(i * 13) % ({rows} // 5), 'C' || (hash(i * 17) % 200),
        hash(i * 19) % 600
    FROM range({first}, {stop}) t(i)"""
_STATIONS = """
    SELECT 'Station ' || (hash(i) % 413), (hash(i * 3) % 999)::INT / 10 - 50
    FROM range(4 * {first}, 4 * {stop}) t(i)"""
_VISIT_COLUMNS = (
    "ip: VARCHAR, url: VARCHAR, day: VARCHAR, revenue: DOUBLE, usr: BIGINT, country: VARCHAR, seconds: INT"
)
# Each input's rows, separator and columns.
_INPUTS = {"visits": (_VISITS, ",", _VISIT_COLUMNS), "stations": (_STATIONS, ";", "s: VARCHAR, t: DOUBLE")}


class _Case(NamedTuple):
    job: str
    input: str
    columns: str
    # Against DuckDB on a GPU, at 4 GB.
    target: str = "2x"


_CASES = {
    "200 keys, integer sum": _Case("by_country", "visits", "country, sum(seconds)", ""),
    "Minimum, maximum and mean": _Case("stations", "stations", "s, min(t), max(t), sum(t), count(*)"),
    "2 million keys, float sum": _Case("revenue", "visits", "ip, sum(revenue)"),
    "10 million integer keys": _Case("per_user", "visits", "usr, sum(seconds)"),
}


def against_duckdb(bench: Bench) -> None:
    """About 4 GB on each device, and the same input four times over on a GPU."""
    for name, case in _CASES.items():
        unit = _input(bench, case.input)
        _compare(bench, name, case, [unit], {bench.device: case.target, "cpu": "0.8x"})
        if bench.device == "gpu":
            _compare(bench, name, case, repeated(unit, _REPEATS), {"gpu": "5x"})


def _input(bench: Bench, name: str) -> Path:
    query, separator, _ = _INPUTS[name]
    return generate(bench, name, query, _ROWS, f"HEADER false, SEP '{separator}'")


def _compare(bench: Bench, name: str, case: _Case, inputs: list[Path], targets: dict[str, str]) -> None:
    _, separator, columns = _INPUTS[case.input]
    name, answer = f"{name}, {sum(path.stat().st_size for path in inputs) / 1e9:.1f} GB", bench.new_path()
    form = f"header=false, auto_detect=false, sep='{separator}', columns={{{columns}}}"
    rows = f"SELECT {case.columns} FROM read_csv({list(map(str, inputs))}, {form}) GROUP BY 1"
    query = f"SET preserve_insertion_order=false; COPY ({rows}) TO '{answer}' (HEADER false)"
    script = [sys.executable, "-c", f"import duckdb; duckdb.execute({query!r})"]
    peer = bench.median(f"DuckDB: {name}", lambda: timed(script)[0], warm_up=False)

    def ours(device: str, sources: list[Path], outputs: list[Path]) -> float:
        outputs.append(bench.new_path())
        return timed(
            [*TOOLKIT, "run", _JOBS / f"{case.job}.py", *sources, "-o", outputs[-1], "--device", device]
        )[0]

    for device, target in targets.items():
        outputs: list[Path] = []
        own = bench.median(
            f"hadoop-gpu on the {device.upper()}", functools.partial(ours, device, inputs, outputs)
        )
        _check(outputs[-1] / "part-00000", answer)
        for output in outputs:
            shutil.rmtree(output)
        if device == "gpu":
            Times(name, own, peer).conclude(bench, target)
        else:
            conclude(f"{name}, CPU", f"{peer / own:.2f}x as fast as DuckDB", target)
    answer.unlink()


def _check(part: Path, answer: Path) -> None:
    """Every key and number must agree, though DuckDB's float sums depend on their order."""

    def rows(path: Path) -> str:
        lines = f"read_csv('{path}', sep='|', header=false, columns={{line: VARCHAR}})"
        cells = f"SELECT string_split(replace(line, chr(9), ','), ',') c FROM {lines}"
        return f"(SELECT c[1] AS key, c[2:]::DOUBLE[] AS numbers FROM ({cells}))"

    differs = "a.key IS NULL OR b.key IS NULL OR list_distance(a.numbers, b.numbers) > 1e-9 * (1 + abs(b.numbers[-1]))"
    found = duckdb.execute(
        f"SELECT count(*), count(*) FILTER ({differs}) FROM {rows(part)} a FULL JOIN {rows(answer)} b ON a.key = b.key"
    ).fetchall()
    assert found == [(answer.read_bytes().count(b"\n"), 0)], found
