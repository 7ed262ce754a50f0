"""db-benchmark's group-bys, one over JSON lines, and a count of sessions."""

from datetime import timedelta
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


@hg.reducer
def first_two(key: Any, rows: Any, out: Any) -> None:
    for row in rows[:2]:
        out.emit(id6=key.id6, v3=row.v3)


@hg.mapper(input=_TABLE, key=["id6"], sort=["-v3"], reduce=first_two)
def q8(row: Any, out: Any) -> None:
    if row.v3 is not None:
        out.emit(id6=row.id6, v3=row.v3)


@hg.mapper(
    input=_TABLE,
    key=["id2", "id4"],
    combine={"n": "size", **dict.fromkeys(("x", "y", "xx", "xy", "yy"), "sum")},
)
def q9_sums(row: Any, out: Any) -> None:
    x, y = row.v1, row.v2
    if x is not None and y is not None:
        out.emit(id2=row.id2, id4=row.id4, x=x, y=y, xx=x * x, xy=x * y, yy=y * y)


@hg.mapper(input=_TABLE)
def q9_squared_correlation(row: Any, out: Any) -> None:
    together = float(row.n * row.xy - row.x * row.y)
    apart = float(row.n * row.xx - row.x * row.x) * (row.n * row.yy - row.y * row.y)
    out.emit(id2=row.id2, id4=row.id4, r2=together * together / apart if apart else None)


@hg.mapper(input=_TABLE, key=["id1", "id2", "id3", "id4", "id5", "id6"], combine={"v3": "sum", "n": "size"})
def q10(row: Any, out: Any) -> None:
    out.emit(id1=row.id1, id2=row.id2, id3=row.id3, id4=row.id4, id5=row.id5, id6=row.id6, v3=row.v3)


@hg.mapper(input=_TABLE, key=["country", "kind"], combine={"n": "size", "revenue": "sum"})
def events(row: Any, out: Any) -> None:
    out.emit(country=row.user.country, kind=row.kind, revenue=row.revenue)


@hg.reducer
def sessions(key: Any, rows: Any, out: Any) -> None:
    count, last = 0, None
    for row in rows:
        if last is None or row.time - last > timedelta(minutes=30):
            count += 1
        last = row.time
    out.emit(user=key.user, sessions=count)


@hg.mapper(input=_TABLE, key=["user"], sort=["time"], reduce=sessions)
def visits(row: Any, out: Any) -> None:
    out.emit(user=row.user, time=row.time)
