"""Makes large tables: text with DuckDB, and TPC-H with tpchgen-cli."""

import math
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from benchmarks.measuring import Bench
from hadoop_gpu.devices.sizing import usable_cores

_ROWS_AT_ONCE = 500_000


def generate(bench: Bench, name: str, query: str, rows: float, options: str) -> Path:
    """The query selects rows `{first}` to `{stop}` of `{rows}`. In COPY's options, `{is_first}` asks for one header."""
    path, count = bench.workload.folder / f"{name}-{bench.scale}.txt", round(rows * bench.scale)

    def share(first: int) -> bytes:
        """DuckDB makes a range on one thread."""
        some = query.format(rows=count, first=first, stop=min(first + _ROWS_AT_ONCE, count))
        draft = bench.new_path()
        duckdb.cursor().execute(f"COPY ({some}) TO '{draft}' ({options.format(is_first=not first)})")
        text = draft.read_bytes()
        draft.unlink()
        return text

    if not path.exists():
        # A run that is cut short must not leave a short table for the next.
        with ThreadPoolExecutor(usable_cores()) as pool, open(path.with_suffix(".draft"), "wb") as file:
            file.writelines(pool.map(share, range(0, count, _ROWS_AT_ONCE)))
        os.rename(file.name, path)
        os.sync()
    return path


def make_tpch(folder: Path, form: str, scale: float, tables: Iterable[str]) -> None:
    program = shutil.which("tpchgen-cli") or Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
    options = ["-s", str(scale), "--tables", ",".join(tables), "--output-dir", str(folder)]
    subprocess.run([program, form, *options], check=True)


def shuffled(number: str, count: int) -> str:
    """Returns SQL that permutes the numbers below `count`, by two rounds of a Feistel network.

    Each share of a table can so draw keys that no other has. It mixes well if `count` has a factor near its root.
    """
    width = next(each for each in range(math.isqrt(count), 0, -1) if count % each == 0)
    height = count // width
    high = f"(({number} // {width} + (hash({number} % {width}) % {height})::BIGINT) % {height})"
    return f"({high} * {width} + ({number} + (hash({high} + {width}) % {width})::BIGINT) % {width})"


def repeated(unit: Path, count: int) -> list[Path]:
    """Hard links, so that the contenders read many files and the page cache holds one."""
    links = [unit.with_suffix(f".{number}.txt") for number in range(count)]
    for link in (link for link in links if not link.exists()):
        link.hardlink_to(unit)
    return links
