from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine="sum")
def by_country(line: Any, out: Any) -> None:
    out.emit(hg.field(line, 5, b","), hg.to_int(hg.field(line, 6, b",")))
