"""db-benchmark's joins, and the two group-bys that take more than one aggregation, beside DuckDB on all cores."""

import statistics

from benchmarks import join_tables
from benchmarks.beside_duckdb import (
    AS_WRITTEN,
    JOBS,
    Case,
    Times,
    chain,
    compare_files,
    compare_in_memory,
    job,
)
from benchmarks.join_tables import BIG, MEDIUM, SMALL
from benchmarks.measuring import Bench, conclude
from benchmarks.tables import group_table

# Each join's right table, key and kind.
_JOINS = {
    "small": (SMALL, "id1", "inner"),
    "medium": (MEDIUM, "id2", "inner"),
    "medium-left": (MEDIUM, "id2", "left"),
    "medium-text": (MEDIUM, "id5", "inner"),
    "big": (BIG, "id3", "inner"),
}
# Each group-by's command, query and number of key columns.
_GROUP_BYS = {
    "top-two": (
        job(f"{JOBS}:q8"),
        "SELECT id6, unnest(max(v3, 2)) FROM {} WHERE v3 IS NOT NULL GROUP BY id6",
        None,
    ),
    "regression": (chain("regression"), "SELECT id2, id4, pow(corr(v1, v2), 2) FROM {} GROUP BY id2, id4", 2),
}
CASES = (*_JOINS, *_GROUP_BYS, *(f"zipf-{name}" for name in _JOINS))


def against_duckdb(bench: Bench) -> None:
    """db-benchmark's five joins, also with Zipf keys, and its top-two and regression, on 100 million rows of CSV."""
    on_gpu, ratios = bench.device == "gpu", []
    for name in filter(bench.wants, _GROUP_BYS):
        (command, query, keys), (files, source) = _GROUP_BYS[name], group_table(bench)
        case = Case(f"db-benchmark {name}", command, files, query.format(source))
        ratios.append(compare_files(bench, case, keys).conclude(bench, "1x" * on_gpu))
    for name in _JOINS:
        if bench.wants(name) or bench.wants(f"zipf-{name}"):
            even = _join(bench, name, False)
            ratios.append(even.conclude(bench, "1x" * on_gpu))
        if bench.wants(f"zipf-{name}"):
            zipf = _join(bench, name, True)
            conclude(
                zipf.name, f"{zipf.own / even.own:.2f}x the time with even keys", "at most 1.5x" * on_gpu
            )
    if len(ratios) == len(_JOINS) + len(_GROUP_BYS):
        mean = statistics.geometric_mean(ratios)
        conclude(
            "db-benchmark's joins, top-two and regression, geometric mean", f"{mean:.2f}x", "2.5x" * on_gpu
        )


def _join(bench: Bench, name: str, is_zipf: bool) -> Times:
    """By that benchmark's rules, the result has every column of both tables, and is held in memory."""
    size, key, how = _JOINS[name]
    (left, of_left), (right, of_right) = join_tables.left(bench, is_zipf), join_tables.right(bench, size)
    case = Case(
        f"{name} join" + ", Zipf" * is_zipf,
        chain("join", "--by", key, "--how", how),
        [left, right],
        f"SELECT a.*, b.* EXCLUDE ({key}) FROM {of_left} a {how} JOIN {of_right} b USING ({key})",
        AS_WRITTEN,
    )
    # With Zipf keys, DuckDB runs only for its checksum.
    return compare_in_memory(bench, case, 1 if is_zipf else None)
