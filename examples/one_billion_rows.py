"""The One Billion Row Challenge: hadoop-gpu run examples/one_billion_rows.py measurements.txt -o out"""

from typing import Any

import hadoop_gpu as hg


@hg.mapper(
    input=hg.Table("station string, temperature decimal(3,1)"),
    key=["station"],
    combine={"min": ("temperature", "min"), "mean": ("temperature", "mean"), "max": ("temperature", "max")},
)
def temperatures(row: Any, out: Any) -> None:
    out.emit(station=row.station, temperature=row.temperature)
