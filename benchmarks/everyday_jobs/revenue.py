from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=bytes, value=float, combine="sum")
def revenue(line: Any, out: Any) -> None:
    out.emit(hg.field(line, 0, b","), hg.to_float(hg.field(line, 3, b",")))
