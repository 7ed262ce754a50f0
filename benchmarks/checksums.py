"""A checksum of a result in memory, which both contenders print before they end."""

import json
import time
from collections.abc import Callable
from typing import Any


def report(relation: Callable[[], Any]) -> None:
    """Takes the maker of a DuckDB relation. Every cell counts, but neither the rows' order nor an integer's width."""
    started = time.perf_counter()
    table = relation()
    cells = ", ".join(
        f'"{name}"' + "::BIGINT" * (kind == "INTEGER")
        for name, kind in zip(table.columns, table.types, strict=True)
    )
    ((rows, checksum),) = table.aggregate(f"count(*), sum(hash({cells}))").fetchall()
    print(json.dumps({"rows": rows, "checksum": checksum, "seconds": time.perf_counter() - started}))
