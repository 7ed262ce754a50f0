"""TPC-H query 1, the pricing summary: hadoop-gpu run examples/tpch_q1.py lineitem.csv -o out"""

from datetime import date, timedelta
from typing import Any

import hadoop_gpu as hg

MONEY = ", ".join(f"l_{name} decimal(15,2)" for name in ("quantity", "extendedprice", "discount", "tax"))


@hg.mapper(
    input=hg.Table(MONEY),
    key=["l_returnflag", "l_linestatus"],
    combine={
        "sum_qty": ("quantity", "sum"),
        "sum_base_price": ("price", "sum"),
        "sum_disc_price": ("net", "sum"),
        "sum_charge": ("charge", "sum"),
        "avg_qty": ("quantity", "mean"),
        "avg_price": ("price", "mean"),
        "avg_disc": ("discount", "mean"),
        "count_order": "size",
    },
)
def pricing_summary(row: Any, out: Any, days: int = 90) -> None:
    if row.l_shipdate <= date(1998, 12, 1) - timedelta(days):
        net = row.l_extendedprice * (1 - row.l_discount)
        out.emit(
            l_returnflag=row.l_returnflag,
            l_linestatus=row.l_linestatus,
            quantity=row.l_quantity,
            price=row.l_extendedprice,
            discount=row.l_discount,
            net=net,
            charge=net * (1 + row.l_tax),
        )
