"""Builds the data, checks every contender's result, and prints the ratios."""

import argparse
import contextlib
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import (
    charts,
    checks,
    compressed,
    everyday,
    first_run,
    hadoop,
    joins,
    keyed,
    kills,
    lloyd,
    local,
    primitives,
    pydoop_peers,
    quality,
    scaling,
    scheduling,
    site_faults,
    skew,
    streaming_scripts,
    tables,
    tasks,
    tuning,
    uncompiled,
    yarn,
)
from benchmarks.measuring import Bench
from benchmarks.workload import Workload
from hadoop_gpu.devices.driver import Driver
from hadoop_gpu.devices.sizing import usable_cores
from hadoop_gpu.errors import DeviceError

# From `compressed` on, sections open a CUDA context in this process, which would speed up the start of every other.
SECTIONS = {
    "start-up": tasks.start_up,
    "first-run": first_run.first_runs,
    "memory": tasks.memory,
    "local": local.whole_command,
    "seeded": local.seeded,
    "flash-file": lloyd.from_file,
    "java": hadoop.against_java,
    "java-many": hadoop.many_centres,
    "routes": hadoop.routes,
    "yarn": yarn.counted_gpu,
    "plain": hadoop.plain_mapper,
    "duckdb": keyed.against_duckdb,
    "everyday": everyday.against_duckdb,
    "tpch": tables.tpch,
    "tpch-parquet": tables.tpch_parquet,
    "billion-rows": tables.billion_rows,
    "group-bys": tables.group_bys,
    "json-lines": tables.json_lines,
    "joins": joins.against_duckdb,
    "sessions": tables.sessions,
    "hadoop-wordcount": keyed.wordcount_example,
    "hadoop-sort": keyed.sort_example,
    "scripts": streaming_scripts.unchanged_scripts,
    "uncompiled": uncompiled.against_a_loop,
    "skew": skew.other_jobs,
    "scaling": scaling.scaling,
    "quality": quality.against_peers,
    "auto": scheduling.auto_choice,
    "tuning": tuning.under_local_job_runner,
    "tuning-yarn": tuning.under_yarn,
    "kills": kills.random_kills,
    "site-faults": site_faults.random_faults,
    "pydoop": pydoop_peers.against_pydoop,
    "compressed": compressed.compressed_text,
    "checks": checks.shipped_jobs,
    "text-methods": checks.text_methods,
    "pass": local.one_pass,
    "flash-step": lloyd.step,
    "validation": local.validation,
    "batches": local.batch_sizes,
    "hybrid": scheduling.hybrid,
    "integer-sort": primitives.integer_sort,
    "map-sort": primitives.map_side_sort,
    "charts": charts.draw,
}
_CASES = {
    "scripts": streaming_scripts.CASES,
    "compressed": compressed.CASES,
    "tpch": tables.TPCH_CASES,
    "tpch-parquet": tables.TPCH_CASES,
    "group-bys": tables.GROUP_BY_CASES,
    "joins": joins.CASES,
}
_NEED_A_GPU = {"flash-file", "auto", "flash-step", "hybrid", "integer-sort"}


def _gpu_name() -> str | None:
    reader, writer = os.pipe()
    if os.fork() == 0:  # In a child, so that this process does not keep the driver awake.
        with contextlib.suppress(DeviceError):
            os.write(writer, Driver().name.encode())
        os._exit(0)
    os.close(writer)
    os.wait()
    with open(reader) as pipe:
        return pipe.read() or None


def _chosen(parser: argparse.ArgumentParser, words: list[str]) -> dict[str, list[str]]:
    """Returns each section to run, with the cases that were named for it."""
    chosen: dict[str, list[str]] = {}
    for word in words or SECTIONS:
        name, _, cases = word.partition(":")
        if name not in SECTIONS:
            parser.error(f"no such section: {name}")
        known = _CASES.get(name, ())
        for case in cases.split(",") if cases else known:
            if case not in known:
                parser.error(f"{name} has no case {case}; it has: {', '.join(known) or 'none'}")
            chosen.setdefault(name, []).append(case)
        chosen.setdefault(name, [])
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION[:CASE,...]",
        help=f"of {', '.join(SECTIONS)} (default: all). "
        + " ".join(f"The cases of {name} are {', '.join(cases)}." for name, cases in _CASES.items()),
    )
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the standard sizes (default: 1)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--profile", action="store_true", help="print the phases of the jobs on typed tables")
    parser.add_argument("--data", type=Path, help="keep the inputs, 16 GB at full scale, in this folder")
    parser.add_argument("--jars", type=Path, help="from benchmarks/java_peers.py, for a host with no JDK")
    parser.add_argument(
        "--draws", type=int, default=20, help="random settings for each tuned job (default: 20)"
    )
    parser.add_argument(
        "--figures",
        type=Path,
        default=Path(__file__).parents[1] / "docs" / "figures",
        help="the folder for tables and charts",
    )
    options = parser.parse_args()
    chosen = _chosen(parser, options.sections)
    gpu = _gpu_name()
    print(
        f"{gpu or 'No GPU'}, {usable_cores()} cores, Python {platform.python_version()}, scale {options.scale}"
    )
    with tempfile.TemporaryDirectory(prefix="hadoop-gpu-bench-") as scratch:
        # Every contender gets warm bytecode.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", f"{scratch}/bytecode")
        data = (options.data or Path(scratch)).absolute()
        data.mkdir(parents=True, exist_ok=True)
        workload, jars = Workload(data, options.scale), (options.jars or Path(scratch)).absolute()
        bench = Bench(
            workload,
            Path(scratch),
            "gpu" if gpu else "cpu",
            options.repeats,
            options.scale,
            jars,
            options.draws,
            options.figures,
            options.profile,
        )
        for name, section in SECTIONS.items():
            if name in chosen:
                bench.cases = chosen[name]
                print(f"\n[{name}] {section.__doc__}", flush=True)
                if gpu or name not in _NEED_A_GPU:
                    section(bench)
                else:
                    print("  needs a GPU")


if __name__ == "__main__":
    main()
