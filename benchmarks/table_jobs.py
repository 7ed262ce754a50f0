"""db-benchmark's group-bys that need no reducer, and one over JSON lines."""

from typing import Any

import hadoop_gpu as hg

_TABLE = hg.Table()


@hg.mapper(input=_TABLE, key=["id1"], combine={"v1": "sum"})
def q1(row: Any, out: Any) -> None:
    out.emit(id1=row.id1, v1=row.v1)


@hg.mapper(input=_TABLE, key=["id1", "id2"], combine={"v1": "sum"})
def q2(row: Any, out: Any) -> None:
    out.emit(id1=row.id1, id2=row.id2, v1=row.v1)


@hg.mapper(input=_TABLE, key=["id3"], combine={"v1": "sum", "v3": "mean"})
def q3(row: Any, out: Any) -> None:
    out.emit(id3=row.id3, v1=row.v1, v3=row.v3)


@hg.mapper(input=_TABLE, key=["id4"], combine={"v1": "mean", "v2": "mean", "v3": "mean"})
def q4(row: Any, out: Any) -> None:
    out.emit(id4=row.id4, v1=row.v1, v2=row.v2, v3=row.v3)


@hg.mapper(input=_TABLE, key=["id6"], combine={"v1": "sum", "v2": "sum", "v3": "sum"})
def q5(row: Any, out: Any) -> None:
    out.emit(id6=row.id6, v1=row.v1, v2=row.v2, v3=row.v3)


@hg.mapper(input=_TABLE, key=["id4", "id5"], combine={"middle": ("v3", "median"), "spread": ("v3", "std")})
def q6(row: Any, out: Any) -> None:
    out.emit(id4=row.id4, id5=row.id5, v3=row.v3)


@hg.mapper(input=_TABLE, key=["id3"], combine={"v1": "max", "v2": "min"})
def q7(row: Any, out: Any) -> None:
    out.emit(id3=row.id3, v1=row.v1, v2=row.v2)


@hg.mapper(input=_TABLE, key=["id1", "id2", "id3", "id4", "id5", "id6"], combine={"v3": "sum", "n": "size"})
def q10(row: Any, out: Any) -> None:
    out.emit(id1=row.id1, id2=row.id2, id3=row.id3, id4=row.id4, id5=row.id5, id6=row.id6, v3=row.v3)


@hg.mapper(input=_TABLE, key=["country", "kind"], combine={"n": "size", "revenue": "sum"})
def events(row: Any, out: Any) -> None:
    out.emit(country=row.user.country, kind=row.kind, revenue=row.revenue)
