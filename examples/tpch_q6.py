"""TPC-H query 6, the revenue that discounts cost: hadoop-gpu run examples/tpch_q6.py lineitem.csv -o out"""

from decimal import Decimal
from typing import Any

import hadoop_gpu as hg

MONEY = ", ".join(f"l_{name} decimal(15,2)" for name in ("quantity", "extendedprice", "discount"))


@hg.mapper(input=hg.Table(MONEY), combine={"revenue": "sum"})
def forecast(
    row: Any, out: Any, year: int = 1994, discount: Decimal = Decimal("0.06"), quantity: int = 24
) -> None:
    is_near = abs(row.l_discount - discount) <= Decimal("0.01")
    if is_near and row.l_quantity < quantity and row.l_shipdate.year == year:
        out.emit(revenue=row.l_extendedprice * row.l_discount)
