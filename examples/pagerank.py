"""PageRank as a loop of steps: python examples/pagerank.py links.csv out

The table has a row for each link, with the columns `source` and `target`.
"""

import sys
from typing import Any

import hadoop_gpu as hg

DAMPING = 0.85


@hg.mapper(input=hg.Table(), key=["page"], combine={"degree": "sum", "rank": "max"})
def pages(row: Any, out: Any) -> None:
    out.emit(page=row.source, degree=1, rank=1.0)
    out.emit(page=row.target, degree=0, rank=1.0)


@hg.mapper(input=hg.Table(), key=["page"], combine={"received": "sum"})
def shares(row: Any, out: Any) -> None:
    out.emit(page=row.target, received=row.rank / row.degree)


@hg.mapper(input=hg.Table(), combine={"spread": "mean"})
def dangling(row: Any, out: Any) -> None:
    """A page with no links gives its rank to all pages alike."""
    out.emit(spread=row.rank if row.degree == 0 else 0.0)


@hg.mapper(input=hg.Table())
def updated(row: Any, out: Any, spread: float = 0.0) -> None:
    received = 0.0 if row.received is None else row.received
    out.emit(page=row.page, degree=row.degree, rank=1 - DAMPING + DAMPING * (received + spread))


def pagerank(links: hg.Dataset, rounds: int = 30, device: str = "auto") -> hg.Dataset:
    """The ranks have a mean of 1. Divide them by the number of pages to get probabilities."""
    table = links.map(pages).to_arrow()
    for _ in range(rounds):
        # Steps are lazy, so a round that did not start from a table would run all the earlier ones again.
        with hg.Dataset(table, device=device) as ranks:
            spread = ranks.map(dangling).to_arrow()["spread"][0].as_py()
            received = links.join(ranks, by={"source": "page"}).map(shares)
            table = ranks.join(received, by="page", how="left").map(updated, spread=spread).to_arrow()
    return hg.Dataset(table, device=device)


if __name__ == "__main__":
    path, output = sys.argv[1:]
    with hg.Dataset(path) as links:
        pagerank(links).sort("-rank").write(output)
