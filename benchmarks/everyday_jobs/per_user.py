from typing import Any

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum")
def per_user(line: Any, out: Any) -> None:
    out.emit(hg.to_int(hg.field(line, 4, b",")), hg.to_int(hg.field(line, 6, b",")))
