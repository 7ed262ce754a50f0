"""Cuts each user's clicks into sessions: hadoop-gpu run examples/sessions.py clicks.csv -o out --param minutes=30

The log has the columns `user`, `time` and `page`, and its rows may be in any order.
"""

from datetime import timedelta
from typing import Any

import hadoop_gpu as hg


@hg.reducer
def sessions(key: Any, rows: Any, out: Any, minutes: int = 30) -> None:
    first = 0
    for place, row in enumerate(rows):
        if place + 1 == len(rows) or rows[place + 1].time - row.time > timedelta(minutes=minutes):
            entry, count = rows[first], place + 1 - first
            out.emit(user=key.user, start=entry.time, end=row.time, clicks=count, entry_page=entry.page)
            first = place + 1


@hg.mapper(input=hg.Table(), key=["user"], sort=["time", "page"], reduce=sessions)
def clicks(row: Any, out: Any) -> None:
    out.emit(user=row.user, time=row.time, page=row.page)
