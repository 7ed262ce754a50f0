"""Makes large text tables with DuckDB."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from benchmarks.measuring import Bench
from hadoop_gpu.devices.sizing import usable_cores

_ROWS_AT_ONCE = 500_000


def generate(bench: Bench, name: str, query: str, rows: int, options: str) -> Path:
    """The query selects rows `{first}` to `{stop}` of `{rows}`. In COPY's options, `{is_first}` asks for one header."""
    path, rows = bench.workload.folder / f"{name}-{bench.scale}.txt", int(rows * bench.scale)

    def share(first: int) -> bytes:
        """DuckDB makes a range on one thread."""
        some = query.format(rows=rows, first=first, stop=min(first + _ROWS_AT_ONCE, rows))
        draft = bench.new_path()
        duckdb.cursor().execute(f"COPY ({some}) TO '{draft}' ({options.format(is_first=not first)})")
        text = draft.read_bytes()
        draft.unlink()
        return text

    if not path.exists():
        with ThreadPoolExecutor(usable_cores()) as pool, open(path, "wb") as file:
            file.writelines(pool.map(share, range(0, rows, _ROWS_AT_ONCE)))
        os.sync()
    return path


def repeated(unit: Path, count: int) -> list[Path]:
    """Hard links, so that the contenders read many files and the page cache holds one."""
    links = [unit.with_suffix(f".{number}.txt") for number in range(count)]
    for link in (link for link in links if not link.exists()):
        link.hardlink_to(unit)
    return links
