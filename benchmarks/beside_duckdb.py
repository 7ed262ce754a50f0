"""Times a command of the toolkit's and a query of DuckDB's over the same files, and checks that they agree."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from benchmarks.measuring import TOOLKIT, Bench, timed, timed_with_messages

JOBS, _ROOT = Path(__file__).parent / "table_jobs.py", Path(__file__).parents[1]
# DuckDB has no statistics for a CSV file. With this, it builds each join's hash table from the right side.
AS_WRITTEN = "SET disabled_optimizers='join_order,build_side_probe_side';"


class Case(NamedTuple):
    name: str
    command: Sequence[Any]
    inputs: Sequence[Path]
    query: str
    settings: str = ""


class Times(NamedTuple):
    name: str
    own: float
    peer: float

    def conclude(self, bench: Bench, target: str) -> float:
        """Prints and returns the ratio. At full scale on a GPU, the times replace the chart's earlier ones."""
        if bench.scale == 1 and bench.device == "gpu":
            row = {"measure": self.name, "own_s": f"{self.own:.4g}", "peer_s": f"{self.peer:.4g}"}
            rows = {each["measure"]: each for each in (*bench.table("duckdb"), row)}
            bench.keep_table("duckdb", list(rows.values()))
        return bench.compare(self.name, "DuckDB", self.own, self.peer, target)


def job(reference: Path | str) -> list[Any]:
    return [*TOOLKIT, "run", reference]


def chain(name: str, *options: str) -> list[Any]:
    return [sys.executable, "-m", "benchmarks.table_chains", *options, name]


def csv_source(files: Sequence[Path], columns: str, options: str) -> str:
    return f"read_csv({list(map(str, files))}, auto_detect=false, columns={{{columns}}}, {options})"


def compare_files(bench: Bench, case: Case, keys: int | None) -> Times:
    """Both write CSV. Its first `keys` columns tell the rows apart; with None, its numbers must agree exactly."""
    answer, output = bench.new_path(), bench.new_path()
    script = _peer(case, f"COPY ({case.query}) TO '{answer}' (HEADER false)")

    def ours(command: list[Any]) -> tuple[float, str]:
        shutil.rmtree(output, ignore_errors=True)
        seconds, _, messages = timed_with_messages([*command, "-o", output], cwd=_ROOT)
        return seconds, messages

    times = _compare(bench, case, lambda: timed(script)[0], ours, bench.repeats)
    _check(sorted(output.glob("part-*.csv")), answer, keys)
    shutil.rmtree(output)
    answer.unlink()
    return times


def compare_in_memory(bench: Bench, case: Case, peer_repeats: int | None = None) -> Times:
    """Both hold the whole result in memory, and then make a checksum of it, whose time is left out."""
    checksums = set()
    script = _peer(
        case,
        f"CREATE TEMP TABLE answer AS {case.query}",
        "from benchmarks.checksums import report; report(lambda: duckdb.table('answer'))",
    )

    def once(command: list[Any]) -> tuple[float, str]:
        seconds, output, messages = timed_with_messages(command, cwd=_ROOT)
        found = json.loads(output.splitlines()[-1])
        checksums.add((found["rows"], found["checksum"]))
        assert len(checksums) == 1 and found["rows"], checksums
        return seconds - found["seconds"], messages

    return _compare(bench, case, lambda: once(script)[0], once, peer_repeats)


def _peer(case: Case, statement: str, then: str = "") -> list[Any]:
    sql = f"SET preserve_insertion_order=false; {case.settings} {statement}"
    return [sys.executable, "-c", f"import duckdb; duckdb.execute({sql!r}); {then}"]


def _compare(
    bench: Bench,
    case: Case,
    theirs: Callable[[], float],
    ours: Callable[[list[Any]], tuple[float, str]],
    peer_repeats: int | None,
) -> Times:
    name, messages = f"{case.name}, {sum(path.stat().st_size for path in case.inputs) / 1e9:.1f} GB", ""
    command = [*case.command, *case.inputs, "--device", bench.device, *["--profile"] * bench.shows_profiles]

    def once() -> float:
        nonlocal messages
        seconds, messages = ours(command)
        return seconds

    # The toolkit's first run is not timed, so going first warms the page cache for both.
    own = bench.median(f"hadoop-gpu on the {bench.device.upper()}: {name}", once)
    if bench.shows_profiles:
        print(textwrap.indent(messages.rstrip(), "      "), flush=True)
    return Times(name, own, bench.median("DuckDB", theirs, peer_repeats, warm_up=False))


def _check(parts: list[Path], answer: Path, keys: int | None) -> None:
    """Every key and number must agree, though DuckDB's float sums depend on their order."""
    with open(parts[0]) as file:
        names = [f"c{place}" for place in range(file.readline().count(",") + 1)]
    columns = ", ".join(
        f"{name}: {'VARCHAR' if place < (keys or 0) else 'DOUBLE'}" for place, name in enumerate(names)
    )
    ours, theirs = csv_source(parts, columns, "header=true"), csv_source([answer], columns, "header=false")
    if keys is None:
        shared = f"(FROM {ours} INTERSECT ALL FROM {theirs})"
    else:
        same_key = " AND ".join(f"a.{name} = b.{name}" for name in names[:keys]) or "true"
        agree = " AND ".join(
            f"coalesce(abs(a.{name} - b.{name}) <= 1e-9 * (1 + abs(b.{name})), a.{name} IS NULL AND b.{name} IS NULL)"
            for name in names[keys:]
        )
        shared = f"{ours} a JOIN {theirs} b ON {same_key} WHERE {agree}"
    counts = [f"(SELECT count(*) FROM {rows})" for rows in (ours, theirs, shared)]
    (found,) = duckdb.execute(f"SELECT {', '.join(counts)}").fetchall()
    assert len(set(found)) == 1 and found[0], found
