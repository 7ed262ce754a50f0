"""The best sellers of each category: hadoop-gpu run examples/top_rows.py products.csv -o out --param count=3

The table has the columns `category`, `product` and `sales`. Products with equal sales are ranked by name.
"""

from typing import Any

import hadoop_gpu as hg


@hg.reducer
def best(key: Any, rows: Any, out: Any, count: int = 3) -> None:
    for rank, row in enumerate(rows[:count], 1):
        out.emit(category=key.category, rank=rank, product=row.product, sales=row.sales)


@hg.mapper(input=hg.Table(), key=["category"], sort=["-sales", "product"], reduce=best)
def products(row: Any, out: Any) -> None:
    if row.sales is not None:
        out.emit(category=row.category, product=row.product, sales=row.sales)
