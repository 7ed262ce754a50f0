"""TPC-H query 3, the ten best orders not yet shipped: python examples/tpch_q3.py tpch/ out

This makes the input: tpchgen-cli csv -s 1 --tables customer,orders,lineitem --output-dir tpch
"""

import sys
from datetime import date
from typing import Any

import hadoop_gpu as hg

DAY = date(1995, 3, 15)


@hg.mapper(input=hg.Table())
def in_segment(row: Any, out: Any, segment: str = "BUILDING") -> None:
    if row.c_mktsegment == segment:
        out.emit(customer=row.c_custkey)


@hg.mapper(input=hg.Table())
def placed(row: Any, out: Any) -> None:
    if row.o_orderdate < DAY:
        out.emit(
            order=row.o_orderkey, customer=row.o_custkey, day=row.o_orderdate, priority=row.o_shippriority
        )


@hg.mapper(input=hg.Table("l_extendedprice decimal(15,2), l_discount decimal(15,2)"))
def unshipped(row: Any, out: Any) -> None:
    if row.l_shipdate > DAY:
        out.emit(order=row.l_orderkey, net=row.l_extendedprice * (1 - row.l_discount))


@hg.mapper(input=hg.Table(), key=["order", "day", "priority"], combine={"revenue": ("net", "sum")})
def revenue(row: Any, out: Any) -> None:
    out.emit(order=row.order, day=row.day, priority=row.priority, net=row.net)


def best_orders(customers: hg.Dataset, orders: hg.Dataset, items: hg.Dataset) -> hg.Dataset:
    wanted = orders.map(placed).join(customers.map(in_segment), by="customer")
    return items.map(unshipped).join(wanted, by="order").map(revenue).sort("-revenue", "day", limit=10)


if __name__ == "__main__":
    folder, output = sys.argv[1:]
    tables = (hg.Dataset(f"{folder}/{name}.csv") for name in ("customer", "orders", "lineitem"))
    best_orders(*tables).write(output)
