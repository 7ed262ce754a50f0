"""Runs a job of several steps as a whole command, with the flags of `hadoop-gpu run`."""

import argparse
import runpy
import sys
from typing import Any

import hadoop_gpu as hg
from benchmarks.checksums import report


def _steps(options: argparse.Namespace) -> hg.Dataset:
    tables = [hg.Dataset(path, device=options.device) for path in options.inputs]
    if options.name == "join":
        return tables[0].join(tables[1], by=options.by, how=options.how)
    if options.name == "tpch-q3":
        return runpy.run_path("examples/tpch_q3.py")["best_orders"](*tables)
    from benchmarks.table_jobs import q9_squared_correlation, q9_sums

    return tables[0].map(q9_sums).map(q9_squared_correlation)


def _print_profile() -> None:
    from hadoop_gpu import profiling
    from hadoop_gpu.runners.profiles import JobProfile, breakdown

    print(breakdown([JobProfile(profiling.counters("map", True, True))], profiling.age()), file=sys.stderr)


def _as_relation(table: Any) -> Any:
    import duckdb

    return duckdb.from_arrow(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=("join", "regression", "tpch-q3"))
    parser.add_argument("inputs", nargs="+")
    parser.add_argument(
        "-o", "--output", help="without it, the result stays in memory and its checksum is printed"
    )
    parser.add_argument("--by", help="a join's key")
    parser.add_argument("--how", default="inner")
    parser.add_argument("--device")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    steps = _steps(options)
    result = steps.write(options.output) if options.output else steps.to_arrow()
    if options.profile:
        _print_profile()
    if not options.output:
        report(lambda: _as_relation(result))


if __name__ == "__main__":
    main()
