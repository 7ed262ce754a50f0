from typing import Any

import hadoop_gpu as hg


def merge(a: Any, b: Any) -> Any:
    return min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2], a[3] + b[3]


@hg.mapper(input=hg.Lines(), key=bytes, value=list[float], combine=merge)
def stations(line: Any, out: Any) -> None:
    t = hg.to_float(hg.field(line, 1, b";"))
    out.emit(hg.field(line, 0, b";"), (t, t, t, 1))
